"""Mini-batch k-means: each centre is the running mean of all the rows it has been given."""

import math
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.kmeans.objective import inertia_of, label_rows, total_shift
from gpu_unsup._algorithms.kmeans.starts import RowSampler
from gpu_unsup._core.device import Array
from gpu_unsup._core.progress import progress
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import rows_as_centers, take_rows

_ROWS_PER_CLUSTER_BETWEEN_REASSIGNMENTS = 10


class MiniBatchState(NamedTuple):
    centers: Array
    counts: np.ndarray  # The weight that each centre has seen; on the host.
    rows_since_reassignment: int = 0


class StepOptions(NamedTuple):
    batch_size: int
    reassignment_ratio: float
    random_state: np.random.RandomState


def sample_rows(rows: Rows, size: int, random_state: np.random.RandomState) -> Rows:
    """Rows drawn evenly with replacement, keeping their weights."""
    device = rows.device
    sample = take_rows(rows, device.put(random_state.randint(0, rows.shape[0], size, np.int64)))
    if sample.weights is not None and not device.read(sample.weights).any():
        # Weight is so rare that the sample missed it all.
        drawn = RowSampler(rows).draw(random_state, size)
        return take_rows(rows.unweighted(), device.put(drawn))
    return sample


def minibatch_step(
    batch: Rows, labels: Array, state: MiniBatchState, options: StepOptions
) -> MiniBatchState:
    """Fold in a batch whose `labels` name the nearest of the state's centres."""
    device, xp, k = batch.device, batch.device.xp, len(state.counts)
    centers, weights, _ = cluster_means(batch, k).update(labels)
    added = device.read(weights)
    counts, before = state.counts + added, state.centers
    if not state.counts.all():
        # A start can be too far from its first rows for the difference below to keep them.
        is_new = device.put((state.counts == 0) & (added > 0))
        before = xp.where(is_new[:, None], centers, before)
    # In place: for text, k x d is far more than the batch.
    centers -= before
    centers *= device.put(added / np.where(counts > 0, counts, 1.0))[:, None]
    centers += before

    since = state.rows_since_reassignment + options.batch_size
    if state.counts.all() and since < _ROWS_PER_CLUSTER_BETWEEN_REASSIGNMENTS * k:
        return MiniBatchState(centers, counts, since)
    return _reassign_starved(batch, centers, counts, options)


def _reassign_starved(
    batch: Rows, centers: Array, counts: np.ndarray, options: StepOptions
) -> MiniBatchState:
    """Move centres that have seen very little onto random rows, at most half the batch."""
    device, n = batch.device, batch.shape[0]
    starved = counts < options.reassignment_ratio * counts.max()
    if np.count_nonzero(starved) > n / 2:
        starved[np.argsort(counts)[n // 2 :]] = False
    if starved.all():  # Only with a ratio above 1.
        starved[counts.argmax()] = False
    if starved.any():
        chosen = options.random_state.choice(n, np.count_nonzero(starved), replace=False)
        replacements = rows_as_centers(batch, device.put(chosen.astype(np.int64)))
        for position, cluster in enumerate(np.flatnonzero(starved).tolist()):
            centers[cluster, :] = replacements[position, :]
        # Not zero, or they would be reassigned again before they could gather any rows.
        counts = np.where(starved, counts[~starved].min(), counts)
    return MiniBatchState(centers, counts)


class MiniBatchResult(NamedTuple):
    state: MiniBatchState
    n_steps: int
    mean_cost: float  # A moving average of the squared distance per row.


def minibatch_kmeans(
    rows: Rows,
    centers: Array,
    options: StepOptions,
    *,
    max_steps: int,
    tol: float,
    patience: int | None,
    verbose: bool = False,
) -> MiniBatchResult:
    """Step on batches drawn by weight until the centres or the smoothed cost stop changing."""
    device, sampler, unweighted = rows.device, RowSampler(rows), rows.unweighted()
    state = MiniBatchState(centers, np.zeros(centers.shape[0]))
    smoothing = min(1.0, 2 * options.batch_size / (rows.shape[0] + 1))
    mean_cost, lowest_cost, n_stalled = 0.0, math.inf, 0
    with progress("mini-batch k-means", max_steps, shown=verbose) as advance:
        for step in range(1, max_steps + 1):
            drawn = sampler.draw(options.random_state, options.batch_size)
            batch, before = take_rows(unweighted, device.put(drawn)), state.centers
            labels = label_rows(batch, before)
            cost = inertia_of(batch, before, labels) / options.batch_size
            state = minibatch_step(batch, labels, state, options)

            # The first step's cost is the start's, so it stays out of the average.
            mean_cost = cost if step <= 2 else mean_cost * (1 - smoothing) + cost * smoothing
            advance(cost=mean_cost)
            if step == 1:
                continue
            if tol > 0 and device.read(total_shift(rows, before, state.centers))[0] <= tol:
                break
            n_stalled = 0 if mean_cost < lowest_cost else n_stalled + 1
            lowest_cost = min(lowest_cost, mean_cost)
            if patience is not None and n_stalled >= patience:
                break
    return MiniBatchResult(state, step, mean_cost)
