"""The reduction that keeps each query's closest rows."""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.heaps import NO_ROW, precedes, sink, sort_heap
from gpu_unsup.kernels.cpu.lens import Points
from gpu_unsup.kernels.cpu.settling import settle_pair, settle_rows
from gpu_unsup.kernels.cpu.traversal import Search, is_screened, tile_limit
from gpu_unsup.kernels.cpu.vectors import Vector, item, put, splat


class Closest(NamedTuple):
    """Under a screen, heaps hold upper bounds and some spare entries, and are settled at the end.

    If ties or near ties may have pushed a neighbour out, the query is marked `unsure`, to be
    searched again with `settles`.
    """

    values: np.ndarray  # float64 (slots, k + spare); query q has slot `q & slot_mask`
    rows: np.ndarray  # int32, likewise
    slot_mask: int
    least_copies: np.ndarray  # By node: the fewest equal rows that precede one of its points
    skips_own: bool
    settles: bool  # Whether each pair is settled as it comes
    rounding: float  # The lens's
    unsure: np.ndarray  # bool, by query
    reduced: np.ndarray  # The results, (m, k), by the queries' rows
    neighbors: np.ndarray

    def narrow(
        self, search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray
    ) -> Vector:
        is_surplus = item(self.least_copies, node) > self.values.shape[1]
        return splat(np.nan, limits) if is_surplus else limits

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        queries, points, size = search.queries, search.points, self.values.shape[1]
        row, at = item(points.rows, point), (query & self.slot_mask) * size
        if self.skips_own and row == item(queries.rows, query):
            return
        reduced = np.float64(value)
        if is_screened(search.limits):
            if self.settles:
                reduced = settle_pair(queries.source, item(queries.rows, query), points.source, row)
            else:
                slack = item(queries.slacks, query) + item(points.slacks, point)
                reduced = max(reduced, 0) / search.unit + slack
        if precedes(reduced, row, item(self.values, at), item(self.rows, at)):
            sink(self.values, self.rows, at, size, 0, reduced, row)
            limit = tile_limit(is_screened(search.limits), search.unit, item(self.values, at))
            put(search.limits, query, min(limit, item(search.limits, query)))

    def finish(self, search: Search, start: int, stop: int) -> None:
        values, rows, queries = self.values, self.rows, search.queries
        size, k = values.shape[1], self.reduced.shape[1]
        has_bounds = is_screened(search.limits) and not self.settles
        for query in range(start, stop):
            at, own = (query & self.slot_mask) * size, np.int64(item(queries.rows, query))
            least_dropped = item(values, at)
            if has_bounds:
                settle_rows(queries.source, own, search.points.source, rows, at, at + size, values)
            sort_heap(values, rows, at, size, not has_bounds)
            if has_bounds:
                # The most that the upper bound of a row no farther than the k-th can be.
                reach = item(values, at + k - 1) * (1 + 5 * self.rounding)
                self.unsure[query] = not least_dropped > reach + 4 * item(queries.slacks, query)
            for i in range(size):
                if i < k:
                    put(self.reduced, own * k + i, item(values, at + i))
                    put(self.neighbors, own * k + i, item(rows, at + i))
                put(values, at + i, np.inf)
                put(rows, at + i, NO_ROW)


def empty_heaps(n_slots: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((n_slots, size), np.inf), np.full((n_slots, size), NO_ROW, np.int32)


@kernel
def count_copies(points: Points, out: np.ndarray) -> None:
    """For each position, how many just before it hold equal rows of lower numbers."""
    (single, double, _), rows, values = points.source, points.rows, points.values
    out[0] = 0
    for at in range(1, len(rows)):
        row, last, column = rows[at], rows[at - 1], 0
        while column < values.shape[1] and values[at, column] == values[at - 1, column]:
            if len(single) and single[row, column] != single[last, column]:
                break
            if len(double) and double[row, column] != double[last, column]:
                break
            column += 1
        out[at] = out[at - 1] + 1 if column == values.shape[1] and last < row else 0
