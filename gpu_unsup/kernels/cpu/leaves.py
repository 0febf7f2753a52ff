"""A panel of queries meets a leaf, tile by tile. Pairs within their limits go to the reduction."""

from typing import Any, NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper
from gpu_unsup.kernels.cpu.lens import Points
from gpu_unsup.kernels.cpu.metric import MANHATTAN
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, new_vectors, panel_lanes
from gpu_unsup.kernels.cpu.steps import Search, admit, is_screened, narrow, take
from gpu_unsup.kernels.cpu.tiling import (
    TILE,
    chebyshev_tile,
    expanded_tile,
    manhattan_tile,
    unfused_tile,
)
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    any_lane,
    append_lanes,
    item,
    lanes_of,
    load,
    prefetch,
    select,
    store,
)

_LINE_BYTES = 64


class Scratch(NamedTuple):
    panels: np.ndarray
    sketch_panels: np.ndarray
    tile: np.ndarray
    hits: np.ndarray
    stack: np.ndarray  # A node, its first position, its span, and a bit for each panel that is left


def new_scratch(points: Points, n_panels: int) -> Scratch:
    dtype = points.values.dtype
    return Scratch(
        new_panels(n_panels, points.values.shape[1], dtype),
        new_panels(n_panels, points.sketches.shape[1], dtype),
        new_vectors(TILE, dtype),
        new_list(2 * TILE * panel_lanes(dtype)),
        np.empty((64, 4), np.int64),
    )


@helper
def _any_within(tile: Any, limits: Vector) -> bool:
    reached = tile[0] <= limits
    for j in range(1, TILE):
        reached = reached | (tile[j] <= limits)
    return any_lane(reached)


@helper
def _measure(search: Search, panel: np.ndarray, first: int, point: int) -> Any:
    values = search.points.values
    if len(search.queries.rows) <= lanes_of(panel):  # No earlier panel has left them in cache.
        d = values.shape[1]
        for at in range((point + TILE) * d, (point + 2 * TILE) * d, _LINE_BYTES // values.itemsize):
            prefetch(values, at)
    if is_screened(search.limits):
        terms = load(search.queries.terms, first, panel)
        return expanded_tile(panel, values, point, values, 0, terms, search.points.terms)
    if search.metric < MANHATTAN:
        return unfused_tile(panel, values, point, values, 0)
    if search.metric == MANHATTAN:
        return manhattan_tile(panel, values, point, values, 0)
    return chebyshev_tile(panel, values, point, values, 0)


@helper
def scan_leaf(
    search: Search,
    state: Any,
    scratch: Scratch,
    is_mirrored: bool,
    node: int,
    start: int,
    stop: int,
    panel: int,
    first: int,
    inside: Vector,
    limits: Vector,
) -> int:
    """Meet the points from `start` to `stop`. Returns the columns that tiles went through."""
    points, hits, sketches = search.points, scratch.hits, scratch.sketch_panels[panel]
    lanes, work = lanes_of(limits), 0
    for point in range(start, stop, TILE):
        if is_screened(search.limits) and search.filters and not is_mirrored:
            terms, outline = load(search.queries.sketch_terms, first, limits), points.sketches
            tile = expanded_tile(sketches, outline, point, outline, 0, terms, points.sketch_terms)
            work += outline.shape[1]
            if not _any_within(tile, limits * search.grow):
                continue
        tile = _measure(search, scratch.panels[panel], first, point)
        work += points.values.shape[1]
        count = 0
        if is_screened(search.limits) and is_mirrored:
            for j in range(TILE):
                reached = (tile[j] <= item(search.limits, point + j)) & inside
                if any_lane(reached):
                    count = append_lanes(hits, count, reached, (TILE + j) * lanes)
        if count == 0 and not _any_within(tile, limits):
            continue
        for j in range(TILE):
            store(scratch.tile, j * lanes, tile[j])
            count = append_lanes(
                hits, count, admit(state, search, first, point + j, tile[j] <= limits), j * lanes
            )
        for position in range(count):
            hit = item(hits, position)
            is_reversed = is_screened(search.limits) and hit >= TILE * lanes
            hit -= is_reversed * TILE * lanes
            taker, taken = first + (hit & lanes - 1), point + hit // lanes
            if is_reversed:
                taker, taken = taken, taker
            if item(scratch.tile, hit) <= item(search.limits, taker):
                take(state, search, taker, taken, item(scratch.tile, hit))
        limits = select(limits == limits, load(search.limits, first, limits), limits)
        if not is_mirrored:
            limits = narrow(state, search, node, first, limits, sketches)
            if not any_lane(limits == limits):
                break
    return work
