"""HDBSCAN's work on the rows themselves: mutual reachability, and the clusters' centres."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._algorithms.dbscan import core_distances
from gpu_unsup._algorithms.distances.host import fitted_metric
from gpu_unsup._algorithms.hierarchy.hdbscan import Clusters
from gpu_unsup._algorithms.hierarchy.hdbscan_input import max_distance_of
from gpu_unsup._algorithms.hierarchy.spanning import Nearest, nearest_for_tree, spanning_tree
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.chains import order_as_prim
from gpu_unsup.kernels.forest import linkage_matrix
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import rows_as_centers, take_rows


class Joined(NamedTuple):
    labels: np.ndarray
    partners: np.ndarray  # Fitted rows
    heights: np.ndarray  # Of the links to them, without their own core distances


class Reachability(NamedTuple):
    """Two rows are as far apart as the most of their core distances and distance / `alpha`."""

    min_samples: int
    alpha: float
    no_edge: float  # Distances that are at least this large stand for infinity.

    def merges(self, search: Search, is_searched: np.ndarray) -> np.ndarray:
        """SciPy's matrix of single linkage. Rows that the search lacks join at infinity."""
        nearest = nearest_for_tree(search, self.min_samples)
        cores = self._core_distances(search, nearest)
        firsts, seconds, weights = spanning_tree(search, self._floors(cores, np), nearest)
        heights = self._heights(weights, np)
        if len(cores) < len(is_searched):
            (searched,), (others,) = np.nonzero(is_searched), np.nonzero(~is_searched)
            firsts = np.append(searched[firsts], np.full(len(others), searched[0]))
            seconds = np.append(searched[seconds], others)
            heights = np.append(heights, np.full(len(others), np.inf))
        merges = linkage_matrix(firsts, seconds, heights)
        # Which side of a merge comes first decides how scikit-learn numbers clusters.
        children = merges[:, :2].astype(np.int64)
        order_as_prim(children, firsts, seconds)
        merges[:, :2] = children
        return merges

    def joined(
        self, search: Search, queries: Rows, labels: np.ndarray, limits: np.ndarray
    ) -> Joined:
        """Each query's link to the nearest row that it reaches below that row's label's limit.

        Failing that, it is noise, and linked to its nearest row. A labelled row's own core distance
        is below its limit, so only the query's is needed.
        """
        device, xp, k = search.device, search.device.xp, self.min_samples
        found = [device.empty(queries.shape[0], kind) for kind in (xp.int64, xp.int64, xp.float64)]
        # Noise finds the last limit, which admits nothing.
        labels, limits = device.put(labels), device.put(np.append(limits, 0))
        for start, stop in blocks_within_budget(queries.shape[0], 56 * k, 2**28):
            block = xp.arange(start, stop, dtype=xp.int64, device=device.handle)
            distances, neighbors = search.nearest(take_rows(queries, block), k)
            heights = self._heights(xp.maximum(distances, self._floors(distances[:, -1:], xp)), xp)
            offered = xp.take(labels, xp.reshape(neighbors, (-1,)))
            admits = heights < xp.reshape(xp.take(limits, offered), (-1, k))
            first = xp.argmax(xp.astype(admits, xp.int8), axis=1, keepdims=True)
            admitted = xp.where(admits, xp.reshape(offered, (-1, k)), -1)
            for chosen, offers in zip(found, (admitted, neighbors, heights), strict=True):
                chosen[start:stop] = xp.take_along_axis(offers, first, axis=1)[:, 0]
        return Joined(*map(device.read, found))

    def _core_distances(self, search: Search, nearest: Nearest | None) -> np.ndarray:
        device, rows, k = search.device, search.rows, self.min_samples
        if nearest and k <= nearest[0].shape[1]:
            return nearest[0][:, k - 1]
        if not (search.metric.is_precomputed and rows.is_sparse):
            return device.read(core_distances(search, k))
        (full,) = np.nonzero(np.diff(device.read(rows.values.indptr)) >= k)
        fill = max_distance_of(search.metric, rows.values)
        if len(full) == rows.shape[0]:
            return device.read(core_distances(search, k))
        if fill is None:
            raise ValueError(
                f"There exists points with fewer than min_samples={k} distances in the precomputed "
                "graph. Lower it, store more neighbors, or give metric_params a 'max_distance'."
            )
        cores = np.full(rows.shape[0], fill)
        if len(full):
            distances, _ = search.nearest(take_rows(rows, device.put(full)), k)
            cores[full] = device.read(distances[:, -1])
        return cores

    def _floors(self, cores: Array, xp: Any) -> Array:
        """Scaling the cores up, and the tree's weights down, leaves the distances as they are."""
        return xp.where(cores < self.no_edge, cores * self.alpha, cores)

    def _heights(self, weights: Array, xp: Any) -> Array:
        return xp.where(weights < self.no_edge, weights / self.alpha, xp.inf)


def centroids(rows: Rows, clusters: Clusters) -> Array:
    """The clusters' means, weighted by probability, as float64."""
    device, k = rows.device, len(clusters.limits)
    weighted = replace(rows, weights=device.put(clusters.probabilities))
    labels = device.put(np.maximum(clusters.labels, 0).astype(np.int32))  # Noise weighs nothing.
    return cluster_means(weighted, max(k, 1)).update(labels)[0][:k, :]


def medoids(rows: Rows, clusters: Clusters, metric: Metric) -> Array:
    """Each cluster's row with the least sum of distances, weighted likewise, as float64."""
    device, xp, k = rows.device, rows.device.xp, len(clusters.limits)
    if not k:
        return device.empty((0, rows.shape[1]), xp.float64)
    order = np.argsort(clusters.labels, kind="stable")
    offsets = np.searchsorted(clusters.labels[order], np.arange(k + 1)).tolist()
    members, weights = device.put(order), device.put(clusters.probabilities[order])
    chosen, metric = [], fitted_metric(metric, rows)
    for start, stop in pairwise(offsets):
        blocks = Search(take_rows(rows, members[start:stop]), metric).blocks(None)
        sums = xp.concat([block @ weights[start:stop] for _, _, block in blocks])
        chosen.append(start + xp.argmin(sums))
    return rows_as_centers(rows, xp.take(members, xp.stack(chosen)))
