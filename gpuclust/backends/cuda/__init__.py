"""The primitives as CUDA kernels. Its modules import CuPy, so import them only once a GPU is chosen."""
