"""Columns that hold a list of numbers in each row, as embeddings are stored in Parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from gpu_unsup.cli.wording import count


def holds_vectors(column: pa.ChunkedArray) -> bool:
    kinds = types.is_list, types.is_large_list, types.is_fixed_size_list
    if not any(is_kind(column.type) for is_kind in kinds):
        return False
    return types.is_floating(column.type.value_type) or types.is_integer(column.type.value_type)


def as_matrix(name: str, column: pa.ChunkedArray) -> np.ndarray:
    """A row for each list, with NaN for a missing number or list."""
    present = np.flatnonzero(column.is_valid().to_numpy())
    lengths = pc.list_value_length(column).drop_null().to_numpy()
    if not lengths.any():
        raise ValueError(f"Column {name!r} holds no numbers: every list is empty or missing.")
    for odd in np.flatnonzero(lengths != lengths[0])[:1]:
        raise ValueError(
            f"Column {name!r} holds {count(int(lengths[odd]), 'number')} in data row "
            f"{present[odd] + 1}, but {lengths[0]:,} in row {present[0] + 1}. "
            "Make its lists equally long."
        )
    numbers = pc.list_flatten(column).to_numpy().reshape(len(present), -1)
    if len(present) == len(column):
        return numbers
    matrix = np.full((len(column), lengths[0]), np.nan, np.result_type(np.float32, numbers))
    matrix[present] = numbers
    return matrix
