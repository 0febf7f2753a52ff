"""The CPU body of `narrowed`."""

import numpy as np

from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.csr_distances import add_exactly
from gpu_unsup.kernels.cpu.vectors import item, lane, lanes_of, load, put, select, splat, total
from gpu_unsup.kernels.rows import FLOAT64_RANGE, Rows
from gpu_unsup.kernels.used_columns import in_columns, used_columns

_UPPER_HALF = -(2**27)  # Of a float64's bits: 26 digits, whose square is exact.


@kernel
def _narrow(
    centers: np.ndarray,
    start: int,
    stop: int,
    is_used: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each centre's values in `columns`, then the sum of its other squares, high part and low."""
    d, n_used, lanes = centers.shape[1], columns.shape[0], lanes_of(centers)
    width = out.shape[1]
    for center in range(start, stop):
        highs = lows = splat(0, centers)
        for column in range(0, d - d % lanes, lanes):
            value = load(centers, center * d + column, centers)
            value = select(load(is_used, column, value) == 0, value, 0)
            highs, lows = add_exactly(highs, lows, value * value)
        high, low = 0.0, total(lows)
        for number in range(lanes):
            high, low = add_exactly(high, low, lane(highs, number))
        for column in range(d - d % lanes, d):
            last = 0.0 if item(is_used, column) else item(centers, center * d + column)
            high, low = add_exactly(high, low, last * last)
        for place in range(n_used):
            put(out, center * width + place, item(centers, center * d + item(columns, place)))
        put(out, center * width + n_used, high)
        put(out, center * width + n_used + 1, low)


def _two_roots(high: np.ndarray, low: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values whose squares add up to `high + low`, to far more digits than one root has.

    Otherwise rounding would break ties, and differently in each batch.
    """
    most = np.sqrt((high + low) * (1 - 2.0**-40))
    most = (most.view(np.int64) & _UPPER_HALF).view(np.float64)
    return most, np.sqrt(np.maximum(high - most * most + low, 0))


def narrowed(rows: Rows, centers: np.ndarray) -> tuple[Rows, np.ndarray]:
    d = rows.shape[1]
    columns, is_used = used_columns(rows.values.indices, d), np.zeros(d, np.uint8)
    is_used[columns] = 1
    out = np.empty((len(centers), len(columns) + 2))
    given, arguments = frozen(centers), (is_used, columns, out)
    for_each(lambda *span: _narrow(given, *span, *arguments), split_rows(len(out), d))
    if not out[:, -2].max() < FLOAT64_RANGE[1] ** 2:  # A check of range must see the real values.
        return rows, centers
    out[:, -2], out[:, -1] = _two_roots(out[:, -2], out[:, -1])
    return in_columns(rows, columns, n_more=2)[0], out
