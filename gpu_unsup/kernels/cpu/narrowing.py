"""The CPU body of `narrowed`."""

import math
from dataclasses import replace

import numpy as np

from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.vectors import fma, item, lanes_of, load, put, select, splat, total
from gpu_unsup.kernels.rows import Rows


@kernel
def _narrow(
    centers: np.ndarray,
    start: int,
    stop: int,
    is_used: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
) -> None:
    d, n_used, lanes = centers.shape[1], columns.shape[0], lanes_of(centers)
    for center in range(start, stop):
        squares, rest = splat(0, centers), 0.0
        for column in range(0, d - d % lanes, lanes):
            value = load(centers, center * d + column, centers)
            value = select(load(is_used, column, value) == 0, value, 0)
            squares = fma(value, value, squares)
        for column in range(d - d % lanes, d):
            rest += 0.0 if item(is_used, column) else item(centers, center * d + column) ** 2
        for place in range(n_used):
            put(
                out, center * (n_used + 1) + place, item(centers, center * d + item(columns, place))
            )
        put(out, center * (n_used + 1) + n_used, math.sqrt(total(squares) + rest))


def narrowed(rows: Rows, centers: np.ndarray) -> tuple[Rows, np.ndarray]:
    matrix, (n, d) = rows.values, rows.shape
    is_used, indices = np.zeros(d, bool), matrix.indices.astype(np.intp)
    is_used[indices] = True
    columns = np.flatnonzero(is_used)
    out = np.empty((len(centers), len(columns) + 1))
    given, arguments = frozen(centers), (is_used.view(np.uint8), columns, out)
    for_each(lambda *span: _narrow(given, *span, *arguments), split_rows(len(out), d))
    if not np.isfinite(out[:, -1]).all():  # Whoever checks the centres must see the cause.
        return rows, centers
    places = np.empty(d, np.int32)
    places[columns] = np.arange(len(columns))
    narrow = Csr(matrix.data, places[indices], matrix.indptr, (n, out.shape[1]))
    return replace(rows, values=narrow), out
