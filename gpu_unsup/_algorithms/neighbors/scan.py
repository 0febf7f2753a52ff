"""Searches that look at every distance: in blocks, or among those that a graph stores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpu_unsup._algorithms.distances.blocks import check_precomputed, distance_blocks
from gpu_unsup._algorithms.distances.budget import query_blocks
from gpu_unsup._algorithms.distances.tuned import as_float64
from gpu_unsup._algorithms.neighbors.lists import (
    chosen_entries,
    joined,
    lengths_of,
    with_own,
    without_own,
)
from gpu_unsup._core.device import Array
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.lists import (
    Lists,
    closest_of,
    entries_within,
    least_entries,
    line_of_each_entry,
    past_own,
    sorted_lists,
)
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.widening import widened

_BYTES_PER_PAIR = 64  # When every pair makes the list, and it is sorted.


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
            found = least_entries(block, k + skip_own, device)
            if skip_own:
                owners = xp.arange(start, stop, dtype=xp.int64, device=device.handle)
                found = past_own(*found, owners, device)
            distances[start:stop, :], indices[start:stop, :] = found
        return distances, indices

    def list_within(self, queries: Rows | None, radius: float) -> Lists:
        """The rows within `radius` of each query, in no particular order."""
        return joined(self.stream_within(queries, radius), self.device)

    def stream_within(self, queries: Rows | None, radius: float) -> Iterator[Lists]:
        """The same for consecutive blocks of queries, each within the memory budget."""
        for _, _, block in self.blocks(queries):
            yield entries_within(block, radius, self.device)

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

    def blocks(self, queries: Rows | None) -> Iterator[tuple[int, int, Array]]:
        if queries is not None:
            return super().blocks(queries)
        spans = query_blocks(self.rows, self.rows.shape[0], _BYTES_PER_PAIR)  # Checked already
        return ((start, stop, self.rows.values[start:stop, :]) for start, stop in spans)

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
    values = graph.values
    values = graph.device.xp.reshape(values.data, (-1, 1)) if graph.is_sparse else values
    if values.shape[0]:
        check_precomputed(replace(graph, values=values), values.shape[1])
