"""Minimum spanning trees under every metric and layout."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from gpu_unsup._algorithms.hierarchy.boruvka import Edges, boruvka
from gpu_unsup._algorithms.hierarchy.scanned import scanned_tree
from gpu_unsup._algorithms.neighbors.indexed import IndexedSearch
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.device import CPU
from gpu_unsup._core.matrix import map_arrays
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.forest import stable_order
from gpu_unsup.kernels.links import indexed_components
from gpu_unsup.kernels.space import Conversion, conversions

_ROUNDING = 1 + 2.0**-48
_SPARE_NEIGHBORS, _MOST_WANTED = 10, 100

Nearest = tuple[np.ndarray, np.ndarray]  # Distances and row numbers, on the host.


def spanning_tree(
    search: Search, floors: np.ndarray | None = None, nearest: Nearest | None = None
) -> Edges:
    """An edge weighs the most of its rows' distance and their `floors`, which are on the host.

    Precomputed distances must be symmetric; of sparse ones, either direction gives an edge.
    A caller that has asked `nearest_for_tree` passes the answer on, to save a search.
    """
    device, n = search.device, search.rows.shape[0]
    least = np.zeros(n) if floors is None else floors
    reduce: Conversion = np.asarray
    report = reduce
    if isinstance(search, IndexedSearch):
        space = search.index.space
        if space.blank is not None:  # They are at 1 from every row, and so from each other.
            floors = np.maximum(device.read(space.blank), least)
        reduce, report = conversions(space.metric)
        reduced = None if floors is None else device.put(reduce(floors))
        edges = boruvka(indexed_components(search.index, reduced), n, device)
    elif nearest := nearest or nearest_for_tree(search):
        edges = scanned_tree(search, least, *nearest)
    else:
        edges = _of_graph(search, least)
    if floors is None:
        return edges._replace(weights=report(edges.weights))
    return _level_with(np.sort(floors), edges, reduce, report)


def _level_with(floors: np.ndarray, edges: Edges, reduce: Conversion, report: Conversion) -> Edges:
    """The edges in order, with their reduced weights reported. `floors` ascend.

    An edge must tie with a floor that is its own length, rounded in another way. It goes by any
    row's floor, because which of equal edges was taken depends on the order of the rows.
    """
    levels, order = reduce(floors), stable_order(edges.weights)
    ordered = Edges._make(map(np.empty_like, edges))

    def fill(start: int, stop: int) -> None:
        firsts, seconds, reduced = (np.take(column, order[start:stop]) for column in edges)
        first, last = np.searchsorted(levels, reduced[[0, -1]], "right")
        below = floors[np.searchsorted(levels[first:last], reduced, "right") + (first - 1)]
        weights = report(reduced)
        ordered.firsts[start:stop], ordered.seconds[start:stop] = firsts, seconds
        ordered.weights[start:stop] = np.where(weights <= below * _ROUNDING, below, weights)

    each_block(CPU, fill, blocks_for(CPU, len(order), 48))
    return ordered


def nearest_for_tree(search: Search, wanted: int = 1) -> Nearest | None:
    """Each row's nearest, if the tree is built from them: more than `wanted`, within reason."""
    if isinstance(search, IndexedSearch) or (
        search.metric.is_precomputed and search.rows.is_sparse
    ):
        return None
    k = min(min(wanted, _MOST_WANTED) + _SPARE_NEIGHBORS, search.rows.shape[0])
    distances, neighbors = map(search.device.read, search.nearest(None, k))
    return distances, neighbors


def _of_graph(search: Search, floors: np.ndarray) -> Edges:
    distances, columns, offsets, (n, _) = map_arrays(search.device.read, search.rows.values)
    weights = np.maximum(
        np.maximum(distances, floors[columns]), np.repeat(floors, np.diff(offsets))
    )
    levels, ranks = np.unique(weights, return_inverse=True)  # SciPy takes a zero for no edge.
    if offsets[-1] < 2**31:  # Older SciPy takes no wider indices here.
        offsets = offsets.astype(np.int32)
    tree = minimum_spanning_tree(csr_array((ranks + 1.0, columns, offsets), (n, n))).tocoo()
    if tree.nnz < n - 1:
        raise ValueError(
            f"The precomputed graph has {n - tree.nnz} connected components, so no tree spans it. "
            "Store more neighbours for each row, or cluster each component by itself."
        )
    return Edges(tree.row, tree.col, levels[tree.data.astype(np.int64) - 1])
