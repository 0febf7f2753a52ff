"""Scores that weigh each cluster's spread against the distances between cluster means."""

import math
from dataclasses import replace

import numpy as np

from gpu_unsup._algorithms.kmeans.objective import inertia_of
from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup._core.labels import Labels
from gpu_unsup.kernels.distances import distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.rows import Rows

_BYTES_PER_PAIR = 33


def davies_bouldin(rows: Rows, labels: Labels) -> float:
    """The mean over clusters of the worst (spread + other's spread) / distance. One host read."""
    device, xp, k = rows.device, rows.device.xp, labels.n_distinct
    centers, _ = _means_and_sizes(rows, labels)
    distances = xp.sqrt(sq_distances_to_assigned(rows, centers, labels.codes))
    reach = 2 * rows.magnitude * math.sqrt(rows.shape[1])
    spreads, _ = _means_and_sizes(Rows(xp.reshape(distances, (-1, 1)), device, reach), labels)

    worst, clusters = device.empty(k, xp.float64), xp.arange(k, device=device.handle)
    for start, stop in blocks_within_budget(k, _BYTES_PER_PAIR * k, 2**24):
        apart = distances_to_all(replace(rows, values=centers[start:stop, :]), centers)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = (spreads[start:stop, :] + spreads[:, 0]) / apart
        is_own = clusters[start:stop, None] == clusters
        worst[start:stop] = xp.max(xp.where(is_own, 0.0, ratios), axis=1)
    score = float(device.read(xp.mean(worst)))
    return math.inf if math.isnan(score) else score  # 0 / 0: two clusters are the same point.


def calinski_harabasz(rows: Rows, labels: Labels) -> float:
    """The variance between clusters over that within them. Two host reads."""
    xp, n, k = rows.device.xp, rows.shape[0], labels.n_distinct
    centers, sizes = _means_and_sizes(rows, labels)
    within = inertia_of(rows, centers, labels.codes)
    gaps = centers - centers[0, :]  # Equal centres give exactly 0, at any offset.
    gaps -= xp.sum(gaps * sizes[:, None], axis=0) / n
    between = float(rows.device.read(xp.sum(xp.sum(gaps * gaps, axis=1) * sizes)))
    if within == 0:
        return math.inf if between else 0.0
    return between / within * (n - k) / (k - 1)


def within_sum_of_squares(rows: Rows, labels: Labels) -> float:
    """The inertia about the clusters' own means. One host read."""
    return inertia_of(rows, _means_and_sizes(rows, labels)[0], labels.codes)


def _means_and_sizes(rows: Rows, labels: Labels) -> tuple[Array, Array]:
    return cluster_means(rows, labels.n_distinct).update(labels.codes)[:2]
