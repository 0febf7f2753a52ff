"""From rows, or their distances, to SciPy's linkage matrix."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.distances.tuned import as_float64, points_of
from gpu_unsup._algorithms.hierarchy.boruvka import Edges
from gpu_unsup._algorithms.hierarchy.chains import merge_by_matrix
from gpu_unsup._algorithms.hierarchy.clusters import Ward, are_few
from gpu_unsup._algorithms.hierarchy.pooled import Pooled
from gpu_unsup._algorithms.hierarchy.rounds import merge_all
from gpu_unsup._algorithms.hierarchy.spanning import spanning_tree
from gpu_unsup._algorithms.neighbors.search import search_among
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.blocked import blocks_for
from gpu_unsup.kernels.chains import Merges, lift_parents, prim_path
from gpu_unsup.kernels.forest import linkage_matrix
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows


class Tree(NamedTuple):
    matrix: np.ndarray
    edges: Edges | None = None  # Under single linkage, the spanning tree that it came from


def agglomerate(rows: Rows, method: str, metric: Metric) -> Tree:
    """The metric is not "precomputed". For Ward's method it is Euclidean, and rows are dense."""
    n = rows.shape[0]
    if method == "single" and not are_few(n):
        return _tree_of_edges(spanning_tree(search_among(rows, metric)))
    points, is_mapped = as_float64(rows), False
    if metric.is_tuned and not rows.is_sparse:
        mapped, blank = points_of(points, metric.name)
        if is_mapped := blank is None:
            points = mapped

    names, sizes, merges = np.arange(n), np.ones(n), []
    if is_mapped and not are_few(n):
        originals = _originals(points)
        (copies,), (names,) = np.nonzero(originals != names), np.nonzero(originals == names)
        merges.append(Merges(originals[copies], copies, np.zeros(len(copies))))
        sizes = np.bincount(originals)[names].astype(np.float64)
        points = take_rows(points, rows.device.put(names)) if len(copies) else points

    clusters = (
        Ward(points, sizes)
        if method == "ward"
        else Pooled(points, sizes, method, metric, is_mapped=is_mapped)
    )
    del points
    if method == "single":
        return agglomerate_given(clusters.matrix(), method)
    merges += merge_all(clusters, names)
    return _tree_of(Merges(*map(np.concatenate, zip(*merges, strict=True))))


def agglomerate_given(distances: np.ndarray, method: str) -> Tree:
    """The same from the upper triangle of a float64 host matrix, which is overwritten."""
    if method == "single":
        path, weights = prim_path(distances)
        return _tree_of_edges(Edges(path[:-1], path[1:], weights))
    if method == "ward" and distances.min() < 0:
        raise ValueError(
            f"Ward's method needs Euclidean distances, but these go down to {distances.min():.3g}. "
            "Convert similarities to distances, or clip rounding errors at 0."
        )
    return _tree_of(merge_by_matrix(distances, np.ones(len(distances)), method))


def _tree_of(merges: Merges) -> Tree:
    lift_parents(merges)
    return Tree(linkage_matrix(*merges))


def _tree_of_edges(edges: Edges) -> Tree:
    return Tree(linkage_matrix(*edges), edges)


def _originals(points: Rows) -> np.ndarray:
    """For each point, the lowest row that equals it. A clash of keys hides some, harmlessly."""
    (n, d), device, xp = points.shape, points.device, points.device.xp
    direction = device.put(np.random.default_rng(0).uniform(1, 2, d))
    keys = device.read(xp.vecdot(points.values, direction))
    order = np.argsort(keys)
    is_first = np.ones(n, bool)
    (suspects,) = np.nonzero(np.diff(keys[order]) == 0)
    for start, stop in blocks_for(device, len(suspects), 16 * d):
        at = suspects[start:stop]
        one, other = (take_rows(points, device.put(order[at + step])).values for step in (0, 1))
        is_first[at + 1] = device.read(xp.any(one != other, axis=1))
    originals = np.empty(n, np.int64)
    originals[order] = np.minimum.reduceat(order, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
    return originals
