"""The CPU body of `indexed_components`.

Each point remembers its nearest outsider, which stays so until it joins the point's component, or
else a lower bound on the weight to it. Only points that could beat their component's best search.
"""

from typing import NamedTuple

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper, kernel
from gpu_unsup.kernels.cpu.index import Index
from gpu_unsup.kernels.cpu.searching import Searcher
from gpu_unsup.kernels.cpu.settling import settle_pair
from gpu_unsup.kernels.cpu.steps import Search, is_screened, tile_limit
from gpu_unsup.kernels.cpu.vectors import Vector, item, load, put, select
from gpu_unsup.kernels.links import Links

_NONE = -1


class _Outward(NamedTuple):
    """Arrays go by position. Of equal links a point keeps the first that it meets.

    Threads race to lower `bests`, but never prune a link as light as a component's lightest, so
    those found are the same on every run.
    """

    components: np.ndarray  # int32, padded
    floors: np.ndarray
    is_copy: np.ndarray  # Of the point before it, floor and all
    node_components: np.ndarray  # Of all the points under a node, or _NONE
    node_floors: np.ndarray  # The lowest, as a limit
    weights: np.ndarray  # Of the link to `targets`, or a lower bound if there is none
    targets: np.ndarray  # int32
    found: np.ndarray  # The lightest weight in this search, or NaN for a point that takes no part
    reaches: np.ndarray  # The search has missed no link that weighs this or less, but for ties
    bests: np.ndarray  # By component: the weight of some link out of it

    def narrow(
        self, search: Search, node: int, first: int, limits: Vector, sketches: np.ndarray
    ) -> Vector:
        is_outside = load(self.components, first, limits) != item(self.node_components, node)
        return select(is_outside & (item(self.node_floors, node) <= limits), limits, np.nan)

    def admit(self, search: Search, first: int, point: int, reached: Vector) -> Vector:
        return reached & (load(self.components, first, reached) != item(self.components, point))

    def take(self, search: Search, query: int, point: int, value: float) -> None:
        component, weight, points = item(self.components, query), np.float64(value), search.points
        floor = max(item(self.floors, query), item(self.floors, point))
        if floor >= item(self.found, query) or floor > item(self.reaches, query):
            return
        if is_screened(search.limits):
            weight = weight / search.unit + item(points.slacks, query) + item(points.slacks, point)
            if weight > floor:  # Otherwise the exact distance does not matter.
                own, row = item(points.rows, query), item(points.rows, point)
                weight = settle_pair(points.source, own, points.source, row)
        weight = max(weight, floor)
        if weight < item(self.found, query):
            put(self.found, query, weight)
            put(self.targets, query, point)
            if weight < item(self.bests, component):
                put(self.bests, component, weight)
        _set_limit(self, search, query)

    def begin(self, search: Search, start: int, stop: int) -> None:
        for query in range(start, stop):
            rests = item(self.targets, query) != _NONE
            if self.is_copy[query]:  # Within one component, the first copy searches for all.
                rests |= item(self.components, query) == item(self.components, query - 1)
            put(self.found, query, np.nan if rests else np.inf)
            put(self.reaches, query, np.inf)
            _set_limit(self, search, query)

    def finish(self, search: Search, start: int, stop: int) -> None:
        for query in range(start, stop):
            found, searched = item(self.found, query), item(self.reaches, query)
            if found <= searched and found < np.inf:
                put(self.weights, query, found)
            elif found == found:
                put(self.targets, query, _NONE)
                put(self.weights, query, max(searched, item(self.weights, query)))


@helper
def _set_limit(state: _Outward, search: Search, query: int) -> None:
    reach = min(item(state.reaches, query), item(state.bests, item(state.components, query)))
    put(state.reaches, query, reach)
    found, least = item(state.found, query), item(state.weights, query)
    lighter = found * (1 - 2.0**-53)  # Ties with what was found are not sought.
    limit = tile_limit(is_screened(search.limits), search.unit, min(reach, lighter))
    put(search.limits, query, limit if least <= reach and least < found else np.nan)


@kernel
def _review(state: _Outward, numbers: np.ndarray, bests: np.ndarray) -> None:
    """Renumber the components, forget targets that are now inside, and note the others' best."""
    components, targets = state.components, state.targets
    for point in range(len(targets)):
        put(components, point, item(numbers, item(components, point)))
    for point in range(len(targets)):
        target, component = item(targets, point), item(components, point)
        is_outside = (target != _NONE) & (item(components, max(target, 0)) != component)
        put(targets, point, target if is_outside else _NONE)
        weight = item(state.weights, point) if is_outside else np.inf
        put(bests, component, min(weight, item(bests, component)))


@kernel
def _collect(state: _Outward, rows: np.ndarray, links: Links) -> None:
    for point in range(len(rows)):
        target, component = item(state.targets, point), item(state.components, point)
        if target != _NONE and item(state.weights, point) < item(links.weights, component):
            put(links.weights, component, item(state.weights, point))
            put(links.sources, component, item(rows, point))
            put(links.targets, component, item(rows, target))
            put(links.reached, component, item(state.components, target))


class Components:
    def __init__(self, index: Index, floors: np.ndarray | None) -> None:
        self._index, self._search = index, index.search_for(index.points, np.inf)
        rows, (n, padded) = index.points.rows, map(len, (index.points.rows, self._search.limits))
        components, ordered = np.zeros(padded, np.int32), np.zeros(n)
        components[:n] = rows
        if floors is not None:
            np.take(floors, rows, out=ordered)
        lowest = self._search.tree.fold(ordered, np.minimum, 0) * self._search.unit
        dtype = self._search.limits.dtype
        self._state = _Outward(
            components=components,
            floors=ordered,
            is_copy=(index.copies > 0) & (ordered == np.roll(ordered, 1)),
            node_components=np.empty(0, np.int32),
            node_floors=np.minimum(lowest, np.finfo(dtype).max).astype(dtype),
            weights=ordered.copy(),
            targets=np.full(n, _NONE, np.int32),
            found=np.empty(n),
            reaches=np.empty(n),
            bests=np.full(n, np.inf),
        )

    def shortest_links(self) -> Links:
        tree, components = self._search.tree, self._state.components[: self._search.tree.n_rows]
        lowest, highest = (
            tree.fold(components, np.minimum, 2**31 - 1),
            tree.fold(components, np.maximum, 0),
        )
        state = self._state._replace(node_components=np.where(lowest == highest, lowest, _NONE))
        self._index.pairs_measured += Searcher(self._search).walk(lambda: state)
        count = len(state.bests)
        links = Links(np.full(count, np.inf), *np.empty((3, count), np.int32))
        _collect(state, self._index.points.rows, links)
        return links

    def merge(self, numbers: np.ndarray, n_components: int) -> None:
        self._state = self._state._replace(bests=np.full(n_components, np.inf))
        _review(self._state, numbers, self._state.bests)
