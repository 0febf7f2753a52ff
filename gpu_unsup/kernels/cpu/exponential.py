"""A vector exponential."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from gpu_unsup.kernels.cpu.emitter import Emitter, intrinsic, lowering

# ln 2 in two parts; the first is short enough that its product with the exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058e-4
_TAYLOR_DEGREE = {32: 7, 64: 13}  # Enough for |r| <= ln(2) / 2.


@intrinsic
def exp_of_negative(_: Any, vector: Any) -> Any:
    """`exp(x)` for x <= 0 to about one rounding, and 0 where the result would be subnormal."""
    bits, info = vector.dtype.bitwidth, np.finfo(str(vector.dtype))

    def emit(e: Emitter) -> Any:
        b, x = e.builder, e.values[0]
        integers = ir.VectorType(ir.IntType(bits), vector.lanes)

        def constant(value: float) -> Any:
            return x.type([value] * vector.lanes)

        # x = n ln 2 + r. Adding `rounder` leaves the integer n in the lowest bits.
        rounder = constant(1.5 * 2.0**info.nmant)
        rounded = e.llvm("fmuladd", x, constant(1 / math.log(2)), rounder)
        r, n = x, b.fsub(rounded, rounder)
        for part in _LN2_HIGH, _LN2_LOW:
            r = e.llvm("fmuladd", n, constant(-part), r)

        series = constant(1 / math.factorial(_TAYLOR_DEGREE[bits]))
        for power in reversed(range(_TAYLOR_DEGREE[bits])):
            series = e.llvm("fmuladd", series, r, constant(1 / math.factorial(power)))

        exponent = b.shl(b.bitcast(rounded, integers), integers([info.nmant] * vector.lanes))
        result = b.bitcast(b.add(b.bitcast(series, integers), exponent), x.type)
        is_normal = b.fcmp_ordered(">", x, constant(math.ceil(math.log(info.smallest_normal))))
        return b.select(is_normal, result, constant(0.0))

    return vector(vector), lowering(emit)
