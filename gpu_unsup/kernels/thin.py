"""Products with A = (rows - mean) * factor whose results have few columns.

There a library spends longer on copying blocks than on multiplying them, so a body may centre and
multiply in one pass. The rows are dense and unchecked, and `factor` is a power of two. Each value
of A is within two roundings of exact. Both functions give None where the library is as fast.
As in `kernels.columns`, the rows may be in Fortran order.
"""

from typing import Any

from gpu_unsup._core.device import CPU, Array
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.rows import Rows

_LEAST_VALUES = 2**19  # Fewer do not repay compiling.


def _has_body(rows: Rows) -> bool:
    return rows.device is CPU and rows.shape[0] * rows.shape[1] >= _LEAST_VALUES


def thin_times(rows: Rows, mean: Array, factor: float, columns: Array) -> Array | None:
    """A @ columns in the rows' dtype. Also None if the result is not finite."""
    return bodies_for(CPU, "thin").times(rows, mean, factor, columns) if _has_body(rows) else None


def thin_cross(rows: Rows, mean: Array, factor: float, dtype: Any) -> Array | None:
    """A.T @ A of finite rows as float64, exactly symmetric. Short sums are in `dtype`."""
    return bodies_for(CPU, "thin").cross(rows, mean, factor, dtype) if _has_body(rows) else None
