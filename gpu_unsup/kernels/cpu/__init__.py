"""CPU bodies: Numba kernels over row blocks, on one thread pool."""
