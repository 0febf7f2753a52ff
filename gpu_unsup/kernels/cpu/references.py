"""Named tuples by reference, which spares the compiler much work.

Numba passes and copies every word of every array in a tuple, some two hundred for a search. A
reference is one word. Once helpers are inlined, LLVM gives the same code for both.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from gpu_unsup.kernels.cpu.emitter import intrinsic, lowering


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        super().__init__(name=f"reference({target})")

    @property
    def key(self) -> Any:
        return self.target

    def member(self, name: str) -> Any:
        member = self.target[self.target.fields.index(name)]
        return _Reference(member) if isinstance(member, types.BaseNamedTuple) else member


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        target = manager.lookup(reference.target).get_value_type()
        super().__init__(manager, reference, target.as_pointer())


@infer_getattr
class _Members(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:  # type: ignore[override]
        return reference.member(name) if name in reference.target.fields else None


@lower_getattr_generic(_Reference)
def _get(_: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    place = cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(name))
    return place if isinstance(reference.member(name), _Reference) else builder.load(place)


@intrinsic
def referred(_: Any, fields: Any) -> Any:
    """A named tuple's fields, by name only, until the calling kernel returns."""
    return _Reference(fields)(fields), lowering(
        lambda e: cgutils.alloca_once_value(e.builder, e.values[0])
    )
