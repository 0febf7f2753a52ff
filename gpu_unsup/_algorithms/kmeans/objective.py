"""The k-means objective, and the scale against which convergence is judged."""

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.distances import sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.nearest import nearest_centers
from gpu_unsup.kernels.rows import Rows


def label_rows(rows: Rows, centers: Array) -> Array:
    return nearest_centers(rows, centers.shape[0]).assign(centers)


def inertia_of(rows: Rows, centers: Array, labels: Array) -> float:
    """The weighted sum of squared distances to the labelled centres. One host read."""
    costs = sq_distances_to_assigned(rows, centers, labels)
    if rows.weights is not None:
        costs *= rows.weights
    return float(rows.device.read(rows.device.xp.sum(costs)))


def _together(rows: Rows) -> Array:
    return rows.device.full(rows.shape[0], 0, rows.device.xp.int32)


def mean_of(rows: Rows) -> Array:
    """The weighted mean row, of shape (1, d)."""
    return cluster_means(rows, 1).update(_together(rows))[0]


def absolute_tolerance(rows: Rows, tol: float) -> float:
    """`tol` times the mean variance of the columns, unweighted as in scikit-learn."""
    if tol == 0:
        return 0.0
    rows, (n, d) = rows.unweighted(), rows.shape
    return tol * inertia_of(rows, mean_of(rows), _together(rows)) / (n * d)


def total_shift(rows: Rows, centers: Array, moved: Array) -> Array:
    """The centres' total squared movement, as an array of shape (1,) on the device."""
    xp = rows.device.xp
    step = xp.reshape(moved - centers, (-1,))
    step *= step
    return xp.sum(step, keepdims=True)
