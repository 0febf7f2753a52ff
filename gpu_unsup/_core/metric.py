"""What a `metric` parameter means."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import ParameterError, warn

# Those that the tiles compute. Kernels know each by its position here.
TUNED = ("euclidean", "sqeuclidean", "cosine", "haversine", "manhattan")
_ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
_MINKOWSKI: dict[Any, str] = {1: "manhattan", 2: "euclidean"}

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


CHEBYSHEV, CORRELATION, COSINE = (Metric(n, {}) for n in ("chebyshev", "correlation", "cosine"))


def resolve_metric(
    metric: Any, params: Mapping[str, Any] | None = None, p: float | None = None
) -> Metric:
    """Give each distance one name. `p` is Minkowski's, unless `params` has its own."""
    params = dict(params or {})
    if p is not None and "p" in params:
        message = "Parameter p is found in metric_params, so the estimator's own is ignored."
        warn(message, SyntaxWarning)
    if metric == "pyfunc" and callable(params.get("func")):
        metric = params.pop("func")
    if not isinstance(metric, str):
        return Metric(metric, params)
    if params.get("w", 0) is None:
        del params["w"]
    name = _ALIASES.get(metric, metric)
    if name == "mahalanobis" and "V" in params:  # SciPy takes only the inverse.
        params.setdefault("VI", np.linalg.inv(params.pop("V")))
    if name == "minkowski":
        power = params.setdefault("p", 2 if p is None else p)
        if not (isinstance(power, numbers.Real) and float(power) > 0):
            raise ParameterError(f"Minkowski's p must be above 0. Got {power!r} instead.")
        if len(params) == 1 and (power in _MINKOWSKI or power == math.inf):
            return Metric(_MINKOWSKI.get(power, "chebyshev"), {})
    return Metric(name, params)
