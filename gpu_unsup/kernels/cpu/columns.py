"""The CPU bodies for work on each column."""

import numpy as np

from gpu_unsup._core.blocks import round_up
from gpu_unsup._core.device import CPU, Device
from gpu_unsup.kernels.blocked import blocks_for, sum_blocks
from gpu_unsup.kernels.columns import HAS_INFINITY, HAS_NAN, Affine
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.vectors import (
    as_float64,
    first_lanes,
    fma,
    item,
    lanes_of,
    load,
    load_where,
    prefetch,
    select,
    splat,
    store,
)
from gpu_unsup.kernels.rows import Rows

_ROWS_IN_REGISTERS = 16
_SHORTEST_LINE = 512


@kernel
def _add_gaps(
    X: np.ndarray, weights: np.ndarray, about: np.ndarray, start: int, stop: int, sums: np.ndarray
) -> None:
    """Add rows to `sums`, whose lines are padded to whole vectors."""
    d, width, lanes = X.shape[1], sums.shape[1], lanes_of(sums)
    for top in range(start, stop, _ROWS_IN_REGISTERS):
        bottom = min(top + _ROWS_IN_REGISTERS, stop)
        ahead = bottom * d
        for column in range(0, d, lanes):
            inside = first_lanes(d - column, sums)
            origin = load_where(about, column, inside)
            total, first = load(sums, column, sums), load(sums, width + column, sums)
            second = load(sums, 2 * width + column, sums)
            for row in range(top, bottom):
                prefetch(X, ahead)  # The next rows, in the order of memory.
                ahead += lanes
                value = as_float64(load_where(X, row * d + column, inside))
                weight = splat(item(weights, row) if weights.shape[0] else 1.0, sums)
                present = value == value
                gap = select(present, value - origin, 0.0)
                total = total + select(present, weight, 0.0)
                first = fma(weight, gap, first)
                second = fma(weight * gap, gap, second)
            store(sums, column, total)
            store(sums, width + column, first)
            store(sums, 2 * width + column, second)


def column_sums(rows: Rows, about: np.ndarray) -> np.ndarray:
    n, d = rows.shape
    arguments = frozen(rows.values), weights_argument(rows.weights), frozen(about)

    def sum_block(start: int, stop: int) -> np.ndarray:
        sums = np.zeros((3, round_up(d, PANEL_BYTES // 8)))
        _add_gaps(*arguments, start, stop, sums)
        return sums

    with np.errstate(invalid="ignore", over="ignore"):
        return sum_blocks(CPU, sum_block, blocks_for(CPU, n, d, least_rows=64))[:, :d]


@kernel
def _map_lines(
    source: np.ndarray, start: int, stride: int, affine: np.ndarray, column: int, out: np.ndarray
) -> int:
    """Fill each line of `out` from flat `source`, where lines lie `stride` apart."""
    has_nan = has_infinity = False
    for line in range(out.shape[0]):
        for i in range(out.shape[1]):
            value, at = item(source, start + line * stride + i), column + i
            has_nan |= value != value
            has_infinity |= abs(value) == np.inf
            gap = value - item(affine, at)
            factor = item(affine, affine.shape[1] + at)
            out[line, i] = gap * factor + item(affine, 2 * affine.shape[1] + at)
    return HAS_INFINITY if has_infinity else HAS_NAN if has_nan else 0


class Rescaler:
    def __init__(self, values: np.ndarray, device: Device, affine: Affine) -> None:
        self._values, self._found = frozen(values), {0}
        # Narrow rows are mapped several to a line, so that the loop over a line is long.
        self._fold = 1 if values.size < 2**14 else max(1, _SHORTEST_LINE // values.shape[1])
        self._affine = np.tile(affine, self._fold) if self._fold > 1 else np.array(affine)

    def fill(self, out: np.ndarray, first_row: int, first_column: int) -> None:
        d, fold = self._values.shape[1], self._fold
        folded = len(out) - len(out) % fold if fold > 1 and out.shape[1] == d else 0
        if folded:
            self._map(first_row * d, fold * d, 0, out[:folded].reshape(-1, fold * d))
        self._map((first_row + folded) * d + first_column, d, first_column, out[folded:])

    def _map(self, start: int, stride: int, column: int, out: np.ndarray) -> None:
        self._found.add(_map_lines(self._values, start, stride, self._affine, column, out))

    def worst(self) -> int:
        return max(self._found)
