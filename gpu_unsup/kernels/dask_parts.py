"""The partitions of a Dask array as parts. A pass is one task for each, and a tree of merges.

Dask places the tasks, and recomputes whatever a dead worker held.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import get_scheduler
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from sklearn import config_context, get_config

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.intake import Table, take_in, to_host
from gpu_unsup._core.output import Recipient
from gpu_unsup._core.partitions import Partitions
from gpu_unsup._core.placement import parse_device
from gpu_unsup._core.sources import by_part, running_shares
from gpu_unsup.kernels.parts import Merge, Shelf, Visit
from gpu_unsup.kernels.placing import placed_unchecked
from gpu_unsup.kernels.rows import Rows

_MERGED_AT_ONCE = 16


class _Part(NamedTuple):
    """References to what the workers hold, and the numbers of its rows."""

    block: Any
    weights: Any
    shelf: Any
    span: range


class _Site(NamedTuple):
    """How a worker is to take in a partition."""

    option: str
    family: str
    dtype: np.dtype
    n_columns: int
    working_memory: float

    @contextmanager
    def placed(self, block: Any, weights: Any, first: int) -> Iterator[tuple[Table, Rows]]:
        if isinstance(block, np.ndarray) and not np.ma.is_masked(block):
            block = np.asarray(block, self.dtype, order="C")
        table = take_in(block)
        # No work is declared, so under "auto" a partition is worked on where it lies.
        placing = placed_unchecked(
            table, self.option, operations_per_value=0, family=self.family, weights=weights
        )
        with (
            config_context(working_memory=self.working_memory),
            single_threaded_blas(),
            placing as rows,
        ):
            yield table, replace(rows, first=first)


class _Job:
    """A class, because Dask would search a tuple for tasks."""

    def __init__(self, site: _Site, visit: Visit) -> None:
        self.site, self.visit = site, visit


def _check_block(block: Any, *expected: int) -> None:
    """Dask takes a block's shape on trust, and kernels would read past its end."""
    if block.shape != expected:
        raise ValueError(
            f"A partition of X has shape {block.shape}, but its chunks say {expected}. Correct "
            "them, as with map_blocks(chunks=...), or persist X if it differs from run to run."
        )


def _statistic(job: _Job, block: Any, weights: Any, shelf: Any, span: range) -> Any:
    _check_block(block, len(span), job.site.n_columns)
    with job.site.placed(block, weights, span.start) as (_, rows):
        return job.visit.on(rows.device).statistic(rows, shelf)


def _merged(merge: Merge, *statistics: Any) -> Any:
    return reduce(merge, statistics)


def _taken(block: Any, weights: Any, indices: np.ndarray) -> tuple[np.ndarray, Any]:
    return to_host(block[indices]), None if weights is None else weights[indices]


def _located(weights: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    return running_shares(weights).searchsorted(np.minimum(fractions, 1 - 2.0**-53), side="right")


def _result(job: _Job, block: Any, number: int, start: int, tail: tuple, dtype: np.dtype) -> Any:
    if block.shape[0] == 0:
        return np.empty_like(block, dtype, shape=(0, *tail))
    _check_block(block, block.shape[0], job.site.n_columns)
    try:
        with job.site.placed(block, None, 0 if math.isnan(start) else start) as (table, rows):
            return table.recipient.deliver(job.visit.run(rows), rows.device, dtype)
    except ValueError as error:
        if math.isnan(start):
            raise ValueError(f"In partition {number}: {error}") from error
        raise


class DaskParts:
    def __init__(
        self, source: Partitions, weights: Any, option: str | None, family: str, *, repeated: bool
    ) -> None:
        kind, number = parse_device(option)
        option = kind if number is None else f"{kind}:{number}"
        self._site = _Site(
            option, family, source.dtype, source.shape[1], get_config()["working_memory"]
        )
        self._source, self._weights, self._is_repeated = source, weights, repeated
        self.name = option if kind != "auto" else "cuda" if source.is_on_gpus else "cpu"
        self._graph: dict[Any, Any] = {}
        self._held: list[Any] = []
        self._parts: list[_Part] = []

    def fold(self, visit: Visit, merge: Merge) -> Any:
        self._prepare()
        name = f"{getattr(visit.function, '__name__', 'pass').strip('_')}-{uuid4().hex}"
        # A task that moves to another worker leaves its memo behind.
        job = DataNode(f"parameters-{name}", _Job(self._site, visit._replace(is_erratic=True)))
        level: list[Any] = []
        for block, weights, *rest in self._parts:
            given = (job.ref(), block, weights if visit.is_weighted else None, *rest)
            level.append(Task((name, 0, len(level)), _statistic, *given))
        tasks = [job, *level]
        while len(level) > _MERGED_AT_ONCE:
            refs = [task.ref() for task in level]
            level = [
                Task((name, len(tasks), i), _merged, merge, *refs[i : i + _MERGED_AT_ONCE])
                for i in range(0, len(refs), _MERGED_AT_ONCE)
            ]
            tasks += level
        return reduce(merge, self._run(tasks, level))

    def per_row(self, visit: Visit, width: int | None, dtype: np.dtype, to: Recipient) -> Any:
        # From the caller's array, so that a fitted model holds no memory of the workers.
        array, tail = self._source.array, () if width is None else (width,)
        name, dtype = f"rows-{uuid4().hex}", np.dtype(dtype)
        # A copy, so that later edits to the model do not show.
        job = DataNode(f"parameters-{name}", _Job(self._site, deepcopy(visit)))
        layer: dict[Any, Any] = {job.key: job}
        for number, (start, _) in enumerate(self._source.spans()):
            key, block = (name, number, 0)[: 2 + len(tail)], TaskRef((array.name, number, 0))
            layer[key] = Task(key, _result, job.ref(), block, number, start, tail, dtype)
        return da.Array(
            HighLevelGraph.from_collections(name, layer, [array]),
            name,
            (array.chunks[0], *((size,) for size in tail)),
            meta=meta_from_array(array, ndim=1 + len(tail), dtype=dtype),
        )

    def take(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        self._prepare()
        name, tasks = f"take-{uuid4().hex}", []
        asked = by_part(indices, [part.span.start for part in self._parts])
        for number, places in asked:
            block, weights, _, span = self._parts[number]
            tasks.append(Task((name, number), _taken, block, weights, indices[places] - span.start))
        values = np.empty((len(indices), self._source.shape[1]), self._source.dtype)
        taken_weights = np.empty(len(indices))
        for (_, places), found in zip(asked, self._run(tasks, tasks), strict=True):
            values[places], taken_weights[places] = found
        return values, None if self._weights is None else taken_weights

    def locate(self, fractions: np.ndarray) -> np.ndarray:
        self._prepare()
        name, tasks, edges = f"locate-{uuid4().hex}", [], self._edges
        asked, rows = by_part(fractions, edges[:-1]), np.empty(len(fractions), np.int64)
        for number, places in asked:
            within = (fractions[places] - edges[number]) / (edges[number + 1] - edges[number])
            tasks.append(Task((name, number), _located, self._parts[number].weights, within))
        for (number, places), found in zip(asked, self._run(tasks, tasks), strict=True):
            rows[places] = found + self._parts[number].span.start
        return rows

    @cached_property
    def _edges(self) -> np.ndarray:
        """The share of the weight that comes before each part, and then 1."""
        sums = self._weights.map_blocks(np.sum, keepdims=True, chunks=(1,), meta=np.empty(0))
        return running_shares(np.r_[0, sums.compute()])

    def _prepare(self) -> None:
        """Done at the first pass, so that a lazy result starts no work."""
        if self._parts:  # Not the graph, which is empty where the workers hold everything.
            return
        source, spans = self._source, self._source.spans()
        array = source.held() if self._is_repeated else source.array
        filled = [index for index, (start, stop) in enumerate(spans) if start < stop]
        blocks = self._refs(array)
        weights = shelves = [None] * len(spans)
        if self._weights is not None:
            weights = self._refs(self._weights)
        if self._is_repeated:
            # Each is made from its block, so that it lies on the same worker.
            name = f"shelf-{uuid4().hex}"
            shelves = self._refs(array.map_blocks(Shelf, name=name, meta=np.empty(0)).persist())
        self._parts = [
            _Part(blocks[index], weights[place], shelves[index], range(*spans[index]))
            for place, index in enumerate(filled)
        ]
        self._get: Callable[..., Any] = get_scheduler(collections=[array])

    def _refs(self, collection: Any) -> list[Any]:
        self._held.append(collection)  # Workers drop persisted blocks once nothing refers to them.
        self._graph.update(dask.optimize(collection)[0].__dask_graph__())
        return [TaskRef(key) for key in flatten(collection.__dask_keys__())]

    def _run(self, tasks: list[Any], wanted: list[Any]) -> Any:
        graph = self._graph | {task.key: task for task in tasks}
        return self._get(graph, [task.key for task in wanted])
