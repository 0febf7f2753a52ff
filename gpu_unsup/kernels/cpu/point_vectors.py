"""Vector intrinsics for float32 points in few dimensions."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gpu_unsup.kernels.cpu.emitter import I32, Emitter, VectorType, intrinsic, lowering, vector_like
from gpu_unsup.kernels.cpu.panels import concatenate

_QUAD = VectorType(types.float32, 4)


@intrinsic
def quad(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """A vector of four float32."""

    def emit(e: Emitter) -> Any:
        result = e.context.get_value_type(_QUAD)(None)
        for lane in range(4):
            result = e.builder.insert_element(result, e.scalar(lane, types.float32), I32(lane))
        return result

    return _QUAD(a, b, c, d), lowering(emit)


@intrinsic
def gather_points(_: Any, points: Any, rows: Any, at: Any, axes: Any) -> Any:
    """The first three columns of a vector of `rows[at:]`, in a matrix as wide as the tuple `axes`.

    Each row is one load. Columns that the matrix lacks are zeros.
    """
    vector, width = vector_like(points), len(axes)
    result = types.UniTuple(vector, 3)

    def emit(e: Emitter) -> Any:
        b, wide, padded = e.builder, ir.IntType(64), 1 << (width - 1).bit_length()
        parts = []
        for lane in range(vector.lanes):
            row = b.zext(b.load(e.address(1, b.add(e.scalar(2), wide(lane)))), wide)
            part = e.load(0, b.mul(row, wide(width)), width)
            parts.append(e.shuffle(part, part, [min(i, width - 1) for i in range(padded)]))
        joined = concatenate(e, parts)
        columns = [
            e.shuffle(joined, joined, list(range(axis, padded * vector.lanes, padded)))
            if axis < width
            else e.context.get_value_type(vector)(None)
            for axis in range(3)
        ]
        return e.context.make_tuple(b, result, columns)

    return result(points, rows, at, axes), lowering(emit)


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """The natural logarithm of normal float32 to a few roundings. It is finite even for 0."""

    def emit(e: Emitter) -> Any:
        b, x, integers = e.builder, e.values[0], ir.VectorType(I32, vector.lanes)

        def constant(value: float, kind: Any = x.type) -> Any:
            return kind([value] * vector.lanes)

        # x = 2^n m with m near 1, whose logarithm is 2 atanh((m - 1) / (m + 1)).
        bits, shift = b.bitcast(x, integers), constant(23, integers)
        n = b.ashr(b.sub(bits, constant(int(np.float32(0.707).view("i4")), integers)), shift)
        m = b.bitcast(b.sub(bits, b.shl(n, shift)), x.type)
        t = b.fdiv(b.fsub(m, constant(1.0)), b.fadd(m, constant(1.0)))
        series = constant(2 / 7)
        for power in 5, 3, 1:
            series = e.llvm("fmuladd", series, b.fmul(t, t), constant(2 / power))
        return e.llvm("fmuladd", b.sitofp(n, x.type), constant(math.log(2)), b.fmul(series, t))

    return vector(vector), lowering(emit)
