"""The one output of arrays: results go back in the input's own library, on its device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace, is_cupy_namespace
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from gpu_unsup._core import cuda, foreign
from gpu_unsup._core.device import CPU, Array, Device, move
from gpu_unsup._core.matrix import Csr, Matrix, map_arrays


class Recipient(NamedTuple):
    """An array library, and where in it the caller's data lies."""

    xp: Any
    handle: Any
    device: Device

    def deliver(self, array: Array, source: Device, dtype: np.dtype | None = None) -> Any:
        """Hand over `array`, which lies on `source`, as `dtype`."""
        if self.xp is np and source is CPU:
            return np.asarray(array, dtype)
        if dtype is not None:
            array = source.xp.astype(array, getattr(source.xp, dtype.name), copy=False)
        if self.xp is np:
            return source.read(array)
        is_there = source is self.device and source is not CPU
        if is_there and self.xp.__name__ == source.xp.__name__:
            return array
        array = foreign.narrowed(array, source, self.xp, self.handle)
        if is_there:
            return self.xp.from_dlpack(source.adopt(array))  # JAX takes no gaps between values.
        # PyTorch takes no negative strides.
        return self.xp.asarray(np.asarray(source.read(array), order="C"), device=self.handle)

    def deliver_unrounded(self, table: np.ndarray) -> Any:
        """Hand over float64 values that need all their digits: as NumPy's, if need be."""
        is_held = self.xp is np or foreign.holds("float64", self.xp, self.handle)
        return self.deliver(table, CPU) if is_held else table

    def deliver_matrix(self, matrix: Matrix, source: Device) -> Any:
        """A copy of rows, for a user's callback. Sparse ones come as a SciPy matrix."""
        if isinstance(matrix, Csr):
            return csr_matrix(map_arrays(source.read, matrix)[:3], matrix.shape, copy=True)
        return self.deliver(source.xp.asarray(matrix, copy=True), source)

    def deliver_sparse(self, arrays: Sequence[Array], n_columns: int, source: Device) -> Any:
        """Hand over values, columns and offsets as CSR: cupyx's for CuPy, and otherwise SciPy's."""
        shape = (arrays[2].shape[0] - 1, n_columns)
        if isinstance(self.device, cuda.CudaDevice) and is_cupy_namespace(self.xp):
            return self.device.csr_matrix(
                tuple(move(a, source, self.device) for a in arrays), shape
            )
        kind = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
        return kind(tuple(map(source.read, arrays)), shape)


NUMPY = Recipient(np, "cpu", CPU)


def recipient_for(X: Any) -> Recipient:
    """NumPy for everything but the arrays of libraries that exchange memory through DLPack."""
    if not foreign.is_foreign(X):
        return NUMPY
    return Recipient(array_namespace(X), foreign.place_of(X), foreign.usable_gpu(X) or CPU)
