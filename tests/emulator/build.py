"""Compiling CUDA sources for the host with g++, through a disk cache."""

import ctypes
import hashlib
import os
import platform
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("GPU_UNSUP_EMULATOR_CACHE", HERE.parents[1] / "build" / "emulator"))

_COMMON = ["-std=c++17", "-shared", "-fPIC", "-march=native", "-fno-strict-aliasing", f"-I{HERE}"]
# Fibers jump between stacks, which hardened builds take for an attack.
_SCHEDULER = ["-O3", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
_KERNEL = [
    "-O1",
    "-fsanitize=bounds,alignment,signed-integer-overflow,shift,integer-divide-by-zero",
    "-fsanitize-undefined-trap-on-error",
]


class EmulationError(RuntimeError):
    """A kernel did something that CUDA leaves undefined."""


@cache
def _toolchain():
    """Everything besides its source and flags that a cached library depends on."""
    compiler = subprocess.check_output(["g++", "-march=native", "-Q", "--help=target"], text=True)
    version = subprocess.check_output(["g++", "--version"], text=True)
    files = sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp")])
    return "".join([platform.platform(), compiler, version, *(path.read_text() for path in files)])


def _build(source, flags):
    key = hashlib.sha256(repr((source, _COMMON, flags, _toolchain())).encode()).hexdigest()
    library = CACHE / f"{key[:24]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}")  # Test workers may race.
        command = ["g++", *_COMMON, *flags, "-xc++", "-", "-o", str(unfinished)]
        result = subprocess.run(command, input=source, text=True, capture_output=True)
        if result.returncode:
            raise RuntimeError(f"g++ failed:\n{result.stderr}")
        unfinished.replace(library)
    return str(library)


@cache
def scheduler():
    source = '#include "scheduler.cpp"\n#include "tensor_core.cpp"\n'
    # PyDLL keeps the GIL, and so runs one launch at a time.
    library = ctypes.PyDLL(_build(source, _SCHEDULER), ctypes.RTLD_GLOBAL)
    integer, pointer = ctypes.c_int, ctypes.c_void_p
    library.launch.restype = ctypes.c_char_p
    library.launch.argtypes = [pointer, integer, integer, ctypes.c_size_t, integer, integer]
    library.launch.argtypes += [pointer] * 3
    return library


def _for_the_host(source):
    """Rewrite the declarations of shared memory, the one thing that a macro cannot."""
    source = re.sub(
        r"extern __shared__ (\w+) (\w+)\[\];", r"\1* \2 = (\1*)emulator::dynamic_shared();", source
    )
    return re.sub(
        r"__shared__ ([^;\[]*?(\w+)(?:\[[^;]*)?);",
        r"struct \2_box { \1; }; static char \2_site; "
        r"auto& \2 = ((\2_box*)emulator::static_shared(&\2_site, sizeof(\2_box)))->\2;",
        source,
    )


class _Parameter(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_char),
        ("bytes", ctypes.c_int8),
        ("is_pointer", ctypes.c_bool),
        ("is_writable", ctypes.c_bool),
    )


class HostKernel:
    """One kernel, built for the host. `signature` is the compiler's own account of it."""

    def __init__(self, source, name):
        self._name, self._launch = name, scheduler().launch
        text = f'#include "cuda.h"\n#line 1\n{_for_the_host(source)}\nEXPORT_KERNEL({name})\n'
        self._library = ctypes.CDLL(_build(text, _KERNEL))
        self._parameters = (_Parameter * 64)()
        described = self._parameters[: self._library.describe_kernel(self._parameters)]
        self.signature = [
            (np.dtype(f"{p.kind.decode()}{p.bytes}"), p.is_pointer) for p in described
        ]
        self._writable = [i for i, p in enumerate(described) if p.is_writable]

    def __call__(self, blocks, threads, arguments, shared_bytes, order):
        arrays = [None if argument is None else np.asarray(argument) for argument in arguments]
        self._refuse_aliases(arrays)
        count = len(arrays)
        addresses = (ctypes.c_void_p * count)(*[a if a is None else a.ctypes.data for a in arrays])
        sizes = (ctypes.c_size_t * count)(*[0 if a is None else a.nbytes for a in arrays])
        configuration = blocks, threads, shared_bytes, order, count, self._parameters
        failure = self._launch(self._library.run_thread, *configuration, addresses, sizes)
        if failure:
            raise EmulationError(f"{self._name}: {failure.decode()}")

    def _refuse_aliases(self, arrays):
        """Each argument gets a fenced copy of its own, so overlap would go unmodelled."""
        given = {i: array for i, array in enumerate(arrays) if array is not None and array.ndim}
        for i in given.keys() & self._writable:
            if any(i != j and np.may_share_memory(given[i], given[j]) for j in given):
                raise EmulationError(f"{self._name}: output {i} overlaps another argument")


host_kernel = cache(HostKernel)
