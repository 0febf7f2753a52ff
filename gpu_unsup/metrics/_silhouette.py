"""The silhouette: how much closer each row is to its own cluster than to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpu_unsup._algorithms.distances.blocks import check_precomputed_shape
from gpu_unsup._algorithms.distances.silhouette import SQUARED, silhouettes
from gpu_unsup._algorithms.distances.tuned import as_float64
from gpu_unsup._core import parameters as allow
from gpu_unsup._core.blocks import blocks_within_budget
from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.intake import Table, take_in
from gpu_unsup._core.labels import check_scorable, take_in_labels
from gpu_unsup._core.metric import Metric
from gpu_unsup._core.placement import or_on_the_cpu
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.placing import placed
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.take import take_rows
from gpu_unsup.metrics._pairwise import metric_from

_RULES: allow.Rules = {
    "sample_size": (allow.integer(1), allow.NONE),
    "random_state": allow.RANDOM_STATE,
}
_FEW_OPERATIONS = 2**12  # Float64 then costs nothing.
_USUAL_CLUSTERS = 10  # Only for judging whether a GPU repays the copy.


@or_on_the_cpu
def silhouette_samples(
    X: Any, labels: Any, *, metric: Any = "euclidean", device: str | None = None, **kwds: Any
) -> Any:
    """Each row's silhouette, (b - a) / max(a, b), between -1 and 1. Higher is better.

    a is the mean distance to the other rows of its cluster, and b that to the rows of the nearest
    other cluster. A row that is alone in its cluster gets 0. No matrix of distances is stored.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
        With ``metric="precomputed"``, distances of shape (n_samples, n_samples).
    labels : array, list or series of shape (n_samples,)
        Any integers or strings, with 2 to n_samples - 1 distinct values. -1 is a cluster like any
        other, so leave out DBSCAN's noise first.
    metric, device, **kwds
        As in `pairwise_distances`.

    Returns
    -------
    array of shape (n_samples,)

    Examples
    --------
    >>> silhouette_samples([[0], [1], [4], [6]], ["low", "low", "high", "high"]).round(2)
    array([0.8 , 0.75, 0.43, 0.64])
    """
    table, resolved = take_in(X), metric_from("silhouette_samples", metric, kwds)
    with _scored(table, labels, resolved, device, None) as (scores, place):
        return table.recipient.deliver(scores, place, table.dtype)


@or_on_the_cpu
def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    device: str | None = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`.

    Parameters
    ----------
    X, labels, metric, device, **kwds
        As in `silhouette_samples`.
    sample_size : int, default=None
        Score only this many random rows, among themselves.
    random_state : int, RandomState or None, default=None
        Draws them, as scikit-learn does.

    Examples
    --------
    >>> round(silhouette_score([[0], [1], [4], [6]], [0, 0, 1, 1]), 4)
    0.6537
    """
    allow.check_parameters("silhouette_score", locals(), _RULES)
    table, resolved, sample = take_in(X), metric_from("silhouette_score", metric, kwds), None
    if sample_size is not None:
        sample = check_random_state(random_state).permutation(table.shape[0])[:sample_size]
    with _scored(table, labels, resolved, device, sample) as (scores, place):
        return float(place.read(place.xp.mean(scores)))


@contextmanager
def _scored(
    table: Table, labels: Any, metric: Metric, option: str | None, sample: np.ndarray | None
) -> Iterator[tuple[Array, Device]]:
    n = table.shape[0]
    m = n if sample is None else len(sample)
    work = metric.is_tuned * m / n * (_USUAL_CLUSTERS if metric.name in SQUARED else m)
    with placed(table, option, operations_per_value=work, family="silhouette") as rows:
        device, numbered = rows.device, take_in_labels(labels, rows.device, n_rows=n)
        if metric.is_precomputed:
            rows = _with_zeros(rows) if rows.is_sparse else rows
            check_precomputed_shape(rows, n)
        if sample is not None:
            chosen = device.put(sample.astype(np.int64))
            numbered = take_in_labels(device.xp.take(numbered.codes, chosen), device)
            rows = _square_of(rows, chosen) if metric.is_precomputed else take_rows(rows, chosen)
        check_scorable(numbered)
        if metric.is_precomputed:
            _check_diagonal(rows, table.dtype)
        elif m * m * rows.shape[1] <= _FEW_OPERATIONS:
            rows = as_float64(rows)
        yield silhouettes(rows, numbered, metric), device


def _with_zeros(sparse: Rows) -> Rows:
    """Absent distances are 0. Rows at 0 are equal, which tells these from a neighbour graph."""
    distances, xp = densified(sparse, "The silhouette"), sparse.device.xp
    check_precomputed_shape(distances, distances.shape[0])
    totals = xp.sum(distances.values, axis=1, dtype=xp.float64)
    of_twins = xp.take(totals, xp.argmin(distances.values, axis=1))
    if sparse.device.read(xp.any(xp.abs(totals - of_twins) > 1e-3 * xp.abs(totals))):
        raise ValueError(
            "The sparse matrix leaves out distances that cannot be 0, as a neighbour graph does. "
            "The silhouette needs them all: pass the rows themselves, and name their metric."
        )
    return distances


def _square_of(distances: Rows, chosen: Array) -> Rows:
    device, xp, m = distances.device, distances.device.xp, chosen.shape[0]
    square = device.empty((m, m), distances.dtype)
    for start, stop in blocks_within_budget(m, 16 * distances.shape[1], 2**24):
        lines = xp.take(distances.values, chosen[start:stop], axis=0)
        square[start:stop, :] = xp.take(lines, chosen, axis=1)
    return replace(distances, values=square)


def _check_diagonal(distances: Rows, dtype: np.dtype) -> None:
    xp = distances.device.xp
    diagonal = xp.reshape(distances.values, (-1,))[:: distances.shape[0] + 1]
    if distances.device.read(xp.max(diagonal)) > 100 * np.finfo(dtype).eps:
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. If it "
            "holds distances and not similarities, use np.fill_diagonal(X, 0)."
        )
