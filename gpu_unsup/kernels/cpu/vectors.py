"""Explicit vectors for Numba, as LLVM vector values whose width follows the machine.

Vectors support `+ - * / & |` and comparisons. A scalar operand takes the vector's element type, so
a literal never widens float32. Arrays are indexed flat, with no bounds or wraparound checks. An
argument named `like` gives only a type: a vector's own, or a full vector of an array's dtype.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from gpu_unsup.kernels.cpu.emitter import I32, Emitter, VectorType, intrinsic, lowering, vector_like

Vector = Any  # For annotating compiled code; `VectorType` is what Numba infers.


def _first_vector(*operands: Any) -> VectorType | None:
    return next((operand for operand in operands if isinstance(operand, VectorType)), None)


def _define_operator(
    function: Any, emit: Callable[[Any, bool, Any, Any], Any], *, compares: bool = False
) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        def typer(a: Any, b: Any) -> VectorType | None:
            vector = _first_vector(a, b)
            return vector.of(types.boolean) if vector and compares else vector

        return typer

    def lower(e: Emitter) -> Any:
        vector = _first_vector(*e.types)
        assert vector is not None
        is_float = isinstance(vector.dtype, types.Float)
        return emit(e.builder, is_float, e.vector(0, vector), e.vector(1, vector))

    for operands in (
        (VectorType, VectorType),
        (VectorType, types.Number),
        (types.Number, VectorType),
    ):
        lower_builtin(function, *operands)(lowering(lower))


def _arithmetic(name: str) -> Callable[[Any, bool, Any, Any], Any]:
    return lambda builder, is_float, a, b: getattr(builder, "f" * is_float + name)(a, b)


def _comparison(symbol: str) -> Callable[[Any, bool, Any, Any], Any]:
    return lambda builder, is_float, a, b: (
        builder.fcmp_ordered if is_float else builder.icmp_signed
    )(symbol, a, b)


for _function, _name in (
    (operator.add, "add"),
    (operator.sub, "sub"),
    (operator.mul, "mul"),
    (operator.truediv, "div"),
    (operator.and_, "and_"),
    (operator.or_, "or_"),
):
    _define_operator(_function, _arithmetic(_name))
for _function, _name in (
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.eq, "=="),
    (operator.ne, "!="),
    (operator.gt, ">"),
):
    _define_operator(_function, _comparison(_name), compares=True)


@intrinsic
def lanes_of(_: Any, like: Any) -> Any:
    lanes = vector_like(like).lanes
    return types.intp(like), lowering(lambda e: e.context.get_constant(types.intp, lanes))


@intrinsic
def splat(_: Any, value: Any, like: Any) -> Any:
    vector = vector_like(like)
    return vector(value, like), lowering(lambda e: e.vector(0, vector))


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    """0, 1, 2, ... as int32."""
    vector = vector_like(like).of(types.int32)
    numbers = ir.VectorType(I32, vector.lanes)(list(range(vector.lanes)))
    return vector(like), lowering(lambda e: numbers)


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`."""
    return array.dtype(array, index), lowering(lambda e: e.builder.load(e.address(0, e.scalar(1))))


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading the cache line of `array.flat[index]`."""
    return types.void(array, index), lowering(lambda e: e.prefetch(0, e.scalar(1)))


@intrinsic
def load(_: Any, array: Any, index: Any, like: Any) -> Any:
    """As many elements as `like` has lanes, in the array's dtype."""
    vector = vector_like(like).of(array.dtype)
    return vector(array, index, like), lowering(lambda e: e.load(0, e.scalar(1), vector.lanes))


@intrinsic
def load_where(_: Any, array: Any, index: Any, mask: Any) -> Any:
    """Zero in the lanes outside `mask`, whose memory is not touched."""
    return mask.of(array.dtype)(array, index, mask), lowering(
        lambda e: e.load_where(0, e.scalar(1), e.values[2])
    )


@intrinsic
def first_lanes(_: Any, count: Any, like: Any) -> Any:
    """A mask of the lanes numbered below `count`."""
    mask = vector_like(like).of(types.boolean)
    return mask(count, like), lowering(lambda e: e.first_lanes(e.scalar(0), mask.lanes))


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    assert array.dtype == vector.dtype
    return types.void(array, index, vector), lowering(
        lambda e: e.store(0, e.scalar(1), e.values[2])
    )


def _lane_addresses(e: Emitter, offset: Any, indices: Any) -> list[Any]:
    lanes = (e.builder.extract_element(indices, I32(lane)) for lane in range(indices.type.count))
    return [e.address(0, e.builder.add(offset, e.builder.zext(i, offset.type))) for i in lanes]


@intrinsic
def gather(_: Any, array: Any, offset: Any, indices: Any) -> Any:
    """`array.flat[offset + indices]`."""
    vector = indices.of(array.dtype)

    def emit(e: Emitter) -> Any:
        result = e.context.get_value_type(vector)(None)
        for lane, address in enumerate(_lane_addresses(e, e.scalar(1), e.values[2])):
            result = e.builder.insert_element(result, e.builder.load(address), I32(lane))
        return result

    return vector(array, offset, indices), lowering(emit)


@intrinsic
def scatter(_: Any, array: Any, offset: Any, indices: Any, vector: Any) -> Any:
    """`array.flat[offset + indices] = vector`, in the array's dtype; later lanes win."""

    def emit(e: Emitter) -> None:
        values = e.convert(e.values[3], vector.dtype, array.dtype)
        for lane, address in enumerate(_lane_addresses(e, e.scalar(1), e.values[2])):
            e.builder.store(e.builder.extract_element(values, I32(lane)), address)

    return types.void(array, offset, indices, vector), lowering(emit)


def _set_bit_table(module: Any) -> Any:
    """For each byte, the positions of its set bits, one to a byte of an int64."""
    name = "gpu_unsup_set_bits"
    if name not in module.globals:
        positions = ([bit for bit in range(8) if byte >> bit & 1] for byte in range(256))
        entries = [int.from_bytes(bytes(bits), "little") for bits in positions]
        cgutils.global_constant(module, name, ir.ArrayType(ir.IntType(64), 256)(entries))
    return module.globals[name]


@intrinsic
def append_lanes(_: Any, out: Any, count: Any, mask: Any, first: Any) -> Any:
    """Put `first + lane` for each lane in `mask` at `out[count:]`, and return the new count.

    It has no branches, and overwrites up to 8 int32 entries past the end of the list.
    """

    def emit(e: Emitter) -> Any:
        b, total = e.builder, e.scalar(1)
        bits = b.zext(b.bitcast(e.values[2], ir.IntType(mask.lanes)), total.type)
        for lane in range(0, mask.lanes, 8):
            byte = b.and_(b.lshr(bits, total.type(lane)), total.type(255))
            entry = b.load(b.gep(_set_bit_table(b.module), [I32(0), byte]))
            lanes = b.zext(b.bitcast(entry, ir.VectorType(ir.IntType(8), 8)), ir.VectorType(I32, 8))
            e.store(0, total, b.add(lanes, e.splat(b.add(e.scalar(3, types.int32), I32(lane)), 8)))
            total = b.add(total, b.ctpop(byte))
        return total

    return types.intp(out, count, mask, first), lowering(emit)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one rounding where the machine can."""
    vector = _first_vector(a, b, c)
    assert vector is not None
    return vector(a, b, c), lowering(
        lambda e: e.llvm("fmuladd", *(e.vector(position, vector) for position in range(3)))
    )


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    vector = _first_vector(chosen, otherwise)
    assert vector is not None
    return vector(mask, chosen, otherwise), lowering(
        lambda e: e.builder.select(e.values[0], e.vector(1, vector), e.vector(2, vector))
    )


def _extreme(symbol: str, a: Any, b: Any) -> Any:
    def emit(e: Emitter) -> Any:
        first, second = e.values[0], e.vector(1, a)
        wins = _comparison(symbol)(e.builder, isinstance(a.dtype, types.Float), first, second)
        return e.builder.select(wins, first, second)

    return a(a, b), lowering(emit)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _extreme("<", a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _extreme(">", a, b)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    return vector(vector), lowering(lambda e: e.llvm("sqrt", e.values[0]))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lowering(lambda e: e.total(e.values[0]))


@intrinsic
def lane(_: Any, vector: Any, number: Any) -> Any:
    return vector.dtype(vector, number), lowering(
        lambda e: e.builder.extract_element(e.values[0], e.scalar(1))
    )


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    bits = ir.IntType(mask.lanes)
    return types.boolean(mask), lowering(
        lambda e: e.builder.icmp_unsigned("!=", e.builder.bitcast(e.values[0], bits), bits(0))
    )


@intrinsic
def count_lanes(_: Any, mask: Any) -> Any:
    def emit(e: Emitter) -> Any:
        bits = e.builder.bitcast(e.values[0], ir.IntType(mask.lanes))
        return e.builder.ctpop(e.builder.zext(bits, e.context.get_value_type(types.intp)))

    return types.intp(mask), lowering(emit)


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array.flat[index] = value`."""

    def emit(e: Emitter) -> None:
        e.builder.store(e.scalar(2, array.dtype), e.address(0, e.scalar(1)))

    return types.void(array, index, value), lowering(emit)


@intrinsic
def as_int64(_: Any, vector: Any) -> Any:
    """Of integers that are not negative."""
    return vector.of(types.int64)(vector), lowering(
        lambda e: e.convert(e.values[0], vector.dtype, types.int64)
    )


@intrinsic
def as_float64(_: Any, vector: Any) -> Any:
    return vector.of(types.float64)(vector), lowering(
        lambda e: e.convert(e.values[0], vector.dtype, types.float64)
    )


@intrinsic
def converted(_: Any, vector: Any, like: Any) -> Any:
    """Floats in the dtype of `like`."""
    return vector.of(like.dtype)(vector, like), lowering(
        lambda e: e.convert(e.values[0], vector.dtype, like.dtype)
    )


@intrinsic
def reinterpret(_: Any, vector: Any) -> Any:
    """The bits of float32 as int32, or of int32 as float32."""
    result = vector.of({types.float32: types.int32, types.int32: types.float32}[vector.dtype])
    return result(vector), lowering(
        lambda e: e.builder.bitcast(e.values[0], e.context.get_value_type(result))
    )
