"""The CPU's one tree traversal.

A block of neighbouring queries, packed into panels, walks the tree nearer child first. A panel
leaves a node when none of its queries can reach the node's box. At a leaf it meets the points tile
by tile, and each pair within its query's limit goes to a *reduction*: a named tuple with a `take`
method, and perhaps the other steps below. Queries and points are known by position.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import dispatched, helper, inlined
from gpu_unsup.kernels.cpu.lens import Points
from gpu_unsup.kernels.cpu.metric import MANHATTAN
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, new_vectors, pack, panel_lanes
from gpu_unsup.kernels.cpu.tiling import TILE, expanded_tile, manhattan_tile, unfused_tile
from gpu_unsup.kernels.cpu.tree import Tree
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    any_lane,
    append_lanes,
    first_lanes,
    fma,
    item,
    lane_numbers,
    lanes_of,
    load,
    maximum,
    minimum,
    put,
    select,
    splat,
    store,
)

_SCREEN_LANES = panel_lanes(np.float32)
_ROUND_UP = 1 + 2.0**-22


class Search(NamedTuple):
    tree: Tree
    points: Points
    queries: Points
    limits: np.ndarray  # The largest tile value that interests each query; NaN once none does.
    regions: np.ndarray  # int32, by query, or empty. No block spans two.
    metric: int
    unit: float  # These three are the lens's.
    grow: float
    filters: bool


class Route(NamedTuple):
    """The part of the tree to walk: the points before `until` under `root`."""

    root: int
    first: int  # The position of the root's first point
    span: int  # The points that it would have if it were full
    until: int
    # If mirrored, nothing is pruned, and each point also takes the query. The caller sees that no
    # other thread has those queries or points.
    is_mirrored: bool = False
    is_half: bool = False  # Whether to pass over the points after a block's own
    finishes: bool = True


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


@dispatched
def take(state: Any, search: Search, query: int, point: int, value: float) -> None:
    """Consume a pair. Under a screen, `value` is a lower bound in the tiles' unit."""


@dispatched
def narrow(
    state: Any, search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray
) -> Vector:
    """The `limits` of the panel at `first`, with NaN for queries that need not enter `node`."""
    return limits


@dispatched
def admit(state: Any, search: Search, first: int, point: int, reached: Vector) -> Vector:
    """Of the queries of the panel at `first` that have `reached` a point, those that want it."""
    return reached


@dispatched
def begin(state: Any, search: Search, start: int, stop: int) -> None:
    """Called before these queries walk, on every route."""


@dispatched
def finish(state: Any, search: Search, start: int, stop: int) -> None:
    """Called when these queries have walked the tree."""


@helper
def is_screened(limits: np.ndarray) -> bool:
    """A constant, so that each kernel keeps only one side of the branches on it."""
    return lanes_of(limits) == _SCREEN_LANES


@helper
def tile_limit(screened: bool, unit: float, reduced: Any) -> Any:
    """The limit that lets through all pairs up to an exact reduced distance."""
    return reduced * unit * _ROUND_UP if screened else reduced


@helper
def box_distances(
    boxes: np.ndarray, node: int, sketches: np.ndarray, metric: int, farthest: bool
) -> Vector:
    """The reduced distance from each query of a panel to a box's nearest or farthest point."""
    n_axes, sums = boxes.shape[2], splat(0, sketches)
    for axis in range(n_axes):
        x, at = load(sketches, axis * lanes_of(sketches), sketches), 2 * node * n_axes + axis
        below, above = item(boxes, at) - x, x - item(boxes, at + n_axes)
        gaps = 0 - minimum(below, above) if farthest else maximum(maximum(below, above), 0)
        sums = sums + gaps if metric == MANHATTAN else fma(gaps, gaps, sums)
    return sums


@helper
def _any_within(tile: Any, limits: Vector) -> bool:
    reached = tile[0] <= limits
    for j in range(1, TILE):
        reached = reached | (tile[j] <= limits)
    return any_lane(reached)


@helper
def can_reach(search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray) -> bool:
    reach = limits * (search.grow * (2 if is_screened(search.limits) else 1))
    if len(search.queries.box_slacks):
        reach = reach + load(search.queries.box_slacks, first, limits)
    return any_lane(box_distances(search.tree.boxes, node, sketches, search.metric, False) <= reach)


@helper
def _is_across(search: Search, node: int, first: int, scratch: Scratch) -> bool:
    """Whether the plane that split off `node` keeps a panel from it: cheaper than the box."""
    tree, like = search.tree, scratch.tile
    x = load(scratch.sketch_panels, item(tree.split_axes, node // 2) * lanes_of(like), like)
    gaps = maximum((x - item(tree.split_values, node // 2)) * (1 - node % 2 * 2), 0)
    reduced = gaps if search.metric == MANHATTAN else gaps * gaps
    return not any_lane(reduced <= load(search.limits, first, like))


@helper
def _measure(search: Search, panel: np.ndarray, first: int, point: int) -> Any:
    values = search.points.values
    if is_screened(search.limits):
        terms = load(search.queries.terms, first, panel)
        return expanded_tile(panel, values, point, values, 0, terms, search.points.terms)
    if search.metric == MANHATTAN:
        return manhattan_tile(panel, values, point, values, 0)
    return unfused_tile(panel, values, point, values, 0)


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


@inlined
def _walk(search: Search, state: Any, scratch: Scratch, route: Route, start: int, stop: int) -> int:
    tree, queries, stack, lanes = search.tree, search.queries, scratch.stack, lanes_of(scratch.tile)
    n_panels = (stop - start + lanes - 1) // lanes
    for panel in range(n_panels):
        first = start + panel * lanes
        store(scratch.hits, 0, minimum(lane_numbers(scratch.tile), stop - first - 1))
        pack(queries.values, first, scratch.hits, 0, None, None, scratch.panels[panel])
        pack(queries.sketches, first, scratch.hits, 0, None, None, scratch.sketch_panels[panel])

    until = min(route.until, stop) if route.is_half else route.until
    is_plain = n_panels == 1 and not (is_screened(search.limits) or len(queries.box_slacks))
    guide = (start + stop) // 2 * queries.sketches.shape[1]
    node, first_point, span, waiting = route.root, route.first, route.span, (1 << n_panels) - 1
    depth, work, is_diving = 0, 0, True
    while True:
        # The way down to the queries' own leaf needs no tests, once the root has shown a need.
        is_diving &= span > tree.leaf_rows and first_point < until
        staying = waiting if is_diving and depth else 0
        for panel in range(n_panels if first_point < until and not staying else 0):
            if not waiting >> panel & 1:
                continue
            first, sketches = start + panel * lanes, scratch.sketch_panels[panel]
            inside = first_lanes(stop - first, scratch.tile)
            limits = select(inside, load(search.limits, first, scratch.tile), np.nan)
            if not route.is_mirrored:
                limits = narrow(state, search, node, first, limits, sketches)
                if not any_lane(limits == limits):
                    continue
                if not can_reach(search, node, first, limits, sketches):
                    continue
            if span > tree.leaf_rows:
                staying |= 1 << panel
            else:
                last = min(first_point + span, until)
                work += scan_leaf(
                    search, state, scratch, route.is_mirrored, node, first_point, last,
                    panel, first, inside, limits,
                )  # fmt: skip
        if staying:
            coordinate = item(queries.sketches, guide + item(tree.split_axes, node))
            right, span = coordinate > item(tree.split_values, node), span // 2
            put(stack, 4 * depth, 2 * node + 1 - right)
            put(stack, 4 * depth + 1, first_point + (1 - right) * span)
            put(stack, 4 * depth + 2, span)
            put(stack, 4 * depth + 3, staying)
            node, first_point, waiting = 2 * node + right, first_point + right * span, staying
            depth += 1
            continue
        while depth and is_plain and _is_across(search, item(stack, 4 * depth - 4), start, scratch):
            depth -= 1
        if depth == 0:
            return work
        depth, is_diving = depth - 1, False
        node, first_point = item(stack, 4 * depth), item(stack, 4 * depth + 1)
        span, waiting = item(stack, 4 * depth + 2), item(stack, 4 * depth + 3)


def traverse(
    search: Search, state: Any, scratch: Scratch, route: Route, start: int, stop: int
) -> int:
    """Walk with a range of queries. Returns the columns that tiles went through.

    Blocks end at multiples of their width, so no result depends on how ranges were cut at those.
    """
    width, regions, work = len(scratch.panels) * lanes_of(scratch.tile), search.regions, 0
    while start < stop:
        end = min((start // width + 1) * width, stop)
        while len(regions) and regions[end - 1] != regions[start]:
            end -= 1
        begin(state, search, start, end)
        work += _walk(search, state, scratch, route, start, end)
        if route.finishes:
            finish(state, search, start, end)
        start = end
    return work
