"""Copies to a GPU that overlap its work."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

import numpy as np

from gpu_unsup._core.device import Array


class Lane:
    """A pinned buffer, its twin on the GPU, and a stream that copies between them.

    Any thread may `send`. The thread that does the work then calls `receive` and `release`, both
    inside the device's `active()`, before the next `send`.
    """

    def __init__(
        self,
        cupy: Any,
        active: Callable[[], AbstractContextManager[None]],
        shape: tuple[int, int],
        dtype: np.dtype,
    ) -> None:
        self._cuda, self._active = cupy.cuda, active
        with active():
            self._there = cupy.empty(shape, dtype)
            self._here = import_module("cupyx").empty_pinned(shape, dtype)
            # A blocking stream would take turns with the default one.
            self._stream = cupy.cuda.Stream(non_blocking=True)
            self._arrived = cupy.cuda.Event(disable_timing=True)
            self._released = cupy.cuda.Event(disable_timing=True)
            self.release()  # The pool may have handed out memory that queued work still uses.

    def send(self, n_rows: int, fill: Callable[[np.ndarray], None]) -> None:
        """Have `fill` write that many rows to the pinned buffer, and queue their copy."""
        with self._active():
            self._arrived.synchronize()
            fill(self._here[:n_rows])
            self._stream.wait_event(self._released)
            self._there[:n_rows].set(self._here[:n_rows], stream=self._stream)
            self._arrived.record(self._stream)

    def receive(self, n_rows: int) -> Array:
        """The rows last sent. Work that is queued from now on waits for them; the host does not."""
        self._cuda.get_current_stream().wait_event(self._arrived)
        return self._there[:n_rows]

    def release(self) -> None:
        """Let the next copy overwrite the rows once the work queued so far is done."""
        self._released.record(self._cuda.get_current_stream())

    def drain(self) -> None:
        """Wait for any copy, so that the buffers can go back to their pools."""
        with self._active():
            self._stream.synchronize()
