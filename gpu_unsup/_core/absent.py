"""Saying where to get a scikit-learn name that this library lacks."""

import sys
from collections.abc import Iterator
from importlib import import_module
from opcode import opname
from types import FrameType
from typing import NoReturn

_IMPORT = "IMPORT_FROM"


def is_spelled_out(asker: FrameType) -> bool:
    """Whether `asker` is running `from a import b` or `a.b`, and not `hasattr`, pickle or such."""
    return _instruction(asker) in (_IMPORT, "LOAD_ATTR", "LOAD_METHOD")


def explain_absent_names(package: str) -> None:
    """Make `package` answer through `absent`. Type checkers do not see it, so still catch typos."""

    def __getattr__(name: str) -> NoReturn:
        raise absent(package, name, sys._getframe(1))

    vars(sys.modules[package])["__getattr__"] = __getattr__


def absent(package: str, name: str, asker: FrameType) -> Exception:
    """The error for a `name` that `package` does not have."""
    message = f"module {package!r} has no attribute {name!r}"
    # The search imports much of scikit-learn, which a mere probe must not pay for.
    if name.startswith("_") or not is_spelled_out(asker):
        return AttributeError(message)
    home = next(_homes(package, name), None)
    if home is None:
        return AttributeError(message)
    message = f"{package} has no {name}. Get it with: from {home} import {name}"
    # An import statement would replace an AttributeError's message with its own.
    return ImportError(message) if _instruction(asker) == _IMPORT else AttributeError(message)


def _instruction(frame: FrameType) -> str:
    code, place = frame.f_code.co_code, frame.f_lasti
    while opname[code[place]] == "CACHE":  # Where Python 3.12 points, in code that has run often.
        place -= 2
    return opname[code[place]]


def _homes(package: str, name: str) -> Iterator[str]:
    root, _, family = package.partition(".")
    if name in import_module(root).__all__:
        yield root
    if name in ("AlignedUMAP", "ParametricUMAP"):
        yield "umap"
    import sklearn

    if name in sklearn.__all__ and f"{package}.{name}" not in sys.modules:
        yield "sklearn"
    for part in (family, *sklearn.__all__):
        if name in getattr(getattr(sklearn, part, None), "__all__", ()):
            yield f"sklearn.{part}"
    # These list no names of their own.
    for home in ("sklearn.base", "sklearn.metrics.pairwise", "sklearn.feature_extraction.text"):
        if getattr(getattr(import_module(home), name, None), "__module__", None) == home:
            yield home
