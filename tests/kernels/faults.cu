// Kernels with a mistake that their arguments switch on. Never run them on a real GPU.
#include "ptx.cuh"

// Each block reverses its values. The partner is `blockDim.x - 1 - threadIdx.x`.
__global__ void reverse(int* values, int block_barrier, int warp_barrier) {
    __shared__ int staged[64];
    staged[threadIdx.x] = values[blockIdx.x * blockDim.x + threadIdx.x];
    if (block_barrier) __syncthreads();
    if (warp_barrier) __syncwarp();
    values[blockIdx.x * blockDim.x + threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

__global__ void write_at(int* values, long long index) { values[index] = 1; }

__global__ void read_at(int* out, const int* values, long long index) { out[0] = values[index]; }

__global__ void write_shared_at(int* out, int fixed_index, int dynamic_index) {
    extern __shared__ __align__(16) unsigned char dynamic_shared[];
    __shared__ int fixed[8];
    fixed[fixed_index] = 1;
    reinterpret_cast<int*>(dynamic_shared)[dynamic_index] = 2;
    out[0] = fixed[0];
}

// Each block reads its shared memory before it writes it.
template <typename T>
__global__ void read_fresh_shared(T* out) {
    extern __shared__ __align__(16) unsigned char dynamic_shared[];
    __shared__ T fixed[4];
    T* dynamic = reinterpret_cast<T*>(dynamic_shared);
    out[2 * blockIdx.x] = fixed[1];
    out[2 * blockIdx.x + 1] = dynamic[1];
    fixed[1] = dynamic[1] = 0;
}

struct alignas(16) Quad {
    float at[4];
};

template <typename Vector>
__global__ void copy_vector(float* out, const float* values, int to, int from) {
    *reinterpret_cast<Vector*>(out + to) = *reinterpret_cast<const Vector*>(values + from);
}

__global__ void return_before_barrier(int staying) {
    if (threadIdx.x >= staying) return;
    __syncthreads();
}

__global__ void barrier_in_each_branch(int* out, int split) {
    if (threadIdx.x < split) {
        __syncthreads();
        out[0] = 1;
    } else {
        __syncthreads();
    }
}

__global__ void shuffle_in_branch(int* out, int split) {
    if (threadIdx.x < split) out[threadIdx.x] = __shfl_xor_sync(~0u, 1, 1);
    __syncthreads();
}

__global__ void __launch_bounds__(2 * (16 + 16)) bounded() {}

__global__ void divide(int* out, int divisor) { out[0] /= divisor; }

// Copies two groups, but waits only for the first.
__global__ void wait_for_one_group(float* out, const float* values) {
    __shared__ __align__(16) float staged[8];
    for (int i = 0; i < 8; ++i) staged[i] = 0;
    for (int group = 0; group < 2; ++group) {
        copy_async_16(staged + 4 * group, values + 4 * group);
        copy_async_commit();
    }
    copy_async_wait<1>();
    for (int i = 0; i < 8; ++i) out[i] = staged[i];
}

__global__ void record_order(int* order, int* next) {
    order[atomicAdd(next, 1)] = blockIdx.x * blockDim.x + threadIdx.x;
}
