"""Choosing the search that suits a metric and a layout of rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpu_unsup._algorithms.distances.host import HostDistances
from gpu_unsup._algorithms.distances.tuned import centred
from gpu_unsup._algorithms.neighbors.indexed import CorrelationSearch, IndexedSearch
from gpu_unsup._algorithms.neighbors.minkowski import MinkowskiSearch
from gpu_unsup._algorithms.neighbors.scan import GraphSearch, Search
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import CPU
from gpu_unsup._core.intake import Table
from gpu_unsup._core.metric import CHEBYSHEV, CORRELATION, Metric
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.placing import measured, placed_unchecked, within_range
from gpu_unsup.kernels.rows import Rows

# Sparse rows repay a dense copy, and the index, if it has at most this many cells for each value.
_CELLS_PER_STORED_VALUE = 16
# A search in one column measures about this many rows; each further column doubles that.
_ROWS_MET_IN_ONE_COLUMN = 500


def search_among(rows: Rows, metric: Metric, *, implies_diagonal: bool = False) -> Search:
    """With `implies_diagonal`, a precomputed graph's missing diagonal entries count as zeros."""
    if metric.is_precomputed:
        return GraphSearch(rows, metric, implies_diagonal=implies_diagonal)
    is_indexed = metric.is_tuned or (metric == CHEBYSHEV and rows.device is CPU)
    if is_indexed and (not rows.is_sparse or _repays_dense_copy(rows)):
        return IndexedSearch(densified(rows, "The index"), metric)
    if metric == CORRELATION and (points := centred(rows)):
        return CorrelationSearch(rows, points)
    if MinkowskiSearch.suits(rows, metric):
        return MinkowskiSearch(rows, metric)
    if isinstance(metric.name, str) and not metric.is_tuned:
        HostDistances(rows, None, metric)  # Refuses an unknown name now, not at the first search.
    return Search(rows, metric)


def operations_per_value(shape: tuple[int, int], metric: Metric) -> float:
    """Roughly the work in searching for every row, to judge whether a GPU repays the copy."""
    if not metric.is_tuned:
        return 0  # SciPy measures on the host, and precomputed distances are read only once.
    return min(shape[0], _ROWS_MET_IN_ONE_COLUMN * 2 ** min(shape[1] - 1, 31))


@contextmanager
def placed_for(
    table: Table, metric: Metric, option: str | None, family: str = "index"
) -> Iterator[Rows]:
    """As `placed`. Precomputed distances are never squared, so they keep any size and dtype."""
    work = operations_per_value(table.shape, metric)
    with placed_unchecked(table, option, operations_per_value=work, family=family) as rows:
        yield measured(rows) if metric.is_precomputed else within_range(measured(rows))


def _repays_dense_copy(rows: Rows) -> bool:
    (n, d), n_stored = rows.shape, rows.values.data.shape[0]
    return 8 * n * d <= working_memory() and n * d <= _CELLS_PER_STORED_VALUE * max(n, n_stored)
