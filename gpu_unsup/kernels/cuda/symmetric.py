"""The body of `top_eigenpairs`. CuPy has no solver for a subset."""

import numpy as np

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.errors import DeviceError

LEAST_SLOW_SIZE = 2048


def last_eigenpairs(matrix: Array, k: int, device: Device) -> tuple[np.ndarray, Array]:
    xp = device.xp
    matrix = (matrix + matrix.T) / 2  # Or the test below would take asymmetry for failure.
    values, vectors = xp.linalg.eigh(matrix)
    # CuPy's eigh does not say when it fails, so the result must pass a test.
    error = xp.max(xp.abs(matrix @ xp.sum(vectors, axis=1) - vectors @ values))
    found = device.read(xp.concat([values, error[None]]))
    if not found[-1] <= 1e-9 * abs(found[:-1]).max():
        raise DeviceError(f"The eigensolver of {device.name} failed. Use device='cpu'.")
    return found[:-1], vectors
