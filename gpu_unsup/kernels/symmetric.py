"""Some eigenpairs of a stored symmetric matrix, where the Array API would find them all."""

import numpy as np

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for


def is_quickly_solved(size: int, device: Device) -> bool:
    """Whether `top_eigenpairs` takes less time at this size than the overheads of iterating."""
    return size < bodies_for(device, "symmetric").LEAST_SLOW_SIZE


def top_eigenpairs(matrix: Array, k: int, device: Device) -> tuple[np.ndarray, Array]:
    """The `k` largest eigenvalues of a finite float64 matrix, descending, and their vectors.

    The values are on the host, and the vectors are columns.
    """
    values, vectors = bodies_for(device, "symmetric").last_eigenpairs(matrix, k, device)
    return values[::-1][:k], vectors[:, -k:][:, ::-1]
