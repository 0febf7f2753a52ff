"""UMAP's fuzzy graph. Once it is reordered, a line's columns need not ascend."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpu_unsup._algorithms.embedding.neighbors import Neighbors
from gpu_unsup._algorithms.embedding.weights import Memberships, fuzzy_weights
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup.kernels.affinities import symmetric_graph
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

_FROM_UNLABELLED = 1.0  # The distance between a missing label and any other
_BETWEEN_CLASSES = 2.5  # Over 1 - target_weight


class Weighing(NamedTuple):
    n_neighbors: int  # A row counts as one of its own.
    local_connectivity: float
    usual_distance: float

    def memberships(self, neighbors: Neighbors, device: Device) -> Memberships:
        return fuzzy_weights(neighbors.distances, *self, device)


def weighing_for(neighbors: Neighbors, local_connectivity: float, device: Device) -> Weighing:
    n, k = neighbors.distances.shape
    total = float(device.read(device.xp.sum(neighbors.distances)))
    return Weighing(k + 1, local_connectivity, total / (n * (k + 1)))


def fuzzy_graph(
    neighbors: Neighbors, weighing: Weighing, union_share: float, cutoff: float, device: Device
) -> Csr:
    """Neighbours at `cutoff` or beyond get no edge."""
    weights = weighing.memberships(neighbors, device).weights
    weights = device.xp.where(neighbors.distances < cutoff, weights, 0.0)
    factors = {"of_sum": union_share, "of_product": 1 - 2 * union_share}
    return symmetric_graph(weights, neighbors.indices, device, **factors)


def among(graph: Csr, members: Array, places: Array, device: Device) -> Csr:
    """The graph of these vertices, which have no edge to others. `places` renumbers them."""
    data, indices, indptr, (n, _) = take_rows(Rows(graph, device, 1.0), members).values
    return Csr(data, device.xp.take(places, indices), indptr, (n, n))


def with_labels(edges: Csr, labels: np.ndarray, target_weight: float, device: Device) -> Csr:
    """Weaken the edges between classes, then restore each row's strongest edge to 1, on the host.

    `labels` are integers, of which -1 means unknown.
    """
    graph = map_arrays(device.read, edges)
    lengths = np.diff(graph.indptr)
    own, other = np.repeat(labels, lengths), labels[graph.indices]
    across = math.exp(-_BETWEEN_CLASSES / (1 - target_weight)) if target_weight < 1 else 0.0
    factors = np.where(own == other, 1.0, across)
    factors[(own < 0) | (other < 0)] = math.exp(-_FROM_UNLABELLED)
    weak = csr_array((graph.data * factors, graph.indices, graph.indptr), graph.shape)
    strongest = weak.max(axis=1).toarray()
    weak.data /= np.repeat(np.where(strongest > 0, strongest, 1), lengths)
    union = (weak + weak.T - weak * weak.T).astype(np.float32)
    union.eliminate_zeros()
    return on_device(union, device)


def edges_of_new(neighbors: Neighbors, weighing: Weighing, n_fitted: int, device: Device) -> Csr:
    """From new rows to fitted ones, nearest first, and equally many for each."""
    xp, (m, k) = device.xp, neighbors.indices.shape
    weights = weighing.memberships(neighbors, device).weights
    offsets = xp.arange(0, m * k + 1, k, dtype=xp.int64, device=device.handle)
    data, indices = (xp.reshape(array, (-1,)) for array in (weights, neighbors.indices))
    return Csr(data, indices, offsets, (m, n_fitted))


def on_device(graph: csr_array, device: Device) -> Csr:
    arrays = graph.data, graph.indices.astype(np.int32, copy=False), graph.indptr.astype(np.int64)
    data, indices, indptr = map(device.put, arrays)
    return Csr(data, indices, indptr, graph.shape)
