// Exercises what the emulator implements itself. The same tests on a real GPU show whether it got them right.
#include "ptx.cuh"

// Row r of `out` holds each thread's result of the r-th operation.
__global__ void collectives(int* out, const int* values) {
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, count = blockDim.x * blockDim.y;
    const int lane = thread % 32, value = values[thread];
    const int results[] = {
        __shfl_sync(~0u, value, 11, 8),
        __shfl_up_sync(~0u, value, 3, 16),
        __shfl_down_sync(~0u, value, 5),
        int(__shfl_xor_sync(~0u, double(value), 6)),
        int(__ballot_sync(~0u, value % 2)),
        int(__ballot_sync(lane < 16 ? 0xffffu : 0xffff0000u, value % 2)),
        __any_sync(~0u, thread == 40),
        __all_sync(~0u, thread != 40),
        int(__match_any_sync(~0u, value % 5)),
        __syncthreads_count(value % 2),
        __syncthreads_or(thread == 40) != 0,
        __syncthreads_and(thread != 40) != 0,
    };
#pragma unroll
    for (int row = 0; row < 12; ++row) out[row * count + thread] = results[row];
}

__global__ void contend(unsigned long long* totals, int* by_swapping) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(totals, 1ull << 33 | thread);
    atomicMax(totals + 1, 1ull * thread);
    for (int seen = 0, expected = -1; seen != expected;) {
        expected = seen;
        seen = atomicCAS(by_swapping, expected, expected + thread);
    }
}

__global__ void float_arithmetic(float* out, float a, float b, float c, double wide) {
    out[0] = __fadd_rn(__fmul_rn(a, b), c);
    out[1] = fmaf(a, b, c);
    out[2] = __fmul_ru(a, b);
    out[3] = __fmul_rd(a, b);
    out[4] = __double2float_ru(wide);
    out[5] = __double2float_rd(wide);
}

__global__ void double_arithmetic(double* out, double a, double b, double c) {
    out[0] = __dadd_rn(__dmul_rn(a, b), c);
    out[1] = fma(a, b, c);
}

template <typename T>
__global__ void multiply_add(T* out, T a, T b, T c) {
    out[0] = a * b + c;
}

__global__ void widen_float(double* out, const float* values) { out[threadIdx.x] = values[threadIdx.x]; }

__global__ void convert_halves(unsigned* packed, float* widened, const float* values) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    packed[i] = pack_halves(values[2 * i], values[2 * i + 1]);
    widened[2 * i] = half_to_float(packed[i] & 0xffff);
    widened[2 * i + 1] = half_to_float(packed[i] >> 16);
}

__global__ void approximate_roots(float* values) { values[threadIdx.x] = sqrt_approx(values[threadIdx.x]); }

// d += a * transpose(b), all 16 x 16 and row-major, by one warp.
__global__ void tensor_product(float* d, const unsigned short* a, const unsigned short* b) {
    __shared__ __align__(16) unsigned short tiles[2][16][16];
    const int lane = threadIdx.x, row = lane % 16, column = lane / 16 * 8;
    copy_async_16(&tiles[0][row][column], a + 16 * row + column);
    copy_async_16(&tiles[1][row][column], b + 16 * row + column);
    copy_async_commit();
    copy_async_wait<0>();
    __syncthreads();
    unsigned left[4], right[4];
#pragma unroll
    for (int part = 0; part < 4; ++part) {
        const int line = lane / 4 + part % 2 * 8, start = lane % 4 * 2 + part / 2 * 8;
        left[part] = *reinterpret_cast<const unsigned*>(&tiles[0][line][start]);
        right[part] = *reinterpret_cast<const unsigned*>(&tiles[1][line][start]);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        float* upper = d + lane / 4 * 16 + half * 8 + lane % 4 * 2;
        float sums[4] = {upper[0], upper[1], upper[128], upper[129]};
        const unsigned columns[2] = {right[half], right[half + 2]};
        mma_m16n8k16(sums, left, columns);
        upper[0] = sums[0], upper[1] = sums[1], upper[128] = sums[2], upper[129] = sums[3];
    }
}
