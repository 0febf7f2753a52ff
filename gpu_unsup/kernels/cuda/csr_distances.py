"""The body of `csr_distances`, and of `sq_distances_to_assigned` for CSR rows."""

from collections.abc import Iterator

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.csr import CANCELLED
from gpu_unsup.kernels.cuda.launching import Launcher, lanes_for, threads_for
from gpu_unsup.kernels.rows import Rows


def _summarised(launch: Launcher, centers: Array) -> tuple[Array, Array, Array]:
    (k, d), device = centers.shape, launch.device
    sq_norms, n_nonzero = device.empty((k, 2), device.xp.float64), device.empty(k, device.xp.int32)
    launch("summarise_centers", k, centers, d, sq_norms, n_nonzero)
    return centers, sq_norms, n_nonzero


def _spans(
    launch: Launcher, rows: Rows, start: int, stop: int, k: int
) -> Iterator[tuple[int, int, tuple]]:
    """Short launches' rows, counted from `start`, and the arguments that describe them."""
    (n, d), matrix = rows.shape, rows.values
    # The host does not know these rows' lengths, so it goes by the average.
    steps_per_row = 2 * k * (1 + matrix.data.size // n)
    for first, last in row_blocks(stop - start, launch.rows_per_launch(steps_per_row, "double")):
        indptr = matrix.indptr[start + first : start + last + 1]
        yield first, last, (matrix.data, matrix.indices, indptr, last - first, d)


def csr_sq_distances_to_assigned(rows: Rows, centers: Array, labels: Array) -> Array:
    n, device, launch = rows.shape[0], rows.device, Launcher(rows.device, rows.dtype)
    summary, sq_distances = _summarised(launch, centers), device.empty(n, device.xp.float64)
    for first, last, span in _spans(launch, rows, 0, n, 2):
        inputs = *span, *summary, CANCELLED, labels[first:last]
        launch("measure_csr_assigned", threads_for(last - first), *inputs, sq_distances[first:last])
    return sq_distances


class CsrDistances:
    def __init__(self, rows: Rows) -> None:
        self._rows, self._launch = rows, Launcher(rows.device, rows.dtype)

    def meet(self, centers: Array) -> None:
        self._k, d = centers.shape
        table = self._rows.device.empty((d, self._k), centers.dtype)
        table[...] = centers.T
        self._centers = *_summarised(self._launch, centers), CANCELLED, table, self._k

    def nearest(self) -> Array:
        n, device = self._rows.shape[0], self._rows.device
        labels = device.empty(n, device.xp.int32)
        for first, last, span in _spans(self._launch, self._rows, 0, n, self._k):
            blocks = threads_for((last - first) * lanes_for(self._k))
            self._launch("label_csr", blocks, *span, *self._centers, labels[first:last])
        return labels

    def block(self, start: int, stop: int) -> Array:
        device = self._rows.device
        distances = device.empty((self._k, stop - start), device.xp.float64)
        for first, last, span in _spans(self._launch, self._rows, start, stop, self._k):
            blocks, outputs = threads_for((last - first) * self._k), (stop - start, distances)
            self._launch("measure_csr", blocks, *span, *self._centers, first, *outputs)
        return distances
