"""The rows that a fitted model searches."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from gpu_unsup._algorithms.neighbors.scan import Search
from gpu_unsup._algorithms.neighbors.search import placed_for, search_among
from gpu_unsup._core import cuda, jobs
from gpu_unsup._core.device import CPU, Array, Device, move
from gpu_unsup._core.intake import Table
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup._core.metric import Metric
from gpu_unsup._core.output import NUMPY
from gpu_unsup._core.placement import parse_device
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.rows import Rows

_FIRST_LOOK = 64  # Values. Other rows nearly always differ within so many.


class FittedRows:
    """Rows that nobody will change, and a search among them for each device that has needed one.

    A pickle holds the rows alone, on the host.
    """

    def __init__(self, table: Table, metric: Metric, family: str = "index") -> None:
        self.table, self.metric, self._family = table, metric, family
        self._searches: list[Search] = []

    @contextmanager
    def meeting(
        self, queries: Table | None, option: str | None, n_jobs: int | None = None
    ) -> Iterator[tuple[Search, Rows | None]]:
        """The search and the queries on one device, which is current.

        The queries come as None if they are the search's own rows, or equal to them.
        """
        with jobs.limited_to(n_jobs):
            search = self._search_for(queries, option)
            if queries is None:
                with search.device.active():
                    yield search, None
                return
            with placed_for(queries, self.metric, search.device.name) as rows:
                yield search, None if _are_equal(rows, search.rows) else rows

    def _search_for(self, queries: Table | None, option: str | None) -> Search:
        kind, number = parse_device(option)
        wanted = kind if number is None else f"{kind}:{number}"
        if wanted == "auto" and queries is not None and queries.device is not CPU:
            wanted = queries.device.name
        for search in self._searches:
            if wanted in ("auto", search.device.kind, search.device.name):
                return search
        with placed_for(self.table, self.metric, wanted, self._family) as rows:
            search = search_among(rows, self.metric)
        self._searches.append(search)
        return search

    def __reduce__(self) -> tuple[Any, ...]:
        values = map_arrays(self.table.device.read, self.table.values)
        return _on_host, (values, self.metric, self._family)


def copied(table: Table) -> Table:
    """A model's own copy of its rows."""
    (n, d), values, device = table.shape, table.values, table.device
    with device.active():
        if isinstance(values, Csr):
            return table._replace(values=map_arrays(partial(device.xp.asarray, copy=True), values))
        kept = device.empty((n, d), values.dtype)

        def copy(start: int, stop: int) -> None:
            kept[start:stop, :] = values[start:stop, :]

        each_block(device, copy, blocks_for(device, n, d // 2))
    return table._replace(values=kept)


def fitted_copy(table: Table, metric: Metric, family: str = "index") -> FittedRows:
    """For searches by new rows alone: of precomputed distances, only their count is kept."""
    if not metric.is_precomputed:
        return FittedRows(copied(table), metric, family)
    with table.device.active():
        table = table._replace(values=empty_graph(table.shape[0], table.device))
    return FittedRows(table, metric, family)


def brought_to(device: Device, array: Array) -> Array:
    """An array that a model kept: it lies where the fit ran, or after pickling on the host."""
    return move(array, cuda.gpu_holding(array) or CPU, device)


def empty_graph(n_rows: int, device: Device) -> Csr:
    """What a model keeps under "precomputed", where queries bring their own distances."""
    xp = device.xp
    nothing = device.empty(0, xp.float64), device.empty(0, xp.int32)
    return Csr(*nothing, device.full(n_rows + 1, 0, xp.int64), (n_rows, n_rows))


def _on_host(values: Any, metric: Metric, family: str) -> FittedRows:
    return FittedRows(Table(values, CPU, NUMPY), metric, family)


def _are_equal(first: Rows, second: Rows) -> bool:
    """The host waits."""
    xp = first.device.xp
    if first.shape != second.shape or first.is_sparse != second.is_sparse:
        return False
    ours, theirs = (
        rows.values[:3] if isinstance(rows.values, Csr) else [xp.reshape(rows.values, (-1,))]
        for rows in (first, second)
    )
    return all(
        a.shape == b.shape and first.device.read(xp.all(a[:stop] == b[:stop]))
        for a, b in zip(ours, theirs, strict=True)
        for stop in (min(_FIRST_LOOK, a.shape[0]), a.shape[0])
    )
