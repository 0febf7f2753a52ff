"""Distances under the tuned metrics, between dense or CSR rows, on their device."""

from dataclasses import replace

from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.metric import Metric
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.distances import csr_pairs, distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.space import space_of


def as_float64(rows: Rows) -> Rows:
    xp, values = rows.device.xp, rows.values
    if rows.is_sparse:
        return replace(rows, values=values._replace(data=xp.astype(values.data, xp.float64)))
    return replace(rows, values=xp.astype(values, xp.float64, copy=False))


def unit_csr(rows: Rows) -> tuple[Rows, Array | None]:
    """CSR rows at unit length, in float64, and which are blank, as in `Space`. The host waits."""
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


def _points(rows: Rows, metric: str, *, sparse: bool) -> tuple[Rows, Array | None]:
    if sparse:
        rows = as_float64(_as_csr(rows))
        return unit_csr(rows) if metric == "cosine" else (rows, None)
    space = space_of(densified(rows, f"The {metric} distance"), metric)
    points = space.points()
    if space.blank is not None:  # The other side may lack the column that marks blank rows.
        points = replace(points, values=rows.device.xp.asarray(points.values[:, :-1], copy=True))
    return points, space.blank


class TunedDistances:
    """`queries` and `rows` hold the points that primitives measure: of one layout and dtype."""

    def __init__(self, queries: Rows, rows: Rows | None, metric: Metric) -> None:
        self._metric, self._is_square = metric.name, rows is None
        if rows is not None and rows.dtype != queries.dtype:
            queries, rows = as_float64(queries), as_float64(rows)
        sparse = (queries.is_sparse or (rows or queries).is_sparse) and metric.name != "haversine"
        self.queries, self._blank_queries = own = _points(queries, metric.name, sparse=sparse)
        self.rows, self._blank_rows = _points(rows, metric.name, sparse=sparse) if rows else own
        self._pairs = csr_pairs(self.queries, self.rows, metric.name) if sparse else None

    @property
    def has_blanks(self) -> bool:
        return self._blank_queries is not None or self._blank_rows is not None

    def block(self, start: int, stop: int) -> Array:
        queries = self.queries
        if self._pairs:
            distances = self._pairs.block(start, stop)
        else:
            if stop - start < queries.shape[0]:  # The whole keeps its identity, and so symmetry.
                queries = replace(queries, values=queries.values[start:stop, :])
            distances = distances_to_all(queries, self.rows.values, self._metric)
        return self._with_blanks(distances, start, stop) if self.has_blanks else distances

    def _with_blanks(self, distances: Array, start: int, stop: int) -> Array:
        """A row of zeros has no direction, and is at 1 from every row but itself."""
        xp, handle = self.rows.device.xp, self.rows.device.handle
        if self._blank_queries is not None:
            distances = xp.where(self._blank_queries[start:stop, None], 1.0, distances)
        if self._blank_rows is not None:
            distances = xp.where(self._blank_rows, 1.0, distances)
        if self._is_square:
            distances[xp.eye(*distances.shape, k=start, dtype=xp.bool, device=handle)] = 0
        return distances
