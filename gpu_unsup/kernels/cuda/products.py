"""The body of `CentredProducts`."""

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import TILE_ROWS
from gpu_unsup.kernels.cuda.columns import Rescaler
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.cuda.split import (
    BLOCK_POINTS,
    MOST_COLUMNS,
    MOST_VALUES,
    STEP_COLUMNS,
    multiply,
    new_split,
    split_rows,
)
from gpu_unsup.kernels.rows import Rows

_LEAST_COLUMNS = 16
_RUN_ROWS = 4096


class CentredProducts:
    def __init__(self, rows: Rows, mean: Array, factor: float, not_finite: Array) -> None:
        self._rows, self._mean, self._factor = rows, mean, factor
        self._launch = Launcher(rows.device, rows.dtype)
        self._not_finite = not_finite

    def cross(self) -> Array:
        (n, d), launch, device = self._rows.shape, self._launch, self._rows.device
        pitch, run_rows = round_up(d, BLOCK_POINTS), min(_RUN_ROWS, round_up(n, STEP_COLUMNS))
        steps, total = run_rows // STEP_COLUMNS, device.full((d, d), 0.0, device.xp.float64)
        # A batch's tiles fill the card a whole number of times. That changes no order of summing.
        runs, side = _batch(run_rows * pitch + d * d), ceil_div(d, TILE_ROWS)
        tiles, resident = side * (side + 1) // 2, 2 * launch.device.multiprocessors
        runs = runs * tiles // resident * resident // tiles or runs
        for start, stop in row_blocks(n, run_rows * runs):
            n_runs = ceil_div(stop - start, run_rows)
            split = new_split(launch, n_runs * pitch, run_rows)
            partials = launch.empty((n_runs, d, d))
            source = self._rows.values[start:stop, :], stop - start, d, pitch, steps, self._mean
            blocks = n_runs * pitch // BLOCK_POINTS
            launch("split_columns", blocks, *source, self._factor, *split, self._not_finite)
            arguments = *split, d, pitch, steps, partials
            launch.in_turns("cross_split", n_runs * side**2, TILE_ROWS * run_rows, *arguments)
            launch("add_runs", threads_for(d * d), partials, n_runs, d, total)
            del split, partials, arguments
        return total + device.xp.triu(total, k=1).T

    def times(self, columns: Array) -> Array:
        (n, d), k = self._rows.shape, columns.shape[1]
        launch, device = self._launch, self._rows.device
        right = device.adopt(device.xp.astype(columns.T, self._rows.dtype, copy=False))
        zeros, ignored = device.full(d, 0.0, device.xp.float64), device.full(1, 0, device.xp.int32)
        right, out = split_rows(launch, right, zeros, ignored), launch.empty((n, k))
        for start, stop in row_blocks(n, _batch(round_up(d, STEP_COLUMNS))):
            block = self._rows.values[start:stop, :]
            left = split_rows(launch, block, self._mean, self._not_finite, factor=self._factor)
            multiply(launch, left, right, out[start:stop, :])
            del left
        return out


def _batch(values_each: int) -> int:
    return max(1, min(3 * working_memory() // 16, MOST_VALUES) // values_each)


def centred_products(
    rows: Rows, mean: Array, factor: float, mapping: Rescaler
) -> CentredProducts | None:
    is_single = rows.dtype == rows.device.xp.float32
    suits = is_single and _LEAST_COLUMNS <= rows.shape[1] <= MOST_COLUMNS
    return CentredProducts(rows, mean, factor, mapping.worst_read) if suits else None
