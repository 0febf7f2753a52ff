"""What a `metric` parameter means."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import ParameterError

# Those that the tiles compute. Kernels know each by its position here.
TUNED = ("euclidean", "sqeuclidean", "cosine", "haversine", "manhattan")
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_MINKOWSKI = {1: "manhattan", 2: "euclidean"}

RULE = (allow.Allowed("the name of a metric", lambda value: isinstance(value, str)), allow.CALLABLE)


class Metric(NamedTuple):
    """`name` is one of `TUNED`, "precomputed", another of SciPy's names, or a callable."""

    name: Any
    params: Mapping[str, Any]

    @property
    def is_tuned(self) -> bool:
        return self.name in TUNED and not self.params

    @property
    def is_precomputed(self) -> bool:
        return self.name == "precomputed"


def resolve_metric(
    metric: Any, params: Mapping[str, Any] | None = None, p: float | None = None
) -> Metric:
    """Give each distance one name. `p` is Minkowski's, unless `params` has its own."""
    params = dict(params or {})
    if not isinstance(metric, str):
        return Metric(metric, params)
    if params.get("w", 0) is None:
        del params["w"]
    name = _ALIASES.get(metric, metric)
    if name == "minkowski":
        power = params.setdefault("p", 2 if p is None else p)
        if not power > 0:
            raise ParameterError(f"Minkowski's p must be above 0. Got {power!r} instead.")
        if len(params) == 1 and (power in _MINKOWSKI or power == math.inf):
            return Metric(_MINKOWSKI.get(power, "chebyshev"), {})
    return Metric(name, params)
