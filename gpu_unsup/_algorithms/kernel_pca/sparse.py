"""A formula's values among CSR rows, in float64 and at a cost that empty columns do not raise."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from gpu_unsup._algorithms.distances.tuned import as_float64
from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import Csr, Matrix, map_arrays
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.csr_products import csr_multiplier
from gpu_unsup.kernels.distances import csr_pairs
from gpu_unsup.kernels.gram import Formula, formula_values
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.used_columns import in_columns, used_columns

# What a pair of sparse rows costs, in columns of a dense pair.
_COLUMNS_PER_PAIR, _COLUMNS_PER_STORED_VALUE = 200, 8
_LEAST_QUERIES, _MOST_QUERIES = 16, 64


def is_best_left_sparse(matrix: Matrix) -> bool:
    if not isinstance(matrix, Csr):
        return False
    n, d = matrix.shape
    return d >= _COLUMNS_PER_PAIR + _COLUMNS_PER_STORED_VALUE * matrix.data.shape[0] / n


def sparse_kernel(formula: Formula, queries: Rows, points: Rows, vectors: Array = None) -> Array:
    """The kernel of dense or CSR `queries` with CSR `points`, times `vectors` if there are any."""
    device, m, n = points.device, queries.shape[0], points.shape[0]
    queries, points = as_float64(_as_csr(queries)), as_float64(points)
    measure: Callable[[int, int], Array]
    if formula.name == "rbf":
        measure = partial(csr_pairs(queries, points, "sqeuclidean").block, dtype=device.xp.float64)
    else:
        on_host = csr_array(map_arrays(device.read, queries.values)[:3], queries.shape)
        measure = partial(_dot_products, on_host, points)
    out = device.empty((m, n if vectors is None else vectors.shape[1]), device.xp.float64)

    def fill(start: int, stop: int) -> None:
        values = formula_values(formula, measure(start, stop), device)
        out[start:stop, :] = values if vectors is None else values @ vectors

    # A block of queries may be made dense in the columns that it uses.
    n_used = min(queries.shape[1], _MOST_QUERIES * ceil_div(queries.values.data.shape[0], m))
    each_block(device, fill, blocks_for(device, m, 8 * max(2 * n, n_used), _LEAST_QUERIES))
    return out


def _as_csr(rows: Rows) -> Rows:
    if rows.is_sparse:
        return rows
    found = csr_array(rows.device.read(rows.values))
    csr = Csr(found.data, found.indices.astype(np.int32), found.indptr.astype(np.int64), rows.shape)
    return Rows(map_arrays(rows.device.put, csr), rows.device, rows.magnitude)


def _dot_products(queries: csr_array, points: Rows, start: int, stop: int) -> Array:
    device, ends = points.device, queries.indptr[start : stop + 1]
    columns, values = queries.indices[ends[0] : ends[-1]], queries.data[ends[0] : ends[-1]]
    narrow, places = in_columns(points, used_columns(columns, points.shape[1]), n_more=1)
    dense = np.zeros((narrow.shape[1], stop - start))
    dense[places[columns], np.repeat(np.arange(stop - start), np.diff(ends))] = values
    return csr_multiplier(narrow.values, device)(device.put(dense)).T
