"""Distances between all pairs of rows, and to the closest row."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpu_unsup._algorithms.distances.blocks import check_precomputed
from gpu_unsup._algorithms.distances.pairwise import closest_rows, distance_matrix
from gpu_unsup._core import jobs
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.intake import Table, take_in
from gpu_unsup._core.metric import RULE, Metric, resolve_metric
from gpu_unsup._core.placement import or_on_the_cpu
from gpu_unsup.kernels.placing import placed
from gpu_unsup.kernels.rows import Rows

_HINTS = ("n_jobs", "working_memory", "X_norm_squared", "Y_norm_squared")
_RULES: allow.Rules = {"ensure_all_finite": (allow.BOOLEAN, allow.one_of("allow-nan"))}
_ARGMIN_RULES: allow.Rules = {
    "axis": (allow.Allowed("0 or 1", lambda value: value in (0, 1)),),
    "metric_kwargs": (allow.Allowed("a dict", lambda value: isinstance(value, dict)), allow.NONE),
}


@or_on_the_cpu
def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    device: str | None = None,
    **kwds: Any,
) -> Any:
    """The distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples_X, n_features)
    Y : array, frame or sparse matrix of shape (n_samples_Y, n_features), default=None
        None means `X`.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "cosine", "correlation", "haversine" and "manhattan" run on
        either device. SciPy's other metrics, and a function of two rows, run on the host.
        With "precomputed", `X` is checked and returned.
    n_jobs : int, default=None
        Caps the threads on the CPU. None means every usable core.
    ensure_all_finite : bool or "allow-nan", default=True
        Has no effect: NaN and infinity are always refused.
    device : "auto", "cpu", "cuda", "cuda:N" or None, default=None
        None means the environment variable GPU_UNSUP_DEVICE, or else "auto".
    **kwds
        The metric's parameters.

    Returns
    -------
    array of shape (n_samples_X, n_samples_Y)
        Float32 if both inputs are.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]], [[0, 0], [3, 0]])
    array([[0., 3.],
           [5., 4.]])
    """
    allow.check_parameters("pairwise_distances", locals(), {**_RULES, "n_jobs": jobs.RULE})
    resolved, first = metric_from("pairwise_distances", metric, kwds), take_in(X)
    second = first if Y is None or Y is X else take_in(Y, "Y")
    with jobs.limited_to(n_jobs), _both_placed(first, second, resolved, device) as (queries, rows):
        dtype = np.promote_types(first.dtype, second.dtype)
        if resolved.is_precomputed:
            check_precomputed(queries, rows.shape[0])
            return first.recipient.deliver(queries.values, queries.device, first.dtype)
        others, wanted = None if rows is queries else rows, getattr(rows.device.xp, dtype.name)
        distances = distance_matrix(queries, others, resolved, wanted)
        return first.recipient.deliver(distances, queries.device)


@or_on_the_cpu
def pairwise_distances_argmin_min(
    X: Any,
    Y: Any,
    *,
    axis: int = 1,
    metric: Any = "euclidean",
    metric_kwargs: dict[str, Any] | None = None,
    device: str | None = None,
) -> tuple[Any, Any]:
    """For each row of `X`, the closest row of `Y` and its distance, with no matrix of them all.

    Parameters
    ----------
    X, Y, metric, device
        As in `pairwise_distances`.
    axis : 0 or 1, default=1
        With 0, `X` and `Y` change places.
    metric_kwargs : dict, default=None
        The metric's parameters.

    Returns
    -------
    argmin : int64 array of shape (n_samples_X,)
        Ties go to the lowest index.
    distances : array of shape (n_samples_X,)

    Examples
    --------
    >>> pairwise_distances_argmin_min([[0], [9]], [[10], [2]])
    (array([1, 0]), array([2., 1.]))
    """
    allow.check_parameters("pairwise_distances_argmin_min", locals(), _ARGMIN_RULES)
    resolved = metric_from("pairwise_distances_argmin_min", metric, metric_kwargs or {})
    if resolved.is_precomputed and axis == 0:
        raise ParameterError("Precomputed distances are searched along axis=1. Transpose X.")
    first, second = take_in(X), take_in(Y, "Y")
    with _both_placed(first, second, resolved, device) as (queries, rows):
        closest, least = closest_rows(*((queries, rows) if axis else (rows, queries)), resolved)
        deliver, dtype = first.recipient.deliver, np.promote_types(first.dtype, second.dtype)
        return deliver(closest, rows.device), deliver(least, rows.device, dtype)


def pairwise_distances_argmin(
    X: Any,
    Y: Any,
    *,
    axis: int = 1,
    metric: Any = "euclidean",
    metric_kwargs: dict[str, Any] | None = None,
    device: str | None = None,
) -> Any:
    """The first result of `pairwise_distances_argmin_min`, which describes the parameters."""
    return pairwise_distances_argmin_min(
        X, Y, axis=axis, metric=metric, metric_kwargs=metric_kwargs, device=device
    )[0]


def metric_from(owner: str, metric: Any, keywords: Mapping[str, Any]) -> Metric:
    """The metric that a function's keywords describe, less those that are only hints."""
    allow.check_parameters(owner, {"metric": metric}, {"metric": RULE})
    params = {name: value for name, value in keywords.items() if name not in _HINTS}
    if metric in ("euclidean", "l2") and params.pop("squared", False):
        metric = "sqeuclidean"
    return resolve_metric(metric, params)


@contextmanager
def _both_placed(
    first: Table, second: Table, metric: Metric, option: str | None
) -> Iterator[tuple[Rows, Rows]]:
    if first.shape[1] != second.shape[1] and not metric.is_precomputed:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X has {first.shape[1]} columns and Y "
            f"has {second.shape[1]}. Both must have the same columns."
        )
    work = second.shape[0] if metric.is_tuned else 0
    with placed(first, option, operations_per_value=work, family="distances") as queries:
        if second is first:
            yield queries, queries
            return
        with placed(
            second, queries.device.name, operations_per_value=0, family="distances", name="Y"
        ) as rows:
            yield queries, rows
