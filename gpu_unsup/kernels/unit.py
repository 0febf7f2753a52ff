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
    (n, d), device, xp, matrix = rows.shape, rows.device, rows.device.xp, rows.values
    if rows.is_sparse:
        starts = matrix.indptr
    else:
        starts = d * xp.arange(n + 1, dtype=xp.int64, device=device.handle)
    values = xp.reshape(stored_values(matrix), (-1,))
    unit, lengths = device.empty(values.shape, dtype), device.empty(n, xp.float64)
    bodies_for(device, "unit").divide_by_lengths(values, starts, unit, lengths, device)
    matrix = matrix._replace(data=unit) if rows.is_sparse else xp.reshape(unit, (n, d))
    return Rows(matrix, device, 1.0), lengths
