"""Large copies between the host and a GPU.

The bus is several times faster than one thread can fill pinned memory or touch new pages, so
threads pass pieces through small pinned buffers. CuPy's own upload would pin a whole second copy.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

import numpy as np

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup._core.pool import for_each, thread_count

_LEAST_BYTES = 2**25
_PIECE_BYTES = 2**22
_MOST_THREADS = 8

Current = Callable[[], AbstractContextManager[Any]]


def is_large(array: Any) -> bool:
    return array.nbytes >= _LEAST_BYTES and array.flags.c_contiguous


def upload(cupy: Any, current: Current, host: np.ndarray) -> Array:
    def copy(there: Array, pinned: np.ndarray, here: np.ndarray) -> None:
        pinned[:] = here
        there.set(pinned)
        cupy.cuda.get_current_stream().synchronize()

    array = cupy.empty(host.shape, host.dtype)
    _in_pieces(cupy, current, array, host, copy)
    return array


def download(cupy: Any, current: Current, array: Array) -> np.ndarray:
    def copy(there: Array, pinned: np.ndarray, here: np.ndarray) -> None:
        here[:] = there.get(out=pinned)

    host = np.empty(array.shape, array.dtype)
    _in_pieces(cupy, current, array, host, copy)
    return host


def _in_pieces(
    cupy: Any, current: Current, array: Array, host: np.ndarray, copy: Callable[..., None]
) -> None:
    there, here = array.reshape(-1), np.asarray(host).reshape(-1)
    pieces = row_blocks(here.size, _PIECE_BYTES // here.itemsize)
    n_threads = min(_MOST_THREADS, thread_count())

    def work(first: int, last: int) -> None:
        with current():
            pinned = import_module("cupyx").empty_pinned(pieces[0][1], here.dtype)
            for start, stop in pieces[first:last]:
                copy(there[start:stop], pinned[: stop - start], here[start:stop])

    cupy.cuda.get_current_stream().synchronize()  # The threads do not share the caller's stream.
    for_each(work, row_blocks(len(pieces), ceil_div(len(pieces), n_threads)))
