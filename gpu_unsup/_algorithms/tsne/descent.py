"""Gradient descent on the divergence between the rows' affinities and the points' similarities."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.tsne.plan import growth_allowed
from gpu_unsup._algorithms.tsne.repulsion import Repulsion, centred
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.progress import Advance, Log
from gpu_unsup.kernels.forces import (
    LEAST_NORMALIZER,
    Field,
    Motion,
    Pace,
    attraction,
    mismatch,
    step,
)

EARLY_ITERATIONS = 250
_CHECK_EVERY = 50
_COLLAPSED = 0.1


class Schedule(NamedTuple):
    early_exaggeration: float
    learning_rate: float
    max_iter: int
    n_iter_without_progress: int
    min_grad_norm: float
    coarseness: float


def descend(
    graph: Csr,
    start: Array,
    nudges: Array,
    schedule: Schedule,
    device: Device,
    advance: Advance,
    log: Log = None,
) -> tuple[Array, int]:
    """Embed symmetric affinities that sum to 1: exaggerated to form groups, then as given.

    The `nudges` are added in between. Returns the points, and the number of the last iteration.
    """
    state, last = _State(graph, start, schedule.coarseness, device), -1
    early = Pace(schedule.early_exaggeration, 0.5, schedule.learning_rate)
    for pace, stop in (early, EARLY_ITERATIONS), (Pace(1.0, 0.8, early[2]), schedule.max_iter):
        least, best = math.inf, last + 1
        if pace is not early:
            state.points = state.points + nudges
        for last, gradient in zip(range(best, stop), state.steps(pace), strict=False):
            advance()
            if (last + 1) % _CHECK_EVERY:
                continue
            norm = _norm(gradient, device)
            if log:
                stage = " (under early exaggeration)" * (pace is early)
                figures = f"error = {state.divergence():.7f}, gradient norm = {norm:.3g}"
                log(f"[t-SNE] Iteration {last + 1}: {figures}{stage}")
            # Points that exaggeration has drawn together have a tiny gradient, but are not done.
            is_flat = norm <= schedule.min_grad_norm
            if is_flat and (pace is early or state.reach.max() > _COLLAPSED):
                if log:
                    log("[t-SNE] Finished this stage: the gradient is within min_grad_norm.")
                break
            if pace is early:
                continue
            if (divergence := state.divergence()) < least:
                least, best = divergence, last
            elif last - best > schedule.n_iter_without_progress:
                if log:
                    log(f"[t-SNE] Finished: no progress since iteration {best + 1}.")
                break
    return state.points + device.put(state.origin), last


def divergence_of(graph: Csr, points: Array, coarseness: float, device: Device) -> float:
    """Kullback and Leibler's, on a finer mesh than the descent needs."""
    state = _State(graph, points, min(coarseness, 1.0) / 2, device)
    state.refresh()
    return state.divergence()


class _State:
    """The points are kept around 0, where float32 resolves them best and the mesh lies."""

    def __init__(self, graph: Csr, start: Array, coarseness: float, device: Device) -> None:
        self._graph, self._device, self.points = graph, device, start
        self._repulsion = Repulsion(start.shape[0], start.shape[1], coarseness, device)
        self.origin = self.reach = np.zeros(start.shape[1], np.float32)

    def steps(self, pace: Pace) -> Iterator[Array]:
        """Take steps from rest, and yield each one's gradient."""
        device, xp, count = self._device, self._device.xp, 0
        velocities, gains = xp.zeros_like(self.points), xp.ones_like(self.points)
        while True:
            # Go on for half as long as the present plan should last.
            movement, allowed = self.refresh(), growth_allowed(self.reach, self._repulsion.plan)
            lasts = count * math.log(allowed) / max(math.log1p(movement), 1e-3)
            count = max(1, min(int(lasts / 2), 2 * count, _CHECK_EVERY))
            for _ in range(_CHECK_EVERY if self._repulsion.is_exact else count):
                field = self._field()
                pulls = attraction(self._graph, self.points, self.points, device)
                motion = Motion(self.points, velocities, gains)
                step(motion, pulls, field, pace, device, is_joint=True)
                yield pulls

    def refresh(self) -> float:
        """Centre and plan again. Returns how far the bounds have moved, for their size."""
        self.points, middle, reach = centred(self.points, self._device)
        self._repulsion.prepare(self.points, reach)
        moved = np.max(abs(middle) + abs(reach - self.reach)) / max(self.reach.max(), 1e-20)
        self.origin, self.reach = self.origin + middle, reach
        return float(moved)

    def divergence(self) -> float:
        device, xp = self._device, self._device.xp
        costs = xp.sum(mismatch(self._graph, self.points, device), dtype=xp.float64)
        normalizer = xp.sum(self._field().potentials, dtype=xp.float64)
        return float(device.read(costs + xp.log(xp.maximum(normalizer, LEAST_NORMALIZER))))

    def _field(self) -> Field:
        self._repulsion.take(self.points)
        return self._repulsion.field()


def _norm(values: Array, device: Device) -> float:
    return math.sqrt(device.read(device.xp.sum(values * values)))
