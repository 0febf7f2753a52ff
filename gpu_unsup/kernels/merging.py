"""The searches in a round of agglomerative merging. All floats are float64."""

from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows

GAVE_UP = -1


class Runs(NamedTuple):
    """Run r holds the positions from `offsets[r]` up to `offsets[r + 1]`, and may be empty."""

    offsets: Array  # int64, from 0
    weights: Array  # By position


class Members(NamedTuple):
    """The points of a `Space`, in a run for each cluster. A run's weights sum to 1."""

    points: Array
    runs: Runs
    metric: str
    is_complete: bool  # Whether a pair of clusters costs its largest distance, or the mean.


class Nearest(NamedTuple):
    heights: Array
    partners: Array  # int32
    pairs_measured: int


def screens_members(device: Device) -> bool:
    """Whether `nearest_clusters` takes `members` there."""
    return bodies_for(device, "merging").SCREENS_MEMBERS


def nearest_clusters(
    centroids: Rows, sizes: Array, queries: Array, members: Members | None = None
) -> Nearest:
    """For each of the ascending int64 `queries`, the other cluster that it would join lowest.

    Heights are Ward's, or those of the `members`, for which the distance between centroids is a
    lower bound. Of equal ones the least `query ^ partner` wins: both ends of a pair see the same
    key, so that a lattice has many reciprocal pairs.

    Where screening proves to save little, the partner is `GAVE_UP`. The host may wait.
    """
    bodies = bodies_for(centroids.device, "merging")
    return bodies.nearest_clusters(centroids, sizes, queries, members)


def pool_distances(
    distances: Array, rows: Runs, columns: Runs, device: Device, *, largest: bool
) -> Array:
    """For each run of rows and run of columns, the sum of their distances times both weights.

    With `largest`, it is their largest distance. An empty run gives 0.
    """
    return bodies_for(device, "pooling").pool_distances(distances, rows, columns, device, largest)
