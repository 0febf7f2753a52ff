"""A search, and the steps by which a *reduction* takes part in it.

A reduction is a named tuple with a `take` method, and perhaps the other steps below. Queries and
points are known by position. In kernels, `search` and the reduction may come by reference.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import dispatched, helper
from gpu_unsup.kernels.cpu.lens import Points
from gpu_unsup.kernels.cpu.metric import CHEBYSHEV, MANHATTAN
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.tree import Tree
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    any_lane,
    fma,
    item,
    lanes_of,
    load,
    maximum,
    minimum,
    splat,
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
        if metric < MANHATTAN:
            sums = fma(gaps, gaps, sums)
        else:
            sums = maximum(sums, gaps) if metric == CHEBYSHEV else sums + gaps
    return sums


@helper
def can_reach(search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray) -> bool:
    reach = limits * (search.grow * (2 if is_screened(search.limits) else 1))
    if len(search.queries.box_slacks):
        reach = reach + load(search.queries.box_slacks, first, limits)
    return any_lane(box_distances(search.tree.boxes, node, sketches, search.metric, False) <= reach)
