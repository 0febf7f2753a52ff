"""The CPU's one tree traversal.

A block of neighbouring queries, packed into panels, walks the tree nearer child first. A panel
leaves a node when none of its queries can reach the node's box.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper, inlined
from gpu_unsup.kernels.cpu.leaves import Scratch, scan_leaf
from gpu_unsup.kernels.cpu.metric import MANHATTAN
from gpu_unsup.kernels.cpu.panels import pack
from gpu_unsup.kernels.cpu.references import referred
from gpu_unsup.kernels.cpu.steps import Search, begin, can_reach, finish, is_screened, narrow
from gpu_unsup.kernels.cpu.vectors import (
    any_lane,
    first_lanes,
    item,
    lane_numbers,
    lanes_of,
    load,
    maximum,
    minimum,
    put,
    select,
    store,
)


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


@helper
def _is_across(search: Search, node: int, first: int, scratch: Scratch) -> bool:
    """Whether the plane that split off `node` keeps a panel from it: cheaper than the box."""
    tree, like = search.tree, scratch.tile
    x = load(scratch.sketch_panels, item(tree.split_axes, node // 2) * lanes_of(like), like)
    gaps = maximum((x - item(tree.split_values, node // 2)) * (1 - node % 2 * 2), 0)
    reduced = gaps * gaps if search.metric < MANHATTAN else gaps
    return not any_lane(reduced <= load(search.limits, first, like))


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
    whole_search: Search, reduction: Any, room: Scratch, route: Route, start: int, stop: int
) -> int:
    """Walk with a range of queries. Returns the columns that tiles went through.

    Blocks end at multiples of their width, so no result depends on how ranges were cut at those.
    """
    search, state, scratch = referred(whole_search), referred(reduction), referred(room)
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
