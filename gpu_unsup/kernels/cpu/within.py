"""The reductions over the rows within a fixed limit. Their arrays go by position."""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper
from gpu_unsup.kernels.cpu.settling import settle_pair, settle_rows
from gpu_unsup.kernels.cpu.steps import Search, box_distances, is_screened
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    any_lane,
    first_lanes,
    item,
    lane,
    lanes_of,
    load,
    put,
    select,
    splat,
    store,
)

NO_LABEL = 2**31 - 1


@helper
def is_within(search: Search, query: int, point: int, value: float, limit: float) -> bool:
    """Whether a pair that the tile let through really is within `limit`."""
    if not is_screened(search.limits):
        return True
    queries, points = search.queries, search.points
    if value / search.unit + item(queries.slacks, query) + item(points.slacks, point) <= limit:
        return True
    own, row = item(queries.rows, query), item(points.rows, point)
    return settle_pair(queries.source, own, points.source, row) <= limit


@helper
def _add(totals: np.ndarray, limits: np.ndarray, query: int, weight: float, enough: float) -> None:
    total = item(totals, query) + weight
    put(totals, query, total)
    put(limits, query, np.nan if total >= enough else item(limits, query))


class Weighing(NamedTuple):
    limit: float
    enough: float
    weights: np.ndarray  # Padded, or empty for ones
    node_weights: np.ndarray  # Empty unless nodes that lie wholly within the limit count at once
    totals: np.ndarray  # Padded

    def admit(self, search: Search, first: int, point: int, reached: Vector) -> Vector:
        """Exact pairs are added a vector at a time, unless that could touch another task's."""
        if is_screened(search.limits) or first % lanes_of(reached):
            return reached
        weight = item(self.weights, point) if len(self.weights) else 1.0
        totals = load(self.totals, first, reached)
        # Choosing between two totals would become a masked store, which is slow on AMD.
        store(self.totals, first, totals + select(reached, splat(weight, totals), 0))
        return first_lanes(0, reached)

    def narrow(
        self, search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray
    ) -> Vector:
        limits = select(load(self.totals, first, limits) < self.enough, limits, np.nan)
        if is_screened(search.limits) or node >= len(self.node_weights):
            return limits
        farthest = box_distances(search.tree.boxes, node, sketches, search.metric, True)
        if any_lane(farthest * search.grow > limits):
            return limits
        for i in range(lanes_of(limits)):
            if lane(limits, i) >= 0:
                _add(self.totals, search.limits, first + i, self.node_weights[node], self.enough)
        return splat(np.nan, limits)

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        if is_within(search, query, point, value, self.limit):
            weight = item(self.weights, point) if len(self.weights) else 1.0
            _add(self.totals, search.limits, query, weight, self.enough)


class Listing(NamedTuple):
    limit: float
    starts: np.ndarray  # Of each query's line in the results
    ends: np.ndarray  # So far
    reduced: np.ndarray
    neighbors: np.ndarray

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        if is_within(search, query, point, value, self.limit):
            at = item(self.ends, query)
            put(self.reduced, at, value)
            put(self.neighbors, at, item(search.points.rows, point))
            put(self.ends, query, at + 1)

    def finish(self, search: Search, start: int, stop: int) -> None:
        queries, source = search.queries, search.points.source
        if is_screened(search.limits):
            for query in range(start, stop):
                own, first, last = queries.rows[query], self.starts[query], self.ends[query]
                settle_rows(queries.source, own, source, self.neighbors, first, last, self.reduced)


class LowestLabel(NamedTuple):
    limit: float
    labels: np.ndarray
    node_labels: np.ndarray  # The lowest under each node
    lowest: np.ndarray  # By query, and padded

    def narrow(
        self, search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray
    ) -> Vector:
        return select(load(self.lowest, first, limits) > self.node_labels[node], limits, np.nan)

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        label = item(self.labels, point)
        if label < item(self.lowest, query) and is_within(search, query, point, value, self.limit):
            put(self.lowest, query, label)
