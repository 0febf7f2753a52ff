"""Searches of `Index` among its own rows, where few lie within the limit. See `buckets.cu`."""

import math
from typing import Any

from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.rows import FLOAT32_RANGE
from gpu_unsup.kernels.space import Space

_MOST_COLUMNS = constant("buckets.cu", "MOST_BUCKET_COLUMNS")
_LEAST_BITS, _MOST_BITS = constant("buckets.cu", "LEAST_BUCKET_BITS"), 30
_SIDE_PER_RADIUS = 1 + 2.0**-20  # More than rounding can move two rows apart.
# With more for each row on average, the tree is quicker: it takes whole nodes, or none.
MOST_CANDIDATES = 400
_STEPS_PER_CANDIDATE = 16


class Buckets:
    def __init__(
        self, space: Space, limit: float, hashing: tuple[float, int], counts: Array, ranks: Array
    ) -> None:
        (n, d), device = space.rows.shape, space.rows.device
        self._n, self._device, self._launch = n, device, Launcher(device, space.rows.dtype)
        starts = device.xp.cumulative_sum(counts, dtype=device.xp.int32)
        points, self._rows = self._launch.empty((n, 4)), device.empty(n, device.xp.int32)
        inputs = space.rows.values, n, d, *hashing, starts, ranks
        self._launch("fill_buckets", threads_for(n), *inputs, points, self._rows)
        self._arguments = points, self._rows, starts, n, d, *hashing, space.code, limit

    def count(self, enough: float) -> Array:
        totals = self._device.empty(self._n, self._device.xp.float64)
        self._search("count_in_buckets", math.ceil(min(max(enough, 1), self._n)), totals)
        return totals

    def connect(self, members: Array) -> Array:
        n, device = self._n, self._device
        parents, labels, lowest = (device.empty(n, device.xp.int32) for _ in range(3))
        sets = parents, self._rows, n, labels
        self._launch("begin_sets", threads_for(n), device.adopt(members), *sets)
        self._search("connect_in_buckets", labels, parents)
        self._launch("label_components", threads_for(n), *sets, lowest)
        return lowest

    def lowest(self, labels: Array, among: Array | None) -> Array:
        lowest = self._device.empty(self._n, self._device.xp.int32)
        given = (array if array is None else self._device.adopt(array) for array in (labels, among))
        self._search("label_in_buckets", *given, lowest)
        return lowest

    def _search(self, function: str, *more: Any) -> None:
        steps = MOST_CANDIDATES * _STEPS_PER_CANDIDATE
        self._launch.in_turns(function, threads_for(self._n), steps, *self._arguments, *more)


def sort_into_buckets(space: Space, limit: float) -> Buckets | None:
    """None for wide, scaled or crowded rows. The host waits."""
    (n, d), device, xp = space.rows.shape, space.rows.device, space.rows.device.xp
    radius = limit if space.metric == "manhattan" else math.sqrt(limit)
    is_plain = d <= _MOST_COLUMNS and space.scales is None
    if not (is_plain and FLOAT32_RANGE[0] <= radius <= FLOAT32_RANGE[1]):
        return None
    launch, bits = Launcher(device, space.rows.dtype), max((n - 1).bit_length(), _LEAST_BITS)
    hashing = 1 / (radius * _SIDE_PER_RADIUS), min(bits, _MOST_BITS)
    counts, ranks = device.full(2 ** hashing[1] + 1, 0, xp.int32), device.empty(n, xp.int32)
    crowding, blocks = device.full(2, 0, xp.uint64), launch.at_most_full(threads_for(n))
    launch("count_buckets", blocks, space.rows.values, n, d, *hashing, counts, ranks, crowding)
    pairs, is_too_full = device.read(crowding).tolist()
    # Buckets that touch hold no more pairs, all told, than each of them has with itself.
    if is_too_full or 3**d * (2 * pairs + n) > MOST_CANDIDATES * n:
        return None
    return Buckets(space, limit, hashing, counts, ranks)
