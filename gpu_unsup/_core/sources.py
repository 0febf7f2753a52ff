"""Rows that need not fit in memory: memory maps, and Zarr and HDF5 arrays."""

import math
import sys
from typing import Any

import numpy as np

from gpu_unsup._core.blocks import row_blocks, working_memory
from gpu_unsup._core.copying import is_packed, read_rows

MOST_ROWS_OR_COLUMNS = 2**31 - 1  # Of what kernels see at once.
_LARGEST_PART = 2**27
_PARTS_PER_BUDGET = 8
WORK_BYTES_PER_ROW = 64  # Labels, distances and queues, which outweigh a narrow row.


def is_instance(X: Any, module: str, name: str) -> bool:
    """`isinstance` without the import, which whoever made such an object has done."""
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


def is_stored(X: Any) -> bool:
    if isinstance(X, np.memmap):
        return X.dtype.kind in "biuf"
    return is_instance(X, "zarr", "Array") or is_instance(X, "h5py", "Dataset")


def _working_dtype(dtype: np.dtype, name: str) -> np.dtype:
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} has dtype {dtype}. Store it as real numbers.")
    return np.dtype(np.float32 if (dtype.kind, dtype.itemsize) == ("f", 4) else np.float64)


def part_bytes() -> int:
    return min(_LARGEST_PART, working_memory() // _PARTS_PER_BUDGET)


def fits_in_memory(n_bytes: int) -> bool:
    """Whether this much can be loaded, and leave as much again to work in."""
    if n_bytes <= working_memory():
        return True
    import psutil

    return 2 * n_bytes <= psutil.virtual_memory().available


class Source:
    """A matrix that stays where it is, and is read as C-contiguous `dtype` a block at a time."""

    def __init__(self, array: Any, name: str = "X") -> None:
        self.array, self.name = array, name
        self.shape: tuple[int, int] = array.shape
        self.dtype = _working_dtype(array.dtype, name)

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def has_random_access(self) -> bool:
        """Whether one row costs less than the chunk that it lies in."""
        return isinstance(self.array, np.ndarray)

    @property
    def needs_no_copy(self) -> bool:
        X = self.array
        return self.has_random_access and X.dtype == self.dtype and is_packed(X)

    @property
    def is_plain_array(self) -> bool:
        """Whether the CPU's kernels can take all the rows as they lie."""
        return self.needs_no_copy and self.shape[0] <= MOST_ROWS_OR_COLUMNS

    def spans(self, result_width: int = 0) -> list[tuple[int, int]]:
        """The parts. They depend on shape and budget alone, and hold whole chunks if those fit."""
        row_bytes = max(self.shape[1], result_width) * self.dtype.itemsize + WORK_BYTES_PER_ROW
        size = part_bytes() // row_bytes
        chunk = (getattr(self.array, "chunks", None) or (1,))[0]
        if chunk <= 2 * size:
            size = max(1, size // chunk) * chunk
        return row_blocks(self.shape[0], size)

    def shown(self) -> Any:
        """The array for a user's callback, read-only if that costs no copy."""
        return np.broadcast_to(self.array, self.shape) if self.has_random_access else self.array

    def take(self, indices: np.ndarray) -> np.ndarray:
        """The chosen rows. Each part is read at most once."""
        if self.has_random_access:
            return np.require(self.array[indices], self.dtype, ["C", "A", "E"])
        out = np.empty((len(indices), self.shape[1]), self.dtype)
        for _, places in by_part(indices, [start for start, _ in self.spans()]):
            chosen = indices[places]
            first = int(chosen.min())
            out[places] = self.array[first : int(chosen.max()) + 1][chosen - first]
        return out

    def load(self) -> Any:
        """All the rows at once, if they fit."""
        if self.needs_no_copy:
            return np.asarray(self.array)
        self._check_room()
        out = np.empty(self.shape, self.dtype)
        for start, stop in self.spans():
            read_rows(self.array, start, out[start:stop])
        return out

    def _check_room(self) -> None:
        if not fits_in_memory(self.n_bytes):
            raise MemoryError(
                f"This needs all of {self.name} in memory: {self.n_bytes / 2**30:,.1f} GiB as "
                f"{self.dtype}, which is over half of what is free. Take a sample, or reduce it "
                "first with PCA or KMeans, which read it in parts."
            )


def by_part(values: np.ndarray, starts: Any) -> list[tuple[int, np.ndarray]]:
    """Of parts that begin at `starts`, each that holds any of `values`, and their places there."""
    order = np.argsort(values, kind="stable")
    cuts = np.searchsorted(values[order], starts[1:])
    return [(part, places) for part, places in enumerate(np.split(order, cuts)) if places.size]


def running_shares(weights: np.ndarray) -> np.ndarray:
    running = np.cumsum(weights)
    running /= running[-1]
    return running
