"""The bodies of `ClusterMeans`.

Unweighted dense rows have exact sums, which follow the rows that move. Others are sorted by
label, and summed in that order.
"""

import math

from gpu_unsup._core.blocks import ceil_div, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import STRETCH, WARP, constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for, warps_for
from gpu_unsup.kernels.rows import Rows

# One warp ranks a chunk in order, so short ones finish soonest. A chunk also has at least k rows,
# which keeps the tallies to one per row.
_CHUNK_ROWS = 256
_ROW_BITS = constant("totals.cu", "ROW_BITS")
_HEADER, _LOW_BITS = constant("totals.cu", "HEADER"), constant("totals.cu", "LOW_BITS")
_SIZE_PITCH = constant("totals.cu", "SIZE_PITCH")
# Exact sums no larger than this take less time to clear than a sort takes to launch.
_FEW_BYTES = 2**24


def _window_bits(n: int) -> int:
    """The base-2 logarithm of a window's width: n terms of 23 + width bits must fit in 63."""
    return 4 if n < 2**24 else 3


def _count_totals(rows: Rows, k: int) -> int:
    n, d = rows.shape
    levels = 256 if rows.dtype == rows.device.xp.float32 else 2048 + _LOW_BITS
    return _HEADER + k * _SIZE_PITCH + ((levels >> _window_bits(n)) + 1) * k * d


class ExactMeans:
    """Sums in integers, laid out as totals.cu describes."""

    def __init__(self, rows: Rows, n_clusters: int) -> None:
        n, device = rows.shape[0], rows.device
        self._rows, self._k = rows, n_clusters
        self._launch = Launcher(device, rows.dtype)
        # The largest values end a window, so that most others share it with them.
        bits = _window_bits(n)
        self._windows = bits, (1 - math.frexp(rows.magnitude)[1]) % 2**bits
        # Long blocks save atomics, while there are enough of them to fill the card.
        filling = ceil_div(n, 8 * self._launch.device.multiprocessors)
        self._block_rows = min(max(WARP, filling), 2**_ROW_BITS)
        self._previous = device.full(n, -1, device.xp.int32)
        self._n_moved = device.empty(1, device.xp.float64)
        self._totals = device.full(_count_totals(rows, n_clusters), 0, device.xp.int64)

    @staticmethod
    def can_sum(rows: Rows, n_clusters: int) -> bool:
        n, d = rows.shape
        affordable = min(working_memory() // 4, max(_FEW_BYTES, 8 * n * d))
        return (
            rows.weights is None
            and n < 2**30
            and n_clusters < 2 ** (31 - _ROW_BITS)
            and 8 * _count_totals(rows, n_clusters) <= affordable
        )

    def update(self, labels: Array) -> tuple[Array, Array, Array]:
        rows, k, totals = self._rows, self._k, self._totals
        d, empty, float64 = rows.shape[1], rows.device.empty, rows.device.xp.float64
        self._post(d, labels, self._previous, totals)
        results = empty((k, d), float64), empty(k, float64), self._n_moved
        self._launch("divide_totals", threads_for(k * d), totals, d, k, *self._windows, *results)
        return results

    def weigh(self, labels: Array) -> Array:
        device, xp = self._rows.device, self._rows.device.xp
        totals = device.full(_HEADER + self._k * _SIZE_PITCH, 0, xp.int64)
        self._post(0, labels, device.full(labels.shape[0], -1, xp.int32), totals)
        return xp.astype(totals[_HEADER::_SIZE_PITCH], xp.float64)

    def _post(self, d: int, *state: Array) -> None:
        n = self._rows.shape[0]
        moves = n, d, self._k, self._block_rows, *self._windows, *state
        self._launch("post_moves", ceil_div(n, self._block_rows), self._rows.values, *moves)


class SortedMeans:
    """What dense and CSR rows share: everything but the sums over one segment."""

    def __init__(self, rows: Rows, n_clusters: int, shortest_segment: int) -> None:
        (n, d), k = rows.shape, n_clusters
        device, xp = rows.device, rows.device.xp
        self._rows, self._k = rows, k
        self._launch = Launcher(device, rows.dtype)

        # The segments' sums get a quarter of the budget, or one number per row if that is more.
        affordable = max(1, max(working_memory() // 4 // 8, n) // (d + 1))
        self._segment_rows = max(shortest_segment, ceil_div(n, affordable))
        self._most_segments = min(n, n // self._segment_rows + k)
        self._chunk_rows = max(_CHUNK_ROWS, k)
        self._n_chunks = ceil_div(n, self._chunk_rows)

        self._previous = device.full(n, -1, xp.int32)
        self._ranks = device.empty(n, xp.int32)
        self._tallies = device.empty((self._n_chunks, k + 1), xp.int64)
        self._cursors = device.empty(2, xp.uint64)
        self._clusters = device.empty((k, 3), xp.int64)
        self._members = device.empty(n, xp.int64)
        self._segment_labels = device.empty(self._most_segments, xp.int32)
        self._partials = device.empty((self._most_segments, d + 1), xp.float64)

    def update(self, labels: Array) -> tuple[Array, Array, Array]:
        rows, k, d = self._rows, self._k, self._rows.shape[1]
        device, float64 = rows.device, rows.device.xp.float64
        n_moved = self._sort(labels)
        layout = self._cursors, self._segment_labels, self._clusters, self._members
        self._sum_segments(self._segment_rows, *layout, self._partials)

        means, weights = device.empty((k, d), float64), device.empty(k, float64)
        anchors = None if rows.is_sparse else rows.values
        inputs = anchors, d, self._segment_rows, self._clusters, self._members, self._partials
        self._launch("finish_means", k * ceil_div(d, WARP), *inputs, means, weights)
        return means, weights, n_moved

    def weigh(self, labels: Array) -> Array:
        return self.update(labels)[1]

    def _sort(self, labels: Array) -> Array:
        rows, launch, tallies = self._rows, self._launch, self._tallies
        n, k = rows.shape[0], self._k
        sizes = n, k, self._chunk_rows
        n_moved = rows.device.empty(1, rows.device.xp.float64)

        outputs = self._previous, self._ranks, tallies, self._cursors
        launch("rank_rows", warps_for(self._n_chunks), labels, rows.weights, *sizes, *outputs)
        outputs = self._cursors, self._clusters, self._segment_labels, n_moved
        launch("lay_out_clusters", k + 1, tallies, self._n_chunks, k, self._segment_rows, *outputs)
        launch("place_rows", threads_for(n), labels, self._ranks, *sizes, tallies, self._members)
        return n_moved

    def _sum_segments(self, *segments: object) -> None:
        """Fill the partial sums; `segments` are the arguments that both kernels end with."""
        raise NotImplementedError


class DenseMeans(SortedMeans):
    def __init__(self, rows: Rows, n_clusters: int) -> None:
        super().__init__(rows, n_clusters, STRETCH)

    def _sum_segments(self, *segments: object) -> None:
        rows, d = self._rows, self._rows.shape[1]
        blocks = warps_for(self._most_segments * ceil_div(d, WARP))
        self._launch("sum_segments", blocks, rows.values, d, rows.weights, *segments)


def ClusterMeans(rows: Rows, n_clusters: int) -> ExactMeans | DenseMeans:
    return (ExactMeans if ExactMeans.can_sum(rows, n_clusters) else DenseMeans)(rows, n_clusters)
