"""What the GPU cases share. Their jobs have an `xp`: CuPy, or NumPy in a rehearsal."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from bench.case import Contestant, Settings
from bench.datasets import capped


def noise(n_rows: int, n_columns: int, settings: Settings) -> tuple[Any, Any]:
    """Standard normal rows, which do not converge early, made where they are used; and `xp`."""
    xp = np if settings.rehearse else import_module("cupy")
    shape = capped(n_rows, settings), n_columns
    return xp.random.default_rng(0).standard_normal(size=shape, dtype=np.float32), xp


def on_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def on_device(name: str, module: str, prepare: Callable[[Any], Callable[[], Any]]) -> Contestant:
    """A contestant whose time runs until the GPU has finished."""

    def prepare_waiting(job: Any) -> Callable[[], Any]:
        call = prepare(job)

        def call_and_wait() -> Any:
            answer = call()
            if job.xp is not np:
                job.xp.cuda.runtime.deviceSynchronize()
            return answer

        return call_and_wait

    return Contestant(name, module, prepare_waiting)
