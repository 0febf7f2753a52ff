"""A quick vector power."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.polynomial import Chebyshev, Polynomial

from gpu_unsup.kernels.cpu.emitter import I32, Emitter, intrinsic, lowering

_ROOT_HALF = math.sqrt(0.5)
_LARGEST_EXPONENT = 60.0


def _fitted(function: Any, degree: int, low: float, high: float) -> list[float]:
    """A polynomial's coefficients, highest first."""
    fit = Chebyshev.interpolate(function, degree, domain=[low, high])
    return fit.convert(kind=Polynomial).coef[::-1].tolist()


@intrinsic
def power(_: Any, vector: Any, exponent: Any) -> Any:
    """Of positive, normal float32, to about 1e-5. The result is kept between 2^-60 and 2^60."""
    assert vector.dtype == types.float32

    def emit(e: Emitter) -> Any:
        b, x, integers = e.builder, e.values[0], ir.VectorType(I32, vector.lanes)

        def constant(value: float, kind: Any = x.type) -> Any:
            return kind([value] * vector.lanes)

        def evaluate(coefficients: list[float], at: Any) -> Any:
            total = constant(coefficients[0])
            for coefficient in coefficients[1:]:
                total = e.llvm("fmuladd", total, at, constant(coefficient))
            return total

        # x = 2^n (1 + r), with 1 + r between the roots of a half and of two.
        bits, shift = b.bitcast(x, integers), constant(23, integers)
        n = b.ashr(b.sub(bits, constant(int(np.float32(_ROOT_HALF).view("i4")), integers)), shift)
        r = b.fsub(b.bitcast(b.sub(bits, b.shl(n, shift)), x.type), constant(1.0))
        series = _fitted(lambda r: np.log2(1 + r), 6, _ROOT_HALF - 1, 2 * _ROOT_HALF - 1)
        y = b.fmul(b.fadd(evaluate(series, r), b.sitofp(n, x.type)), e.vector(1, vector))
        for symbol, bound in ("<", _LARGEST_EXPONENT), (">", -_LARGEST_EXPONENT):
            y = b.select(b.fcmp_ordered(symbol, y, constant(bound)), y, constant(bound))

        # Adding `rounder` leaves the nearest integer in the lowest bits.
        rounder = constant(1.5 * 2.0**23)
        rounded = b.fadd(y, rounder)
        rest = evaluate(_fitted(np.exp2, 4, -0.5, 0.5), b.fsub(y, b.fsub(rounded, rounder)))
        scale = b.shl(b.bitcast(rounded, integers), shift)
        return b.bitcast(b.add(b.bitcast(rest, integers), scale), x.type)

    return vector(vector, exponent), lowering(emit)
