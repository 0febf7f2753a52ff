"""The reduction that keeps very many closest rows, for which a sorted list shifts too much."""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper
from gpu_unsup.kernels.cpu.lists import Line, arrange
from gpu_unsup.kernels.cpu.steps import Search
from gpu_unsup.kernels.cpu.vectors import Vector, item, put, splat


class Heaped(NamedTuple):
    """Each query heaps up pairs in no order. A full heap is cut back to its closest k.

    The search must not be screened.
    """

    values: np.ndarray  # float64, a line for each heap; query q has that of `q & slot_mask`
    rows: np.ndarray  # int64, likewise
    lengths: np.ndarray
    slot_mask: int
    spare: Line
    ends: np.ndarray
    least_copies: np.ndarray  # As in `Closest`, as are the rest
    skips_own: bool
    reduced: np.ndarray
    neighbors: np.ndarray

    def narrow(
        self, search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray
    ) -> Vector:
        is_surplus = item(self.least_copies, node) > self.reduced.shape[1]
        return splat(np.nan, limits) if is_surplus else limits

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        row, slot, room = (
            item(search.points.rows, point),
            query & self.slot_mask,
            len(self.ends) - 1,
        )
        if self.skips_own and row == item(search.queries.rows, query):
            return
        length, k = item(self.lengths, slot), self.reduced.shape[1]
        put(self.values, slot * room + length, value)
        put(self.rows, slot * room + length, row)
        put(self.lengths, slot, length + 1)
        if length + 1 == room:
            _cut(self, slot, k - 1, self.values, self.rows, slot * room)
            put(self.lengths, slot, k)
            put(search.limits, query, item(self.values, slot * room + k - 1))

    def finish(self, search: Search, start: int, stop: int) -> None:
        for query in range(start, stop):
            at = item(search.queries.rows, query) * self.reduced.shape[1]
            _cut(self, query & self.slot_mask, 0, self.reduced, self.neighbors, at)
            put(self.lengths, query & self.slot_mask, 0)


@helper
def _cut(
    state: Heaped, slot: int, first: int, values: np.ndarray, rows: np.ndarray, at: int
) -> None:
    """Write out a heap's closest k, sorted from rank `first` on."""
    length, k, (spare_values, spare_rows) = state.lengths[slot], state.reduced.shape[1], state.spare
    line = state.values[slot, :length], state.rows[slot, :length]
    arrange(line, state.spare, first, k, state.ends)
    for i in range(k):
        put(values, at + i, item(spare_values, i))
        put(rows, at + i, item(spare_rows, i))


def empty_heaps(n_slots: int, least_copies: np.ndarray, skips_own: bool, results: Line) -> Heaped:
    m, k = results[0].shape
    shape = min(n_slots, m), 2 * k
    return Heaped(
        np.empty(shape),
        np.empty(shape, np.int64),
        np.zeros(shape[0], np.int64),
        n_slots - 1,
        (np.empty(2 * k), np.empty(2 * k, np.int64)),
        np.empty(2 * k + 1, np.int64),
        least_copies,
        skips_own,
        *results,
    )
