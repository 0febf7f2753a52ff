"""The bodies of `csr_product` and `csr_dense_rows`."""

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.cuda.launching import Launcher, rows_of, threads_for


def csr_product(matrix: Csr, start: int, stop: int, dense: Array, device: Device) -> Array:
    launch, m = Launcher(device, matrix.dtype), dense.shape[1]
    product = device.empty((stop - start, m), device.xp.float64)
    # The host does not know these rows' lengths, so it goes by the average.
    steps_per_row = max(1, m * (1 + matrix.data.size // matrix.shape[0]))
    for first, last in row_blocks(stop - start, launch.rows_per_launch(steps_per_row, "double")):
        n, indptr = last - first, matrix.indptr[start + first : start + last + 1]
        inputs = matrix.data, matrix.indices, indptr, n, dense, m
        launch("multiply_csr", threads_for(n * m), *inputs, rows_of(product, first, last))
    return product


def csr_dense_rows(matrix: Csr, indices: Array, device: Device) -> Array:
    count, d = indices.shape[0], matrix.shape[1]
    dense = device.full((count, d), 0.0, device.xp.float64)
    Launcher(device, matrix.dtype)("scatter_csr", count, *matrix[:3], indices, d, dense)
    return dense
