"""Mini-batch k-means: each centre is the running mean of all the rows it has been given."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.kmeans.objective import Means, label_rows, labels_and_inertia, means_by
from gpu_unsup._algorithms.kmeans.parallel import draw_by_cost
from gpu_unsup._algorithms.kmeans.sphere import directed, normalized
from gpu_unsup._algorithms.kmeans.starts import RowSampler
from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.progress import Log, progress
from gpu_unsup._core.sources import part_bytes
from gpu_unsup.kernels.means import pooled, running_means
from gpu_unsup.kernels.parts import Data, Parts, fold, for_drawing, gathered
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.shift import read_shift
from gpu_unsup.kernels.take import rows_as_centers

_ROWS_PER_CLUSTER_BETWEEN_REASSIGNMENTS = 10
_FIRST_BATCHES_AT_ONCE = 64
_MOST_SHUFFLED = 2**22  # `RandomState.choice` shuffles all the rows to pick a few.


class MiniBatchState(NamedTuple):
    centers: Array
    counts: np.ndarray  # The weight that each centre has seen; on the host.
    rows_since_reassignment: int = 0

    def shown(self, spherical: bool, device: Device) -> Array:
        """What rows are compared with. The means keep their lengths, which weigh their past."""
        return normalized(self.centers, device) if spherical else self.centers


class StepOptions(NamedTuple):
    batch_size: int
    reassignment_ratio: float
    random_state: np.random.RandomState
    spherical: bool = False


def sample_rows(data: Data, size: int, random_state: np.random.RandomState) -> Rows:
    """Rows drawn evenly with replacement, keeping their weights."""
    sample = gathered(data, random_state.randint(0, data.shape[0], size, np.int64))
    if sample.weights is not None and not data.device.read(sample.weights).any():
        # Weight is so rare that the sample missed it all.
        if isinstance(data, Parts) and data.lens:  # Only a pass can see a lens's weights.
            drawn = np.resize(draw_by_cost(data, size, random_state), sample.shape)
            return replace(sample, values=drawn.astype(data.dtype), weights=None)
        return gathered(data.unweighted(), RowSampler(data).draw(random_state, size))
    return sample


def _batches(data: Data, options: StepOptions) -> Iterator[Rows]:
    """Endless batches drawn by weight. Where fetching takes a pass, many are fetched at once."""
    sampler, unweighted, size = RowSampler(data), data.unweighted(), options.batch_size
    most = 1
    if isinstance(data, Parts) and not data.source.has_random_access:
        most = max(1, part_bytes() // (size * (data.shape[1] * data.dtype.itemsize + 32)))
    count = min(most, _FIRST_BATCHES_AT_ONCE)
    while True:
        rows = gathered(unweighted, sampler.draw(options.random_state, count * size))
        if count == 1:
            yield rows
        elif rows.weights is None:
            yield from (rows.between(*span) for span in row_blocks(count * size, size))
        else:
            yield from (gathered(rows, np.arange(*span)) for span in row_blocks(count * size, size))
        count = min(most, 4 * count)


def _nearest_means(rows: Rows, centers: Array) -> Means:
    return means_by(rows, label_rows(rows, centers), centers.shape[0])


def step_on_all(data: Data, state: MiniBatchState, options: StepOptions) -> MiniBatchState:
    centers, past = state.shown(options.spherical, data.device), (state.centers, state.counts)
    if isinstance(data, Rows):
        grown = running_means(data, label_rows(data, centers), *past)
    else:
        means, weights, _ = fold(data, _nearest_means, Means.merged, centers)
        grown = pooled(*past, means, weights, data.device)
    return _advanced(data, *grown, state, options)


def _advanced(
    batch: Data, centers: Array, counts: np.ndarray, state: MiniBatchState, options: StepOptions
) -> MiniBatchState:
    """The next state, given the means and counts that now include the batch."""
    device, k = batch.device, len(counts)
    since = state.rows_since_reassignment + options.batch_size
    if state.counts.all() and since < _ROWS_PER_CLUSTER_BETWEEN_REASSIGNMENTS * k:
        after = MiniBatchState(centers, counts, since)
    else:
        after = _reassign_starved(batch, centers, counts, options)
    if options.spherical:
        return after._replace(centers=directed(after.centers, state.centers, device))
    return after


def _reassign_starved(
    batch: Data, centers: Array, counts: np.ndarray, options: StepOptions
) -> MiniBatchState:
    """Move centres that have seen very little onto random rows, at most half the batch."""
    n = batch.shape[0]
    starved = counts < options.reassignment_ratio * counts.max()
    if np.count_nonzero(starved) > n / 2:
        starved[np.argsort(counts)[n // 2 :]] = False
    if starved.all():  # Only with a ratio above 1.
        starved[counts.argmax()] = False
    if starved.any():
        replacements = _random_centers(batch, int(starved.sum()), options.random_state)
        centers[batch.device.put(starved)] = replacements
        # Not zero, or they would be reassigned again before they could gather any rows.
        counts = np.where(starved, counts[~starved].min(), counts)
    return MiniBatchState(centers, counts)


def _random_centers(batch: Data, count: int, random_state: np.random.RandomState) -> Array:
    batch, n = for_drawing(batch), batch.shape[0]
    if isinstance(batch, Rows) or n <= _MOST_SHUFFLED:
        chosen = random_state.choice(n, count, replace=False).astype(np.int64)
    else:
        chosen = np.random.default_rng(random_state.randint(2**31 - 1)).choice(n, count, False)
    if isinstance(batch, Rows):
        return rows_as_centers(batch, batch.device.put(chosen))
    return gathered(batch, chosen).widened().values


class MiniBatchResult(NamedTuple):
    state: MiniBatchState
    n_steps: int
    mean_cost: float  # A moving average of the squared distance per row.


def minibatch_kmeans(
    rows: Data,
    centers: Array,
    options: StepOptions,
    *,
    max_steps: int,
    tol: float,
    patience: int | None,
    verbose: bool = False,
    log: Log = None,
) -> MiniBatchResult:
    """Step on batches drawn by weight until the centres or the smoothed cost stop changing."""
    device, batches, k = rows.device, _batches(rows, options), centers.shape[0]
    state = MiniBatchState(centers, np.zeros(k))
    smoothing = min(1.0, 2 * options.batch_size / (rows.shape[0] + 1))
    mean_cost, lowest_cost, n_stalled = 0.0, math.inf, 0
    ending = "Reached max_iter"
    with progress("mini-batch k-means", max_steps, shown=verbose) as advance:
        for step in range(1, max_steps + 1):
            batch, before = next(batches), centers
            labels, inertia = labels_and_inertia(batch, before)
            cost = inertia / options.batch_size
            # The start may be the caller's array. Only `tol` and the sphere look back.
            is_spent = step > 1 and tol == 0 and not options.spherical
            grown = running_means(batch, labels, state.centers, state.counts, overwrite=is_spent)
            state = _advanced(batch, *grown, state, options)
            centers = state.shown(options.spherical, device)

            # The first step's cost is the start's, so it stays out of the average.
            mean_cost = cost if step <= 2 else mean_cost * (1 - smoothing) + cost * smoothing
            advance(cost=mean_cost)
            if step == 1:
                continue
            if tol > 0 and read_shift(before, centers, device)[0] <= tol:
                ending = "Converged (small centers change)"
                break
            n_stalled = 0 if mean_cost < lowest_cost else n_stalled + 1
            lowest_cost = min(lowest_cost, mean_cost)
            if patience is not None and n_stalled >= patience:
                ending = "Converged (lack of improvement in inertia)"
                break
    if log:
        log(f"{ending} after {step} steps, with an inertia of about {mean_cost:.6g} per row.")
    return MiniBatchResult(state, step, mean_cost)
