"""The CPU body of `csr_pairs`.

A pair's reduced distance is the two rows' own sizes, less what their common columns share. An
inverted index visits only those columns, and a pair that has `CANCELLED` is done again directly.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpu_unsup._core.blocks import round_up
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.metric import MANHATTAN, reported_distances
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.vectors import (
    any_lane,
    item,
    lanes_of,
    load,
    store,
)
from gpu_unsup.kernels.csr import CANCELLED
from gpu_unsup.kernels.rows import Rows


@helper
def _term(gap: float, metric: int) -> float:
    return abs(gap) if metric == MANHATTAN else gap * gap


@helper
def _size(matrix: Csr, row: int, metric: int) -> float:
    size = 0.0
    for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
        size += _term(item(matrix.data, entry), metric)
    return size


@kernel
def _sizes(matrix: Csr, metric: int, out: np.ndarray) -> None:
    for row in range(out.shape[0]):
        out[row] = _size(matrix, row, metric)


@helper
def _merged(queries: Csr, query: int, rows: Csr, row: int, metric: int) -> float:
    i, query_end = queries.indptr[query], queries.indptr[query + 1]
    j, row_end, reduced = rows.indptr[row], rows.indptr[row + 1], 0.0
    while i < query_end or j < row_end:
        left = item(queries.indices, i) if i < query_end else rows.shape[1]
        right = item(rows.indices, j) if j < row_end else rows.shape[1]
        gap = 0.0
        if left <= right:
            gap, i = item(queries.data, i), i + 1
        if right <= left:
            gap, j = gap - item(rows.data, j), j + 1
        reduced += _term(gap, metric)
    return reduced


@kernel
def _measure(
    queries: Csr,
    start: int,
    rows: Csr,
    columns: Csr,
    sizes: np.ndarray,
    metric: int,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    n = out.shape[1]
    for query in range(start, start + out.shape[0]):
        size = _size(queries, query, metric)
        for row in range(n):
            line[row] = size + sizes[row]
        for entry in range(queries.indptr[query], queries.indptr[query + 1]):
            column, x = queries.indices[entry], queries.data[entry]
            first, last = columns.indptr[column], columns.indptr[column + 1]
            if metric == MANHATTAN:
                sign = math.copysign(1.0, x)
                for at in range(first, last):
                    shared = max(0.0, min(abs(x), sign * item(columns.data, at)))
                    line[np.uint32(item(columns.indices, at))] -= 2 * shared
            else:
                for at in range(first, last):
                    line[np.uint32(item(columns.indices, at))] -= 2 * x * item(columns.data, at)
        for first in range(0, n, lanes_of(line)):
            if any_lane(load(line, first, line) < CANCELLED * size):
                for row in range(first, min(first + lanes_of(line), n)):
                    if line[row] < CANCELLED * size:
                        line[row] = _merged(queries, query, rows, row, metric)
            store(line, first, reported_distances(load(line, first, line), metric))
        for row in range(n):
            out[query - start, row] = line[row]


class CsrPairs:
    def __init__(self, queries: Rows, rows: Rows, metric: int) -> None:
        (n, d), matrix = rows.shape, map_arrays(frozen, rows.values)
        turned = csr_array(matrix[:3], (n, d)).tocsc()
        indices, indptr = turned.indices.astype(np.int32), turned.indptr.astype(np.int64)
        columns = map_arrays(frozen, Csr(turned.data, indices, indptr, (d, n)))
        sizes = np.empty(n)
        _sizes(matrix, metric, sizes)
        self._queries, self._n = map_arrays(frozen, queries.values), n
        self._arguments = matrix, columns, sizes, metric
        n_shared = np.diff(indptr)[queries.values.indices].sum()
        self._cycles_per_query = 5 * n + 2 * n_shared / queries.shape[0]

    def block(self, start: int, stop: int, dtype: Any) -> np.ndarray:
        out = np.empty((stop - start, self._n), dtype)

        def measure(low: int, high: int) -> None:
            line = np.zeros(round_up(self._n, panel_lanes(np.float64)))
            _measure(self._queries, start + low, *self._arguments, line, out[low:high])

        for_each(measure, split_rows(len(out), self._cycles_per_query))
        return out
