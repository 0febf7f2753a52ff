"""Starting centres, drawn from the same random stream as scikit-learn's."""

import math

import numpy as np

from gpu_unsup._core.device import Array
from gpu_unsup._core.progress import progress
from gpu_unsup._core.sources import running_shares
from gpu_unsup.kernels.parts import Data, Parts
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.seeding import seed_search


class RowSampler:
    """`RandomState.choice` by weight, with replacement, without its O(n) work on every call."""

    def __init__(self, rows: Data) -> None:
        self._rows = rows
        if isinstance(rows, Rows):
            self._running = running_shares(_probabilities(rows))

    def draw(self, random_state: np.random.RandomState, size: int) -> np.ndarray:
        rows, fractions = self._rows, random_state.random_sample(size)
        if isinstance(rows, Parts):
            if rows.weights is not None:
                return rows.keeper.locate(fractions)
            return (fractions * rows.shape[0]).astype(np.int64)
        running = self._running
        # Under equal weights this guess is nearly always right, and spares a search's cache misses.
        drawn = (fractions * len(running)).astype(np.int64)
        wrong = (running[drawn] <= fractions) | (running[drawn - 1] > fractions)
        drawn[wrong] = running.searchsorted(fractions[wrong], side="right")
        return drawn


def _probabilities(rows: Rows) -> np.ndarray:
    if rows.weights is None:
        return np.full(rows.shape[0], 1 / rows.shape[0])
    weights = rows.device.read(rows.weights)
    return weights / weights.sum()


def uniforms_for(rows: Rows, seed: int, per_row: int = 1) -> np.ndarray:
    """Host numbers in [0, 1) for each row, which depend on its place and not on the parts."""
    stream = np.random.PCG64(seed).advance(rows.first * per_row)
    return np.random.Generator(stream).random((rows.shape[0], per_row))


def check_enough_weighted(n_weighted: int, n_clusters: int) -> None:
    if n_weighted < n_clusters:
        raise ValueError(
            f"A start from random rows needs {n_clusters} with non-zero sample_weight, and found "
            f"{n_weighted}. Ask for fewer, or start with 'k-means++'."
        )


def random_rows(rows: Rows, n_clusters: int, random_state: np.random.RandomState) -> Array:
    """The numbers of `n_clusters` different rows, drawn by weight."""
    probabilities = _probabilities(rows)
    check_enough_weighted(int(np.count_nonzero(probabilities)), n_clusters)
    chosen = random_state.choice(rows.shape[0], n_clusters, replace=False, p=probabilities)
    return rows.device.put(chosen.astype(np.int64))


def greedy_kmeans_plusplus(
    rows: Rows,
    n_clusters: int,
    random_state: np.random.RandomState,
    *,
    n_trials: int | None = None,
    verbose: bool = False,
) -> Array:
    """The numbers of the seed rows: each is the best of `n_trials` rows drawn by their cost.

    All draws are made up front, so the host never waits for a round.
    """
    device, xp = rows.device, rows.device.xp
    if n_trials is None:
        n_trials = 2 + int(math.log(n_clusters))
    if rows.weights is None:
        first = int(random_state.random_sample() * rows.shape[0])
    else:
        first = int(RowSampler(rows).draw(random_state, 1)[0])
    draws = device.put(random_state.uniform(size=(n_clusters - 1, n_trials)))

    seeds = device.full(n_clusters, first, xp.int64)
    search = seed_search(rows, first, n_clusters, n_trials)
    with progress("k-means++", n_clusters - 1, shown=verbose) as advance:
        for seed in range(1, n_clusters):
            candidates = search.sample(draws[seed - 1, :])
            best = xp.argmax(search.gains(candidates), keepdims=True)
            search.accept(best)
            seeds[seed : seed + 1] = xp.take(candidates, best)
            advance()
    return seeds
