"""The two layouts that rows come in."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from gpu_unsup._core.device import Array


class Csr(NamedTuple):
    """Compressed sparse rows on any device. Within a row, columns ascend and do not repeat."""

    data: Array  # float32 or float64
    indices: Array  # int32
    indptr: Array  # int64
    shape: tuple[int, int]

    @property
    def dtype(self) -> object:
        return self.data.dtype


# A Csr, or a dense array that is C-contiguous, aligned, and float32 or float64.
Matrix: TypeAlias = Array


def stored_values(matrix: Matrix) -> Array:
    return matrix.data if isinstance(matrix, Csr) else matrix


def map_arrays(function: Callable[[Array], Array], matrix: Matrix) -> Matrix:
    """`matrix` with `function` applied to each array that it is made of."""
    if isinstance(matrix, Csr):
        data, indices, indptr = map(function, matrix[:3])
        return Csr(data, indices, indptr, matrix.shape)
    return function(matrix)
