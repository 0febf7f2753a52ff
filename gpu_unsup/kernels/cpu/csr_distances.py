"""The CPU body of `csr_distances`, and of `sq_distances_to_assigned` for CSR rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.blocks import round_up
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, inlined, kernel
from gpu_unsup.kernels.cpu.panels import new_vectors, panel_lanes
from gpu_unsup.kernels.cpu.vectors import (
    first_lanes,
    fma,
    item,
    lanes_of,
    load,
    load_where,
    select,
    splat,
    store,
    total,
)
from gpu_unsup.kernels.csr import CANCELLED
from gpu_unsup.kernels.rows import Rows

_DENSE_ENOUGH = 8  # With this many values per column, finding the unused columns does not pay.
_NO_LABELS, _NO_DISTANCES = np.empty(0, np.int32), np.empty((0, 0))


class _Centers(NamedTuple):
    values: np.ndarray
    sq_norms: np.ndarray  # Padded with zeros to whole vectors.
    sq_norm_errors: np.ndarray  # What rounding left out of them.
    n_nonzero: np.ndarray


@helper
def add_exactly(high: Any, low: Any, term: Any) -> tuple[Any, Any]:
    """Add to a sum of numbers or vectors whose `low` part collects what `high` rounds away."""
    rounded = high + term
    taken = rounded - high
    return rounded, low + ((high - (rounded - taken)) + (term - taken))


@kernel
def _summarise(centers: _Centers, start: int, stop: int, lanes: np.ndarray) -> None:
    values, d = centers.values, centers.values.shape[1]
    for center in range(start, stop):
        n_odd = d % lanes_of(values)
        value = load_where(values, center * d, first_lanes(n_odd, values))
        highs, lows = value * value, splat(0, values)
        count = select(value != 0, lows + 1, lows)
        for column in range(n_odd, d, lanes_of(values)):
            value = load(values, center * d + column, values)
            highs, lows = add_exactly(highs, lows, value * value)
            count = select(value != 0, count + 1, count)
        store(lanes, 0, highs)
        high, low = 0.0, total(lows)
        for lane in range(lanes_of(values)):
            high, low = add_exactly(high, low, lanes[lane])
        centers.sq_norms[center], centers.sq_norm_errors[center] = add_exactly(high, 0.0, low)
        centers.n_nonzero[center] = total(count)


def _summarised(values: np.ndarray) -> _Centers:
    (k, d), lanes = values.shape, panel_lanes(np.float64)
    centers = _Centers(frozen(values), *np.zeros((3, round_up(k, lanes))))
    for_each(lambda *span: _summarise(centers, *span, np.empty(lanes)), split_rows(k, d))
    return centers


@helper
def _direct(matrix: Csr, row: int, centers: _Centers, center: int) -> float:
    """Direct differences on the row's own columns, plus the centre's squares on the others."""
    values = centers.values[center]
    gaps = high = low = n_covered = 0.0
    for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
        value = item(values, item(matrix.indices, entry))
        gap = item(matrix.data, entry) - value
        gaps, n_covered = gaps + gap * gap, n_covered + (value != 0)
        high, low = add_exactly(high, low, value * value)
    others = (centers.sq_norms[center] - high) + (centers.sq_norm_errors[center] - low)
    return gaps if n_covered == centers.n_nonzero[center] or others < 0 else gaps + others


@kernel
def _to_assigned(
    matrix: Csr, start: int, stop: int, centers: _Centers, labels: np.ndarray, out: np.ndarray
) -> None:
    for row in range(start, stop):
        out[row] = _direct(matrix, row, centers, labels[row])


def _values_per_row(matrix: Csr) -> float:
    return 2 + len(matrix.data) / matrix.shape[0]


def csr_sq_distances_to_assigned(rows: Rows, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return _costs(map_arrays(frozen, rows.values), _summarised(centers), labels)


def _costs(matrix: Csr, centers: _Centers, labels: np.ndarray) -> np.ndarray:
    out = np.empty(matrix.shape[0])
    arguments = centers, frozen(labels), out
    ranges = split_rows(len(out), 10 * _values_per_row(matrix))
    for_each(lambda start, stop: _to_assigned(matrix, start, stop, *arguments), ranges)
    return out


@kernel
def _transpose(
    values: np.ndarray, columns: np.ndarray, start: int, stop: int, table: np.ndarray
) -> None:
    """A few centres at a time, so that the lines being read stay in cache."""
    k, d = values.shape
    for first in range(0, table.shape[1], lanes_of(table)):
        for line in range(start, stop):
            for center in range(first, first + lanes_of(table)):
                at = center * d + item(columns, line)
                table[line, center] = item(values, at) if center < k else 0.0


@inlined
def _expand(
    matrix: Csr, row: int, lines: np.ndarray, table: np.ndarray, centers: _Centers, out: np.ndarray
) -> float:
    """Fill `out` with the row's expanded squares, and return its squared norm."""
    start, stop, width = matrix.indptr[row], matrix.indptr[row + 1], table.shape[1]
    lanes = lanes_of(table)
    for a in range(0, width, 3 * lanes):  # One vector alone would wait for its own additions.
        b, c = min(a + lanes, width - lanes), min(a + 2 * lanes, width - lanes)
        at_a = at_b = at_c = splat(0, table)
        sq_norm = 0.0
        for entry in range(start, stop):
            value = np.float64(item(matrix.data, entry))
            line = item(lines, item(matrix.indices, entry)) * width
            at_a = fma(load(table, line + a, table), value, at_a)
            at_b = fma(load(table, line + b, table), value, at_b)
            at_c = fma(load(table, line + c, table), value, at_c)
            sq_norm += value * value
        for first, products in (a, at_a), (b, at_b), (c, at_c):
            store(out, first, fma(products, -2, load(centers.sq_norms, first, table) + sq_norm))
    return sq_norm


@kernel
def _measure(
    matrix: Csr,
    start: int,
    stop: int,
    lines: np.ndarray,
    table: np.ndarray,
    centers: _Centers,
    scratch: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    first_row: int,
) -> None:
    """Write `labels`, or if that is empty, `distances` from `first_row` on."""
    k = centers.values.shape[0]
    for row in range(start, stop):
        sq_norm = _expand(matrix, row, lines, table, centers, scratch)
        doubtful = CANCELLED * sq_norm
        if labels.shape[0] == 0:
            for center in range(k):
                distance = item(scratch, center)
                if distance < doubtful:
                    distance = _direct(matrix, row, centers, center)
                distances[center, row - first_row] = distance
            continue

        label, least, second = 0, math.inf, math.inf
        for center in range(k):
            distance = item(scratch, center)
            second = min(second, max(least, distance))
            if distance < least:
                label, least = center, distance
        # Only centres within the expansion's rounding of the best can overtake it.
        n_values = matrix.indptr[row + 1] - matrix.indptr[row]
        doubtful = min(doubtful, least + (4 * n_values + 16) * 2.0**-52 * sq_norm)
        if second < doubtful:
            least = math.inf
            for center in range(k):
                if item(scratch, center) < doubtful:
                    distance = _direct(matrix, row, centers, center)
                    if distance < least:
                        label, least = center, distance
        labels[row] = label


class CsrDistances:
    """Centres are transposed into a table with a line for each column that any row uses."""

    def __init__(self, rows: Rows) -> None:
        self._matrix = matrix = map_arrays(frozen, rows.values)
        used = np.full(matrix.shape[1], len(matrix.data) > _DENSE_ENOUGH * matrix.shape[1])
        if not used[0]:
            used[matrix.indices] = True
        self._columns = np.flatnonzero(used)
        self._lines = np.empty(len(used), np.int32)
        self._lines[self._columns] = np.arange(len(self._columns))
        self._table = np.empty((0, 0))

    def meet(self, centers: np.ndarray) -> None:
        self._centers = _summarised(centers)
        shape, lanes = (len(self._columns), len(self._centers.sq_norms)), panel_lanes(np.float64)
        if self._table.shape != shape:
            self._table = new_vectors(shape[0] * shape[1] // lanes, np.float64).reshape(shape)
            self._scratch = per_thread(lambda: np.empty(shape[1]))
        values, columns, table = self._centers.values, self._columns, self._table
        ranges = split_rows(shape[0], 4 * shape[1])
        for_each(lambda start, stop: _transpose(values, columns, start, stop, table), ranges)

    def nearest(self) -> np.ndarray:
        labels = np.empty(self._matrix.shape[0], np.int32)
        self._measure(0, len(labels), labels, _NO_DISTANCES)
        return labels

    def costs(self, labels: np.ndarray) -> np.ndarray:
        return _costs(self._matrix, self._centers, labels)

    def block(self, start: int, stop: int) -> np.ndarray:
        distances = np.empty((len(self._centers.values), stop - start))
        self._measure(start, stop, _NO_LABELS, distances)
        return distances

    def _measure(self, start: int, stop: int, *outputs: np.ndarray) -> None:
        inputs = self._lines, self._table, self._centers

        def measure(low: int, high: int) -> None:
            span = start + low, start + high
            _measure(self._matrix, *span, *inputs, self._scratch(), *outputs, start)

        cycles = _values_per_row(self._matrix) * self._table.shape[1]
        for_each(measure, split_rows(stop - start, cycles))


def nearest_with_costs(rows: Rows, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distances = CsrDistances(rows)
    distances.meet(centers)
    labels = distances.nearest()
    return labels, distances.costs(labels)
