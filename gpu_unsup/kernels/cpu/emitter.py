"""The vector type, and the means to write LLVM code for it."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, register_model

# Its annotations describe the function that it decorates, not the one that kernels call.
intrinsic: Any = extending.intrinsic
I32 = ir.IntType(32)


def _vector_bytes() -> int:
    """Two registers on x86 and four on Arm, so that six vectors fill the FMA pipelines."""
    features = vars(config)["CPU_FEATURES"]  # NUMBA_CPU_FEATURES, which Numba sets at import.
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    if "+avx512f" in features:
        return 128
    return 32 if binding.get_process_triple().startswith("x86") and "+avx" not in features else 64


PANEL_BYTES = _vector_bytes()
# NUMBA_BOUNDSCHECK=1, which knows nothing of these loads and stores unless they ask.
_CHECKS_BOUNDS = bool(vars(config)["BOUNDSCHECK"])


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

    def _array(self, position: int) -> Any:
        structure = self.context.make_array(self.types[position])
        return structure(self.context, self.builder, self.values[position])

    def n_columns(self, position: int) -> Any:
        return self.builder.extract_value(self._array(position).shape, 1)

    def _require_inside(self, position: int, index: Any, lanes: int) -> None:
        b, size = self.builder, self._array(position).nitems
        is_past = b.icmp_signed(">", b.add(index, index.type(lanes)), size)
        with b.if_then(b.or_(is_past, b.icmp_signed("<", index, index.type(0))), likely=False):
            self.context.call_conv.return_user_exc(b, IndexError, ("outside the array",))

    def address(
        self, position: int, index: Any, lanes: int | None = None, *, masked: bool = False
    ) -> Any:
        """Where element `index` of an array argument lies, as a pointer to `lanes` elements."""
        if _CHECKS_BOUNDS and not masked:
            self._require_inside(position, index, lanes or 1)
        pointer = self.builder.gep(self._array(position).data, [index], inbounds=True)
        if lanes is None:
            return pointer
        element = self.context.get_data_type(self.types[position].dtype)
        return self.builder.bitcast(pointer, ir.VectorType(element, lanes).as_pointer())

    def load(self, position: int, index: Any, lanes: int) -> Any:
        return self.builder.load(self.address(position, index, lanes), align=1)

    def load_where(self, position: int, index: Any, mask: Any) -> Any:
        result = ir.VectorType(
            self.context.get_data_type(self.types[position].dtype), mask.type.count
        )
        address = self.address(position, index, result.count, masked=True)
        operands = [address, I32(1), mask, result(None)]
        name = f"llvm.masked.load.v{result.count}{result.element.intrinsic_name}.p0"
        return self.call(name, result, operands)

    def prefetch(self, position: int, index: Any) -> None:
        """Start loading a cache line, for reading. It may lie outside the array."""
        address = self.builder.gep(self._array(position).data, [index])
        operands = [self.builder.bitcast(address, cgutils.voidptr_t), I32(0), I32(3), I32(1)]
        self.call("llvm.prefetch.p0", ir.VoidType(), operands)

    def first_lanes(self, count: Any, lanes: int) -> Any:
        numbers = ir.VectorType(I32, lanes)(list(range(lanes)))
        return self.builder.icmp_signed(
            "<", numbers, self.splat(self.builder.trunc(count, I32), lanes)
        )

    def total(self, vector: Any) -> Any:
        """The sum of a float vector's lanes, by halves."""
        while (half := vector.type.count // 2) > 0:
            low, high = (self.shuffle(vector, vector, [*range(i, i + half)]) for i in (0, half))
            vector = self.builder.fadd(low, high)
        return self.builder.extract_element(vector, I32(0))

    def store(self, position: int, index: Any, vector: Any) -> None:
        self.builder.store(vector, self.address(position, index, vector.type.count), align=1)

    def call(self, name: str, result: Any, operands: Sequence[Any]) -> Any:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, operands)

    def llvm(self, name: str, *operands: Any) -> Any:
        """Call an LLVM intrinsic whose result has the type of its first operand."""
        result = operands[0].type
        suffix = f"v{result.count}{result.element.intrinsic_name}"
        return self.call(f"llvm.{name}.{suffix}", result, operands)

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
