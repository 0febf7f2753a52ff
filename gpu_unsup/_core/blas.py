"""Keeping BLAS to one thread: its bits change with its thread count, and its pool fights ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import LibController, ThreadpoolController

_lock, _users = Lock(), 0
_earlier_counts: dict[LibController, int] = {}


@cache
def _libraries() -> list[LibController]:
    # Setting each is five times quicker than `threadpool_limits`, which a small fit would notice.
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: LibController, count: int) -> None:
    library.set_num_threads(count)
    # From threadpoolctl 3.8, OpenBLAS ignores other threads' limits until this one lets go.
    if let_go := getattr(library, "clear_controlling_thread", None):
        let_go()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave restores it."""
    global _users
    with _lock:
        if _users == 0:
            for library in _libraries():
                _earlier_counts[library] = library.num_threads
            for library in _libraries():
                _set_threads(library, 1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                for library, count in _earlier_counts.items():
                    _set_threads(library, count)
