"""Searches in few columns under Minkowski's other powers, of which Chebyshev's is the largest."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import numpy as np

from gpu_unsup._algorithms.neighbors.lists import chosen_entries, closest_of, lists_of, without_own
from gpu_unsup._algorithms.neighbors.radii import classes_of
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.index import MOST_NEIGHBORS, build_index
from gpu_unsup.kernels.lists import Lists, line_of_each_entry
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import reduced_limit, space_of
from gpu_unsup.kernels.take import take_rows

_FEWEST_ROWS = 1_500
_MOST_COLUMNS = 8
_PAIRS_PER_CANDIDATE = 16  # A scan measures so many in the time of one.
_BYTES_PER_CANDIDATE = 256
_SAFETY = 1 + 1e-9  # Far more than rounding.


class MinkowskiSearch(Search):
    """The index lists a Euclidean ball that holds the metric's own, and each row in it is measured.

    Where that would list too many, the base class scans.
    """

    def __init__(self, rows: Rows, metric: Metric) -> None:
        super().__init__(rows, metric)
        self._index = build_index(space_of(rows, "euclidean"))
        self._power = float(metric.params.get("p", math.inf))
        self._stretch = rows.shape[1] ** max(0, 1 / 2 - 1 / self._power)

    @staticmethod
    def suits(rows: Rows, metric: Metric) -> bool:
        is_plain = (metric.name, list(metric.params)) in [("chebyshev", []), ("minkowski", ["p"])]
        n, d = rows.shape
        return is_plain and not rows.is_sparse and n >= _FEWEST_ROWS and d <= _MOST_COLUMNS

    def nearest(
        self, queries: Rows | None, k: int, *, skip_own: bool = False
    ) -> tuple[Array, Array]:
        device, xp, asking = self.device, self.device.xp, queries or self.rows
        if k > MOST_NEIGHBORS or asking.is_sparse:
            return super().nearest(queries, k, skip_own=skip_own)
        space = space_of(queries, "euclidean") if queries else self._index.space
        # Any k rows bound the k-th distance. The ball must hold them even if a power underflows.
        straight, guesses = self._index.nearest(space, k, skip_own=skip_own)
        measured = self._measured(asking, lists_of(straight, guesses, device)).distances
        bounds = xp.max(xp.reshape(measured, (-1, k)), axis=1)
        radii = device.read(xp.maximum(bounds, straight[:, -1] / self._stretch)) * _SAFETY
        classes, found = classes_of(radii), []
        for members in classes:
            owners, done = device.put(members), 0
            for lists in self.stream_within(take_rows(asking, owners), float(radii[members].max())):
                start, done = done, done + lists.offsets.shape[0] - 1
                others = without_own(lists, device, owners[start:done]) if skip_own else lists
                found.append(closest_of(others, k, device))
        back = device.put(np.argsort(np.concatenate(classes)))
        distances, indices = (
            xp.take(xp.concat(parts), back, axis=0) for parts in zip(*found, strict=True)
        )
        return distances, indices

    def stream_within(self, queries: Rows | None, radius: float) -> Iterator[Lists]:
        device, asking = self.device, queries or self.rows
        if asking.is_sparse:
            yield from super().stream_within(queries, radius)
            return
        space = space_of(queries, "euclidean") if queries else self._index.space
        limit = reduced_limit(radius * self._stretch * _SAFETY, "euclidean")
        running = np.cumsum(device.read(self._index.weigh_within(space, limit, None, math.inf)))
        if running[-1] * _PAIRS_PER_CANDIDATE > len(running) * self.rows.shape[0]:
            yield from super().stream_within(queries, radius)
            return
        blocks = running // (min(working_memory(), 2**26) / _BYTES_PER_CANDIDATE)
        starts = np.unique(blocks, return_index=True)[1].tolist()
        for start, stop in pairwise([*starts, len(blocks)]):
            block = asking.between(start, stop)
            found = Lists(*self._index.list_within(space_of(block, "euclidean"), limit))
            lists = self._measured(block, found)
            yield chosen_entries(lists, lists.distances <= radius, device)

    def _measured(self, queries: Rows, lists: Lists) -> Lists:
        xp, power = self.device.xp, self._power
        lines = line_of_each_entry(lists.offsets, self.device)
        gaps = xp.astype(xp.take(queries.values, lines, axis=0), xp.float64, copy=False)
        gaps -= xp.astype(xp.take(self.rows.values, lists.indices, axis=0), xp.float64, copy=False)
        columns = (xp.abs(gaps[:, column]) for column in range(gaps.shape[1]))
        if power == math.inf:
            return lists._replace(distances=reduce(xp.maximum, columns))
        return lists._replace(distances=reduce(xp.add, (c**power for c in columns)) ** (1 / power))
