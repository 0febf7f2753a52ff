"""Searches in few columns under Minkowski's other powers, Chebyshev's too, and Bray-Curtis."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import numpy as np

from gpu_unsup._algorithms.neighbors.lists import chosen_entries, lists_of
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.blocks import blocks_within_budget, working_memory
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.index import MOST_NEIGHBORS, build_index
from gpu_unsup.kernels.lists import Lists, closest_of, line_of_each_entry, past_own
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import reduced_limit, space_of
from gpu_unsup.kernels.take import take_rows
from gpu_unsup.kernels.widening import widened

# Bray-Curtis is Manhattan over the length of the two rows' sum, so its small balls are Manhattan's.
_POWERS = {"braycurtis": 1, "chebyshev": math.inf, "minkowski": 2}
_FEWEST_ROWS = 1_500
_MOST_COLUMNS = 8
_PAIRS_PER_CANDIDATE = 16  # A scan measures so many in the time of one,
_QUICKER_WITHOUT_POWERS = 4  # and under Bray-Curtis so many times more.
_BYTES_PER_CANDIDATE = 64
_MOST_BYTES = 2**28  # The more queries a block has, the closer lie those that walk together.
_SAFETY = 1 + 1e-9  # Far more than rounding.


class MinkowskiSearch(Search):
    """The index finds a Euclidean ball that holds the metric's own, and each row in it is measured.

    Where that would hold too many, the base class scans.
    """

    def __init__(self, rows: Rows, metric: Metric) -> None:
        super().__init__(rows, metric)
        self._index = build_index(space_of(rows, "euclidean"))
        self._power = float(metric.params.get("p", _POWERS[metric.name]))
        quicker = _QUICKER_WITHOUT_POWERS if metric.name == "braycurtis" else 1
        self._most_candidates = rows.shape[0] // (quicker * _PAIRS_PER_CANDIDATE)
        self._stretch = rows.shape[1] ** max(0, 1 / 2 - 1 / self._power)
        # How many times the volume of the metric's ball the Euclidean one around it has.
        d = rows.shape[1]
        excess = _log_volume(d, 2) + d * math.log(self._stretch) - _log_volume(d, self._power)
        self._crowding = math.exp(min(excess, math.log(MOST_NEIGHBORS)))

    @staticmethod
    def suits(rows: Rows, metric: Metric) -> bool:
        is_plain = (metric.name, list(metric.params)) in [
            (name, ["p"] if name == "minkowski" else []) for name in _POWERS
        ]
        n, d = rows.shape
        return is_plain and not rows.is_sparse and n >= _FEWEST_ROWS and d <= _MOST_COLUMNS

    def nearest(
        self, queries: Rows | None, k: int, *, skip_own: bool = False
    ) -> tuple[Array, Array]:
        device, xp, asking = self.device, self.device.xp, queries or self.rows
        m, wanted = asking.shape[0], k + skip_own
        width = math.ceil(1.25 * wanted * self._crowding) + 4
        most = min(MOST_NEIGHBORS, self._most_candidates)
        if width > most or asking.is_sparse:
            return super().nearest(queries, k, skip_own=skip_own)
        distances, indices = (device.empty((m, wanted), kind) for kind in (xp.float64, xp.int64))
        everyone = xp.arange(m, dtype=xp.int64, device=device.handle)
        is_left = device.full(m, True, xp.bool)
        while (left := everyone[is_left]).shape[0]:
            rows = take_rows(asking, left)
            if width > most:
                distances[is_left], indices[is_left] = super().nearest(rows, wanted)
                break
            spans = blocks_within_budget(rows.shape[0], width * _BYTES_PER_CANDIDATE, _MOST_BYTES)
            parts = (self._among_guesses(rows.between(*span), wanted, width) for span in spans)
            distances[is_left], indices[is_left], unsure = map(xp.concat, zip(*parts, strict=True))
            is_left[xp.asarray(is_left, copy=True)] = unsure
            width *= 3
        return past_own(distances, indices, everyone, device) if skip_own else (distances, indices)

    def stream_within(self, queries: Rows | None, radius: float) -> Iterator[Lists]:
        device, asking = self.device, queries or self.rows
        if asking.is_sparse:
            yield from super().stream_within(queries, radius)
            return
        space = space_of(queries, "euclidean") if queries else self._index.space
        reach = device.xp.max(self._reach(asking, device.full(1, radius, device.xp.float64)))
        limit = reduced_limit(float(device.read(reach)), "euclidean")
        running = np.cumsum(device.read(self._index.weigh_within(space, limit, None, math.inf)))
        if running[-1] > len(running) * self._most_candidates:
            yield from super().stream_within(queries, radius)
            return
        blocks = running // (min(working_memory(), _MOST_BYTES) / _BYTES_PER_CANDIDATE)
        starts = np.unique(blocks, return_index=True)[1].tolist()
        for start, stop in pairwise([*starts, len(blocks)]):
            block = asking.between(start, stop)
            found = Lists(*self._index.list_within(space_of(block, "euclidean"), limit))
            lists = self._measured(block, found)
            yield chosen_entries(lists, lists.distances <= radius, device)

    def _among_guesses(self, queries: Rows, k: int, width: int) -> tuple[Array, Array, Array]:
        """The k closest of the `width` Euclidean nearest, and whether other rows may be closer."""
        device, xp = self.device, self.device.xp
        straight, guesses = self._index.nearest(space_of(queries, "euclidean"), width)
        lists = self._measured(queries, lists_of(straight, guesses, device))
        block = xp.reshape(lists.distances, (-1, width))
        kth = xp.sort(block, axis=1, stable=False)[:, k - 1]
        best = chosen_entries(lists, xp.reshape(block <= kth[:, None], (-1,)), device)
        # If all the guesses equal the query, they are its lowest copies.
        unsure = (self._reach(queries, kth) >= straight[:, -1]) & (straight[:, -1] > 0)
        return *closest_of(best, k, device), unsure

    def _reach(self, queries: Rows, radii: Array) -> Array:
        """The radius of a Euclidean ball that holds the metric's own, for each query or for all."""
        xp, radii = self.device.xp, radii * (self._stretch * _SAFETY)
        if self.metric.name != "braycurtis":
            return radii
        # |x + y| is at most 2 |x| + |x - y|. From 1 on, a ball has no bound.
        lengths, is_bounded = xp.sum(xp.abs(queries.widened().values), axis=1), radii < 1
        radii = xp.where(is_bounded, radii, 0.0)
        return xp.where(is_bounded, 2 * lengths * radii / (1 - radii), xp.inf)

    def _measured(self, queries: Rows, lists: Lists) -> Lists:
        device, xp, power, d = self.device, self.device.xp, self._power, queries.shape[1]
        lines = line_of_each_entry(lists.offsets, device)
        distances = device.empty(lines.shape[0], xp.float64)

        def measure(start: int, stop: int) -> None:
            first = widened(xp.take(queries.values, lines[start:stop], axis=0), device)
            second = widened(xp.take(self.rows.values, lists.indices[start:stop], axis=0), device)
            columns = (xp.abs(first[:, j] - second[:, j]) for j in range(d))
            if self.metric.name == "braycurtis":
                sums = reduce(xp.add, (xp.abs(first[:, j] + second[:, j]) for j in range(d)))
                gaps = reduce(xp.add, columns)
                with np.errstate(divide="ignore"):  # Opposite rows are infinitely far apart.
                    distances[start:stop] = gaps / xp.where(gaps > 0, sums, 1.0)
            elif power == math.inf:
                distances[start:stop] = reduce(xp.maximum, columns)
            else:
                distances[start:stop] = reduce(xp.add, (c**power for c in columns)) ** (1 / power)

        each_block(device, measure, blocks_for(device, lines.shape[0], 24 * d))
        return lists._replace(distances=distances)


def _log_volume(d: int, power: float) -> float:
    """Of the unit ball, as a share of the cube around it."""
    return d * math.lgamma(1 + 1 / power) - math.lgamma(1 + d / power)
