"""The two primitives from which work on CSR rows is composed.

cuSPARSE's default products do not repeat bit for bit, so these have bodies of their own.
"""

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.bodies import bodies_for


def csr_product(matrix: Csr, start: int, stop: int, dense: Array, device: Device) -> Array:
    """`matrix[start:stop] @ dense` in float64, for float64 `dense` of shape (d, m)."""
    return bodies_for(device).csr_product(matrix, start, stop, dense, device)


def csr_dense_rows(matrix: Csr, indices: Array, device: Device) -> Array:
    """The rows at int64 `indices`, which may repeat, as float64 of shape (len(indices), d)."""
    return bodies_for(device).csr_dense_rows(matrix, indices, device)
