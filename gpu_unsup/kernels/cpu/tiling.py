"""The CPU's distance tiling: a panel of rows against six points, accumulated in registers.

A tile is a tuple with one vector for each point. Callers reduce it before it reaches memory.
While the first tile computes, it prefetches a panel's worth of `X` from `next_row` on, so that
arithmetic and waiting for memory overlap.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from gpu_unsup._core.blocks import round_up
from gpu_unsup.kernels.cpu.emitter import Emitter, intrinsic, lowering, vector_like

TILE = 6
_LINE_BITS = 512
_PANEL, _POINTS, _FIRST, _ROWS, _NEXT_ROW, _ROW_TERMS, _POINT_TERMS = range(
    7
)  # The tiles' arguments.


def tile_points(points: np.ndarray, dtype: Any) -> np.ndarray:
    """A copy of `points`, with rows of zeros to fill its last tile."""
    padded = np.zeros((round_up(len(points), TILE), points.shape[1]), dtype)
    padded[: len(points)] = points
    return padded


def _emit_tile(
    e: Emitter, starts: list[Any], step: Callable[[Any, Any, Any], Any], depth: Any = None
) -> Any:
    """Fold `step(column of rows, a point's coordinate, running)` over the columns.

    Given a `depth`, it stops there and prefetches nothing.
    """
    b, lanes, n_columns = e.builder, starts[0].type.count, e.n_columns(_POINTS)
    intp = n_columns.type
    origins = [b.mul(b.add(e.scalar(_FIRST), intp(j)), n_columns) for j in range(TILE)]
    sums = [cgutils.alloca_once_value(b, start) for start in starts]
    with cgutils.for_range(b, depth or n_columns) as loop:
        if depth is None:
            _prefetch_rows(e, loop.index, lanes)
        x = e.load(_PANEL, b.mul(loop.index, intp(lanes)), lanes)
        for origin, running in zip(origins, sums, strict=True):
            coordinate = e.splat(b.load(e.address(_POINTS, b.add(origin, loop.index))), lanes)
            b.store(step(x, coordinate, b.load(running)), running)
    return cgutils.pack_array(b, [b.load(running) for running in sums])


def _prefetch_rows(e: Emitter, column: Any, lanes: int) -> None:
    b, intp = e.builder, column.type
    # Later tiles keep asking for one line, or a wide panel's successor would evict it.
    pace = b.select(b.icmp_signed("==", e.scalar(_FIRST), intp(0)), intp(lanes), intp(0))
    at = b.add(b.mul(e.scalar(_NEXT_ROW), e.n_columns(_POINTS)), b.mul(column, pace))
    for offset in range(0, lanes, _LINE_BITS // e.types[_ROWS].dtype.bitwidth):
        e.prefetch(_ROWS, b.add(at, intp(offset)))


def _point_terms(e: Emitter, position: int, lanes: int) -> list[Any]:
    b, first = e.builder, e.scalar(_FIRST)
    places = (e.address(position, b.add(first, first.type(j))) for j in range(TILE))
    return [e.splat(b.load(place), lanes) for place in places]


def _tile_of_gaps(add: Callable[[Emitter, Any, Any], Any]) -> Any:
    """A tile that folds `add(emitter, direct difference, running)` over the columns."""

    def tile(_: Any, panel: Any, points: Any, first: Any, X: Any, next_row: Any) -> Any:
        vector = vector_like(panel)

        def emit(e: Emitter) -> Any:
            zeros = [e.context.get_value_type(vector)(None)] * TILE
            return _emit_tile(e, zeros, lambda x, c, run: add(e, e.builder.fsub(x, c), run))

        return types.UniTuple(vector, TILE)(panel, points, first, X, next_row), lowering(emit)

    return intrinsic(tile)


# Squared distances to `points[first : first + TILE]`.
direct_tile = _tile_of_gaps(lambda e, gap, running: e.llvm("fmuladd", gap, gap, running))
# The same with each product rounded: in float64, the exact reduced distances of `kernels.space`.
unfused_tile = _tile_of_gaps(lambda e, gap, run: e.builder.fadd(run, e.builder.fmul(gap, gap)))
manhattan_tile = _tile_of_gaps(lambda e, gap, run: e.builder.fadd(run, e.llvm("fabs", gap)))


@_tile_of_gaps
def chebyshev_tile(e: Emitter, gap: Any, running: Any) -> Any:
    size = e.llvm("fabs", gap)
    return e.builder.select(e.builder.fcmp_ordered(">", running, size), running, size)


@intrinsic
def expanded_tile(
    _: Any,
    panel: Any,
    points: Any,
    first: Any,
    X: Any,
    next_row: Any,
    row_terms: Any,
    point_terms: Any,
) -> Any:
    """`row_terms + point_terms[j] - row . points[j]`: half the squared distance, given half the
    squared norms. It takes half the operations of `direct_tile`, but cancels.
    """
    vector = vector_like(panel)

    def emit(e: Emitter) -> Any:
        b, terms = e.builder, _point_terms(e, _POINT_TERMS, vector.lanes)
        starts = [b.fadd(e.values[_ROW_TERMS], term) for term in terms]
        return _emit_tile(e, starts, lambda x, c, run: e.llvm("fmuladd", b.fneg(x), c, run))

    signature = types.UniTuple(vector, TILE)(
        panel, points, first, X, next_row, row_terms, point_terms
    )
    return signature, lowering(emit)


@intrinsic
def product_tile(_: Any, panel: Any, points: Any, first: Any, depth: Any, point_terms: Any) -> Any:
    """`point_terms[j] + row . points[j]` over the first `depth` columns."""
    vector = vector_like(panel)

    def emit(e: Emitter) -> Any:
        starts = _point_terms(e, 4, vector.lanes)
        return _emit_tile(e, starts, partial(e.llvm, "fmuladd"), depth=e.scalar(3))

    return types.UniTuple(vector, TILE)(panel, points, first, depth, point_terms), lowering(emit)


@intrinsic
def exact_sq_distance(_: Any, X: Any, row: Any, centers: Any, center: Any) -> Any:
    """`|X[row] - centers[center]|^2` from float64 direct differences: what settles close calls."""
    vector = vector_like(centers)

    def emit(e: Emitter) -> Any:
        b, n_columns = e.builder, e.n_columns(0)
        starts = {array: b.mul(e.scalar(array + 1), n_columns) for array in (0, 2)}
        running = cgutils.alloca_once_value(b, e.context.get_value_type(vector)(None))

        def add(column: Any, load: Callable[[int, Any], Any]) -> None:
            x, c = (load(array, b.add(start, column)) for array, start in starts.items())
            gap = b.fsub(e.convert(x, X.dtype, types.float64), c)
            b.store(e.llvm("fmuladd", gap, gap, b.load(running)), running)

        intp = n_columns.type
        last = b.and_(b.sub(n_columns, intp(1)), intp(-vector.lanes))
        with cgutils.for_range_slice(b, intp(0), last, intp(vector.lanes)) as (column, _):
            add(column, lambda array, index: e.load(array, index, vector.lanes))
        inside = e.first_lanes(b.sub(n_columns, last), vector.lanes)
        add(last, lambda array, index: e.load_where(array, index, inside))
        return e.total(b.load(running))

    return types.float64(X, row, centers, center), lowering(emit)
