"""The body of `csr_dense_rows`."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.launching import Launcher


def csr_dense_rows(matrix: Csr, indices: Array, device: Device) -> Array:
    count, d = indices.shape[0], matrix.shape[1]
    dense = device.full((count, d), 0.0, device.xp.float64)
    Launcher(device, matrix.dtype)("scatter_csr", count, *matrix[:3], indices, d, dense)
    return dense
