// What every kernel needs: offsets, vector accesses, exact conversions and warp reductions.
#pragma once

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

// Row numbers and widths fit an int. Their products do not.
__device__ __forceinline__ long long offset(int row, int width) { return (long long)row * width; }

__device__ __forceinline__ long long thread_in_grid() {
    return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ long long threads_in_grid() { return (long long)gridDim.x * blockDim.x; }

template <class Real>
__device__ __forceinline__ Real infinity() {
    if constexpr (sizeof(Real) == 4) return __int_as_float(0x7f800000);
    else return __longlong_as_double(0x7ff0000000000000LL);
}

// N neighbours that move in one instruction. Their address must be a multiple of their size.
template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
    T at[N];
};

template <int N, class T>
__device__ __forceinline__ Pack<T, N> load_pack(const T* address) {
    return *reinterpret_cast<const Pack<T, N>*>(address);
}

template <int N, class T>
__device__ __forceinline__ void store_pack(T* address, const Pack<T, N>& pack) {
    *reinterpret_cast<Pack<T, N>*>(address) = pack;
}

// For global memory that the kernel will not read again, and that should therefore leave the cache first. Unlike a
// plain store, the compiler never splits this one into single values.
template <int N, class T>
__device__ __forceinline__ void stream_pack(T* address, const Pack<T, N>& pack) {
    static_assert(sizeof(pack) == 16 || sizeof(pack) == 8, "no such store");
    if constexpr (sizeof(pack) == 16) __stcs(reinterpret_cast<uint4*>(address), reinterpret_cast<const uint4&>(pack));
    else __stcs(reinterpret_cast<uint2*>(address), reinterpret_cast<const uint2&>(pack));
}

// Whether every row of a table starts on a 16-byte boundary.
template <class T>
__device__ __forceinline__ bool rows_are_aligned(const T* values, int width) {
    return ((reinterpret_cast<unsigned long long>(values) | (unsigned long long)width * sizeof(T)) & 15) == 0;
}

// CuPy compiles with -ftz=true, under which a plain cast between float and double turns a float denormal
// into zero. These two go through its bits, which count units of 2^-149.
__device__ __forceinline__ double widen(float value) {
    const int bits = __float_as_int(value);
    if ((bits & 0x7f800000) != 0) return value;
    return (bits & 0x007fffff) * (bits < 0 ? -0x1p-149 : 0x1p-149);
}

__device__ __forceinline__ double widen(double value) { return value; }

__device__ __forceinline__ float narrow(double value) {
    if (!(fabs(value) < 0x1p-126)) return (float)value;
    const unsigned sign = __double_as_longlong(value) < 0 ? 0x80000000u : 0u;
    return __uint_as_float(sign | (unsigned)rint(fabs(value) * 0x1p149));
}

// A float64 as the sum of two floats, 48 bits in all. Differences of nearly equal values stay accurate with
// no float64 arithmetic, which most cards run at 1/64 speed.
struct alignas(8) Split {
    float high, low;
};

// One column of the reference distance. The intrinsics keep the compiler from fusing the multiply and add.
__device__ __forceinline__ double reference_step(double sum, double x, double y) {
    const double difference = __dsub_rn(x, y);
    return __dadd_rn(sum, __dmul_rn(difference, difference));
}

template <class X, class Y>
__device__ __forceinline__ double reference_distance(const X* x, const Y* y, int width) {
    double sum = 0;
    for (int column = 0; column < width; ++column) sum = reference_step(sum, widen(x[column]), widen(y[column]));
    return sum;
}

// Combines the values of each LANES neighbouring lanes, nearest neighbours first as in the tree sum, and gives
// all of them the result. The whole warp must call it.
template <int LANES = WARP, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

template <int LANES = WARP, class T>
__device__ __forceinline__ T warp_sum(T value) {
    return warp_reduce<LANES>(value, [](T a, T b) { return a + b; });
}

template <int LANES = WARP, class T>
__device__ __forceinline__ T warp_min(T value) {
    return warp_reduce<LANES>(value, [](T a, T b) { return b < a ? b : a; });
}

template <int LANES = WARP, class T>
__device__ __forceinline__ T warp_max(T value) {
    return warp_reduce<LANES>(value, [](T a, T b) { return b > a ? b : a; });
}
