"""Rows scaled to unit length. The Array API took most of a cosine distance's time to make them."""

from typing import Any

from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import stored_values
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows


def unit_rows(rows: Rows, dtype: Any) -> tuple[Rows, Array]:
    """Each row over its length, in the same layout, and those float64 lengths.

    The work is in float64, and is rounded to `dtype`: the rows' own, or float64. Rows of zeros
    stay so.
    """
    matrix, device = rows.values, rows.device
    unit = device.empty(stored_values(matrix).size, dtype)
    lengths = _divide(rows, unit)
    matrix = matrix._replace(data=unit) if rows.is_sparse else device.xp.reshape(unit, rows.shape)
    return Rows(matrix, device, 1.0), lengths


def row_lengths(rows: Rows) -> Array:
    """Those lengths alone."""
    return _divide(rows, rows.device.empty(0, rows.dtype))


def _divide(rows: Rows, unit: Array) -> Array:
    (n, d), device, xp = rows.shape, rows.device, rows.device.xp
    if rows.is_sparse:
        starts = rows.values.indptr
    else:
        starts = d * xp.arange(n + 1, dtype=xp.int64, device=device.handle)
    values, lengths = xp.reshape(stored_values(rows.values), (-1,)), device.empty(n, xp.float64)
    bodies_for(device, "unit").divide_by_lengths(values, starts, unit, lengths, device)
    return lengths
