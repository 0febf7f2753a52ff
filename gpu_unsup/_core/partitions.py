"""Dask arrays and frames as sources. This module imports Dask, so it is loaded only for them."""

import numbers
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from array_api_compat import is_cupy_array
from dask.array.utils import meta_from_array
from dask.base import get_scheduler
from scipy.sparse import issparse

from gpu_unsup._core.sources import Source, fits_in_memory, is_instance


class Partitions(Source):
    """A Dask array of whole rows. Until `count`, their number may be NaN."""

    def __init__(self, X: Any, name: str = "X") -> None:
        array = X if isinstance(X, da.Array) else _frame_values(X, name)
        if array.ndim == 2:
            if np.isnan(array.shape[1]):
                array = array.copy().compute_chunk_sizes()
            if array.numblocks[1] > 1:
                array = array.rechunk({1: -1})
        super().__init__(array, name)
        self.sizes: tuple[int, ...] = array.chunks[0] if array.ndim else ()
        meta = meta_from_array(array)
        if issparse(meta) or is_instance(meta, "sparse", "SparseArray"):
            raise ValueError(
                f"{name} is a Dask array of sparse blocks. Compute it, or make the blocks dense."
            )
        self.is_on_gpus = is_cupy_array(meta)

    def count(self) -> None:
        """Learn the partitions' lengths, which takes a pass if Dask does not know them."""
        if np.isnan(self.shape[0]):
            self.sizes = self.array.copy().compute_chunk_sizes().chunks[0]
            self.shape = (sum(self.sizes), self.shape[1])

    def spans(self, result_width: int = 0) -> list[tuple[int, int]]:
        return list(pairwise(accumulate(self.sizes, initial=0)))

    def load(self) -> Any:
        self._check_room()
        return self.array.astype(self.dtype).compute()

    def held(self) -> Any:
        """The array, persisted if that is safe, so that its graph is not run again on each pass."""
        n_bytes = self.shape[0] * self.shape[1] * self.array.dtype.itemsize
        client = getattr(get_scheduler(collections=[self.array]), "__self__", None)
        if is_instance(client, "distributed", "Client"):
            workers = client.scheduler_info(n_workers=-1)["workers"].values()  # type: ignore[union-attr]
            is_safe = 2 * n_bytes <= sum(worker["memory_limit"] or np.inf for worker in workers)
        else:
            is_safe = fits_in_memory(n_bytes)
        # Dask does not know how much memory a GPU has.
        return self.array.persist() if is_safe and not self.is_on_gpus else self.array

    def aligned(self, weights: Any) -> Any:
        """One number for each row, as a Dask array with a block for each non-empty partition."""
        sizes, n_rows = tuple(filter(None, self.sizes)), self.shape[0]
        if isinstance(weights, numbers.Real):
            return da.full(n_rows, float(weights), chunks=(sizes,))
        if isinstance(weights, np.ndarray):
            return da.from_array(weights, chunks=(sizes,))
        if not isinstance(weights, da.Array):
            weights = weights.astype(np.float64).to_dask_array()
        if np.isnan(weights.size):
            weights = weights.copy().compute_chunk_sizes()
        if weights.shape != (n_rows,):
            raise ValueError(
                f"sample_weight has shape {weights.shape}, expected ({n_rows},): one weight per "
                "row."
            )
        return weights.rechunk((sizes,))


def extremes(weights: Any) -> tuple[float, float]:
    return dask.compute(weights.min(), weights.max())


def _frame_values(frame: Any, name: str) -> Any:
    for label, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(
                f"{name} has dtype {dtype} in column {label!r}. Drop that column or convert it to "
                "numbers."
            )
    is_single = all(str(dtype).lower().startswith("float32") for dtype in frame.dtypes)
    array = frame.astype(np.float32 if is_single else np.float64).to_dask_array()
    return array.map_blocks(_by_rows, meta=meta_from_array(array))


def _by_rows(block: Any) -> Any:
    return block.astype(block.dtype, order="C", copy=False)
