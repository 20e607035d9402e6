"""Passing state as one pointer.

numba passes a NamedTuple of arrays by value, seven words an array. `by_reference` lets a compiled
entry point hand its callees a pointer instead, through which they read the same fields. `rows.py`, which
has the figure, builds on it.
"""

from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, overload, register_model

from whywait_replay.compiled.rows import Pointer, Row, Rows, load_constant, member

State = TypeVar("State")


class Reference(Pointer):
    """To a NamedTuple."""


register_model(Reference)(models.OpaqueModel)


def _as_read(field: Any) -> Any:
    if isinstance(field, types.BaseNamedTuple):
        return Reference(field)
    if isinstance(field, types.Record):
        return Row(field)
    is_table = isinstance(field, types.Array) and isinstance(field.dtype, types.Record | types.Integer)
    return Rows(field) if is_table and field.layout == "C" and field.ndim <= 2 else field


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return _as_read(reference.target[reference.target.fields.index(name)])


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    field, kind = member(context, builder, reference, pointer, position), _as_read(reference.target[position])
    if isinstance(kind, Reference | Rows):
        return builder.bitcast(field, cgutils.voidptr_t)
    value = load_constant(builder, field)
    return builder.bitcast(value, cgutils.voidptr_t) if isinstance(kind, Row) else value


@intrinsic
def _address_of(typing_context: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), cgutils.voidptr_t)
        # An empty instruction that LLVM cannot see through keeps every read after the tuple is stored.
        identity = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t])
        return builder.asm(identity, "", "=r,0,~{memory}", [address], side_effect=True)

    return Reference(state)(state), generate


def by_reference(state: State) -> State:
    """A pointer to `state`, valid until the calling function returns."""
    return state


@overload(by_reference, inline="always")
def _by_reference(state):  # type: ignore[no-untyped-def]
    return lambda state: _address_of(state)
