"""The other primitives on CSR rows, for every device: `csr_distances` and the Array API."""

from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.csr import csr_dense_rows, csr_distances
from gpu_unsup.kernels.rows import Rows

_BYTES_PER_DISTANCE = 24  # Up to three float64 arrays of a block's size are alive at once.


class NearestCenters:
    def __init__(self, rows: Rows) -> None:
        self._distances = csr_distances(rows)

    def assign(self, centers: Array) -> Array:
        self._distances.meet(centers)
        return self._distances.nearest()


def distances_to_all(rows: Rows, centers: Array) -> Array:
    xp, n, k = rows.device.xp, rows.shape[0], centers.shape[0]
    distances, out = csr_distances(rows), rows.device.empty((n, k), rows.dtype)
    distances.meet(centers)
    for start, stop in blocks_within_budget(n, _BYTES_PER_DISTANCE * k, 2**24):
        out[start:stop, :] = xp.astype(
            xp.sqrt(distances.block(start, stop)), rows.dtype, copy=False
        ).T
    return out


class SeedSearch:
    def __init__(self, rows: Rows, first: int, n_trials: int) -> None:
        device, n = rows.device, rows.shape[0]
        self._rows, self._xp, self._distances = rows, device.xp, csr_distances(rows)
        self._blocks = blocks_within_budget(n, _BYTES_PER_DISTANCE * n_trials, 2**28)
        self._closest = device.full(n, device.xp.inf, device.xp.float64)
        self._meet(device.full(1, first, device.xp.int64))
        self._last_block = self._distances.block(*self._blocks[-1])
        self.accept(device.full(1, 0, device.xp.int64))

    def sample(self, fractions: Array) -> Array:
        xp = self._xp
        costs = self._weighted(self._closest, 0, self._rows.shape[0])
        total = xp.sum(costs)
        # In integers, because CuPy's running sum of floats varies from run to run.
        shares = costs / xp.where(total > 0, total, 1.0) * 2.0**62
        running = xp.cumulative_sum(xp.astype(shares, xp.int64))
        targets = xp.astype(fractions * xp.astype(running[-1], xp.float64), xp.int64) + 1
        return xp.astype(xp.searchsorted(running, xp.minimum(targets, running[-1])), xp.int64)

    def gains(self, candidates: Array) -> Array:
        xp = self._xp
        self._meet(candidates)
        gains = self._rows.device.full(candidates.shape[0], 0, xp.float64)
        for start, stop in self._blocks:
            self._last_block = self._distances.block(start, stop)
            closest = self._closest[start:stop]
            losses = xp.minimum(self._last_block, closest)
            losses -= closest
            gains -= xp.sum(self._weighted(losses, start, stop), axis=1)
        return gains

    def accept(self, trial: Array) -> None:
        xp, closest = self._xp, self._closest
        if len(self._blocks) > 1:
            self._distances.meet(xp.take(self._candidates, trial, axis=0))
        for start, stop in self._blocks:
            if stop == closest.shape[0]:  # Usually the only block, and still at hand.
                distances = xp.take(self._last_block, trial, axis=0)
            else:
                distances = self._distances.block(start, stop)
            closest[start:stop] = xp.minimum(closest[start:stop], distances[0, :])

    def _meet(self, candidates: Array) -> None:
        self._candidates = csr_dense_rows(self._rows.values, candidates, self._rows.device)
        self._distances.meet(self._candidates)

    def _weighted(self, values: Array, start: int, stop: int) -> Array:
        weights = self._rows.weights
        return values if weights is None else values * weights[start:stop]
