"""k-means|| (Bahmani et al., 2012): starting centres in a number of passes that k does not raise.

Each round draws rows by their cost through priority sampling (Duffield et al., 2007): a row's key
is a uniform number over its cost, and the least keys win. Those merge across parts with no need of
the total cost, and a row's number depends on its place alone, so the parts change no draw.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.kmeans.objective import inertia_under, label_rows
from gpu_unsup._algorithms.kmeans.starts import greedy_kmeans_plusplus, uniforms_for
from gpu_unsup._core.device import Array
from gpu_unsup._core.progress import progress
from gpu_unsup.kernels.distances import sq_distances_to_assigned
from gpu_unsup.kernels.parts import Data, Memo, added, fold
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import rows_as_centers

_ROUNDS = 5
_LEAST_PER_ROUND = 32
_REDUCTIONS = 3


class Draw(NamedTuple):
    """Host arrays, in ascending order of key."""

    keys: np.ndarray
    values: np.ndarray  # The rows, dense and float64.


class _Closest:
    """Each row's nearest of the first `n_met` candidates, on the host."""

    outlives_rows = True

    def __init__(self, n_rows: int) -> None:
        self.squares, self.owners = np.full(n_rows, np.inf), np.zeros(n_rows, np.int32)
        self.n_met = 0

    def attach(self, rows: Rows | None) -> None:
        """It holds none."""

    def meet(self, rows: Rows, candidates: Array) -> None:
        if self.n_met == candidates.shape[0]:
            return
        new = candidates[self.n_met :, :]
        labels = label_rows(rows, new)
        squares = rows.device.read(sq_distances_to_assigned(rows, new, labels))
        np.copyto(self.owners, rows.device.read(labels) + self.n_met, where=squares < self.squares)
        np.minimum(self.squares, squares, out=self.squares)
        self.n_met = candidates.shape[0]


def _closest(rows: Rows, memo: Memo, candidates: Array) -> _Closest:
    memo.state = memo.state or _Closest(rows.shape[0])
    memo.state.meet(rows, candidates)
    return memo.state


def _draw(rows: Rows, memo: Memo, candidates: Array | None, seed: int, count: int) -> Draw:
    device = rows.device
    costs = np.ones(1) if candidates is None else _closest(rows, memo, candidates).squares
    if rows.weights is not None:
        costs = costs * device.read(rows.weights)
    keys = uniforms_for(rows, seed)[:, 0]
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        keys /= costs
    chosen = np.argpartition(keys, min(count, len(keys)) - 1)[:count]
    chosen = chosen[np.isfinite(keys[chosen])]
    chosen = chosen[np.argsort(keys[chosen])]
    if not chosen.size:
        return Draw(np.empty(0), np.empty((0, rows.shape[1])))
    return Draw(keys[chosen], device.read(rows_as_centers(rows, device.put(chosen))))


def _least_of(count: int, *sides: Draw) -> Draw:
    keys, values = map(np.concatenate, zip(*sides, strict=True))
    chosen = np.argsort(keys, kind="stable")[:count]
    return Draw(keys[chosen], values[chosen])


def draw_by_cost(
    data: Data,
    count: int,
    random_state: np.random.RandomState,
    candidates: Array | None = None,
    memo: Memo | None = None,
) -> np.ndarray:
    """Up to `count` different rows of positive cost. Without `candidates`, cost is weight."""
    seed, merge = int(random_state.randint(2**31 - 1)), partial(_least_of, count)
    return fold(data, _draw, merge, candidates, seed, count, memo=memo or Memo()).values


def _weigh(rows: Rows, memo: Memo, candidates: Array) -> np.ndarray:
    weights = None if rows.weights is None else rows.device.read(rows.weights)
    return np.bincount(_closest(rows, memo, candidates).owners, weights, candidates.shape[0])


def kmeans_parallel(
    data: Data, k: int, random_state: np.random.RandomState, *, verbose: bool = False
) -> Array:
    """k-means++ among some 10 k rows, each weighted by the rows that are nearest to it."""
    device, memo, count = data.device, Memo(), max(2 * k, _LEAST_PER_ROUND)
    drawn, candidates = np.empty((0, data.shape[1])), None
    with progress("k-means||", _ROUNDS + 1, shown=verbose) as advance:
        for _ in range(_ROUNDS):
            drawn = np.r_[drawn, draw_by_cost(data, count, random_state, candidates, memo)]
            candidates = device.put(drawn)
            advance()
        weights = fold(data, _weigh, added, candidates, memo=memo)
        advance()

    # In the rows' dtype, whose kernels are compiled already.
    dtype = device.xp.float64 if data.is_sparse else data.dtype
    values = device.xp.astype(candidates, dtype, copy=False)
    few = Rows(values, device, data.magnitude, device.put(weights / weights.max()))
    # No Lloyd iterations follow: among noisy rows, means of several would starve the single ones.
    seeds = (greedy_kmeans_plusplus(few, k, random_state) for _ in range(_REDUCTIONS))
    starts = [rows_as_centers(few, chosen) for chosen in seeds]
    costs = np.array([inertia_under(few, start) for start in starts])
    # A start that wins only by rounding would make the choice depend on the device.
    return starts[np.argmax(costs <= costs.min() * (1 + 1e-5))]
