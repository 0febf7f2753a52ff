"""The CPU bodies for work on each column. Here a vector's lanes are columns.

Values in Fortran order are gathered into the same vectors, so their order changes no bit.
"""

import numpy as np

from gpu_unsup._core.blocks import round_up
from gpu_unsup._core.device import CPU, Device
from gpu_unsup.kernels.blocked import blocks_for, sum_blocks
from gpu_unsup.kernels.columns import HAS_INFINITY, HAS_NAN, Affine
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.vectors import (
    any_lane,
    as_float64,
    as_int64,
    converted,
    first_lanes,
    fma,
    gather,
    item,
    lane_numbers,
    lanes_of,
    load,
    load_where,
    maximum,
    minimum,
    prefetch,
    scatter,
    select,
    splat,
    store,
    total,
)
from gpu_unsup.kernels.rows import Rows

# The rows that are taken through one vector's columns before the next, in C and in Fortran order.
_RUN_IN_ROWS, _RUN_IN_COLUMNS = 16, 256
_LINE_IN_ROWS, _LINE_IN_COLUMNS = 512, 64


def _flat_with_steps(values: np.ndarray) -> tuple[np.ndarray, int, int]:
    """A view of the values as they lie, and how far apart in it its rows and its columns are."""
    n, d = values.shape
    flat = frozen(values.ravel("K"))
    return (flat, d, 1) if values.flags.c_contiguous else (flat, 1, n)


@kernel
def _add_gaps(
    X: np.ndarray,
    row_step: int,
    column_step: int,
    weights: np.ndarray,
    about: np.ndarray,
    start: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    """Add rows to `sums`, whose lines are padded to whole vectors."""
    d, width, lanes = len(about), sums.shape[1], lanes_of(sums)
    run = _RUN_IN_ROWS if column_step == 1 else stop - start
    for top in range(start, stop, run):
        bottom = min(top + run, stop)
        ahead = bottom * d
        for column in range(0, d, lanes):
            inside = first_lanes(d - column, sums)
            places = as_int64(minimum(lane_numbers(sums) + column, d - 1)) * column_step
            origin = load_where(about, column, inside)
            mass, first = load(sums, column, sums), load(sums, width + column, sums)
            second = load(sums, 2 * width + column, sums)
            for row in range(top, bottom):
                if column_step == 1:
                    prefetch(X, ahead)  # The next rows, in the order of memory.
                    ahead += lanes
                    value = as_float64(load_where(X, row * row_step + column, inside))
                else:
                    value = as_float64(gather(X, row, places))
                weight = splat(item(weights, row) if weights.shape[0] else 1.0, sums)
                present = value == value
                gap = select(present, value - origin, 0.0)
                mass = mass + select(present, weight, 0.0)
                first = fma(weight, gap, first)
                second = fma(weight * gap, gap, second)
            store(sums, column, mass)
            store(sums, width + column, first)
            store(sums, 2 * width + column, second)


def column_sums(rows: Rows, about: np.ndarray) -> np.ndarray:
    n, d = rows.shape
    arguments = *_flat_with_steps(rows.values), weights_argument(rows.weights), frozen(about)

    def sum_block(start: int, stop: int) -> np.ndarray:
        sums = np.zeros((3, round_up(d, PANEL_BYTES // 8)))
        _add_gaps(*arguments, start, stop, sums)
        return sums

    if len(blocks := blocks_for(CPU, n, d, least_rows=64)) == 1:  # Nothing to merge or share out.
        return sum_block(0, n)[:, :d]
    with np.errstate(invalid="ignore", over="ignore"):
        return sum_blocks(CPU, sum_block, blocks)[:, :d]


@kernel
def _map_lines(
    X: np.ndarray,
    start: int,
    stride: int,
    places: np.ndarray,
    is_packed: bool,
    affine: np.ndarray,
    left: int,
    out: np.ndarray,
) -> int:
    """`out[line, i]` is the image of `X[start + line * stride + places[left + i]]`."""
    (height, width), lanes, length = out.shape, lanes_of(affine), affine.shape[1]
    run = _RUN_IN_ROWS // 4 if is_packed else _RUN_IN_COLUMNS
    highest = lowest = zero_if_finite = splat(0, affine)
    for top in range(0, height, run):
        for i in range(0, width, lanes):
            # Lanes past the end repeat the last.
            inside, is_whole = minimum(lane_numbers(affine), width - 1 - i), i + lanes <= width
            at, mask = left + i, first_lanes(width - i, affine)
            before, factor = load_where(affine, at, mask), load_where(affine, length + at, mask)
            after, where = load_where(affine, 2 * length + at, mask), load_where(places, at, mask)
            if not is_whole:
                before, factor = gather(affine, at, inside), gather(affine, length + at, inside)
                after, where = gather(affine, 2 * length + at, inside), gather(places, at, inside)
            for line in range(top, min(top + run, height)):
                if is_packed and is_whole:
                    value = as_float64(load(X, start + line * stride + at, affine))
                else:
                    ahead = item(places, min(at + lanes + line % lanes, length - 1))
                    prefetch(X, start + line * stride + ahead)  # The next columns, in turn.
                    value = as_float64(gather(X, start + line * stride, where))
                highest, lowest = maximum(value, highest), minimum(value, lowest)
                zero_if_finite = fma(value, 0, zero_if_finite)
                image = converted((value - before) * factor + after, out)
                if is_whole:
                    store(out, line * width + i, image)
                else:
                    scatter(out, line * width + i, inside, image)
    if any_lane((highest == np.inf) | (lowest == -np.inf)):
        return HAS_INFINITY
    return 0 if total(zero_if_finite) == 0 else HAS_NAN


class Rescaler:
    def __init__(self, values: np.ndarray, device: Device, affine: Affine) -> None:
        self._values, self._row_step, column_step = _flat_with_steps(values)
        self._d, self._is_packed, self._found = values.shape[1], column_step == 1, {0}
        # Narrow rows are mapped several to a line, so that few lanes are idle.
        line = _LINE_IN_ROWS if self._is_packed else _LINE_IN_COLUMNS
        self._fold = 1 if values.size < 2**14 else max(1, line // self._d)
        self._affine, self._places = np.array(affine), np.arange(self._d) * column_step
        if self._fold > 1:
            self._affine = np.tile(self._affine, self._fold)
            self._places = (np.arange(self._fold)[:, None] * self._row_step + self._places).ravel()

    def fill(self, out: np.ndarray, first_row: int, first_column: int) -> None:
        d, fold = self._d, self._fold
        folded = len(out) - len(out) % fold if fold > 1 and out.shape[1] == d else 0
        if folded:
            self._map(first_row, fold, 0, out[:folded].reshape(-1, fold * d))
        if folded < len(out):
            self._map(first_row + folded, 1, first_column, out[folded:])

    def _map(self, first_row: int, fold: int, left: int, out: np.ndarray) -> None:
        lines = first_row * self._row_step, fold * self._row_step, self._places, self._is_packed
        self._found.add(_map_lines(self._values, *lines, self._affine, left, out))

    def worst(self) -> int:
        return max(self._found)
