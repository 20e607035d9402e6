"""Passing state as one pointer.

numba passes a NamedTuple of arrays by value, seven words an array. `by_reference` lets a compiled
entry point hand its callees a pointer instead, through which they read the same fields.
"""

from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, overload, register_model

State = TypeVar("State")


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference[{target.instance_class.__name__}]")

    @property
    def key(self) -> Any:
        return self.target


register_model(Reference)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        field = reference.target[reference.target.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _load_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    state = builder.bitcast(pointer, ir.PointerType(context.get_value_type(reference.target)))
    field = cgutils.gep_inbounds(builder, state, 0, position)
    if isinstance(reference.target[position], types.BaseNamedTuple):
        return builder.bitcast(field, cgutils.voidptr_t)
    return builder.load(field)


@intrinsic
def _address_of(typing_context: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), cgutils.voidptr_t)

    return Reference(state)(state), generate


def by_reference(state: State) -> State:
    """A pointer to `state`, valid until the calling function returns."""
    return state


@overload(by_reference, inline="always")
def _by_reference(state):  # type: ignore[no-untyped-def]
    return lambda state: _address_of(state)
