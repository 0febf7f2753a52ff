"""The one thread pool that CPU bodies and large copies run on.

Numba's own (`parallel=True`) kills forked workers and can abort under two Python threads.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from queue import SimpleQueue
from threading import Lock, Thread, get_ident
from typing import TypeVar

from joblib import cpu_count

from gpu_unsup._core.blocks import round_up, row_blocks
from gpu_unsup._core.jobs import allowed_threads

Result = TypeVar("Result")

# Work is counted in cycles of one core, roughly. Waking a thread takes some 100,000.
_SMALLEST_TASK = 200_000
_LARGEST_TASK = 50_000_000  # Ctrl-C is noticed between tasks.
_TASKS_PER_THREAD = 4


@cache
def _usable_cores(n_in_affinity: int) -> int:
    # joblib knows about container quotas, but reads files to find them.
    return min(n_in_affinity, cpu_count())


def thread_count() -> int:
    """The cores that this process may use, capped by `n_jobs` and OMP_NUM_THREADS."""
    get_affinity = getattr(os, "sched_getaffinity", None)
    cores = _usable_cores(len(get_affinity(0)) if get_affinity else os.cpu_count() or 1)
    cores = allowed_threads(cores)
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


class _Executor:
    """Threads that call what they are given. Futures would double the cost of a short round."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._n_threads = 0

    def start(self, calls: Sequence[Callable[[], None]]) -> None:
        while self._n_threads < len(calls):
            Thread(target=self._serve, name=f"gpu_unsup_{self._n_threads}", daemon=True).start()
            self._n_threads += 1
        for call in calls:
            self._calls.put(call)

    def _serve(self) -> None:
        while True:
            self._calls.get()()


@cache
def _executor(pid: int) -> _Executor:
    # Keyed by process because a forked child inherits the pool but not its threads.
    return _Executor()


def useful_threads(cycles: float) -> int:
    """How many threads this much work can keep busy."""
    return 1 if cycles < 2 * _SMALLEST_TASK else min(int(cycles / _SMALLEST_TASK), thread_count())


def split_rows(n_rows: int, cycles_per_row: float, multiple: int = 1) -> list[tuple[int, int]]:
    """Row ranges to share among threads, each starting at a multiple of `multiple`.

    They depend on the thread count, so no result may depend on where they fall.
    """
    total = n_rows * cycles_per_row
    if total < 2 * _SMALLEST_TASK:
        return [(0, n_rows)]
    cycles = min(max(total / (_TASKS_PER_THREAD * thread_count()), _SMALLEST_TASK), _LARGEST_TASK)
    return row_blocks(n_rows, round_up(int(cycles / cycles_per_row + 1), multiple))


def _work_through(pending: deque[Callable[[], Result]], results: list[Result]) -> None:
    try:
        while True:
            try:
                call = pending.popleft()
            except IndexError:
                return
            results.append(call())
    finally:
        pending.clear()  # After an error or Ctrl-C, the others stop at their current task.


def for_each(function: Callable[..., Result], tasks: Sequence[tuple[int, ...]]) -> list[Result]:
    """Call `function(*task)` for each task, on the pool. Results come in no particular order."""
    if len(tasks) < 2 or (n_threads := min(thread_count(), len(tasks))) == 1:
        return [function(*task) for task in tasks]
    pending: deque[Callable[[], Result]] = deque([partial(function, *task) for task in tasks])
    results: list[Result] = []
    errors: list[BaseException] = []

    def assist(busy: Lock) -> None:
        with busy:
            try:
                _work_through(pending, results)
            except BaseException as error:
                errors.append(error)

    # Only helpers that have begun are waited for, so a task may itself call this.
    locks = [Lock() for _ in range(n_threads - 1)]
    try:
        _executor(os.getpid()).start([partial(assist, busy) for busy in locks])
        _work_through(pending, results)
    finally:
        pending.clear()
        for busy in locks:
            with busy:
                pass
    if errors:
        del errors[1:]  # In the list, an error and its frames would keep each other alive.
        raise errors.pop()
    done, results = results, []  # A helper that wakes late must not keep them alive.
    return done


def per_thread(make: Callable[[], Result]) -> Callable[[], Result]:
    """A function that gives each thread its own `make()`, such as scratch arrays, made once."""
    made: dict[int, Result] = {}

    def mine() -> Result:
        thread = get_ident()
        if thread not in made:
            made[thread] = make()
        return made[thread]

    return mine
