"""The bodies for work on each column."""

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.columns import Affine
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.rows import Rows

_THREADS_TO_FILL = 2**18  # Fixed, so that the order of a sum does not depend on the card.
_LEAST_ROWS = 32


def _count_strands(n: int, d: int) -> int:
    return min(ceil_div(n, _LEAST_ROWS), ceil_div(_THREADS_TO_FILL, d))


def column_sums(rows: Rows, about: Array) -> Array:
    (n, d), device = rows.shape, rows.device
    strands = _count_strands(n, d)
    partials = device.empty((3, strands, d), device.xp.float64)
    arguments = rows.values, n, d, rows.weights, about, strands, partials
    Launcher(device, rows.dtype)("sum_columns", threads_for(strands * d), *arguments)
    # CuPy is quick only along the last axis.
    return device.xp.sum(device.adopt(partials.mT), axis=2)


class Rescaler:
    def __init__(self, values: Array, device: Device, affine: Affine) -> None:
        self._values, self._device, self._affine = values, device, affine
        self._launch = Launcher(device, values.dtype)
        self.worst_read = device.full(1, 0, device.xp.int32)

    def fill(self, out: Array, first_row: int, first_column: int) -> None:
        (n, width), d = out.shape, self._values.shape[1]
        strands = _count_strands(n, width)
        source = self._values, first_row * d + first_column, d, n, width
        targets = (out, None) if out.dtype == self._values.dtype else (None, out)
        arguments = *source, *self._affine, strands, *targets, self.worst_read
        self._launch("rescale_columns", threads_for(strands * width), *arguments)

    def worst(self) -> int:
        return int(self._device.read(self.worst_read)[0])
