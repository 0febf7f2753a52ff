"""The primitives on CSR rows, for every device: blocked products and Array API reductions.

Distances come from the expanded square in float64. The few pairs in which it cancels are done
again by direct differences, a block of dense rows at a time; finding them makes the host wait.
"""

from collections.abc import Iterator
from dataclasses import replace

from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.csr import csr_dense_rows, csr_product
from gpu_unsup.kernels.rows import Rows

_CANCELLED = 1e-4  # Below this share of a row's squared norm, 4 of 16 digits are lost.
_TEMPORARIES = 3  # Arrays of a block's size that are alive at once.
_MOST_BYTES = 2**26


class _Expansion:
    def __init__(self, rows: Rows) -> None:
        self.rows, self.device, self.xp = rows, rows.device, rows.device.xp
        xp, (n, d) = self.xp, rows.shape
        squares = xp.astype(rows.values.data, xp.float64)
        squares *= squares
        ones = self.device.full((d, 1), 1.0, xp.float64)
        self.norms = csr_product(rows.values._replace(data=squares), 0, n, ones, self.device)

    def blocks(self, centers: Array) -> Iterator[tuple[int, int, Array]]:
        """Row ranges, each with its squared distances to all centres."""
        xp, (k, d) = self.xp, centers.shape
        doubled = self.device.empty((d, k), xp.float64)
        doubled[...] = centers.T
        center_norms = xp.sum(doubled * doubled, axis=0)
        doubled *= -2.0
        n = self.rows.shape[0]
        for start, stop in blocks_within_budget(n, _TEMPORARIES * 8 * k, _MOST_BYTES):
            distances = csr_product(self.rows.values, start, stop, doubled, self.device)
            distances += center_norms
            distances += self.norms[start:stop, :]
            yield start, stop, distances

    def cancelled(self, start: int, distances: Array) -> Array:
        return distances < _CANCELLED * self.norms[start : start + distances.shape[0], :]

    def refine(
        self, start: int, distances: Array, mask: Array, centers: Array, labels: Array | None = None
    ) -> None:
        """Recompute `distances[mask]`. With `labels`, the one column is for own centres."""
        xp, device = self.xp, self.device
        row, center = (xp.astype(index, xp.int64) for index in xp.nonzero(mask))
        if labels is not None:
            center = xp.take(labels, row + start)
        exact = device.empty(row.shape[0], xp.float64)
        for low, high in blocks_within_budget(row.shape[0], 8 * centers.shape[1], _MOST_BYTES):
            dense = csr_dense_rows(self.rows.values, row[low:high] + start, device)
            exact[low:high] = bodies_for(device).sq_distances_to_assigned(
                replace(self.rows, values=dense), centers, xp.astype(center[low:high], xp.int32)
            )
        if row.shape[0]:
            distances[mask] = exact

    def exact_blocks(self, centers: Array) -> Iterator[tuple[int, int, Array]]:
        for start, stop, distances in self.blocks(centers):
            self.refine(start, distances, self.cancelled(start, distances), centers)
            yield start, stop, distances

    def pick(self, distances: Array, columns: Array) -> Array:
        """`distances[i, columns[i]]`, as one column."""
        xp, (n, k) = self.xp, distances.shape
        flat = xp.arange(0, n * k, k, dtype=xp.int64, device=self.device.handle) + columns
        return xp.take(xp.reshape(distances, (-1,)), flat)[:, None]


class NearestCenters(_Expansion):
    def assign(self, centers: Array) -> Array:
        xp = self.xp
        labels = self.device.empty(self.rows.shape[0], xp.int32)
        for start, stop, distances in self.blocks(centers):
            nearest = xp.argmin(distances, axis=1)
            if self.device.read(xp.any(self.cancelled(start, self.pick(distances, nearest)))):
                cancelled = self.cancelled(start, distances)
                # A lone cancelled distance is the smallest, whatever its last digits.
                rivals = xp.sum(xp.astype(cancelled, xp.int32), axis=1, keepdims=True) > 1
                self.refine(start, distances, cancelled & rivals, centers)
                nearest = xp.argmin(distances, axis=1)
            labels[start:stop] = xp.astype(nearest, xp.int32)
        return labels


def sq_distances_to_assigned(rows: Rows, centers: Array, labels: Array) -> Array:
    expansion = _Expansion(rows)
    out = rows.device.empty(rows.shape[0], expansion.xp.float64)
    for start, stop, distances in expansion.blocks(centers):
        own = expansion.pick(distances, labels[start:stop])
        expansion.refine(start, own, expansion.cancelled(start, own), centers, labels)
        out[start:stop] = own[:, 0]
    return out


def distances_to_all(rows: Rows, centers: Array) -> Array:
    xp = rows.device.xp
    out = rows.device.empty((rows.shape[0], centers.shape[0]), rows.dtype)
    for start, stop, distances in _Expansion(rows).exact_blocks(centers):
        out[start:stop, :] = xp.astype(xp.sqrt(distances), rows.dtype)
    return out


class SeedSearch(_Expansion):
    def __init__(self, rows: Rows, first: int) -> None:
        super().__init__(rows)
        xp, n = self.xp, rows.shape[0]
        self._weights = self.device.full(n, 1, xp.float64) if rows.weights is None else rows.weights
        self._closest = self.device.full(n, xp.inf, xp.float64)
        self._candidates = csr_dense_rows(
            rows.values, self.device.full(1, first, xp.int64), self.device
        )
        self.accept(self.device.full(1, 0, xp.int64))

    def sample(self, fractions: Array) -> Array:
        xp = self.xp
        running = xp.cumulative_sum(self._weights * self._closest)
        # A fraction of exactly 0 would land on a leading row that costs nothing.
        targets = xp.where(fractions > 0, fractions, fractions + 2.0**-60) * running[-1]
        return xp.astype(xp.searchsorted(running, targets), xp.int64)

    def gains(self, candidates: Array) -> Array:
        xp = self.xp
        self._candidates = csr_dense_rows(self.rows.values, candidates, self.device)
        gains = self.device.full(candidates.shape[0], 0, xp.float64)
        for start, stop, distances in self.exact_blocks(self._candidates):
            closest = self._closest[start:stop][:, None]
            saved = (closest - xp.minimum(distances, closest)) * self._weights[start:stop][:, None]
            gains += xp.sum(saved, axis=0)
        return gains

    def accept(self, trial: Array) -> None:
        seed = self.xp.take(self._candidates, trial, axis=0)
        for start, stop, distances in self.exact_blocks(seed):
            self._closest[start:stop] = self.xp.minimum(self._closest[start:stop], distances[:, 0])
