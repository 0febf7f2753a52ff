"""The CPU body of `closest_listed`."""

import numpy as np

from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.metric import report_in_place
from gpu_unsup.kernels.cpu.panels import panel_lanes
from gpu_unsup.kernels.cpu.shortlists import NO_ROW, empty_shortlists, insert
from gpu_unsup.kernels.cpu.vectors import (
    as_float64,
    first_lanes,
    fma,
    item,
    load,
    load_where,
    prefetch,
    put,
    splat,
    total,
)
from gpu_unsup.kernels.space import Space

_LANES = panel_lanes(np.float32)  # For float64 sums, enough registers to hide the latency.


@kernel
def _rank(
    X: np.ndarray,
    scales: np.ndarray,
    lists: np.ndarray,
    queries: np.ndarray,
    point: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    reduced: np.ndarray,
    neighbors: np.ndarray,
) -> None:
    """`point` has room for a query and a vector of zeros; `values` and `rows` are a shortlist."""
    d, length, k = X.shape[1], lists.shape[1], reduced.shape[1]
    whole, like = d - d % _LANES, splat(0, rows)
    for query in queries:
        scale = item(scales, query) if len(scales) else 1.0
        for column in range(d):
            put(point, column, item(X, query * d + column) * scale)
        for place in range(length):
            row, following = lists[query, place], lists[query, min(place + 1, length - 1)]
            if row < 0:
                continue
            scale, sums = item(scales, row) if len(scales) else 1.0, splat(0, load(point, 0, like))
            for column in range(0, whole, _LANES):
                prefetch(X, following * d + column)
                gaps = as_float64(load(X, row * d + column, like)) * scale - load(
                    point, column, like
                )
                sums = fma(gaps, gaps, sums)
            rest = as_float64(load_where(X, row * d + whole, first_lanes(d - whole, like)))
            gaps = rest * scale - load(point, whole, like)
            insert(values, rows, 0, k, total(fma(gaps, gaps, sums)), row)
        for i in range(k):
            reduced[query, i], neighbors[query, i] = item(values, i), item(rows, i)
        for i in range(rows.size):
            put(values, i, np.inf)
            put(rows, i, NO_ROW)


def closest_listed(
    space: Space, lists: np.ndarray, order: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    (n, d), inputs = space.rows.shape, (frozen(space.rows.values), weights_argument(space.scales))
    reduced, neighbors = np.empty((n, k)), np.empty((n, k), np.int64)

    def run(start: int, stop: int) -> None:
        scratch = np.zeros(d + _LANES), *empty_shortlists(1, k)[:2]
        _rank(*inputs, lists, order[start:stop], *scratch, reduced, neighbors)

    for_each(run, split_rows(n, lists.shape[1] * d / 2))
    distances = report_in_place(reduced, space.code)
    distances[neighbors == NO_ROW] = np.inf  # On the sphere, reporting has capped them.
    return distances, neighbors
