"""CUDA source files, and what the host reads from them: constants and kernels' parameters."""

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_MACRO = re.compile(r"^#define (\w+) ((?:.*\\\n)*.*)", re.MULTILINE)
_PARAMETER = re.compile(r"(const )?([\w ]+?)(\*)? (?:__restrict__ )?(\w+)")
_DTYPES = {
    "bool": "bool",
    "int": "int32",
    "unsigned": "uint32",
    "long long": "int64",
    "unsigned long long": "uint64",
    "float": "float32",
    "double": "float64",
}


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_pointer: bool


def read_source(path: Path, included: set[Path] | None = None) -> str:
    """The file with each quoted include pasted in once, since CuPy's cache would miss its edits."""
    included = set() if included is None else included
    if path in included:
        return ""
    included.add(path)
    return _INCLUDE.sub(
        lambda match: read_source((path.parent / match[1]).resolve(), included),
        path.read_text(encoding="utf-8"),
    )


def read_constant(source: str, name: str) -> int:
    """The value of the one `constexpr int name = literal;` in `source`."""
    (value,) = re.findall(rf"^constexpr int {name} = (\d+);", source, re.MULTILINE)
    return int(value)


class Kernel:
    """A `__global__` function in a file, or its instantiation with `T` as `element`.

    Its parameters are numbers and pointers to numbers, and it runs in blocks of `THREADS` threads.
    A macro may stand for parameters that several kernels share.
    """

    def __init__(self, path: Path, function: str, element: str | None = None) -> None:
        self.path, self.function, self.element = path, function, element
        self.name = f"{function}<{element}>" if element else function

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def source(self) -> str:
        return read_source(self.path)

    @cached_property
    def threads(self) -> int:
        return read_constant(self.source, "THREADS")

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        (declared,) = re.findall(
            rf"__global__ void[^;{{]*\s{self.function}\((.*?)\)", self.source, re.S
        )
        for name, shared in _MACRO.findall(self.source):
            declared = declared.replace(name, shared.replace("\\", ""))
        return tuple(self._parse(" ".join(text.split())) for text in declared.split(","))

    def _parse(self, declaration: str) -> Parameter:
        match = _PARAMETER.fullmatch(declaration)
        c_type = match and (self.element if match[2] == "T" else match[2])
        if match is None or c_type not in _DTYPES:
            raise TypeError(f"{self}: the launcher cannot pass `{declaration}`.")
        return Parameter(match[4], np.dtype(_DTYPES[c_type]), is_pointer=bool(match[3]))
