"""A worker's peak memory, seen from outside, since native libraries hide theirs from Python."""

from contextlib import suppress
from threading import Event, Thread
from typing import Self

from gpu_unsup.timing._worker import Worker

_INTERVAL = 0.005  # Seconds.
_SHARE_OF_FREE = 0.8


class MemoryWatch:
    """Samples the resident bytes within a `with` block. It needs psutil.

    A worker that nears the free memory is ended, before the machine swaps, with a `MemoryError`.
    """

    def __init__(self, worker: Worker) -> None:
        import psutil

        self._process, self._gone = psutil.Process(worker.pid), psutil.NoSuchProcess
        self.peak: int = self._process.memory_info().rss
        self._most = self.peak + _SHARE_OF_FREE * psutil.virtual_memory().available
        self._done, self._thread = Event(), Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        if self.peak > self._most:
            raise MemoryError(f"stopped at {self.peak / 1e6:,.0f} MB, near all that was free")

    def _watch(self) -> None:
        with suppress(self._gone):
            is_last = False
            while not is_last:
                is_last = self._done.wait(_INTERVAL)
                self.peak = max(self.peak, self._process.memory_info().rss)
                if self.peak > self._most:
                    self._process.kill()
                    return
