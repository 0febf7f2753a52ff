"""Distances under the tuned metrics, between dense or CSR rows, on their device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpu_unsup._algorithms.distances.budget import query_blocks
from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.csr import csr_distances
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.distances import csr_pairs, distances_between, distances_to_all
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import space_of
from gpu_unsup.kernels.unit import unit_rows
from gpu_unsup.kernels.widening import widened

FROM_SQUARED = {
    "euclidean": lambda xp, squared: xp.sqrt(squared),
    "sqeuclidean": lambda xp, squared: squared,
    "cosine": lambda xp, squared: xp.minimum(squared / 2, 2.0),
    "haversine": lambda xp, squared: 2 * xp.asin(xp.minimum(xp.sqrt(squared) / 2, 1.0)),
}


def as_float64(rows: Rows) -> Rows:
    if not rows.is_sparse:
        return rows.widened()
    data = widened(rows.values.data, rows.device)
    return replace(rows, values=rows.values._replace(data=data))


def _as_csr(rows: Rows) -> Rows:
    if rows.is_sparse:
        return rows
    (n, d), xp, handle = rows.shape, rows.device.xp, rows.device.handle
    indices = xp.tile(xp.arange(d, dtype=xp.int32, device=handle), (n,))
    indptr = d * xp.arange(n + 1, dtype=xp.int64, device=handle)
    return replace(rows, values=Csr(xp.reshape(rows.values, (-1,)), indices, indptr, (n, d)))


def points_of(rows: Rows, metric: str, *, wide: bool = False) -> tuple[Rows, Array | None]:
    """What primitives measure, and which rows are blank, as in `Space`. Blank rows stay zeros.

    If `wide`, the points are float64.
    """
    device, xp = rows.device, rows.device.xp
    if metric == "cosine":
        unit, lengths = unit_rows(rows, xp.float64 if wide or rows.is_sparse else rows.dtype)
        blank = lengths == 0
        return unit, blank if device.read(xp.any(blank)) else None
    if metric == "haversine":
        return space_of(densified(rows, "The haversine distance"), metric).rows, None
    return as_float64(rows).unweighted() if wide else rows.unweighted(), None


def centred(rows: Rows) -> Rows | None:
    """Float64 rows of mean 0, whose cosine distances are these rows' correlation distances.

    None for sparse rows, or if one is constant, and so has no such distance. The host waits.
    """
    if rows.is_sparse:
        return None
    xp, values = rows.device.xp, rows.widened().values
    ranges = xp.max(values, axis=1, keepdims=True) - xp.min(values, axis=1, keepdims=True)
    if not rows.device.read(xp.all(ranges > 0)):
        return None
    values = values - values[:, :1]  # Far from the origin, a mean's rounding would show.
    values /= ranges  # So that no length underflows, and multiples of a row tie with it.
    values -= xp.mean(values, axis=1, keepdims=True)
    return Rows(values, rows.device, 1.0)


def alike(queries: Rows, rows: Rows) -> tuple[Rows, Rows]:
    """Both in one dtype, and with a magnitude that covers both."""
    if rows.dtype != queries.dtype:
        queries, rows = as_float64(queries), as_float64(rows)
    magnitude = max(queries.magnitude, rows.magnitude)
    return replace(queries, magnitude=magnitude), replace(rows, magnitude=magnitude)


class _MixedPairs:
    """As `CsrPairs`, with one side dense. That side acts as k-means' centres do."""

    def __init__(self, queries: Rows, rows: Rows, metric: str) -> None:
        self._queries, self._n_rows, self._report = queries, rows.shape[0], FROM_SQUARED[metric]
        self._distances = csr_distances(queries if queries.is_sparse else rows)
        if queries.is_sparse:
            self._distances.meet(rows.values)

    def block(self, start: int, stop: int, dtype: Any) -> Array:
        device, xp = self._queries.device, self._queries.device.xp
        if self._queries.is_sparse:
            squared = self._distances.block(start, stop).T
        else:
            self._distances.meet(self._queries.values[start:stop, :])
            squared = self._distances.block(0, self._n_rows)
        distances = device.empty(squared.shape, dtype)  # C-contiguous, as the transpose is not.
        distances[...] = xp.astype(self._report(xp, squared), dtype, copy=False)
        return distances


class TunedDistances:
    def __init__(self, queries: Rows, rows: Rows | None, metric: Metric) -> None:
        self._metric, self._is_square = metric.name, rows is None
        sides: Sequence[Rows] = alike(queries, rows) if rows else [queries]
        n_sparse = 0 if metric.name == "haversine" else sum(side.is_sparse for side in sides)
        self._is_mixed = 0 < n_sparse < len(sides) and metric.name in FROM_SQUARED
        if n_sparse and not self._is_mixed:
            sides = [_as_csr(side) for side in sides]
        points = [points_of(side, metric.name, wide=n_sparse > 0) for side in sides]
        (self._queries, self._blank_queries), (self._rows, self._blank_rows) = points[0], points[-1]
        pairs = _MixedPairs if self._is_mixed else csr_pairs
        self._pairs = pairs(self._queries, self._rows, metric.name) if n_sparse else None
        self._has_blanks = any(blank is not None for _, blank in points)

    def whole(self, dtype: Any) -> Array:
        """Every distance as `dtype`, with no temporary of that size."""
        device, m, n = self._rows.device, self._queries.shape[0], self._rows.shape[0]
        if not (self._has_blanks or self._is_mixed):
            if self._pairs:
                return self._pairs.block(0, m, dtype)
            if self._rows.dtype == dtype:
                return distances_between(self._queries, self._rows.values, self._metric)
        matrix = device.empty((m, n), dtype)
        for start, stop in query_blocks(self._queries, n, bytes_per_pair=4):
            matrix[start:stop, :] = device.xp.astype(self.block(start, stop), dtype, copy=False)
        return matrix

    def block(self, start: int, stop: int) -> Array:
        distances = self._measure(start, stop)
        return self._with_blanks(distances, start, stop) if self._has_blanks else distances

    def _measure(self, start: int, stop: int) -> Array:
        queries = self._queries
        if self._pairs:
            return self._pairs.block(start, stop, self._rows.dtype)
        if stop - start < queries.shape[0]:  # The whole keeps its identity, and so symmetry.
            queries = queries.between(start, stop)
        return distances_to_all(queries, self._rows.values, self._metric)

    def _with_blanks(self, distances: Array, start: int, stop: int) -> Array:
        """A row of zeros has no direction, and is at 1 from every row but itself."""
        xp, handle = self._rows.device.xp, self._rows.device.handle
        if self._blank_queries is not None:
            distances = xp.where(self._blank_queries[start:stop, None], 1.0, distances)
        if self._blank_rows is not None:
            distances = xp.where(self._blank_rows, 1.0, distances)
        if self._is_square:
            distances[xp.eye(*distances.shape, k=start, dtype=xp.bool, device=handle)] = 0
        return distances
