"""Exact reduced distances for the pairs that a screen lets through, a row to a lane."""

import numpy as np

from gpu_unsup.kernels.cpu.compiling import helper
from gpu_unsup.kernels.cpu.lens import Source
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    as_float64,
    as_int64,
    gather,
    item,
    lane,
    lane_numbers,
    lanes_of,
    minimum,
    scatter,
    splat,
)


@helper
def _exact(queries: Source, query: int, source: Source, rows: Vector) -> Vector:
    single, double, scales = source.single, source.double, source.scales
    d, sums = single.shape[1] + double.shape[1], splat(0, double)
    row_scales = gather(scales, 0, rows) if len(scales) else splat(1, double)
    query_scale, starts = (item(queries.scales, query) if len(scales) else 1.0), rows * d
    for column in range(d):
        at = query * d + column
        x = item(queries.single, at) if len(queries.single) else item(queries.double, at)
        if len(single):
            y = as_float64(gather(single, column, starts))
        else:
            y = gather(double, column, starts)
        gaps = y * row_scales - x * query_scale
        sums = sums + gaps * gaps
    return sums


@helper
def settle_pair(queries: Source, query: int, source: Source, row: int) -> float:
    rows = as_int64(splat(row, lane_numbers(source.double)))
    return lane(_exact(queries, query, source, rows), 0)


@helper
def settle_rows(
    queries: Source,
    query: int,
    source: Source,
    rows: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Set `out.flat[start:stop]` to the distances of `rows.flat[start:stop]`."""
    for at in range(start, stop, lanes_of(out)):
        lanes = minimum(lane_numbers(out), stop - at - 1)
        scatter(out, at, lanes, _exact(queries, query, source, as_int64(gather(rows, at, lanes))))
