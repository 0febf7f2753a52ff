"""Nearest rows from lines of candidates, which the tree or the sieve fills. See candidates.cuh."""

from collections.abc import Callable
from typing import NamedTuple

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import WARP
from gpu_unsup.kernels.cuda.launching import Launcher, warps_for
from gpu_unsup.kernels.lists import past_own
from gpu_unsup.kernels.space import Space

BYTES_PER_CANDIDATE = 12
MOST_BATCH_BYTES = 2**29
# Above the value of every pair in the sieve.
NO_CUTOFF = 2.0**127

Found = tuple[Array, Array]


class Lines(NamedTuple):
    room: int
    counts: Array
    cutoffs: Array
    places: Array
    bounds: Array


def empty_lines(m: int, room: int, device: Device) -> Lines:
    xp = device.xp
    heads = device.full(m, 0, xp.int32), device.full(m, NO_CUTOFF, xp.float32)
    return Lines(room, *heads, *(device.empty((m, room), t) for t in (xp.int32, xp.float64)))


class Ranking:
    """The result of `Index.nearest`, a batch at a time. Both sides are values and their scales."""

    def __init__(self, queries: Space, sides: tuple[Array, ...], k: int, skip_own: bool) -> None:
        self._queries, self._sides, self._k, self._skip_own = queries, sides, k, skip_own
        self._device = device = queries.rows.device
        shape, xp = (queries.rows.shape[0], k), device.xp
        self.wanted = k + skip_own
        self.found = device.empty(shape, xp.float64), device.empty(shape, xp.int64)

    def trim(self, lines: Lines) -> None:
        m = lines.counts.shape[0]
        launch = Launcher(self._device, lines.cutoffs.dtype)
        launch("trim_candidates", warps_for(m), m, self.wanted, *lines)

    def settle(
        self, lines: Lines, rows: Array, stride: int = 1, floors: tuple[Array, Array] = (None, None)
    ) -> None:
        """Rank the trimmed lines of the queries with these int32 numbers."""
        values, scales, *queries = self._sides
        (n, d), m, launch = values.shape, rows.shape[0], Launcher(self._device, values.dtype)
        steps = ceil_div(lines.room, WARP) * (launch.float64_steps(4 * d) + 4 * lines.room)
        points = values, scales, n, stride, *queries, rows, m, d, self._queries.code
        arguments = *points, self._k, self._skip_own, *lines, *floors, *self.found
        launch.in_turns("settle_candidates", warps_for(m), steps, *arguments)

    def completed_by(self, search: Callable[[Space, int], Found]) -> Found:
        """The result, with another search for the queries that were given up. The host waits."""
        (distances, rows), device, xp = self.found, self._device, self._device.xp
        is_left = rows[:, 0] < 0
        left = xp.astype(xp.nonzero(is_left)[0], xp.int64, copy=False)
        if left.shape[0]:
            found = search(self._queries.take(left), self.wanted)
            found = past_own(*found, left, device) if self._skip_own else found
            distances[is_left], rows[is_left] = found
        return distances, rows
