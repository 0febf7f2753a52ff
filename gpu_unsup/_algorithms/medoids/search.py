"""FasterPAM (Schubert and Rousseeuw, 2021), PAM, and FasterPAM on a sample."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.distances.tuned import points_of
from gpu_unsup._algorithms.medoids.costs import costs_for
from gpu_unsup._algorithms.medoids.starts import first_medoids, priority_sample
from gpu_unsup._algorithms.medoids.state import Medoids
from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.metric import Metric
from gpu_unsup._core.progress import progress
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows

_BATCHES_PER_PASS = 8
_FEWEST_CANDIDATES = 1024  # In a batch.
_RUN = 64  # Rows that stay together in a shuffle, so that a matrix is read by whole cache lines.


class Plan(NamedTuple):
    n_clusters: int
    start: str | np.ndarray  # One of `STARTS`, or different row numbers.
    is_eager: bool  # Otherwise each pass makes one swap, the best.
    max_iter: int
    sample_size: int | None  # None for all rows.
    random_state: np.random.RandomState
    verbose: bool


class Found(NamedTuple):
    medoids: np.ndarray  # Row numbers, on the host.
    n_iter: int
    converged: bool


def find_medoids(rows: Rows, metric: Metric, weights: np.ndarray | None, plan: Plan) -> Found:
    """Rows of no weight, and rows of zeros under "cosine", are never chosen."""
    device, n = rows.device, rows.shape[0]
    weights = np.ones(n) if weights is None else weights / weights.max()
    if metric.name == "cosine" and (blank := points_of(rows, "cosine")[1]) is not None:
        weights = np.where(device.read(blank), 0, weights)
    _check_eligible(weights, plan)
    if plan.sample_size is None or plan.sample_size >= n:
        return _search(rows, metric, weights, plan)

    sample, shares = priority_sample(weights, plan.sample_size, plan.random_state)
    if not isinstance(plan.start, str):
        added = np.setdiff1d(plan.start, sample)
        sample, shares = np.append(sample, added), np.append(shares, weights[added])
        order = np.argsort(sample)
        plan = plan._replace(start=order[sample[order].searchsorted(plan.start)])
    chosen = device.put(sample)
    if metric.is_precomputed:
        rows = replace(rows, values=rows.values[chosen[:, None], chosen[None, :]])
    else:
        rows = take_rows(rows, chosen)
    found = _search(rows, metric, shares / shares.max(), plan)
    return found._replace(medoids=sample[found.medoids])


def _check_eligible(weights: np.ndarray, plan: Plan) -> None:
    rule = "A medoid must have a positive sample_weight and, under 'cosine', not be all zeros."
    if (count := np.count_nonzero(weights)) < plan.n_clusters:
        raise ValueError(f"n_clusters={plan.n_clusters}, but only {count} rows qualify. {rule}")
    if not isinstance(plan.start, str) and not weights[plan.start].all():
        raise ValueError(f"init names row {plan.start[weights[plan.start] == 0][0]}. {rule}")


def _search(rows: Rows, metric: Metric, weights: np.ndarray, plan: Plan) -> Found:
    on_device, start = rows.device.put(weights), plan.start
    costs = costs_for(rows, metric, on_device)
    if isinstance(start, str):
        start = first_medoids(start, costs, weights, plan.n_clusters, plan.random_state)
    medoids = Medoids(costs, start, on_device)
    batches = _batches(np.flatnonzero(weights), costs.most_candidates, plan.random_state)

    cleared = 0  # Batches in a row that had no swap to offer.
    with progress("k-medoids", plan.max_iter, shown=plan.verbose) as advance:
        for n_iter in range(1, plan.max_iter + 1):
            if plan.is_eager:
                for candidates in batches:
                    cleared = 0 if medoids.swap_eagerly(candidates) else cleared + 1
                    if cleared == len(batches):
                        break
            elif not medoids.swap_best(batches):
                cleared = len(batches)
            advance(loss=medoids.loss)
            if cleared == len(batches) or medoids.loss <= 0:
                return Found(medoids.rows, n_iter, True)
    return Found(medoids.rows, plan.max_iter, False)


def _batches(rows: np.ndarray, most: int, random_state: np.random.RandomState) -> list[np.ndarray]:
    """Each comes from all over the data, even if that is sorted."""
    n = len(rows)
    size = min(most, round_up(max(n / _BATCHES_PER_PASS, _FEWEST_CANDIDATES), _RUN))
    if size >= n:
        return [rows]
    places = (random_state.permutation(ceil_div(n, _RUN))[:, None] * _RUN + np.arange(_RUN)).ravel()
    shuffled = rows[places[places < n]]
    return [np.sort(shuffled[start:stop]) for start, stop in row_blocks(n, size)]
