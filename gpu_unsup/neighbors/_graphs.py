"""Neighbour graphs in one call."""

from typing import Any

from gpu_unsup._core import parameters as allow
from gpu_unsup._core.placement import or_on_the_cpu
from gpu_unsup.neighbors._base import BaseNeighbors
from gpu_unsup.neighbors._nearest_neighbors import NearestNeighbors


@or_on_the_cpu
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str | None = None,
) -> Any:
    """Each row's `n_neighbors` nearest, as a CSR matrix of shape (n_samples, n_samples).

    Parameters
    ----------
    X : array, frame or sparse matrix, or a fitted model with the same metric
    n_neighbors : int
    mode : "connectivity" or "distance", default="connectivity"
        Whether entries are ones or distances.
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row counts among its own neighbours; "auto" is True for "connectivity".
    """
    skip_own = _skips_own("kneighbors_graph", include_self, mode)
    measure = {"metric": metric, "p": p, "metric_params": metric_params}
    model = _fitted(X, BaseNeighbors, measure, n_jobs=n_jobs, device=device)
    return model._kneighbors_graph(model._queries(None), n_neighbors, mode, skip_own=skip_own)


@or_on_the_cpu
def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str | None = None,
) -> Any:
    """The rows at most `radius` from each row; otherwise as `kneighbors_graph`."""
    skip_own = _skips_own("radius_neighbors_graph", include_self, mode)
    measure = {"metric": metric, "p": p, "metric_params": metric_params}
    model = _fitted(X, NearestNeighbors, measure, n_jobs=n_jobs, device=device)
    return model._radius_graph(model._queries(None), radius, mode, skip_own=skip_own, sort=False)


def _skips_own(owner: str, include_self: bool | str, mode: str) -> bool:
    allow.check_parameters(owner, locals(), {"include_self": (allow.BOOLEAN, allow.one_of("auto"))})
    return not (mode == "connectivity" if include_self == "auto" else include_self)


def _fitted(X: Any, kind: type, measure: dict[str, Any], **options: Any) -> Any:
    if isinstance(X, kind):
        for name, value in measure.items():
            if value != getattr(X, name):
                raise ValueError(
                    f"Got {value!r} for {name}, while the estimator has {getattr(X, name)!r}. Pass "
                    "the estimator's value, or the rows themselves."
                )
        return X
    model = NearestNeighbors(n_neighbors=None, radius=None, **measure, **options)
    with model._fitting(X) as table:
        model._keep(table, copies=False)
    return model
