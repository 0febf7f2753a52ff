"""Sifting all pairs on tensor cores, where the tree would not prune enough. See `sieve.cuh`."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpu_unsup._core.blocks import blocks_within_budget, ceil_div, round_up, row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.candidates import MOST_BATCH_BYTES
from gpu_unsup.kernels.cuda.catalog import PACKED_CENTERS, SLAB, THREADS, TILE_ROWS, WARP, constant
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for
from gpu_unsup.kernels.rows import FLOAT32_RANGE
from gpu_unsup.kernels.space import Space

# In fewer columns the tree prunes well, and the error bound's proof ends at the last.
COLUMNS = range(8, 2**16 + 1)

_SPANS_ABREAST = constant("sieve.cuh", "SPANS_ABREAST")
_SPAN_BYTES = 2**21
_WANTED_BLOCKS = 2048
_STEPS_PER_PAIR = 64  # If it passes. Each column adds a quarter.


class Packed(NamedTuple):
    directions: Array
    polars: Array
    size: int


def can_sift(queries: Space, space: Space) -> bool:
    least, most = FLOAT32_RANGE
    in_range = least <= space.magnitude <= most and queries.magnitude <= most
    return in_range and space.metric != "manhattan" and space.rows.shape[1] in COLUMNS


class Sieve:
    """A half-precision copy of the points. Place i holds row `i * stride % n`."""

    def __init__(self, space: Space) -> None:
        (n, d), device, xp = space.rows.shape, space.rows.device, space.rows.device.xp
        self.n, self.d, self.device = n, d, device
        self._launch, self._width = Launcher(device, xp.float64), round_up(d, SLAB)
        self.stride = round(n * (math.sqrt(5) - 1) / 2)
        while math.gcd(self.stride, n) > 1:
            self.stride += 1

        sample, self._origin = self._scattered(space, 0, min(n, 32)), device.empty(d, xp.float64)
        self._launch("find_origin", warps_for(d), sample, *sample.shape, WARP // 2, self._origin)
        self._packed = directions, polars, _ = self._allocate(n, PACKED_CENTERS)
        for start, stop in blocks_within_budget(n, 24 * d, MOST_BATCH_BYTES):
            points = self._scattered(space, start, stop), stop - start, d, self._origin
            outputs = directions[start:stop, :], polars[start:stop, :]
            self._launch("pack_sifted", warps_for(stop - start), *points, *outputs)

    def rows_in(self, start: int, stop: int) -> Array:
        """The int64 rows in these places."""
        xp = self.device.xp
        return (
            xp.arange(start, stop, dtype=xp.int64, device=self.device.handle) * self.stride % self.n
        )

    def batches(
        self, queries: Space, bytes_per_query: int, *, scattered: bool = False
    ) -> Iterator[tuple[int, Packed]]:
        """Each batch's first query, and its packed queries."""
        m, bytes_per_query = queries.rows.shape[0], bytes_per_query + 26 * self._width
        for start, stop in blocks_within_budget(m, bytes_per_query, MOST_BATCH_BYTES):
            points = (self._scattered if scattered else Space.block)(queries, start, stop)
            packed, blocks = self._allocate(stop - start, 2), warps_for(stop - start)
            self._launch("pack_rows", blocks, points, *points.shape, self._origin, *packed[:2])
            del points
            yield start, packed

    def sift(
        self, function: str, queries: Packed, start: int, stop: int, *arguments: Any
    ) -> Iterator[None]:
        """Launch a kernel whose own parameters are `arguments`, and yield after each launch."""
        tiles, launch = (
            ceil_div(queries.size, TILE_ROWS),
            Launcher(self.device, self.device.xp.float32),
        )
        spans = max(_SPANS_ABREAST, _WANTED_BLOCKS // tiles)
        span = min((stop - start) / spans, _SPAN_BYTES / (2 * self._width))
        span = round_up(span, PACKED_CENTERS)
        blocks = tiles * round_up(ceil_div(stop - start, span), _SPANS_ABREAST)
        steps = THREADS * span * (_STEPS_PER_PAIR + self._width // 4)
        sides = *queries, *self._packed[:2], self.d, start, stop, span
        for first, last in row_blocks(blocks, launch.rows_per_launch(steps)):
            launch(function, last - first, first, *sides, *arguments)
            yield

    def _scattered(self, space: Space, start: int, stop: int) -> Array:
        return space.take(self.rows_in(start, stop)).block(0, stop - start)

    def _allocate(self, count: int, multiple: int) -> Packed:
        device, padded = self.device, round_up(count, multiple)
        directions = device.empty((padded, self._width // 2), device.xp.uint32)
        return Packed(directions, device.empty((padded, 2), device.xp.float32), count)
