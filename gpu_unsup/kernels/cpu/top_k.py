"""The reduction that keeps each query's closest rows."""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.lens import Points
from gpu_unsup.kernels.cpu.settling import settle_pair, settle_rows
from gpu_unsup.kernels.cpu.shortlists import NO_ROW, insert, restore_order
from gpu_unsup.kernels.cpu.steps import Search, is_screened, tile_limit
from gpu_unsup.kernels.cpu.vectors import Vector, item, put, splat


class Closest(NamedTuple):
    """Under a screen, lists hold upper bounds and some spare entries, and are settled at the end.

    If ties or near ties may have pushed a neighbour out, the query is marked `unsure`, to be
    searched again with `settles`.
    """

    values: np.ndarray  # float64 shortlists; query q has the one numbered `q & slot_mask`
    rows: np.ndarray  # int32, likewise
    lengths: np.ndarray
    slot_mask: int
    size: int  # k and the spares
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
        is_surplus = item(self.least_copies, node) > self.size
        return splat(np.nan, limits) if is_surplus else limits

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        queries, points, size = search.queries, search.points, self.size
        row, slot = item(points.rows, point), query & self.slot_mask
        if self.skips_own and row == item(queries.rows, query):
            return
        reduced = np.float64(value)
        if is_screened(search.limits):
            if self.settles:
                reduced = settle_pair(queries.source, item(queries.rows, query), points.source, row)
            else:
                slack = item(queries.slacks, query) + item(points.slacks, point)
                reduced = max(reduced, 0) / search.unit + slack
        at, length = slot * self.rows.shape[1], min(item(self.lengths, slot) + 1, size)
        put(self.lengths, slot, length)
        insert(self.values, self.rows, at, length, reduced, row)
        limit = tile_limit(
            is_screened(search.limits), search.unit, item(self.values, at + size - 1)
        )
        put(search.limits, query, min(limit, item(search.limits, query)))

    def finish(self, search: Search, start: int, stop: int) -> None:
        values, rows, queries = self.values, self.rows, search.queries
        size, k, room = self.size, self.reduced.shape[1], values.shape[1]
        has_bounds = is_screened(search.limits) and not self.settles
        for query in range(start, stop):
            at, own = (query & self.slot_mask) * room, np.int64(item(queries.rows, query))
            if has_bounds:
                least_dropped = item(values, at + size - 1)
                length = item(self.lengths, query & self.slot_mask)
                settle_rows(
                    queries.source, own, search.points.source, rows, at, at + length, values
                )
                restore_order(values, rows, at, length)
                # The most that the upper bound of a row no farther than the k-th can be.
                reach = item(values, at + k - 1) * (1 + 5 * self.rounding)
                self.unsure[query] = not least_dropped > reach + 4 * item(queries.slacks, query)
            for i in range(k):
                put(self.reduced, own * k + i, item(values, at + i))
                put(self.neighbors, own * k + i, item(rows, at + i))
            put(self.lengths, query & self.slot_mask, 0)
            for i in range(at, at + room):
                put(values, i, np.inf)
                put(rows, i, NO_ROW)


@kernel
def count_copies(points: Points, out: np.ndarray) -> None:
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
