"""The body of `top_eigenpairs`. CuPy has no solver for a subset."""

from gpu_unsup._core.device import Array, Device


def last_eigenpairs(matrix: Array, k: int, device: Device) -> tuple[Array, Array]:
    return device.xp.linalg.eigh(matrix)
