"""What Lloyd's iteration asks of each part of the rows.

A `turn` numbers a set of centres, so that a part can tell whether its labels are already theirs.
"""

from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from gpu_unsup._algorithms.kmeans.objective import Means, inertia_of, means_by
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.distances import sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means, last_weights
from gpu_unsup.kernels.nearest import nearest_centers
from gpu_unsup.kernels.parts import Data, Memo, fold
from gpu_unsup.kernels.rows import Rows

_PADDING_ROWS = 1024  # Bounds are kept for whole chunks of up to this many rows.


class _Assignment:
    """One part's labels, with the bounds and running sums that bring them up to date."""

    def __init__(self, rows: Rows, memo: Memo, k: int) -> None:
        n, d = rows.shape
        self.outlives_rows = k * d <= n  # Otherwise the sums take more than a few bytes a row.
        is_kept = memo.is_lasting and (memo.bytes_per_row is None or self.outlives_rows)
        share = memo.bytes_per_row and (memo.bytes_per_row + 4) * (n + _PADDING_ROWS) / 2**20
        with config_context(working_memory=share) if share else nullcontext():
            self._nearest: Any = nearest_centers(rows, k, repeated=is_kept)
        self.averages: Any = cluster_means(rows, k)
        self.labels: Array = None
        self.turn: int | None = None

    def attach(self, rows: Rows | None) -> None:
        self._nearest.attach(rows)
        self.averages.attach(rows)

    def meet(self, centers: Array, turn: int) -> "_Assignment":
        if self.turn != turn:
            self.labels, self.turn = self._nearest.assign(centers), turn
        return self


def _assigned(rows: Rows, memo: Memo, centers: Array, turn: int) -> _Assignment:
    memo.state = memo.state or _Assignment(rows, memo, centers.shape[0])
    return memo.state.meet(centers, turn)


def assign_and_average(rows: Rows, memo: Memo, centers: Array, turn: int) -> Means:
    state = _assigned(rows, memo, centers, turn)
    if memo.is_erratic:  # The last bits of running sums depend on when they were begun.
        return means_by(rows, state.labels, centers.shape[0])
    return Means(*state.averages.update(state.labels))


def sizes_and_inertia(
    rows: Rows, memo: Memo, centers: Array, turn: int, counts: bool
) -> tuple[Any, float]:
    """Each cluster's weight on the host, or without `counts` 0, and the inertia."""
    state, device = _assigned(rows, memo, centers, turn), rows.device
    sizes = device.read(last_weights(state.averages, state.labels, device)) if counts else 0
    return sizes, inertia_of(rows, centers, state.labels)


class _Farthest(NamedTuple):
    distances: np.ndarray
    rows: np.ndarray


def _largest(distances: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(distances))
    return np.argpartition(distances, -count)[: -count - 1 : -1]


def _farthest(rows: Rows, memo: Memo, centers: Array, turn: int, count: int) -> _Farthest:
    labels, device = _assigned(rows, memo, centers, turn).labels, rows.device
    distances = device.read(sq_distances_to_assigned(rows, centers, labels))
    if rows.weights is not None:
        distances = np.where(device.read(rows.weights) > 0, distances, -1.0)
    chosen = _largest(distances, count)
    return _Farthest(distances[chosen], chosen + rows.first)


def _farthest_of(count: int, *sides: _Farthest) -> _Farthest:
    distances, rows = map(np.concatenate, zip(*sides, strict=True))
    chosen = np.argsort(-distances, kind="stable")[:count]
    return _Farthest(distances[chosen], rows[chosen])


def _average_with(
    moves: dict[int, int], rows: Rows, memo: Memo, centers: Array, turn: int
) -> Means:
    labels = np.array(rows.device.read(_assigned(rows, memo, centers, turn).labels))
    for row, cluster in moves.items():
        if 0 <= row - rows.first < len(labels):
            labels[row - rows.first] = cluster
    # Summed afresh: subtracting a far row from its old mean would cancel.
    return means_by(rows, rows.device.put(labels), centers.shape[0])


def refilled(
    data: Data, memo: Memo, centers: Array, turn: int, empty: np.ndarray, noise: float
) -> Array:
    """The means after each empty cluster takes one of the rows farthest from their centres.

    The rows are chosen on the host: which cluster gets which is the order of NumPy's
    `argpartition`, and must be for the labels to be scikit-learn's on every device.
    A squared distance of up to `noise` counts as none.
    """
    xp, count = data.device.xp, len(empty)
    far = fold(data, _farthest, partial(_farthest_of, count), centers, turn, count, memo=memo)
    moves = {}
    if far.distances.max() > noise:  # Otherwise there are fewer distinct rows than clusters.
        moves = dict(zip(far.rows.tolist(), empty.tolist(), strict=True))
    average = partial(_average_with, moves)
    means, weights, _ = fold(data, average, Means.merged, centers, turn, memo=memo)
    heaviest = xp.take(means, xp.argmax(weights, keepdims=True), axis=0)
    return xp.where(weights[:, None] > 0, means, heaviest)
