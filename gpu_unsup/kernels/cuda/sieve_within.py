"""Searches within a limit through the sieve. Each gives None if too many pairs are in doubt."""

import math
from dataclasses import dataclass, replace

from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.cuda.candidates import NO_CUTOFF
from gpu_unsup.kernels.cuda.catalog import constant
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for
from gpu_unsup.kernels.cuda.sieve import Sieve
from gpu_unsup.kernels.lists import line_of_each_entry
from gpu_unsup.kernels.space import Space

_COUNT, _LIST, _LOWEST, _CONNECT = (
    constant("sieve_within.cu", name) for name in ("COUNT", "LIST", "LOWEST", "CONNECT")
)
# In one launch. Measuring more would take longer than the tree does.
MOST_DOUBTFUL = 2**24
_ALL = 2**31 - 1
_ROUNDING = 2.0**-22


@dataclass
class Within:
    """The two spaces have one dtype. The methods are those of `Index`, and the host waits."""

    sieve: Sieve
    space: Space
    queries: Space
    limit: float

    def count(self, enough: float) -> Array | None:
        device, xp, most = self.sieve.device, self.sieve.device.xp, math.ceil(min(enough, _ALL))
        counts, is_mutual = device.full(self._m, 0, xp.int32), self.queries is self.space
        if not self._meet(_COUNT, counts, is_mutual=is_mutual, enough=most):
            return None
        if is_mutual:
            counts = xp.take(counts, xp.argsort(self._rows()))
        return xp.astype(xp.minimum(counts, most), xp.float64)  # Races decide the counts beyond.

    def lists(self) -> tuple[Array, Array, Array] | None:
        device, xp = self.sieve.device, self.sieve.device.xp
        if (counts := self.count(math.inf)) is None:
            return None
        offsets = xp.cumulative_sum(xp.astype(counts, xp.int64), include_initial=True)
        owners, n = line_of_each_entry(offsets, device), self.sieve.n
        listed = device.empty(size := owners.shape[0], xp.int64)
        if not self._meet(_LIST, device.full(self._m, 0, xp.int32), lists=(offsets, listed)):
            return None
        listed = xp.sort(owners * n + listed) % n  # Races decided their order.
        distances, pairs = device.empty(size, xp.float64), (self.space.code, size, owners, listed)
        self._measure("measure_pairs", size, *self._points, *pairs, distances)
        return distances, listed, offsets

    def connect(self, members: Array) -> Array | None:
        device, xp, n, rows = self.sieve.device, self.sieve.device.xp, self.sieve.n, self._rows()
        parents = xp.arange(n, dtype=xp.int32, device=device.handle)
        is_member, rows = xp.take(members, rows), xp.astype(rows, xp.int32)
        roots, lowest = xp.where(is_member, parents, -1), device.empty(n, xp.int32)
        if not self._meet(_CONNECT, parents, xp.where(is_member, rows, -1), is_mutual=True):
            return None
        self._launch("label_components", threads_for(n), parents, rows, n, roots, lowest)
        return lowest

    def lowest(self, labels: Array, among: Array | None) -> Array | None:
        device, xp = self.sieve.device, self.sieve.device.xp
        lowest = device.full(self._m, -1, xp.int32)
        if among is None:
            return lowest if self._meet(_LOWEST, lowest, xp.take(labels, self._rows())) else None
        chosen = xp.astype(xp.nonzero(among)[0], xp.int64, copy=False)
        if chosen.shape[0]:
            found = replace(self, queries=self.queries.take(chosen)).lowest(labels, None)
            if found is None:
                return None
            lowest[among] = found
        return lowest

    @property
    def _m(self) -> int:
        return self.queries.rows.shape[0]

    @property
    def _launch(self) -> Launcher:
        return Launcher(self.sieve.device, self.space.rows.dtype)

    @property
    def _points(self) -> tuple[object, ...]:
        space, queries = self.space, self.queries
        return space.rows.values, space.scales, queries.rows.values, queries.scales, self.sieve.d

    def _rows(self) -> Array:
        return self.sieve.rows_in(0, self.sieve.n)

    def _measure(self, function: str, pairs: int, *arguments: object) -> None:
        steps = self._launch.float64_steps(4 * self.sieve.d)
        self._launch.in_turns(function, threads_for(pairs), steps, *arguments)

    def _meet(
        self,
        job: int,
        answers: Array,
        labels: Array | None = None,
        *,
        is_mutual: bool = False,
        enough: int = _ALL,
        lists: tuple[Array | None, Array | None] = (None, None),
    ) -> bool:
        """Whether every pair within the limit was met. Each launch ends in a host read."""
        sieve, device, xp = self.sieve, self.sieve.device, self.sieve.device.xp
        room = min(MOST_DOUBTFUL, working_memory() // 32, self._m * sieve.n)
        n_doubtful, doubtful = device.full(1, 0, xp.uint64), device.empty((room, 2), xp.int32)
        limit = min(self.limit, NO_CUTOFF)
        thresholds = limit * (1 + _ROUNDING), limit * (1 - _ROUNDING)
        for first, packed in sieve.batches(self.queries, 0, scattered=is_mutual):
            meeting = job, is_mutual, first, enough, labels, answers, *lists, sieve.n, sieve.stride
            queue, stop = (
                (room, n_doubtful, doubtful),
                first + packed.size if is_mutual else sieve.n,
            )
            for _ in sieve.sift("sift_pairs", packed, 0, stop, *meeting, *queue, *thresholds):
                count = int(device.read(n_doubtful)[0])
                if count > room:
                    return False
                exactly = count, *self._points, self.limit
                self._measure("settle_pairs", count, *meeting, *queue, *exactly)
                n_doubtful[...] = 0
        return True
