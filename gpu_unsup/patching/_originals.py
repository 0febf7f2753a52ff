"""What can be read off an original class."""

import dis
import inspect
from functools import cache
from typing import Any

from sklearn.base import BaseEstimator


def working_methods(original: type) -> list[str]:
    """The public methods, but for those that only configure."""
    return [
        name
        for name, _ in inspect.getmembers(original, inspect.isfunction)
        if not name.startswith(("_", "set_")) and not hasattr(BaseEstimator, name)
    ]


@cache
def defaults(original: type) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(original).parameters.items()}


def changed_parameters(model: Any, original: type) -> dict[str, Any]:
    """Those not at their defaults. The rest need not even be known to this library."""
    values = {name: getattr(model, name) for name in defaults(original)}
    return {k: v for k, v in values.items() if not _is_same(v, defaults(original)[k])}


def _is_same(value: Any, default: Any) -> bool:
    is_plain = type(value) is type(default) and isinstance(value, str | int | float)
    return value is default or (is_plain and value == default)


@cache
def fitted_state(original: type) -> frozenset[str]:
    """The attributes, private ones too, that the original's own methods assign."""
    family = original.__module__.split(".")[:2]
    assigned = {
        step.argval
        for base in original.__mro__
        if base.__module__.split(".")[:2] == family
        for name, member in vars(base).items()
        if inspect.isfunction(member) and name != "__init__"
        for step in dis.get_instructions(inspect.unwrap(member))
        if step.opname == "STORE_ATTR"
    }
    return frozenset(name for name in assigned if name.startswith("_") or name.endswith("_"))
