"""Gathering rows into a panel: one row to a lane, one vector to a column."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES, Emitter, intrinsic, lowering, vector_like

LIST_SLACK = 40  # Entries past a list's end that appending and padding may write.
_ROWS, _FIRST, _LISTED, _POSITION, _SCALE, _OFFSET, _PANEL = range(7)  # `pack`'s arguments.


def panel_lanes(dtype: Any) -> int:
    return PANEL_BYTES // np.dtype(dtype).itemsize


def new_vectors(count: int, dtype: Any) -> np.ndarray:
    """Flat room for `count` vectors, such as a panel's, aligned to cache lines."""
    spare = np.empty((count + 1) * PANEL_BYTES, np.uint8)
    start = -spare.__array_interface__["data"][0] % PANEL_BYTES
    return spare[start : start + count * PANEL_BYTES].view(dtype)


def new_panels(n_panels: int, n_vectors: int, dtype: Any) -> np.ndarray:
    """`new_vectors`, with a row for each panel."""
    return new_vectors(n_panels * n_vectors, dtype).reshape(
        n_panels, n_vectors * panel_lanes(dtype)
    )


def new_list(n_rows: int) -> np.ndarray:
    """Room for a list of up to `n_rows` row numbers."""
    return np.empty(n_rows + LIST_SLACK, np.int32)


def concatenate(e: Emitter, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        parts = [e.shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _transpose_squares(e: Emitter, vectors: list[Any]) -> list[Any]:
    """Transpose each m x m square of m vectors, by interleaving that stays within 16 bytes."""
    m, lanes = len(vectors), vectors[0].type.count
    halves = [
        [
            square + half + i + source
            for square in range(0, lanes, m)
            for i in range(m // 2)
            for source in (0, lanes)
        ]
        for half in (0, m // 2)
    ]
    for _ in range(m.bit_length() - 1):
        pairs = zip(vectors[: m // 2], vectors[m // 2 :], strict=True)
        vectors = [e.shuffle(a, b, half) for a, b in pairs for half in halves]
    return vectors


def _pack_columns(e: Emitter, row_starts: list[Any], column: Any, m: int) -> Any:
    """Pack `m` columns from `column` on, and return each row's sum of their squares."""
    b, lanes = e.builder, len(row_starts)
    source = vector_like(e.types[_PANEL]).of(e.types[_ROWS].dtype)
    vectors = [
        concatenate(e, [e.load(_ROWS, b.add(start, column), m) for start in row_starts[i::m]])
        for i in range(m)
    ]
    if e.types[_OFFSET] != types.none:
        offset = concatenate(e, [e.load(_OFFSET, column, m)] * (lanes // m))
        vectors = [e.llvm("fmuladd", v, e.vector(_SCALE, source), offset) for v in vectors]
    vectors = [e.convert(v, source.dtype, e.types[_PANEL].dtype) for v in vectors]
    squares = None
    for i, vector in enumerate(_transpose_squares(e, vectors)):
        e.store(_PANEL, b.mul(b.add(column, column.type(i)), column.type(lanes)), vector)
        squares = e.llvm("fmuladd", vector, vector, squares or vector.type(None))
    return squares


@intrinsic
def pack(
    _: Any, X: Any, first: Any, listed: Any, position: Any, scale: Any, offset: Any, panel: Any
) -> Any:
    """Fill `panel` from the rows `first + listed[position:]` of `X`, one for each lane.

    Values become `x * scale + offset[column]`, computed in the dtype of `X`, unless both are None.
    Returns the packed rows' squared norms.
    """
    vector = vector_like(panel)
    square = 128 // panel.dtype.bitwidth

    def emit(e: Emitter) -> Any:
        b, intp = e.builder, e.context.get_value_type(types.intp)
        n_columns = e.n_columns(_ROWS)
        row_starts = []
        for lane in range(vector.lanes):
            row = b.load(e.address(_LISTED, b.add(e.scalar(_POSITION), intp(lane))))
            row_starts.append(b.mul(b.add(e.scalar(_FIRST), b.zext(row, intp)), n_columns))

        norms = cgutils.alloca_once_value(b, ir.Constant(e.context.get_value_type(vector), None))
        in_squares = b.and_(n_columns, intp(-square))
        for start, stop, m in (intp(0), in_squares, square), (in_squares, n_columns, 1):
            with cgutils.for_range_slice(b, start, stop, intp(m)) as (column, _):
                b.store(b.fadd(b.load(norms), _pack_columns(e, row_starts, column, m)), norms)
        return b.load(norms)

    return vector(X, first, listed, position, scale, offset, panel), lowering(emit)


@intrinsic
def pad_list(_: Any, listed: Any, count: Any) -> Any:
    """Repeat a list's last entry for one vector, so that its last panel holds only its own rows."""

    def emit(e: Emitter) -> None:
        b, end = e.builder, e.scalar(1)
        last = b.select(b.icmp_signed(">", end, end.type(0)), b.sub(end, end.type(1)), end)
        e.store(0, end, e.splat(b.load(e.address(0, last)), vector_like(listed).lanes))

    return types.void(listed, count), lowering(emit)
