"""The CUDA bodies: host code here, kernels in the `.cu` files. docs/cuda.md describes them."""
