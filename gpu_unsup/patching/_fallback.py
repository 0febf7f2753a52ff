"""The rule for every call: try this library, and if it refuses, the original."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from sklearn import get_config

import gpu_unsup
from gpu_unsup.patching._modules import LIBRARIES
from gpu_unsup.patching._report import record
from gpu_unsup.patching._settings import may_fall_back


def ours_or_theirs(
    name: str, original: Any, ours: Callable[[], Any], theirs: Callable[[Exception], Any]
) -> Any:
    """Call `ours`, or else `theirs` with the refusal.

    Only the original can tell a refusal from a user's mistake, for which it raises its usual error.
    A missing GPU or a lack of memory is neither, and is raised as it is.
    """
    try:
        return ours()
    except (ValueError, TypeError) as error:
        if not may_fall_back():
            raise
        refusal = error.with_traceback(None)  # The traceback holds the attempt's arrays.
    result = theirs(refusal)
    record(name, library_of(original), str(refusal))
    return result


def library_of(original: Any) -> str:
    return LIBRARIES[original.__module__.partition(".")[0]]


def call_on_numpy(function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
    """Tensors and Dask arrays would come back as such, where the script expects NumPy's."""
    return function(*map(_as_read, args), **{k: _as_read(value) for k, value in kwargs.items()})


def _as_read(value: Any) -> Any:
    is_foreign = not isinstance(value, np.ndarray) and any(
        hasattr(type(value), protocol) for protocol in ("__dlpack__", "__dask_graph__")
    )
    if not is_foreign or get_config()["array_api_dispatch"]:
        return value
    return value.compute() if hasattr(value, "compute") else np.asarray(value)


def function_for(original: Callable[..., Any]) -> Callable[..., Any]:
    name = original.__name__

    @wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        def ours() -> Any:
            result = call_on_numpy(getattr(gpu_unsup, name), args, kwargs)
            record(name, "gpu_unsup")
            return result

        return ours_or_theirs(name, original, ours, lambda _: original(*args, **kwargs))

    return stand_in
