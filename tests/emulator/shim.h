// CUDA C++ for g++: qualifiers, vector types, barriers, warp operations and atomics.
// It includes no standard header, because NVRTC has none, and because they are slow to compile.
#pragma once

#include "runtime.h"
#include "shim_math.h"

#define __global__ inline
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __restrict__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ thread_local
#define __builtin_assume(condition) ((condition) ? void() : emulator::fail("false assumption: %s", #condition))

using size_t = unsigned long;
constexpr int warpSize = 32;

#define VECTOR_TYPES(name, T)                                                       \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                              \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };   \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                      \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTOR_TYPES(float, float)
VECTOR_TYPES(double, double)
VECTOR_TYPES(int, int)
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(longlong, long long)
VECTOR_TYPES(ulonglong, unsigned long long)
VECTOR_TYPES(ushort, unsigned short)
VECTOR_TYPES(uchar, unsigned char)

// A default argument that becomes the caller's file and line.
#define CALLER emulator::Place place = emulator::here()

namespace emulator {

constexpr Place here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

inline int block_size() { return blockDim.x * blockDim.y * blockDim.z; }

// build.py puts a call at the top of each kernel that has `__launch_bounds__`.
inline void check_launch_bounds(int threads, int = 0) {
    if (block_size() > threads) fail("launch limit: %d threads exceed __launch_bounds__(%d)", block_size(), threads);
}

template <typename T>
T read_argument(const Argument& argument) {
    T value;
    __builtin_memcpy(&value, argument.bytes, sizeof value);
    return value;
}

template <int... I>
struct Indices {};

template <typename... Parameters, int... I>
void call_kernel(void (*kernel)(Parameters...), const Argument* arguments, Indices<I...>) {
    kernel(read_argument<Parameters>(arguments[I])...);
}

// Like the driver, takes each parameter's bytes on trust.
template <typename... Parameters>
void call_kernel(void (*kernel)(Parameters...), const Argument* arguments, int count) {
    constexpr int COUNT = sizeof...(Parameters);
    if (count != COUNT) fail("%d arguments for %d parameters", count, COUNT);
    call_kernel(kernel, arguments, Indices<__integer_pack(COUNT)...>{});
}

template <typename T>
struct Exchange {
    T value, result;
    int source;
};

template <typename T>
Exchange<T>& at(void* const* data, int lane) {
    return *static_cast<Exchange<T>*>(data[lane]);
}

template <typename T>
T exchange(unsigned mask, T value, int source, Combine combine, Place place) {
    Exchange<T> own{value, {}, source};
    warp_operation(mask, &own, combine, place);
    return own.result;
}

inline int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

#define FOR_EACH_LANE(lane, lanes) \
    for (int lane = 0; lane < 32; ++lane) \
        if ((lanes) >> lane & 1)

template <typename T>
T shuffle(unsigned mask, T value, int source, Place place) {
    const Combine combine = [](void* const* data, unsigned lanes) {
        FOR_EACH_LANE(lane, lanes) {
            Exchange<T>& own = at<T>(data, lane);
            if (lanes >> own.source & 1)
                own.result = at<T>(data, own.source).value;
            else
                poison(&own.result, sizeof(T));
        }
    };
    return exchange(mask, value, source, combine, place);
}

// Gives each lane the fold of all the lanes' values.
template <typename T, T (*fold)(T, T)>
T reduce(unsigned mask, T value, Place place) {
    const Combine combine = [](void* const* data, unsigned lanes) {
        T total = at<T>(data, __builtin_ctz(lanes)).value;
        FOR_EACH_LANE(lane, lanes & (lanes - 1)) total = fold(total, at<T>(data, lane).value);
        FOR_EACH_LANE(lane, lanes) at<T>(data, lane).result = total;
    };
    return exchange(mask, value, 0, combine, place);
}

inline unsigned either(unsigned a, unsigned b) { return a | b; }

template <typename T>
T wrapping_sum(T a, T b) {
    return T(static_cast<unsigned long long>(a) + static_cast<unsigned long long>(b));
}

template <typename T>
T replace(T* address, T value) {
    const T old = *address;
    *address = value;
    return old;
}

}  // namespace emulator

inline void __syncthreads(CALLER) { emulator::block_barrier(false, place); }
inline int __syncthreads_count(int predicate, CALLER) { return emulator::block_barrier(predicate, place); }
inline int __syncthreads_or(int predicate, CALLER) { return emulator::block_barrier(predicate, place) > 0; }
inline int __syncthreads_and(int predicate, CALLER) { return emulator::block_barrier(!predicate, place) == 0; }
inline void __threadfence() { emulator::yield(); }
inline void __threadfence_block() { emulator::yield(); }
inline void __nanosleep(unsigned) { emulator::yield(); }
inline void __trap(CALLER) { emulator::fail("__trap at %s:%d", place.file, place.line); }

inline void __syncwarp(unsigned mask = ~0u, CALLER) {
    emulator::warp_operation(mask, nullptr, [](void* const*, unsigned) {}, place);
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32, CALLER) {
    return emulator::shuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)), place);
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, CALLER) {
    const unsigned lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width >= delta % 32 ? lane - delta % 32 : lane, place);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, CALLER) {
    const unsigned lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width + delta % 32 < width ? lane + delta % 32 : lane, place);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32, CALLER) {
    const int lane = emulator::lane(), source = (lane ^ flip) & 31;
    return emulator::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane, place);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, CALLER) {
    return emulator::reduce<unsigned, emulator::either>(mask, unsigned(predicate != 0) << emulator::lane(), place);
}
inline int __any_sync(unsigned mask, int predicate, CALLER) { return __ballot_sync(mask, predicate, place) != 0; }
inline int __all_sync(unsigned mask, int predicate, CALLER) { return __ballot_sync(mask, !predicate, place) == 0; }

template <typename T>
unsigned __match_any_sync(unsigned mask, T value, CALLER) {
    using Bits = unsigned long long;
    const emulator::Combine combine = [](void* const* data, unsigned lanes) {
        FOR_EACH_LANE(lane, lanes) FOR_EACH_LANE(other, lanes) {
            auto& own = emulator::at<Bits>(data, lane);
            own.result |= Bits(own.value == emulator::at<Bits>(data, other).value) << other;
        }
    };
    Bits bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return emulator::exchange(mask, bits, 0, combine, place);
}

#if __CUDA_ARCH__ >= 800
#define WARP_REDUCTIONS(T)                                                        \
    inline T __reduce_add_sync(unsigned mask, T value, CALLER) {                  \
        return emulator::reduce<T, emulator::wrapping_sum<T>>(mask, value, place); \
    }                                                                             \
    inline T __reduce_min_sync(unsigned mask, T value, CALLER) { return emulator::reduce<T, min>(mask, value, place); } \
    inline T __reduce_max_sync(unsigned mask, T value, CALLER) { return emulator::reduce<T, max>(mask, value, place); }
WARP_REDUCTIONS(int)
WARP_REDUCTIONS(unsigned)
#endif

// Only the integer overloads that CUDA has: a floating-point atomic would break repeatability.
// A compare-and-swap lets others in first, so that its retry loop really retries.
#define ATOMIC(name, T, update) \
    inline T name(T* address, T value) { const T old = *address; return emulator::replace<T>(address, update); }
#define ORDER_AND_BIT_ATOMICS(T)         \
    ATOMIC(atomicMin, T, min(old, value)) \
    ATOMIC(atomicMax, T, max(old, value)) \
    ATOMIC(atomicAnd, T, old & value)     \
    ATOMIC(atomicOr, T, old | value)      \
    ATOMIC(atomicXor, T, old ^ value)
#define ALL_ATOMICS(T)                                          \
    ORDER_AND_BIT_ATOMICS(T)                                    \
    ATOMIC(atomicAdd, T, emulator::wrapping_sum(old, value))    \
    ATOMIC(atomicExch, T, value)                                \
    inline T atomicCAS(T* address, T expected, T value) {       \
        emulator::yield();                                      \
        return *address == expected ? emulator::replace(address, value) : *address; \
    }
ALL_ATOMICS(int)
ALL_ATOMICS(unsigned)
ALL_ATOMICS(unsigned long long)
ORDER_AND_BIT_ATOMICS(long long)
ATOMIC(atomicSub, int, unsigned(old) - unsigned(value))
ATOMIC(atomicSub, unsigned, old - value)
ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)

namespace emulator {

template <typename T>
T* global(T* address, Place place) {
    if (is_shared(address, 1)) fail("a global-memory access to shared memory at %s:%d", place.file, place.line);
    if (reinterpret_cast<size_t>(address) % alignof(T)) fail("misaligned access at %s:%d", place.file, place.line);
    return address;
}

}  // namespace emulator

#define GLOBAL_LOAD(name) \
    template <typename T> T name(const T* address, CALLER) { return *emulator::global(address, place); }
#define GLOBAL_STORE(name) \
    template <typename T> void name(T* address, T value, CALLER) { *emulator::global(address, place) = value; }
GLOBAL_LOAD(__ldg)
GLOBAL_LOAD(__ldcg)
GLOBAL_LOAD(__ldcs)
GLOBAL_STORE(__stcg)
GLOBAL_STORE(__stcs)
