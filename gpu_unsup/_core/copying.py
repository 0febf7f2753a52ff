"""Host rows of any dtype and layout, copied into C order by the library's threads."""

from typing import Any

import numpy as np

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.pool import for_each, split_rows

_PIECE_BYTES = 2**21
_FEW_COLUMNS = 3  # NumPy's loop over so short a row costs more than its values do.
_COLUMNS_AT_ONCE = 32  # Of those that lie apart: each takes a cache line and a page's entry.
_LEAST_VALUES = 4096  # In one call to NumPy, where rows are few.
_LEAST_RUN = 64  # Of such a column's values, so that its cache lines are used up.


def copy_rows(rows: np.ndarray, out: np.ndarray) -> None:
    """Fill C-contiguous `out`, which has the shape of `rows`."""
    n, d = out.shape
    width = d
    if abs(rows.strides[0]) < abs(rows.strides[1]):
        width = 1 if d <= _FEW_COLUMNS else max(_COLUMNS_AT_ONCE, _LEAST_VALUES // max(n, 1))
    columns = [slice(*span) for span in row_blocks(d, width)]

    def copy(start: int, stop: int) -> None:
        for some in columns:
            out[start:stop, some] = rows[start:stop, some]

    in_cache = max(_PIECE_BYTES // (d * out.itemsize), 1 if width == d else _LEAST_RUN)
    for_each(copy, row_blocks(n, min(in_cache, split_rows(n, d, _LEAST_RUN)[0][1])))


def read_rows(stored: Any, start: int, out: np.ndarray) -> None:
    """Fill `out` with a stored array's rows from `start` on."""
    copy_rows(np.asarray(stored[start : start + len(out)]), out)


def is_packed(array: np.ndarray) -> bool:
    return array.flags.c_contiguous and array.flags.aligned


def packed(rows: np.ndarray, dtype: Any) -> np.ndarray:
    """A matrix as the kernels take it. It may be `rows` itself."""
    if rows.dtype == dtype and is_packed(rows):
        return rows
    out = np.empty(rows.shape, dtype)
    copy_rows(rows, out)
    return out
