"""How CPU bodies are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

# Kernels allocate nothing, so they do without reference counts (`_nrt`), which would cost an
# atomic operation per array per call, and a third of the compile time.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

# Numba's cache misses edits to helpers in other files, so entries are named after all of them.
_SOURCES_DIGEST = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, for calls from Python that release the GIL."""
    function.__qualname__ += f"_{_SOURCES_DIGEST:08x}"
    try:
        return njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # Numba found nowhere to write its cache.
        return njit(function, nogil=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper whose body is pasted into each caller, which spares LLVM a pass of its own."""
    return njit(function, inline="always", **_OPTIONS)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that one kernel calls in several places. It is typed once, and inlined by LLVM."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile writable and read-only input separately."""
    view = array.view()
    view.setflags(write=False)
    return view


def weights_argument(weights: np.ndarray | None) -> np.ndarray:
    """Kernels read an empty array as "all ones", which saves a second compilation."""
    return frozen(np.empty(0) if weights is None else weights)
