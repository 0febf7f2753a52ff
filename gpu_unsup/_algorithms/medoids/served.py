"""Rows against medoids that are known."""

from collections.abc import Iterator

from gpu_unsup._algorithms.distances.pairwise import closest_rows, distance_matrix
from gpu_unsup._algorithms.distances.tuned import as_float64
from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.rows import Rows


def distances_to_medoids(rows: Rows, medoids: Array, metric: Metric) -> Array:
    """`medoids` are float64 rows, within the rows' magnitude; under "precomputed", row numbers."""
    xp = rows.device.xp
    if metric.is_precomputed:
        return xp.take(rows.values, medoids, axis=1)
    rounded = xp.astype(medoids, rows.dtype, copy=False)
    if rows.is_sparse or not rows.device.read(xp.all(rounded == medoids)):
        rounded = medoids
    return distance_matrix(rows, Rows(rounded, rows.device, rows.magnitude), metric, rows.dtype)


def nearest_medoids(rows: Rows, medoids: Array, metric: Metric) -> tuple[Array, float]:
    """Each row's nearest by float64 distances, the lowest among equals, and the weighted loss."""
    device, xp = rows.device, rows.device.xp
    if metric.is_precomputed:
        distances = distances_to_medoids(rows, medoids, metric)
        labels, least = xp.argmin(distances, axis=1), xp.min(distances, axis=1)
    else:
        centers = Rows(medoids, device, rows.magnitude)
        found = [closest_rows(as_float64(part), centers, metric) for part in _parts(rows)]
        labels, least = (xp.concat(parts) for parts in zip(*found, strict=True))
    loss = xp.sum(least if rows.weights is None else least * rows.weights, dtype=xp.float64)
    return labels, float(device.read(loss))


def _parts(rows: Rows) -> Iterator[Rows]:
    """So that their float64 copies stay small."""
    rows, (n, d) = rows.unweighted(), rows.shape
    if rows.is_sparse:
        yield rows
    else:
        yield from (rows.between(*span) for span in blocks_within_budget(n, 24 * d, 2**27))
