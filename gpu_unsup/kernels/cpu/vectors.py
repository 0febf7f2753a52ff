"""Explicit vectors for Numba, as LLVM vector values whose width follows the machine.

Vectors support `+ - * & |` and comparisons. A scalar operand takes the vector's element type, so
a literal never widens float32. Arrays are indexed flat, with no bounds or wraparound checks. An
argument named `like` gives only a type: a vector's own, or a full vector of an array's dtype.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any  # For annotating compiled code; `VectorType` is what Numba infers.
I32 = ir.IntType(32)


def _vector_bytes() -> int:
    """Two registers on x86 and four on Arm, so that six vectors fill the FMA pipelines."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    if "+avx512f" in features:
        return 128
    return 32 if binding.get_process_triple().startswith("x86") and "+avx" not in features else 64


PANEL_BYTES = _vector_bytes()


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"vector({dtype}, {lanes})")

    def of(self, dtype: Any) -> "VectorType":
        return VectorType(dtype, self.lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def vector_like(like: Any) -> VectorType:
    if isinstance(like, VectorType):
        return like
    return VectorType(like.dtype, PANEL_BYTES * 8 // like.dtype.bitwidth)


class Emitter:
    """LLVM's builder, with the arguments of the call that is being lowered."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types = signature.args

    def scalar(self, position: int, dtype: Any = types.intp) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], dtype)

    def vector(self, position: int, wanted: VectorType) -> Any:
        """An argument as a vector, repeating it if it is a scalar."""
        if isinstance(self.types[position], VectorType):
            return self.values[position]
        return self.splat(self.scalar(position, wanted.dtype), wanted.lanes)

    def splat(self, value: Any, lanes: int) -> Any:
        single = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
        return self.shuffle(single, single, [0] * lanes)

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(lanes))

    def address(self, position: int, index: Any, lanes: int | None = None) -> Any:
        """Where element `index` of an array argument lies, as a pointer to `lanes` elements."""
        array_type = self.types[position]
        array = self.context.make_array(array_type)(
            self.context, self.builder, self.values[position]
        )
        pointer = self.builder.gep(array.data, [index], inbounds=True)
        if lanes is None:
            return pointer
        element = self.context.get_data_type(array_type.dtype)
        return self.builder.bitcast(pointer, ir.VectorType(element, lanes).as_pointer())

    def load(self, position: int, index: Any, lanes: int) -> Any:
        return self.builder.load(self.address(position, index, lanes), align=1)

    def store(self, position: int, index: Any, vector: Any) -> None:
        self.builder.store(vector, self.address(position, index, vector.type.count), align=1)

    def llvm(self, name: str, *operands: Any) -> Any:
        """Call an LLVM intrinsic whose result has the type of its first operand."""
        result = operands[0].type
        suffix = f"v{result.count}{result.element.intrinsic_name}"
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.{suffix}"
        )
        return self.builder.call(function, operands)

    def convert(self, vector: Any, source: Any, target: Any) -> Any:
        """Widen or narrow elements within one kind; integers that widen are unsigned."""
        result = ir.VectorType(self.context.get_value_type(target), vector.type.count)
        if source.bitwidth == target.bitwidth:
            return vector
        widens = target.bitwidth > source.bitwidth
        if isinstance(source, types.Float):
            return (self.builder.fpext if widens else self.builder.fptrunc)(vector, result)
        return (self.builder.zext if widens else self.builder.trunc)(vector, result)


def lowering(emit: Callable[[Emitter], Any]) -> Callable[..., Any]:
    return lambda *call: emit(Emitter(*call))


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
    (operator.and_, "and_"),
    (operator.or_, "or_"),
):
    _define_operator(_function, _arithmetic(_name))
for _function, _name in (
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.eq, "=="),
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
def load(_: Any, array: Any, index: Any, like: Any) -> Any:
    """As many elements as `like` has lanes, in the array's dtype."""
    vector = vector_like(like).of(array.dtype)
    return vector(array, index, like), lowering(lambda e: e.load(0, e.scalar(1), vector.lanes))


@intrinsic
def load_where(_: Any, array: Any, index: Any, mask: Any) -> Any:
    """Zero in the lanes outside `mask`, whose memory is not touched."""
    vector = mask.of(array.dtype)

    def emit(e: Emitter) -> Any:
        result = e.context.get_value_type(vector)
        operands = [e.address(0, e.scalar(1), mask.lanes), I32(1), e.values[2], result(None)]
        name = f"llvm.masked.load.v{mask.lanes}{result.element.intrinsic_name}.p0"
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(e.builder.module, signature, name)
        return e.builder.call(function, operands)

    return vector(array, index, mask), lowering(emit)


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
    """The sum of a float vector's lanes, by halves."""

    def emit(e: Emitter) -> Any:
        partial = e.values[0]
        while (half := partial.type.count // 2) > 0:
            low, high = (e.shuffle(partial, partial, [*range(i, i + half)]) for i in (0, half))
            partial = e.builder.fadd(low, high)
        return e.builder.extract_element(partial, I32(0))

    return vector.dtype(vector), lowering(emit)


@intrinsic
def as_float64(_: Any, vector: Any) -> Any:
    return vector.of(types.float64)(vector), lowering(
        lambda e: e.convert(e.values[0], vector.dtype, types.float64)
    )


@intrinsic
def reinterpret(_: Any, vector: Any) -> Any:
    """The bits of float32 as int32, or of int32 as float32."""
    result = vector.of({types.float32: types.int32, types.int32: types.float32}[vector.dtype])
    return result(vector), lowering(
        lambda e: e.builder.bitcast(e.values[0], e.context.get_value_type(result))
    )
