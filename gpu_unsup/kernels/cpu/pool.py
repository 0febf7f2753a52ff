"""The one thread pool that CPU bodies run on.

Numba's own (`parallel=True`) kills forked workers and can abort under two Python threads.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from joblib import cpu_count

from gpu_unsup._core.blocks import row_blocks

Task = TypeVar("Task")

# Work is counted in cycles of one core, roughly. Waking a thread takes some 100,000.
_SMALLEST_TASK = 300_000
_LARGEST_TASK = 50_000_000  # Ctrl-C is noticed between tasks.
_TASKS_PER_THREAD = 4


@cache
def _usable_cores(n_in_affinity: int) -> int:
    # joblib knows about container quotas, but reads files to find them.
    return min(n_in_affinity, cpu_count())


def thread_count() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS."""
    get_affinity = getattr(os, "sched_getaffinity", None)
    cores = _usable_cores(len(get_affinity(0)) if get_affinity else os.cpu_count() or 1)
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


@cache
def _executor(pid: int) -> ThreadPoolExecutor:
    # Keyed by process because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gpu_unsup")


def split_rows(n_rows: int, cycles_per_row: float, multiple: int = 1) -> list[tuple[int, int]]:
    """Row ranges to share among threads, each starting at a multiple of `multiple`.

    They depend on the thread count, so no result may depend on where they fall.
    """
    total = n_rows * cycles_per_row
    if total < 2 * _SMALLEST_TASK:
        return [(0, n_rows)]
    cycles = min(max(total / (_TASKS_PER_THREAD * thread_count()), _SMALLEST_TASK), _LARGEST_TASK)
    return row_blocks(n_rows, -(-int(cycles / cycles_per_row + 1) // multiple) * multiple)


def share(work: Callable[[Iterable[Task]], None], tasks: list[Task]) -> None:
    """Call `work` once on each thread, with an iterable of the tasks that fall to that thread.

    So `work` can set up its scratch arrays once. Each task runs exactly once.
    """
    n_helpers = min(thread_count(), len(tasks)) - 1 if len(tasks) > 1 else 0
    if n_helpers == 0:
        work(tasks)
        return

    pending = deque(tasks)

    def claimed() -> Iterator[Task]:
        while True:
            try:
                yield pending.popleft()
            except IndexError:
                return

    helpers = [_executor(os.getpid()).submit(work, claimed()) for _ in range(n_helpers)]
    try:
        work(claimed())
    finally:
        pending.clear()  # After an error or Ctrl-C, helpers stop at their current task.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def for_each(function: Callable[[int, int], object], ranges: list[tuple[int, int]]) -> None:
    """Call `function(start, stop)` for each range, on the pool."""

    def work(mine: Iterable[tuple[int, int]]) -> None:
        for start, stop in mine:
            function(start, stop)

    share(work, ranges)
