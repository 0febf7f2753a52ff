"""Silhouettes (Rousseeuw, 1987), from each row's mean distances to the clusters."""

from collections.abc import Callable
from dataclasses import replace

from gpu_unsup._algorithms.distances.blocks import distance_blocks
from gpu_unsup._algorithms.distances.budget import query_blocks
from gpu_unsup._algorithms.distances.tuned import as_float64, centred, points_of
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array
from gpu_unsup._core.labels import Labels
from gpu_unsup._core.metric import CORRELATION, COSINE, Metric
from gpu_unsup.kernels.csr import csr_distances
from gpu_unsup.kernels.distances import distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.silhouette import mean_distances, mean_given_distances, members_of

SQUARED = ("sqeuclidean", "cosine")
# Of a mean's squared norm. At smaller squared distances, its rounding would show in a silhouette.
_RESOLVED = 1e-18
_PARALLEL = 1e-28  # A smaller cosine distance is only the rounding of the unit rows.


def silhouettes(rows: Rows, labels: Labels, metric: Metric) -> Array:
    """Float64 of shape (n,). A row that is alone in its cluster gets 0."""
    device, xp = rows.device, rows.device.xp
    members = members_of(labels, device)
    if metric == CORRELATION and (points := centred(rows)):
        rows, metric = points, COSINE
    name = metric.name if metric.is_tuned else None
    if name in SQUARED and (found := _from_moments(rows, labels, name)):
        own, other = found
    elif name and name != "cosine" and not rows.is_sparse:
        found = mean_distances(points_of(rows, name)[0], name, members)
        own, other = (xp.astype(mean, xp.float64, copy=False) for mean in found)
    else:
        rows = as_float64(rows) if name == "cosine" else rows
        own, other = (device.empty(rows.shape[0], xp.float64) for _ in range(2))
        for start, stop, block in distance_blocks(rows, None, metric, bytes_per_pair=0):
            own[start:stop], other[start:stop] = mean_given_distances(block, start, members, device)

    sizes = xp.take(xp.astype(members.offsets[1:] - members.offsets[:-1], xp.float64), labels.codes)
    own *= sizes / xp.maximum(sizes - 1, 1.0)
    larger = xp.maximum(own, other)
    is_scored = (sizes > 1) & (larger > (_PARALLEL if name == "cosine" else 0))
    return xp.where(is_scored, other - own, 0.0) / xp.where(is_scored, larger, 1.0)


def _from_moments(rows: Rows, labels: Labels, metric: str) -> tuple[Array, Array] | None:
    """A mean squared distance is that to the cluster's mean, plus its spread: no pair is needed.

    The results are a multiple of the mean distances. They are None where the means would take too
    much memory, or are too coarse. The host waits.
    """
    (n, d), device, xp, (codes, k) = rows.shape, rows.device, rows.device.xp, labels
    if rows.is_sparse and 24 * k * d > working_memory():
        return None
    points, blank = points_of(rows, metric, wide=True)
    means, sizes, _ = cluster_means(points, k).update(codes)
    to_own = sq_distances_to_assigned(points, means, codes)
    if blank is not None:  # To be at 1 from the others, it lies in a direction of its own.
        to_own += xp.astype(blank, xp.float64)
    reach = 1 + 4 * points.shape[1] * points.magnitude**2
    spreads = cluster_means(Rows(xp.reshape(to_own, (n, 1)), device, reach), k).update(codes)[0]
    own, other = to_own + xp.take(spreads[:, 0], codes), device.empty(n, xp.float64)

    clusters = xp.arange(k, dtype=xp.int32, device=device.handle)[:, None]
    to_means = _sq_distances_to(means, points)
    for start, stop in query_blocks(points, k, bytes_per_pair=9):
        rivals = xp.where(clusters == codes[start:stop], xp.inf, to_means(start, stop) + spreads)
        other[start:stop] = xp.min(rivals, axis=0)
    if blank is not None:  # It is as far from one cluster as from another.
        own = xp.where(blank, 2 - 2 / xp.take(sizes, codes), own)
        other = xp.where(blank, 2.0, other)
    coarse = xp.maximum(own, other) < _RESOLVED * xp.take(xp.vecdot(means, means), codes)
    return None if device.read(xp.any(coarse)) else (own, other)


def _sq_distances_to(means: Array, points: Rows) -> Callable[[int, int], Array]:
    """From a span of the points to an array of shape (k, stop - start)."""
    if points.is_sparse:
        distances = csr_distances(points)
        distances.meet(means)
        return distances.block
    centers, values = replace(points, values=means), points.values
    return lambda start, stop: distances_to_all(centers, values[start:stop, :], "sqeuclidean")
