"""The CPU body of `nearest_in_cells`: the index's leaf scan, with cells for leaves."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.pool import for_each, per_thread, thread_count
from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.index import Index
from gpu_unsup.kernels.cpu.leaves import Scratch, new_scratch, scan_leaf
from gpu_unsup.kernels.cpu.metric import report_in_place
from gpu_unsup.kernels.cpu.panels import new_vectors, pack, panel_lanes
from gpu_unsup.kernels.cpu.shortlists import NO_ROW
from gpu_unsup.kernels.cpu.steps import Search, finish, is_screened, take
from gpu_unsup.kernels.cpu.top_k import Closest
from gpu_unsup.kernels.cpu.vectors import (
    first_lanes,
    gather,
    item,
    lane_numbers,
    lanes_of,
    minimum,
    put,
    select,
    store,
)

# The more queries a task has, the more of them share a cell and fill its panels.
_MOST_QUERIES = 2**13
_STEPS_PER_CALL = 2**31  # Columns of pairs. Ctrl-C is noticed between calls.


class _Relay(NamedTuple):
    """Passes pairs on from a panel of scattered queries, which the scan knows only by lane."""

    closest: Closest
    search: Search
    queries: np.ndarray  # By lane
    cell_end: int  # A cell's last tile runs into the next cell.

    def take(self, lanes: Search, lane: int, point: int, value: float) -> None:
        if point < self.cell_end:
            query = np.int64(item(self.queries, lane))
            take(self.closest, self.search, query, point, value)
            put(lanes.limits, lane, item(self.search.limits, query))


@kernel
def _visit(
    search: Search,
    lanes: Search,
    closest: Closest,
    scratch: Scratch,
    listed: np.ndarray,
    offsets: np.ndarray,
    visits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Make the `visits`, a line of cells over a line of queries. Then finish some queries."""
    (cells, visitors), queries, like = (visits[0], visits[1]), search.queries, scratch.tile
    at = 0
    while at < len(cells):
        cell, count = cells[at], 1
        while count < lanes_of(like) and at + count < len(cells) and cells[at + count] == cell:
            count += 1
        chosen, inside = (
            gather(visitors, at, minimum(lane_numbers(like), count - 1)),
            first_lanes(count, like),
        )
        store(listed, 0, chosen)
        pack(queries.values, 0, listed, 0, None, None, scratch.panels[0])
        if is_screened(like):
            pack(queries.sketches, 0, listed, 0, None, None, scratch.sketch_panels[0])
            store(lanes.queries.terms, 0, gather(queries.terms, 0, chosen))
            store(lanes.queries.sketch_terms, 0, gather(queries.sketch_terms, 0, chosen))
        limits = select(inside, gather(search.limits, 0, chosen), np.nan)
        store(lanes.limits, 0, limits)
        first, end = offsets[cell], offsets[cell + 1]
        relay = _Relay(closest, search, listed, end)
        scan_leaf(lanes, relay, scratch, False, 0, first, end, 0, 0, inside, limits)
        at += count
    finish(closest, search, start, stop)


def nearest_in_cells(
    index: Index, probes: np.ndarray, n_cells: int, k: int, rough: bool
) -> tuple[np.ndarray, np.ndarray]:
    (n, d), dtype = index.space.rows.shape, index.points.values.dtype
    homes = probes[index.points.rows, 0]
    points = index.points.taken(np.argsort(homes, kind="stable"))
    offsets = np.cumulative_sum(np.bincount(homes, minlength=n_cells), include_initial=True)
    search = index.search_for(points, np.inf)._replace(points=points)
    if rough:  # Long lists leave limits too loose for sketches to rule a tile out.
        search = search._replace(filters=False)
    results = np.empty((n, k)), np.empty((n, k), np.int64)
    closest = index.closest(results, np.empty(n, bool), skip_own=True)
    n_slots = min(_MOST_QUERIES, 1 << (n // (2 * thread_count())).bit_length())

    def equip() -> tuple[Search, Closest, Scratch, np.ndarray]:
        limits, terms, sketch_terms = (new_vectors(1, dtype) for _ in range(3))
        by_lane = points._replace(terms=terms, sketch_terms=sketch_terms)
        lists = closest(n_slots)
        return (
            search._replace(queries=by_lane, limits=limits),
            lists._replace(size=k) if rough else lists,
            new_scratch(points, 1),
            np.empty(panel_lanes(dtype), np.int32),
        )

    equipment, step = per_thread(equip), _STEPS_PER_CALL * n_cells // (n * d)

    def run(start: int, stop: int) -> None:
        cells = probes[points.rows[start:stop]].astype(np.int64)
        cells[:, 1:] += n_cells  # Its own cell first gives a query a tight limit for the others.
        keys = np.sort(cells << 32 | np.arange(start, stop)[:, None], axis=None)
        for first, last in row_blocks(len(keys), step):
            visits = np.stack([(keys[first:last] >> 32) % n_cells, keys[first:last]]).astype(
                np.int32
            )
            done = stop if last == len(keys) and not rough else start
            _visit(search, *equipment(), offsets, visits, start, done)
        if rough:  # The lists are handed over unsettled.
            lists, slots = equipment()[1], np.arange(start, stop) % n_slots
            for result, found in zip(results, lists[:2], strict=True):
                result[points.rows[start:stop]] = found[slots, :k]
            lists.values[:], lists.rows[:], lists.lengths[:] = np.inf, NO_ROW, 0

    n_tasks = 1 if n <= n_slots else round_up(ceil_div(n, n_slots), thread_count())
    for_each(run, row_blocks(n, ceil_div(n, n_tasks)))
    distances, neighbors = report_in_place(results[0], index.space.code), results[1]
    if (neighbors[:, -1] == NO_ROW).any():  # On the sphere, reporting has capped the infinities.
        distances[neighbors == NO_ROW] = np.inf
    return distances, neighbors
