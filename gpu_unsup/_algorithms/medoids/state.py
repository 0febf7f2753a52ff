"""A set of medoids with each row's nearest two, and the swaps that improve it."""

import numpy as np

from gpu_unsup._algorithms.medoids.costs import Batch, Costs
from gpu_unsup._core.blocks import blocks_within_budget, row_blocks, working_memory
from gpu_unsup._core.device import CPU, Array
from gpu_unsup.kernels.swaps import Assignment, make_swaps

_FEWEST_TRIED, _MOST_TRIED = 12, 96  # Candidates between two repairs of the assignment.


class Medoids:
    """`rows` holds each slot's row number, on the host. `loss` is exact."""

    def __init__(self, costs: Costs, rows: np.ndarray, weights: Array) -> None:
        device, xp, n, k = costs.device, costs.device.xp, weights.shape[0], len(rows)
        self._costs, self._device, self.rows = costs, device, rows.astype(np.int64)
        dtypes = xp.int32, xp.int32, xp.float64, xp.float64
        self._assignment = Assignment._make([*(device.empty(n, t) for t in dtypes), weights, k])
        self._n_tried = min(max(k, _FEWEST_TRIED), _MOST_TRIED, 1 + working_memory() // (32 * n))
        self._assign(device.full(n, True, xp.bool))

    def swap_eagerly(self, candidates: np.ndarray) -> bool:
        """Swap in some of the candidates, unless none improves."""
        device = self._device
        batch = self._costs.batch(device.put(candidates))
        hopeful, _ = self._shortlist(batch, candidates)
        if len(hopeful) > self._n_tried:  # The very best are often rivals, side by side.
            homes = device.xp.take(self._assignment.nearest, device.put(candidates[hopeful]))
            hopeful = hopeful[np.argsort(_count_earlier(device.read(homes)), kind="stable")]
        swapped = False
        for start, stop in row_blocks(len(hopeful), self._n_tried):
            n_swaps = self._try(batch, candidates, hopeful[start:stop])
            swapped |= n_swaps > 0
            if swapped and 4 * n_swaps < stop - start:  # The rest can wait for the next pass.
                break
        return swapped

    def swap_best(self, batches: list[np.ndarray]) -> bool:
        """Make the one best swap among all those candidates, if it improves."""
        found: list[tuple[float, int]] = []
        for candidates in batches:
            batch = self._costs.batch(self._device.put(candidates))
            hopeful, changes = self._shortlist(batch, candidates)
            found += zip(changes.tolist(), candidates[hopeful].tolist(), strict=True)
        first = np.zeros(1, np.int64)
        return any(
            self._try(self._costs.batch(self._device.put(first + row)), first + row, first)
            for _, row in sorted(found)
        )

    def _shortlist(self, batch: Batch, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the candidates that may improve, best first, and their changes."""
        changes = batch.screen(self._assignment, self._device.put(self.rows), self.loss)
        changes = self._device.read(changes)  # Host read.
        hopeful = np.flatnonzero((changes < 0) & ~self._is_medoid[candidates])
        hopeful = hopeful[np.argsort(changes[hopeful], kind="stable")]
        return hopeful, changes[hopeful]

    def _try(self, batch: Batch, candidates: np.ndarray, positions: np.ndarray) -> int:
        """The number of swaps made."""
        device, before = self._device, self.loss
        if before <= 0:
            return 0
        lines = batch.lines(device.put(positions))
        slots, unsure = make_swaps(lines, self._assignment, before, device)
        slots = device.read(slots)  # Host read.
        entered = np.flatnonzero(slots >= 0)
        for position in entered:
            self.rows[slots[position]] = candidates[positions[position]]
        if len(entered):
            self._assign(unsure)
        return len(entered) if self.loss < before else 0

    def _assign(self, unsure: Array) -> None:
        """Find the nearest two medoids of those rows, and the loss. The host waits."""
        device, xp, assignment = self._device, self._device.xp, self._assignment
        self._is_medoid = np.zeros(unsure.shape[0], bool)
        self._is_medoid[self.rows] = True
        rows, medoids, k = xp.nonzero(unsure)[0], device.put(self.rows), len(self.rows)
        spans = blocks_within_budget(rows.shape[0], 24 * k, 2**22 if device is CPU else 2**29)
        found = [self._nearest_two(rows[start:stop], medoids) for start, stop in spans]
        for kept, parts in zip(assignment[:4], zip(*found, strict=True), strict=False):
            kept[unsure] = xp.astype(xp.concat(parts), kept.dtype, copy=False)
        self.loss = float(device.read(xp.sum(assignment.weights * assignment.to_nearest)))

    def _nearest_two(self, rows: Array, medoids: Array) -> tuple[Array, Array, Array, Array]:
        xp, k, handle = self._device.xp, medoids.shape[0], self._device.handle
        distances = self._costs.between(rows, medoids)
        starts = xp.arange(0, k * rows.shape[0], k, device=handle)
        nearest = xp.argmin(distances, axis=1)
        others = xp.where(xp.arange(k, device=handle) == nearest[:, None], xp.inf, distances)
        second = xp.argmin(others, axis=1)
        to_nearest = xp.take(xp.reshape(distances, (-1,)), starts + nearest)
        return nearest, second, to_nearest, xp.take(xp.reshape(others, (-1,)), starts + second)


def _count_earlier(values: np.ndarray) -> np.ndarray:
    """For each value, how often it came before."""
    order = np.argsort(values, kind="stable")
    counts, ordered = np.empty_like(order), values[order]
    counts[order] = np.arange(len(order)) - ordered.searchsorted(ordered)
    return counts
