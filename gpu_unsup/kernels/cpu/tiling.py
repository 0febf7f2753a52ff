"""The CPU's distance tiling: a panel of rows against six points, accumulated in registers.

A tile is a tuple with one vector for each point. Callers reduce it before it reaches memory.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpu_unsup.kernels.cpu.compiling import inlined
from gpu_unsup.kernels.cpu.vectors import (
    Emitter,
    Vector,
    as_float64,
    fma,
    lane_numbers,
    lanes_of,
    load,
    load_where,
    lowering,
    splat,
    total,
    vector_like,
)

TILE = 6
_PANEL, _POINTS, _FIRST, _ROW_TERMS, _POINT_TERMS = range(5)  # The tiles' arguments.


def tile_points(points: np.ndarray, dtype: Any) -> np.ndarray:
    """A copy of `points`, with rows of zeros to fill its last tile."""
    padded = np.zeros((-(-len(points) // TILE) * TILE, points.shape[1]), dtype)
    padded[: len(points)] = points
    return padded


def _emit_tile(e: Emitter, starts: list[Any], step: Callable[[Any, Any, Any], Any]) -> Any:
    """Fold `step(column of rows, a point's coordinate, running)` over the columns."""
    b, lanes = e.builder, starts[0].type.count
    points = e.context.make_array(e.types[_POINTS])(e.context, b, e.values[_POINTS])
    n_columns = b.extract_value(points.shape, 1)
    intp = n_columns.type
    origins = [b.mul(b.add(e.scalar(_FIRST), intp(j)), n_columns) for j in range(TILE)]
    sums = [cgutils.alloca_once_value(b, start) for start in starts]
    with cgutils.for_range(b, n_columns) as loop:
        x = e.load(_PANEL, b.mul(loop.index, intp(lanes)), lanes)
        for origin, running in zip(origins, sums, strict=True):
            coordinate = e.splat(b.load(e.address(_POINTS, b.add(origin, loop.index))), lanes)
            b.store(step(x, coordinate, b.load(running)), running)
    return cgutils.pack_array(b, [b.load(running) for running in sums])


@intrinsic
def direct_tile(_: Any, panel: Any, points: Any, first: Any) -> Any:
    """Squared distances to `points[first : first + TILE]`, from direct differences."""
    vector = vector_like(panel)

    def emit(e: Emitter) -> Any:
        def step(x: Any, coordinate: Any, running: Any) -> Any:
            gap = e.builder.fsub(x, coordinate)
            return e.llvm("fmuladd", gap, gap, running)

        return _emit_tile(e, [e.context.get_value_type(vector)(None)] * TILE, step)

    return types.UniTuple(vector, TILE)(panel, points, first), lowering(emit)


@intrinsic
def expanded_tile(
    _: Any, panel: Any, points: Any, first: Any, row_terms: Any, point_terms: Any
) -> Any:
    """`row_terms + point_terms[j] - row . points[j]`: half the squared distance, given half the
    squared norms. It takes half the operations of `direct_tile`, but cancels.
    """
    vector = vector_like(panel)

    def emit(e: Emitter) -> Any:
        b, start = e.builder, e.scalar(_FIRST)
        terms = (b.load(e.address(_POINT_TERMS, b.add(start, start.type(j)))) for j in range(TILE))
        starts = [b.fadd(e.values[_ROW_TERMS], e.splat(term, vector.lanes)) for term in terms]
        return _emit_tile(e, starts, lambda x, c, run: e.llvm("fmuladd", b.fneg(x), c, run))

    signature = types.UniTuple(vector, TILE)(panel, points, first, row_terms, point_terms)
    return signature, lowering(emit)


@inlined
def float64_gap(X: np.ndarray, row: int, points: np.ndarray, point: int, column: int) -> Vector:
    """`X[row] - points[point]` from `column` on, and zero past the last column."""
    d = X.shape[1]
    inside = lane_numbers(points) < d - column
    x = as_float64(load_where(X, row * d + column, inside))
    return x - load_where(points, point * d + column, inside)


@inlined
def exact_sq_distance(X: np.ndarray, row: int, centers: np.ndarray, center: int) -> float:
    """One pair's squared distance from float64 direct differences: what settles close calls."""
    d, lanes = X.shape[1], lanes_of(centers)
    running = splat(0, centers)
    column = 0
    while column + lanes < d:
        x = as_float64(load(X, row * d + column, centers))
        gap = x - load(centers, center * d + column, centers)
        running = fma(gap, gap, running)
        column += lanes
    gap = float64_gap(X, row, centers, center, column)
    return total(fma(gap, gap, running))
