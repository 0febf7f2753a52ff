"""Searches through the index, for dense rows under a tuned metric."""

import numpy as np

from gpu_unsup._algorithms.distances.tuned import centred
from gpu_unsup._algorithms.neighbors.approximate import Graph, approximate_neighbors
from gpu_unsup._algorithms.neighbors.lists import lengths_of, offsets_of, with_own
from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import CHEBYSHEV, CORRELATION, Metric
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.index import MOST_NEIGHBORS, build_index
from gpu_unsup.kernels.lists import Lists
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import Space, reduced_limit, space_of


class IndexedSearch(Search):
    """What the index cannot answer is left to the base class.

    Under "cosine", a *blank* row is all zeros. It is at 1 from every row but itself, so the answers
    for blank queries are known without a search.
    """

    def __init__(self, rows: Rows, metric: Metric, space: Space | None = None) -> None:
        super().__init__(rows, metric)
        self.index = build_index(space or space_of(rows, metric.name))

    def serves(self, queries: Space, radius: float) -> bool:
        """Whether blank rows, if there are any, are out of reach."""
        return radius < 1 or (queries.blank is None and self.index.space.blank is None)

    def nearest(
        self, queries: Rows | None, k: int, *, skip_own: bool = False
    ) -> tuple[Array, Array]:
        if k > self.index.most_neighbors:
            return super().nearest(queries, k, skip_own=skip_own)
        space = self._space_of(queries)
        return self._mended(space, *self.index.nearest(space, k, skip_own=skip_own), skip_own)

    def approximately_nearest(self, k: int, random_state: np.random.RandomState) -> Graph:
        """k other rows for each of the own, nearly all of them the nearest."""
        if k > MOST_NEIGHBORS or self.metric == CHEBYSHEV:
            return Graph(*self.nearest(None, k, skip_own=True), 1.0)
        distances, indices, recall = approximate_neighbors(self.index, k, random_state)
        return Graph(*self._mended(self.index.space, distances, indices, skip_own=True), recall)

    def list_within(self, queries: Rows | None, radius: float) -> Lists:
        device, xp, space = self.device, self.device.xp, self._space_of(queries)
        if not self.serves(space, radius):
            return super().list_within(queries, radius)
        limit = reduced_limit(radius, space.metric)
        if space.blank is None:
            return Lists(*self.index.list_within(space, limit))

        # Searching for blank rows too would pair each with all the others.
        (others,) = xp.nonzero(~space.blank)
        lengths = device.full(space.rows.shape[0], 0, xp.int64)
        distances, indices = device.empty(0, xp.float64), device.empty(0, xp.int64)
        if others.shape[0]:
            distances, indices, _ = found = Lists(
                *self.index.list_within(space.take(others), limit)
            )
            lengths[~space.blank] = lengths_of(found)
        lists = Lists(distances, indices, offsets_of(lengths, device))
        return with_own(lists, space.blank, device) if queries is None else lists

    def lowest_within(self, queries: Rows | None, radius: float, labels: Array) -> Array:
        space = self._space_of(queries)
        if not self.serves(space, radius):
            return super().lowest_within(queries, radius, labels)
        lowest = self.index.lowest_within(space, reduced_limit(radius, space.metric), labels)
        if space.blank is None:
            return lowest
        return self.device.xp.where(space.blank, labels if queries is None else -1, lowest)

    def _space_of(self, queries: Rows | None) -> Space:
        own = self.index.space
        if queries is None:
            return own
        return space_of(densified(queries, "A search among dense rows"), own.metric, meeting=own)

    def _mended(
        self, queries: Space, distances: Array, indices: Array, skip_own: bool
    ) -> tuple[Array, Array]:
        """Give blank queries the lowest rows, which all tie."""
        if queries.blank is None:
            return distances, indices
        xp, handle, (m, k) = self.device.xp, self.device.handle, indices.shape
        lowest, apart = xp.arange(k, dtype=xp.int64, device=handle), 1.0
        if queries is self.index.space:
            own = xp.arange(m, dtype=xp.int64, device=handle)[:, None]
            ranks = lowest if skip_own else lowest - 1  # Among the other rows.
            lowest = xp.where(ranks < 0, own, ranks + xp.astype(ranks >= own, xp.int64))
            apart = xp.astype(ranks >= 0, xp.float64)
        blank = queries.blank[:, None]
        return xp.where(blank, apart, distances), xp.where(blank, lowest, indices)


class CorrelationSearch(IndexedSearch):
    """Under "cosine", among the `points` that are the rows less their own means."""

    def __init__(self, rows: Rows, points: Rows) -> None:
        super().__init__(rows, CORRELATION, space_of(points, "cosine"))

    def _space_of(self, queries: Rows | None) -> Space:
        points = queries and centred(densified(queries, "The correlation distance"))
        if queries and not points:
            raise ValueError(
                "The metric 'correlation' gives NaN for a constant row, and X has one. Drop it."
            )
        return super()._space_of(points)
