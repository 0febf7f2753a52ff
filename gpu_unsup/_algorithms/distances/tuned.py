"""Distances under the tuned metrics, between dense or CSR rows, on their device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpu_unsup._algorithms.distances.budget import query_blocks
from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.distances import csr_pairs, distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import space_of


def as_float64(rows: Rows) -> Rows:
    if not rows.is_sparse:
        return rows.widened()
    data = rows.device.xp.astype(rows.values.data, rows.device.xp.float64, copy=False)
    return replace(rows, values=rows.values._replace(data=data))


def _unit_csr(rows: Rows) -> tuple[Rows, Array | None]:
    (n, d), device, xp, matrix = rows.shape, rows.device, rows.device.xp, rows.values
    origin, labels = device.full((1, d), 0, xp.float64), device.full(n, 0, xp.int32)
    lengths = xp.sqrt(sq_distances_to_assigned(rows, origin, labels))
    blank = lengths == 0
    divisors = xp.repeat(xp.where(blank, 1.0, lengths), matrix.indptr[1:] - matrix.indptr[:-1])
    unit = Rows(matrix._replace(data=matrix.data / divisors), device, 1.0)
    return unit, blank if device.read(xp.any(blank)) else None


def _as_csr(rows: Rows) -> Rows:
    if rows.is_sparse:
        return rows
    (n, d), xp, handle = rows.shape, rows.device.xp, rows.device.handle
    indices = xp.tile(xp.arange(d, dtype=xp.int32, device=handle), (n,))
    indptr = d * xp.arange(n + 1, dtype=xp.int64, device=handle)
    return replace(rows, values=Csr(xp.reshape(rows.values, (-1,)), indices, indptr, (n, d)))


def points_of(rows: Rows, metric: str) -> tuple[Rows, Array | None]:
    """What primitives measure, and which rows are blank, as in `Space`. Blank rows stay zeros."""
    if rows.is_sparse and metric != "haversine":
        return _unit_csr(rows) if metric == "cosine" else (rows, None)
    space = space_of(densified(rows, f"The {metric} distance"), metric)
    points = space.points()
    if space.blank is not None:  # The other side may lack the column that marks blank rows.
        points = replace(points, values=rows.device.xp.asarray(points.values[:, :-1], copy=True))
    return points, space.blank


def alike(queries: Rows, rows: Rows) -> tuple[Rows, Rows]:
    """Both in one dtype, and with a magnitude that covers both."""
    if rows.dtype != queries.dtype:
        queries, rows = as_float64(queries), as_float64(rows)
    magnitude = max(queries.magnitude, rows.magnitude)
    return replace(queries, magnitude=magnitude), replace(rows, magnitude=magnitude)


class TunedDistances:
    def __init__(self, queries: Rows, rows: Rows | None, metric: Metric) -> None:
        self._metric, self._is_square = metric.name, rows is None
        sides: Sequence[Rows] = alike(queries, rows) if rows else [queries]
        is_sparse = any(side.is_sparse for side in sides) and metric.name != "haversine"
        if is_sparse:
            sides = [as_float64(_as_csr(side)) for side in sides]
        points = [points_of(side, metric.name) for side in sides]
        (self._queries, self._blank_queries), (self._rows, self._blank_rows) = points[0], points[-1]
        self._pairs = csr_pairs(self._queries, self._rows, metric.name) if is_sparse else None
        self._has_blanks = any(blank is not None for _, blank in points)

    def whole(self, dtype: Any) -> Array:
        """Every distance as `dtype`, with no temporary of that size."""
        device, m, n = self._rows.device, self._queries.shape[0], self._rows.shape[0]
        if not self._has_blanks and (self._pairs or self._rows.dtype == dtype):
            return self._measure(0, m, dtype)
        matrix = device.empty((m, n), dtype)
        for start, stop in query_blocks(self._queries, n, bytes_per_pair=4):
            matrix[start:stop, :] = device.xp.astype(self.block(start, stop), dtype, copy=False)
        return matrix

    def block(self, start: int, stop: int) -> Array:
        distances = self._measure(start, stop, self._rows.dtype)
        return self._with_blanks(distances, start, stop) if self._has_blanks else distances

    def _measure(self, start: int, stop: int, dtype: Any) -> Array:
        queries = self._queries
        if self._pairs:
            return self._pairs.block(start, stop, dtype)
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
