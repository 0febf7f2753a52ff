"""What the GPU cases share. Their jobs have an `xp`: CuPy, or NumPy in a rehearsal."""

import os
from collections.abc import Callable
from functools import partial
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
    if isinstance(array, np.ndarray):
        return array
    return array.cpu().numpy() if hasattr(array, "cpu") else array.get()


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


def flashlib(call: Callable[[Any, Any, Any], Any]) -> Contestant:
    """`call(flashlib, X, job)`, where X is a tensor that shares the job's rows."""

    def prepare(job: Any) -> Callable[[], Any]:
        X = import_module("torch").from_dlpack(job.X)
        return partial(call, import_module("flashlib"), X, job)

    return on_device("flashlib", "flashlib", prepare)


def sklearn_on_host(prepare: Callable[[Any], Callable[[], Any]]) -> Contestant:
    return Contestant("sklearn", "sklearn", lambda job: prepare(job._replace(X=on_host(job.X))))


def sklearn_on_cupy(prepare: Callable[[Any], Callable[[], Any]]) -> Contestant:
    def dispatching(job: Any) -> Callable[[], Any]:
        os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn asks for it, though SciPy sees no array.
        import_module("sklearn").set_config(array_api_dispatch=True)
        return prepare(job)

    return on_device("sklearn_cupy", "cupy", dispatching)
