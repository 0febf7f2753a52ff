"""Reductions down a tall matrix, which CuPy leaves to one block for every 32 columns."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from gpu_unsup._core.device import Array

_PARTIAL_RESULTS = 2**15  # Fixed, so that the order of a sum does not depend on the card.
_LEAST_TERMS = 4  # In each of them.


def with_quick_columns(xp: ModuleType) -> ModuleType:
    """A copy of the namespace, whose `sum`, `mean`, `min` and `max` fill the card on axis 0."""
    quick = ModuleType(xp.__name__)
    vars(quick).update(vars(xp))
    total = _in_two_stages(xp.sum, xp)

    @wraps(xp.mean)
    def mean(x: Array, /, *, axis: Any = None, keepdims: bool = False) -> Array:
        if _count_strands(x, axis):
            return total(x, axis=0, keepdims=keepdims) / x.shape[0]
        return xp.mean(x, axis=axis, keepdims=keepdims)

    extremes = {name: _in_two_stages(getattr(xp, name), xp) for name in ("min", "max")}
    vars(quick).update(extremes, sum=total, mean=mean)
    return quick


def _count_strands(x: Array, axis: Any) -> int:
    """Among how many partial results to deal out the rows, or 0 if one stage will do."""
    if axis != 0 or x.ndim != 2 or not x.size:
        return 0
    strands = _PARTIAL_RESULTS // x.shape[1]
    return strands if 1 < strands <= x.shape[0] // _LEAST_TERMS else 0


def _in_two_stages(reduce: Callable[..., Array], xp: ModuleType) -> Callable[..., Array]:
    @wraps(reduce)
    def staged(x: Array, /, *, axis: Any = None, keepdims: bool = False, **options: Any) -> Array:
        if strands := _count_strands(x, axis):
            n, d = x.shape
            whole = n - n % strands
            partial = reduce(xp.reshape(x[:whole, :], (-1, strands, d)), axis=0, **options)
            x = partial if whole == n else xp.concat([partial, x[whole:, :]])
        return reduce(x, axis=axis, keepdims=keepdims, **options)

    return staged
