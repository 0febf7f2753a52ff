"""Searches that look at every distance: in blocks, or among those that a graph stores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpu_unsup._algorithms.distances.blocks import check_precomputed, distance_blocks
from gpu_unsup._algorithms.distances.tuned import as_float64
from gpu_unsup._algorithms.neighbors.lists import (
    chosen_entries,
    closest_of,
    joined,
    lengths_of,
    with_own,
    without_own,
)
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import stored_values
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.lists import Lists, line_of_each_entry, sorted_lists
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.widening import widened

_BYTES_PER_PAIR = 64  # When every pair makes the list, and it is sorted.
_FEWEST_GROUPS = 128  # Shorter runs would not fill the vector units.


class Search:
    """Exact searches among `rows`. This base class serves any metric, by measuring every pair.

    Queries are `Rows` on the same device, or None for the search's own rows. Distances are float64
    and indices int64. A row is *within* a radius if its distance is at most that. The host waits.
    """

    def __init__(self, rows: Rows, metric: Metric) -> None:
        self.rows, self.metric, self.device = rows, metric, rows.device

    def nearest(
        self, queries: Rows | None, k: int, *, skip_own: bool = False
    ) -> tuple[Array, Array]:
        """The distances and indices of each query's k closest rows; ties go to the lowest index.

        With `skip_own`, which needs the own rows, no row is its own neighbour.
        """
        device, xp = self.device, self.device.xp
        shape = ((queries or self.rows).shape[0], k)
        distances, indices = device.empty(shape, xp.float64), device.empty(shape, xp.int64)
        for start, stop, block in self.blocks(queries):
            lists = _lists_within(block, _at_least_kth(block, k + skip_own, device), device)
            if skip_own:
                owners = xp.arange(start, stop, dtype=xp.int64, device=device.handle)
                lists = without_own(lists, device, owners)
            distances[start:stop, :], indices[start:stop, :] = closest_of(lists, k, device)
        return distances, indices

    def list_within(self, queries: Rows | None, radius: float) -> Lists:
        """The rows within `radius` of each query, in no particular order."""
        return joined(self.stream_within(queries, radius), self.device)

    def stream_within(self, queries: Rows | None, radius: float) -> Iterator[Lists]:
        """The same for consecutive blocks of queries, each within the memory budget."""
        for _, _, block in self.blocks(queries):
            yield _lists_within(block, radius, self.device)

    def lowest_within(self, queries: Rows | None, radius: float, labels: Array) -> Array:
        """The lowest of the int32 `labels` within `radius` of each query. -1 stands for none."""
        device, xp, found = self.device, self.device.xp, []
        keys = xp.where(labels < 0, xp.inf, xp.astype(labels, xp.float64))
        for lists in self.stream_within(queries, radius):
            ranked = sorted_lists(lists._replace(distances=xp.take(keys, lists.indices)), device)
            padded = xp.concat([ranked.distances, device.full(1, xp.inf, xp.float64)])
            lowest = xp.take(padded, xp.where(lengths_of(lists) > 0, lists.offsets[:-1], -1))
            found.append(xp.astype(xp.where(lowest < xp.inf, lowest, -1.0), xp.int32))
        return xp.concat(found)

    def blocks(self, queries: Rows | None) -> Iterator[tuple[int, int, Array]]:
        # In float32, close calls would not go as they do in the index.
        rows = as_float64(self.rows) if self.metric.is_tuned else self.rows
        first, second = (rows, None) if queries is None else (queries, rows)
        return distance_blocks(first, second, self.metric, bytes_per_pair=_BYTES_PER_PAIR)


class GraphSearch(Search):
    """Precomputed distances. Of sparse rows, only the stored entries are neighbours, zeros too."""

    def __init__(self, rows: Rows, metric: Metric, *, implies_diagonal: bool) -> None:
        super().__init__(rows, metric)
        self._implies_diagonal = implies_diagonal
        if rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"The precomputed distance matrix must be square, but X has shape {rows.shape}. "
                "Pass a square distance matrix, or if X holds the rows, name their metric."
            )
        _check_signs(rows)

    def nearest(
        self, queries: Rows | None, k: int, *, skip_own: bool = False
    ) -> tuple[Array, Array]:
        if not (queries or self.rows).is_sparse:
            return super().nearest(queries, k, skip_own=skip_own)
        device, lists = self.device, self._stored(queries)
        if skip_own:
            lists = without_own(lists, device)
        if (fewest := int(device.read(device.xp.min(lengths_of(lists))))) < k:
            counting = ", counting each row itself" * skip_own
            raise ValueError(
                f"{k + skip_own} neighbors per samples are required, but some samples have only "
                f"{fewest + skip_own} in the precomputed graph{counting}. Ask for fewer, or build "
                "the graph with more."
            )
        return closest_of(lists, k, device)

    def stream_within(self, queries: Rows | None, radius: float) -> Iterator[Lists]:
        graph = queries or self.rows
        if graph.dtype == self.device.xp.float32:  # So that a stored 0.1 is within 0.1.
            radius = float(np.float32(min(radius, float(np.finfo(np.float32).max))))
        if graph.is_sparse:
            lists = self._stored(queries)
            yield chosen_entries(lists, lists.distances <= radius, self.device)
        else:
            yield from super().stream_within(queries, radius)

    def _stored(self, queries: Rows | None) -> Lists:
        device, xp = self.device, self.device.xp
        if queries is not None:
            _check_signs(queries)
        data, indices, indptr, _ = (queries or self.rows).values
        lists = Lists(widened(data, device), xp.astype(indices, xp.int64), indptr)
        if queries is not None or not self._implies_diagonal:
            return lists
        diagonal = chosen_entries(
            lists, lists.indices == line_of_each_entry(indptr, device), device
        )
        return with_own(lists, lengths_of(diagonal) == 0, device)


def _check_signs(graph: Rows) -> None:
    line = graph.device.xp.reshape(stored_values(graph.values), (1, -1))
    if line.shape[1]:
        check_precomputed(replace(graph, values=line), line.shape[1])


def _lists_within(block: Array, radius: float | Array, device: Device) -> Lists:
    xp, (m, n) = device.xp, block.shape
    (entries,) = xp.nonzero(xp.reshape(block <= radius, (-1,)))
    starts = xp.arange(0, (m + 1) * n, n, dtype=xp.int64, device=device.handle)
    distances = widened(xp.take(xp.reshape(block, (-1,)), entries), device)
    return Lists(distances, entries % n, xp.searchsorted(entries, starts))


def _at_least_kth(block: Array, k: int, device: Device) -> Array:
    """A little more than each line's k-th smallest value, without sorting the line.

    Columns are dealt into groups. The k-th smallest of their minima has k values at or below it.
    """
    xp, (m, n) = device.xp, block.shape
    n_groups = min(n, max(4 * k, _FEWEST_GROUPS))
    dealt = xp.reshape(block[:, : n - n % n_groups], (m, -1, n_groups))
    return xp.sort(xp.min(dealt, axis=1), axis=1, stable=False)[:, k - 1 : k]
