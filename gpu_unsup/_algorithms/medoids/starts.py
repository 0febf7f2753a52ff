"""The first medoids, among the rows of positive weight. Row numbers and weights are on the host."""

import math
from collections.abc import Callable

import numpy as np

from gpu_unsup._algorithms.medoids.costs import Costs
from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.swaps import Assignment

STARTS = ("random", "k-medoids++", "build", "heuristic")


def first_medoids(
    name: str, costs: Costs, weights: np.ndarray, k: int, random_state: np.random.RandomState
) -> np.ndarray:
    eligible, on_device = np.flatnonzero(weights), costs.device.put(weights)
    if name == "random":
        return priority_sample(weights, k, random_state)[0]
    if name == "heuristic":
        totals = _losses_with(costs, on_device, eligible, None)
        return eligible[np.argsort(totals, kind="stable")[:k]]
    if name == "build":
        return _greedy(costs, on_device, k, lambda free, _: np.flatnonzero(free * weights))

    def drawn(free: np.ndarray, to_nearest: Array | None) -> np.ndarray:
        odds = free * weights
        if to_nearest is not None and (by_cost := odds * costs.device.read(to_nearest)).any():
            odds = by_cost
        return priority_sample(odds, 2 + int(math.log(k)), random_state)[0]

    return _greedy(costs, on_device, k, drawn)


def priority_sample(
    weights: np.ndarray, size: int, random_state: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `size` different rows drawn by weight, ascending, and weights that keep sums unbiased.

    This is Duffield, Lund and Thorup's priority sampling.
    """
    chosen, threshold = np.flatnonzero(weights > 0), 0.0
    if len(chosen) > size:
        priorities = weights[chosen] / (1 - random_state.random_sample(len(chosen)))
        order = np.argpartition(-priorities, size)
        chosen, threshold = np.sort(chosen[order[:size]]), priorities[order[size]]
    return chosen, np.maximum(weights[chosen], threshold)


def _greedy(
    costs: Costs, weights: Array, k: int, offer: Callable[[np.ndarray, Array | None], np.ndarray]
) -> np.ndarray:
    """Add the best candidate k times. They are offered for a mask of the rows that are free."""
    device, xp, n = costs.device, costs.device.xp, weights.shape[0]
    medoids, free, to_nearest = np.empty(k, np.int64), np.ones(n, bool), None
    for slot in range(k):
        candidates = offer(free, to_nearest)
        medoids[slot] = candidates[np.argmin(_losses_with(costs, weights, candidates, to_nearest))]
        free[medoids[slot]] = False
        batch = costs.batch(device.put(medoids[slot : slot + 1]))
        line = batch.lines(device.full(1, 0, xp.int64))[0, :]
        to_nearest = line if to_nearest is None else xp.minimum(to_nearest, line)
    return medoids


def _losses_with(
    costs: Costs, weights: Array, candidates: np.ndarray, to_nearest: Array | None
) -> np.ndarray:
    """The loss with each candidate added, less a constant. The host waits.

    It is a swap's change, if all rows form one cluster whose medoid has a twin; or if there is no
    medoid yet, one whose rows lie on their medoid and have no other.
    """
    device, xp, n = costs.device, costs.device.xp, weights.shape[0]
    slots, near, far = device.full(n, 0, xp.int32), to_nearest, to_nearest
    if to_nearest is None:
        near, far = device.full(n, 0, xp.float64), device.full(n, xp.inf, xp.float64)
    assignment = Assignment(slots, slots, near, far, weights, 1)
    loss = float(device.read(xp.sum(weights * near)))
    spans = row_blocks(len(candidates), costs.most_candidates)
    batches = (costs.batch(device.put(candidates[start:stop])) for start, stop in spans)
    return device.read(xp.concat([batch.screen(assignment, None, loss) for batch in batches]))
