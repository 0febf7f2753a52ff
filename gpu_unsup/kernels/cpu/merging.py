"""The CPU body of `nearest_clusters`: a search of an index over the centroids.

Ward's squared height is the centroids' squared distance over the sum of two *shares*, each half
the reciprocal of a size. So the smallest cluster under a node says how far off the node matters.
Under the other methods every share is a half.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.cpu.compiling import frozen, helper
from gpu_unsup.kernels.cpu.index import Index
from gpu_unsup.kernels.cpu.metric import COSINE, EUCLIDEAN, HAVERSINE, MANHATTAN, reported_distances
from gpu_unsup.kernels.cpu.searching import Searcher
from gpu_unsup.kernels.cpu.steps import Search, can_reach, is_screened, tile_limit
from gpu_unsup.kernels.cpu.tiling import exact_sq_distance
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    first_lanes,
    item,
    lane,
    lanes_of,
    load,
    load_where,
    maximum,
    put,
    select,
    splat,
    total,
)
from gpu_unsup.kernels.merging import GAVE_UP, Members, Nearest, Runs
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import Space

SCREENS_MEMBERS = True
_ROUND_UP = 1 + 2.0**-20  # Covers the rounding of shares, of their sum and of a limit.
_SHARE_WORTH_SETTLING = 1 / 8  # Of a query's pairs with all points. Past it, tiles are quicker.
_MOST_SETTLED = 2**24


class _Members(NamedTuple):
    points: np.ndarray  # Empty for Ward's method
    runs: Runs
    metric: int
    is_complete: bool


class _Lowest(NamedTuple):
    members: _Members
    sizes: np.ndarray  # By cluster
    shares: np.ndarray  # By point, in the tiles' dtype, as are the next three
    node_shares: np.ndarray  # The largest
    own_shares: np.ndarray  # By query, as are the rest
    reaches: np.ndarray  # Times the sum of shares, the tile value of the best so far
    costs: np.ndarray  # Heights; Ward's are squared.
    partners: np.ndarray
    settled: np.ndarray  # Pairs of members

    def narrow(
        self, search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray
    ) -> Vector:
        shares = load(self.own_shares, first, limits) + item(self.node_shares, node)
        limits = select(limits == limits, load(self.reaches, first, limits) * shares, np.nan)
        if item(self.node_shares, node) == item(self.node_shares, 1):
            return limits
        return limits if can_reach(search, node, first, limits, sketches) else limits * np.nan

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        own, other = item(search.queries.rows, query), item(search.points.rows, point)
        shares = item(self.own_shares, query) + item(self.shares, point)
        if own == other or value > item(self.reaches, query) * shares:
            return
        best, members = item(self.costs, query), self.members
        if len(members.points):
            if not _may_settle(self, query, own, other):
                put(search.limits, query, np.nan)
                put(self.partners, query, GAVE_UP)
                return
            cost = _height(members, own, other, best)
            reduced = _reduced(cost, members.metric)
        else:
            cost, centroids = np.float64(value), search.points.source.double
            if is_screened(search.limits):
                cost = exact_sq_distance(centroids, own, centroids, other)
            a, b = item(self.sizes, own), item(self.sizes, other)
            cost = reduced = cost * (2 * a * b / (a + b))
        if cost < best or (cost == best and own ^ other < own ^ item(self.partners, query)):
            put(self.costs, query, cost)
            put(self.partners, query, other)
            reach = tile_limit(is_screened(search.limits), search.unit, reduced) * _ROUND_UP
            put(self.reaches, query, reach)
            shares = item(self.own_shares, query) + item(self.node_shares, 1)
            put(search.limits, query, reach * shares)


@helper
def _may_settle(state: _Lowest, query: int, own: int, other: int) -> bool:
    offsets = state.members.runs.offsets
    count = item(offsets, own + 1) - item(offsets, own)
    settled = item(state.settled, query) + count * (item(offsets, other + 1) - item(offsets, other))
    if settled > min(count * len(state.members.points) * _SHARE_WORTH_SETTLING, _MOST_SETTLED):
        return False
    put(state.settled, query, settled)
    return True


@helper
def _reduced(distance: float, metric: int) -> float:
    """At least the reduced distance: a chord is shorter than its arc."""
    if metric == COSINE:
        return 2 * distance
    return distance * distance if metric in (EUCLIDEAN, HAVERSINE) else distance


@helper
def _distance(points: np.ndarray, i: int, j: int, metric: int) -> float:
    d, sums = points.shape[1], splat(0, points)
    if metric != MANHATTAN:
        reduced = exact_sq_distance(points, i, points, j)
        if metric == EUCLIDEAN:
            return math.sqrt(reduced)
        return lane(reported_distances(splat(reduced, points), metric), 0)
    for column in range(0, d, lanes_of(points)):
        inside = first_lanes(d - column, points)
        gaps = load_where(points, i * d + column, inside)
        gaps = gaps - load_where(points, j * d + column, inside)
        sums = sums + maximum(gaps, 0 - gaps)
    return total(sums)


@helper
def _height(members: _Members, own: int, other: int, best: float) -> float:
    """The same bits from either end, or infinity as soon as it is sure to exceed `best`."""
    offsets, weights = members.runs.offsets, members.runs.weights
    low, high = min(own, other), max(own, other)
    pooled = 0.0
    for i in range(item(offsets, low), item(offsets, low + 1)):
        for j in range(item(offsets, high), item(offsets, high + 1)):
            distance = _distance(members.points, i, j, members.metric)
            term = item(weights, i) * item(weights, j) * distance
            pooled = max(pooled, distance) if members.is_complete else pooled + term
            if pooled > best:
                return np.inf
    return pooled


def nearest_clusters(
    centroids: Rows, sizes: np.ndarray, queries: np.ndarray, members: Members | None
) -> Nearest:
    points, runs, metric, is_complete = members or Members(
        np.empty((0, 0)), Runs(np.empty(0, np.int64), np.empty(0)), "euclidean", False
    )
    index = Index(Space(centroids, "manhattan" if metric == "manhattan" else "euclidean"))
    slots = np.full(len(sizes), -1)
    slots[queries] = np.arange(len(queries))
    slots = slots[index.points.rows]
    (positions,) = np.nonzero(slots >= 0)
    search = index.search_for(index.points.taken(positions), np.inf)
    tree, dtype, padded = search.tree, search.limits.dtype, len(search.limits)
    regions = positions // tree.leaf_rows >> tree.boxes.shape[2] + 1

    shares = (0.5 / (np.ones(len(sizes)) if members else sizes[index.points.rows])).astype(dtype)
    state = _Lowest(
        _Members(frozen(points), runs, TUNED.index(metric), is_complete),
        sizes,
        shares,
        node_shares=tree.fold(shares, np.maximum, 0),
        own_shares=np.resize(shares[positions], padded),
        reaches=np.full(padded, np.inf, dtype),
        costs=np.full(len(queries), np.inf),
        partners=np.full(len(queries), GAVE_UP, np.int32),
        settled=np.zeros(len(queries), np.int64),
    )
    pairs = Searcher(search._replace(regions=regions.astype(np.int32))).walk(lambda: state)
    heights, partners, slots = np.empty(len(queries)), state.partners.copy(), slots[positions]
    heights[slots] = state.costs if members else np.sqrt(state.costs)
    partners[slots] = state.partners
    return Nearest(heights, partners, pairs + int(state.settled.sum()))
