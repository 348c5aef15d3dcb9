// Shows that kernels compile, launch and write on this device: each thread stores its index plus `first`.

__global__ void probe(int* out, int first) { out[threadIdx.x] = first + threadIdx.x; }
