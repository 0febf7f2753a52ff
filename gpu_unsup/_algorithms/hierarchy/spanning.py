"""Minimum spanning trees under every metric and layout."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from gpu_unsup._algorithms.hierarchy.boruvka import Edges, boruvka
from gpu_unsup._algorithms.neighbors.indexed import IndexedSearch
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import map_arrays
from gpu_unsup.kernels.links import Links, indexed_components

# To and from the reduced distances of `kernels/space.py`.
_CONVERSIONS = {
    "euclidean": (np.square, np.sqrt),
    "cosine": (lambda distances: 2 * distances, lambda reduced: np.minimum(reduced / 2, 2)),
    "haversine": (
        # Floors may pass half a turn, where the chord would shrink again.
        lambda angles: np.where(angles < np.pi, 2 * np.sin(angles / 2), angles) ** 2,
        lambda reduced: 2 * np.arcsin(np.minimum(np.sqrt(reduced) / 2, 1)),
    ),
}
_ROUND_TRIP = 1 + 2.0**-48


def spanning_tree(search: Search, floors: np.ndarray | None = None) -> Edges:
    """An edge weighs the most of its rows' distance and their `floors`, which are on the host.

    Precomputed distances must be symmetric; of sparse ones, either direction gives an edge.
    """
    device, n = search.device, search.rows.shape[0]
    if isinstance(search, IndexedSearch):
        return _through_index(search, floors)
    floors = np.zeros(n) if floors is None else floors
    if search.metric.is_precomputed and search.rows.is_sparse:
        return _of_graph(search, floors)
    return boruvka(_ScannedComponents(search, device.put(floors)), n, device)


def _through_index(search: IndexedSearch, floors: np.ndarray | None) -> Edges:
    device, space = search.device, search.index.space
    if space.blank is not None:  # They are at 1 from every row, and so from each other.
        floors = np.maximum(device.read(space.blank), 0.0 if floors is None else floors)
    reduce, report = _CONVERSIONS.get(space.metric, (np.asarray, np.asarray))
    components = indexed_components(
        search.index, floors if floors is None else device.put(reduce(floors))
    )
    edges = boruvka(components, space.rows.shape[0], device)
    weights = report(edges.weights)
    if floors is not None:  # Edges at one row's floor must tie, whatever the conversions rounded.
        floor = np.maximum(floors[edges.firsts], floors[edges.seconds])
        weights = np.where(weights <= floor * _ROUND_TRIP, floor, weights)
    return edges._replace(weights=weights)


def _of_graph(search: Search, floors: np.ndarray) -> Edges:
    distances, columns, offsets, (n, _) = map_arrays(search.device.read, search.rows.values)
    weights = np.maximum(
        np.maximum(distances, floors[columns]), np.repeat(floors, np.diff(offsets))
    )
    levels, ranks = np.unique(weights, return_inverse=True)  # SciPy takes a zero for no edge.
    tree = minimum_spanning_tree(csr_array((ranks + 1.0, columns, offsets), (n, n))).tocoo()
    if tree.nnz < n - 1:
        raise ValueError(
            f"The precomputed graph has {n - tree.nnz} connected components, so no tree spans it. "
            "Store more neighbours for each row, or cluster each component by itself."
        )
    return Edges(tree.row, tree.col, levels[tree.data.astype(np.int64) - 1])


class _ScannedComponents:
    """`Components` by measuring every pair in each round."""

    def __init__(self, search: Search, floors: Array) -> None:
        device, self._search, self._floors = search.device, search, floors
        self._components = device.xp.arange(
            floors.shape[0], dtype=device.xp.int32, device=device.handle
        )

    def shortest_links(self) -> Links:
        device, xp, components = self._search.device, self._search.device.xp, self._components
        weights, targets = (
            device.empty(components.shape, xp.float64),
            device.empty(components.shape, xp.int64),
        )
        for start, stop, block in self._search.blocks(None):
            block = xp.maximum(block, self._floors)
            block[components[start:stop, None] == components] = xp.inf
            targets[start:stop] = nearest = xp.argmin(block, axis=1)
            weights[start:stop] = xp.take_along_axis(block, nearest[:, None], axis=1)[:, 0]
        weights = xp.maximum(weights, self._floors)

        by_weight = xp.argsort(weights, stable=True)
        sources = xp.take(by_weight, xp.unique_all(xp.take(components, by_weight)).indices)
        sources = xp.take(sources, xp.argsort(xp.take(components, sources)))
        targets = xp.take(targets, sources)
        ends = (xp.astype(rows, xp.int32) for rows in (sources, targets))
        return Links(xp.take(weights, sources), *ends, xp.take(components, targets))

    def merge(self, numbers: Array, n_components: int) -> None:
        self._components = self._search.device.xp.take(numbers, self._components)
