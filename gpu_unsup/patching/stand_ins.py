"""The stand-ins, each made on first use. Pickles find them here, with or without a patch."""

from importlib import import_module
from typing import Any

from gpu_unsup.patching._estimators import class_for
from gpu_unsup.patching._fallback import function_for
from gpu_unsup.patching._modules import HOMES


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    original = getattr(import_module(HOMES[name]), name)
    stand_in: Any = class_for(original) if isinstance(original, type) else function_for(original)
    stand_in.__module__ = __name__
    return globals().setdefault(name, stand_in)  # Two threads must end up with one class.
