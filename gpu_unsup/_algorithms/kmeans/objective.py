"""The k-means objective, and the scale against which convergence is judged."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.csr import narrowed
from gpu_unsup.kernels.distances import sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.nearest import nearest_once, nearest_with_costs
from gpu_unsup.kernels.parts import Data, fold
from gpu_unsup.kernels.rows import Rows


class Means(NamedTuple):
    """What `ClusterMeans.update` returns."""

    means: Array
    weights: Array
    moved: Array

    def merged(self, other: "Means") -> "Means":
        weights = self.weights + other.weights
        # From the heavier side, since the other may be a far outlier, or mean nothing.
        is_heavier = (self.weights >= other.weights)[:, None]
        heavier = np.where(is_heavier, self.means, other.means)
        means = np.subtract(np.where(is_heavier, other.means, self.means), heavier)
        means *= (np.minimum(self.weights, other.weights) / np.where(weights, weights, 1))[:, None]
        means += heavier
        return Means(means, weights, self.moved + other.moved)


def label_rows(rows: Rows, centers: Array) -> Array:
    return nearest_once(*narrowed(rows, centers))


def means_by(rows: Rows, labels: Array, k: int) -> Means:
    return Means(*cluster_means(rows, k).update(labels))


def inertia_of(rows: Rows, centers: Array, labels: Array) -> float:
    """The weighted sum of squared distances to the labelled centres. One host read."""
    return _total(rows, sq_distances_to_assigned(rows, centers, labels))


def _total(rows: Rows, costs: Array) -> float:
    if rows.weights is not None:
        costs *= rows.weights
    return float(rows.device.read(rows.device.xp.sum(costs)))


def labels_and_inertia(rows: Rows, centers: Array) -> tuple[Array, float]:
    labels, costs = nearest_with_costs(*narrowed(rows, centers))
    return labels, _total(rows, costs)


def inertia_under(rows: Rows, centers: Array) -> float:
    return labels_and_inertia(rows, centers)[1]


def together(rows: Rows) -> Array:
    """Labels that put all rows in one cluster."""
    return rows.device.full(rows.shape[0], 0, rows.device.xp.int32)


def _mean(rows: Rows) -> Means:
    return means_by(rows, together(rows), 1)


def mean_of(data: Data) -> Array:
    """The weighted mean row, of shape (1, d)."""
    return fold(data, _mean, Means.merged).means


class _Scatter(NamedTuple):
    about: Means
    squares: float

    def merged(self, other: "_Scatter") -> "_Scatter":
        about = self.about.merged(other.about)
        between = sum(
            side.weights[0] * np.square(side.means - about.means).sum()
            for side in (self.about, other.about)
        )
        return _Scatter(about, self.squares + other.squares + float(between))


def _scatter(rows: Rows) -> _Scatter:
    labels = together(rows)
    about = means_by(rows, labels, 1)
    return _Scatter(about, inertia_of(rows, about.means, labels))


def absolute_tolerance(data: Data, tol: float, *, weighted: bool = False) -> float:
    """`tol` times the mean variance of the columns, which scikit-learn does not weight."""
    if tol == 0:
        return 0.0
    n, d = data.shape
    about, squares = fold(data if weighted else data.unweighted(), _scatter, _Scatter.merged)
    total = float(data.device.read(about.weights)[0]) if weighted else n
    return tol * squares / (total * d)
