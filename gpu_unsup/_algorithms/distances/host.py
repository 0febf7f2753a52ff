"""Distances under SciPy's other metrics and under callables, which only the host can compute."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, product, starmap
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist, pdist, squareform

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import CPU, Array
from gpu_unsup._core.errors import ParameterError
from gpu_unsup._core.matrix import map_arrays
from gpu_unsup._core.metric import CHEBYSHEV, CORRELATION, TUNED, Metric
from gpu_unsup._core.pool import for_each
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.rows import Rows

_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_NUMERIC = ("braycurtis", "canberra", "chebyshev", "correlation", "hamming", "jensenshannon")
_NAMES = (*TUNED, *_BOOLEAN, *_NUMERIC, "mahalanobis", "matching", "minkowski", "seuclidean")
_PATCH = 256  # The side of a thread's square of distances, which stays in cache to be mirrored


class HostDistances:
    def __init__(self, queries: Rows, rows: Rows | None, metric: Metric) -> None:
        if not callable(metric.name) and metric.name not in _NAMES:
            raise ParameterError(
                f"Unknown metric {metric.name!r}. Use one of {', '.join(sorted(_NAMES))}, "
                "'precomputed' or a callable."
            )
        self._device, self._is_square, self._metric = queries.device, rows is None, metric
        self._queries = _on_host(queries, metric)
        self._rows = _on_host(rows, metric) if rows else self._queries
        if callable(metric.name):
            self._function = partial(metric.name, **metric.params)
        else:
            name = "cityblock" if metric.name == "manhattan" else metric.name
            self._options = {"metric": name, **fitted_metric(metric, rows or queries).params}
            _check_options(self._rows[:1], self._options)

    def block(self, start: int, stop: int) -> Array:
        distances = self._between(start, stop)
        if self._is_square:
            np.fill_diagonal(distances[:, start:], 0)
        if self._metric.name == "braycurtis":  # Two rows of zeros are equal.
            distances[np.isnan(distances)] = 0
        elif self._metric != CHEBYSHEV and np.isnan(distances).any():
            query, row = np.argwhere(np.isnan(distances))[0]
            raise ValueError(
                f"The metric {self._metric.name!r} gives NaN between rows {start + query} and "
                f"{row}. Drop the rows or columns for which it is undefined, such as constant ones."
            )
        return self._device.put(distances)

    def whole(self, dtype: Any) -> Array:
        """All that the metric gives, with any NaN, and a callable's own diagonal."""
        distances = self._between(0, len(self._queries))
        if self._is_square and callable(self._metric.name):
            np.fill_diagonal(distances, [self._function(row, row) for row in self._rows])
        return self._device.xp.astype(self._device.put(distances), dtype, copy=False)

    def _between(self, start: int, stop: int) -> np.ndarray:
        queries, rows = self._queries[start:stop], self._rows
        is_symmetric = self._is_square and len(queries) == len(rows)
        if self._metric == CHEBYSHEV:
            return distances_to_all(Rows(queries, CPU, 0.0), rows, "chebyshev")
        if not callable(self._metric.name):
            return _by_scipy(queries, rows, is_symmetric, self._options)
        if is_symmetric:
            return squareform(_call(self._function, combinations(rows, 2)))
        return _call(self._function, product(queries, rows)).reshape(len(queries), len(rows))


def _by_scipy(
    queries: np.ndarray, rows: np.ndarray, is_symmetric: bool, options: dict[str, Any]
) -> np.ndarray:
    """In patches on the pool, since SciPy releases the GIL."""
    (m, n), out = (len(queries), len(rows)), np.empty((len(queries), len(rows)))

    def fill(start: int, stop: int, first: int, last: int) -> None:
        if is_symmetric and start == first:
            out[start:stop, first:last] = squareform(pdist(rows[first:last], **options))
            return
        out[start:stop, first:last] = patch = cdist(
            queries[start:stop], rows[first:last], **options
        )
        if is_symmetric:
            out[first:last, start:stop] = patch.T

    height, width = (_PATCH**2 // min(other, _PATCH) for other in (n, m))
    patches = product(row_blocks(m, height), row_blocks(n, width))
    for_each(
        fill, [(*down, *across) for down, across in patches if not is_symmetric or down <= across]
    )
    return out


def _check_options(row: np.ndarray, options: dict[str, Any]) -> None:
    try:
        cdist(row, row, **options)
    except TypeError as error:  # SciPy's message is a page of its compiled signatures.
        given = sorted(options.keys() - {"metric"})
        raise ParameterError(
            f"The metric {options['metric']!r} does not take the parameters {given} as given."
        ) from error


def _call(function: Callable[..., float], pairs: Any) -> np.ndarray:
    return np.fromiter(starmap(function, pairs), np.float64)


def _on_host(rows: Rows, metric: Metric) -> Any:
    """A matrix for SciPy; for a callable, a list of copied rows, sparse ones of shape (1, d)."""
    if callable(metric.name):
        values = map_arrays(lambda array: np.array(rows.device.read(array)), rows.values)
        return list(csr_matrix(values[:3], rows.shape) if rows.is_sparse else values)
    values = rows.device.read(densified(rows, f"The {metric.name} distance").values)
    if metric == CORRELATION:  # Or its mean's rounding could give a constant row a direction.
        return np.subtract(values, values[:, :1], dtype=np.float64)
    return values != 0 if metric.name in _BOOLEAN else values.astype(np.float64, copy=False)


def fitted_metric(metric: Metric, rows: Rows) -> Metric:
    """With the parameters that SciPy would otherwise estimate anew from each block of rows."""
    if metric.name == "seuclidean" and metric.params.get("V") is None:
        estimated = {"V": _on_host(rows, metric).var(axis=0, ddof=1)}
    elif metric.name == "mahalanobis" and metric.params.get("VI") is None:
        estimated = {"VI": _inverse_covariance(_on_host(rows, metric))}
    else:
        return metric
    return Metric(metric.name, {**metric.params, **estimated})


def _inverse_covariance(rows: np.ndarray) -> np.ndarray:
    n, d = rows.shape
    if n > d and np.ptp(rows, axis=0).all():
        covariance = np.atleast_2d(np.cov(rows.T))
        spreads = np.sqrt(covariance.diagonal())
        units = np.outer(spreads, spreads)
        if np.linalg.matrix_rank(covariance / units, hermitian=True) == d:
            return np.linalg.inv(covariance / units) / units
    raise ValueError(
        f"The Mahalanobis distance needs the inverse covariance, but that of these {n:,} rows and "
        f"{d:,} columns is singular. Drop columns that are constant or follow from others, reduce "
        "them with PCA, or give VI."
    )
