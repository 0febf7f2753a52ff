"""What `n_jobs` means: a cap on the CPU's threads."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gpu_unsup._core import parameters as allow

RULE = (
    allow.Allowed("an integer other than 0", lambda n: isinstance(n, numbers.Integral) and n != 0),
    allow.NONE,
)

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


@contextmanager
def limited_to(n_jobs: int | None) -> Iterator[None]:
    """None keeps any outer limit. As in joblib, -1 is every core and -2 all but one."""
    token = _n_jobs.set(n_jobs or _n_jobs.get())
    try:
        yield
    finally:
        _n_jobs.reset(token)


def allowed_threads(cores: int) -> int:
    n_jobs = int(_n_jobs.get() or cores)
    return min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)
