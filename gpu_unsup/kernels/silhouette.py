"""Each row's mean distance to its own cluster, and to the nearest other one."""

from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.labels import Labels
from gpu_unsup._core.metric import TUNED
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows


class Members(NamedTuple):
    """The rows of cluster c are `order[offsets[c] : offsets[c + 1]]`; no cluster is empty."""

    codes: Array  # int32 of shape (n,): each row's cluster
    order: Array  # int64 of shape (n,)
    offsets: Array  # int64 of shape (k + 1,)


def members_of(labels: Labels, device: Device) -> Members:
    xp = device.xp
    order = xp.astype(xp.argsort(labels.codes, stable=True), xp.int64, copy=False)
    clusters = xp.arange(labels.n_distinct + 1, dtype=xp.int32, device=device.handle)
    offsets = xp.searchsorted(xp.take(labels.codes, order), clusters)
    return Members(labels.codes, order, xp.astype(offsets, xp.int64, copy=False))


def mean_distances(points: Rows, metric: str, members: Members) -> tuple[Array, Array]:
    """Measure all pairs of dense rows, or of a `Space`'s points, storing none.

    Returns
    -------
    own : float array of shape (n,)
        The mean distance to the rows of the own cluster, the row itself among them.
    other : float array of shape (n,)
        The least of the mean distances to each other cluster.

    Notes
    -----
    Both are right to about 1e-5 of themselves, whatever offsets, duplicates and outliers there
    are; for small float64 input and under "haversine", to float64's rounding. Memory is at most a
    padded copy of the rows, and what `cluster_means` takes.
    """
    bodies = bodies_for(points.device, "silhouette")
    return bodies.mean_distances(points, TUNED.index(metric), members)


def mean_given_distances(
    distances: Array, start: int, members: Members, device: Device
) -> tuple[Array, Array]:
    """The same in float64, for the rows from `start` whose distances, shape (m, n), are given."""
    return bodies_for(device, "silhouette").mean_given_distances(distances, start, members, device)
