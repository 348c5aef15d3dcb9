// Kernels that report what they were given.

__global__ void echo(double* out, int a, unsigned b, long long c, float d, double e, const float* optional) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = optional ? optional[0] : -1;
}

template <typename T, int FACTOR, bool NEGATE>
__global__ void __launch_bounds__((FACTOR) * 32, 1) scale(T* __restrict__ out,  // (a comment, with a comma)
                                                          const T* __restrict__ values, T shift) {
    out[threadIdx.x] = (NEGATE ? -FACTOR : FACTOR) * values[threadIdx.x] + shift;
}

// Its static array leaves less than 48 KB for the dynamic one.
__global__ void use_shared(int* out, int count) {
    extern __shared__ __align__(16) unsigned char dynamic_shared[];
    __shared__ int fixed[1024];
    int* values = reinterpret_cast<int*>(dynamic_shared);
    for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = i;
    fixed[threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x] = values[count - 1 - threadIdx.x] + fixed[blockDim.x - 1 - threadIdx.x];
}
