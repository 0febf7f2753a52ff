"""The one parameter checker. A rule is a tuple of alternatives, any of which may hold."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.errors import ParameterError


class Allowed(NamedTuple):
    description: str
    holds: Callable[[Any], bool]


Rules = Mapping[str, tuple[Allowed, ...]]


def _number(kind: Any, noun: str, least: float) -> Allowed:
    def holds(value: Any) -> bool:
        return isinstance(value, kind) and bool(least <= value and abs(value) < math.inf)

    return Allowed(f"{noun} of at least {least}", holds)


def integer(least: int) -> Allowed:
    return _number(numbers.Integral, "an integer", least)


def real(least: float) -> Allowed:
    return _number(numbers.Real, "a finite number", least)


def one_of(*words: str) -> Allowed:
    return Allowed(", ".join(map(repr, words)), lambda v: isinstance(v, str) and v in words)


NONE = Allowed("None", lambda value: value is None)
BOOLEAN = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Allowed("a callable", callable)
ARRAY = Allowed(
    "an array",
    lambda value: (
        not np.isscalar(value) and any(hasattr(value, a) for a in ("__len__", "shape", "__array__"))
    ),
)
VERBOSE = (BOOLEAN, integer(0), one_of("bars"))
RANDOM_STATE = (
    integer(0),
    Allowed("a numpy.random.RandomState", lambda value: isinstance(value, np.random.RandomState)),
    NONE,
)


def check_parameters(owner: str, values: Mapping[str, Any], rules: Rules) -> None:
    for name, alternatives in rules.items():
        for allowed in alternatives:
            if allowed.holds(values[name]):
                break
        else:
            wanted = " or ".join(allowed.description for allowed in alternatives)
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {wanted}. Got {values[name]!r} instead."
            )
