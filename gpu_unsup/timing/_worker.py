"""One contestant in a process of its own, so that no two share threads, caches or a GPU context."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple, Self


class Entry(NamedTuple):
    call: Callable[[], Any]  # What is timed.
    judge: Callable[[Any], Any]  # Of its answer.


class Worker:
    """A fresh process, which ends with the `with` block. Whatever it is sent must pickle."""

    def __enter__(self) -> Self:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.pid: int = self.call(os.getpid)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:  # After Ctrl-C it may be deep in a call that nothing interrupts.
            self.kill()
        self._pool.shutdown()

    def call(
        self, function: Callable[..., Any], *arguments: Any, limit: float | None = None
    ) -> Any:
        """`function`'s result. After `limit` seconds, end the process and raise `TimeoutError`."""
        try:
            return self._pool.submit(function, *arguments).result(limit)
        except TimeoutError:
            self.kill()
            raise TimeoutError(f"no answer within {limit:.3g} s") from None

    def enter(self, prepare: Callable[[], Entry], limit: float | None = None) -> None:
        self.call(_enter, prepare, limit=limit)

    def time(self, limit: float) -> float:
        """The seconds of one call of the entry, without those of talking to the process."""
        return self.call(_time, limit=limit)

    def judge(self) -> Any:
        """The entry's judgement of its last answer."""
        return self.call(_judge)

    def leave(self) -> None:
        """Drop the entry and its last answer."""
        self.call(_leave)

    def kill(self) -> None:
        for process in multiprocessing.active_children():
            if process.pid == self.pid:
                process.kill()


# The rest runs in the worker.
_state = SimpleNamespace()


def _enter(prepare: Callable[[], Entry]) -> None:
    _state.entry = prepare()


def _leave() -> None:
    vars(_state).clear()


def _time() -> float:
    _state.answer = None  # Freeing the last answer is not part of the next.
    start = perf_counter()
    _state.answer = _state.entry.call()
    return perf_counter() - start


def _judge() -> Any:
    return _state.entry.judge(_state.answer)
