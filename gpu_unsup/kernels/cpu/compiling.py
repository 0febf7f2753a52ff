"""How CPU bodies are compiled and cached."""

import gc
import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba import njit
from numba.core import event
from numba.extending import overload, register_jitable

# Kernels allocate nothing, so they do without reference counts (`_nrt`), which would cost an
# atomic operation per array per call, and a third of the compile time.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

_SIBLING_IMPORT = re.compile(rb"^from gpu_unsup\.kernels\.cpu\.(\w+) import", re.MULTILINE)


class _CollectorPause(event.Listener):
    """Compiling makes millions of objects. Sweeping them meanwhile takes a tenth of its time."""

    _paused_for: Any = None  # Numba's lock is held, so one thread compiles at a time.

    def on_start(self, compiling: Any) -> None:
        dispatcher = compiling.data["dispatcher"]
        if gc.isenabled() and str(dispatcher.py_func.__module__).startswith(f"{__package__}."):
            self._paused_for = dispatcher
            gc.disable()

    def on_end(self, compiling: Any) -> None:
        if compiling.data["dispatcher"] is self._paused_for:
            self._paused_for = None
            gc.enable()


event.register("numba:compile", _CollectorPause())


@cache
def _sources_digest(module: str) -> int:
    """Numba's cache misses edits to helpers in other files, so entries are named after them too."""
    source = (Path(__file__).parent / f"{module}.py").read_bytes()
    imported = [_sources_digest(name.decode()) for name in _SIBLING_IMPORT.findall(source)]
    return zlib.crc32(source + repr(imported).encode())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, for calls from Python that release the GIL."""
    function.__qualname__ += f"_{_sources_digest(function.__module__.rpartition('.')[2]):08x}"
    try:
        return njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # Numba found nowhere to write its cache.
        return njit(function, nogil=True, **_OPTIONS)


@cache
def kernel_for(function: Callable[..., Any], state: type) -> Callable[..., Any]:
    """`function` as a kernel for one type of state, whose module it does not import."""
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += f"_{_sources_digest(state.__module__.rpartition('.')[2]):08x}"
    return kernel(twin)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper whose body is pasted into each caller, which spares LLVM a pass of its own."""
    return njit(function, inline="always", **_OPTIONS)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that one kernel calls in several places. It is typed once, and inlined by LLVM."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def dispatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """In a kernel, `function(state, ...)` is the named tuple's method of that name, if it has one.

    The choice is made by type, so kernels stay cacheable, as they would not if given functions.
    """

    options: Any = {"forceinline": True, **_OPTIONS}

    @overload(function, jit_options=options, strict=False)
    def choose(state: Any, *_: Any) -> Any:
        return getattr(state.instance_class, function.__name__, function)

    return function


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile writable and read-only input separately."""
    view = array.view()
    view.setflags(write=False)
    return view


def weights_argument(weights: np.ndarray | None) -> np.ndarray:
    """Kernels read an empty array as "all ones", which saves a second compilation."""
    return frozen(np.empty(0) if weights is None else weights)
