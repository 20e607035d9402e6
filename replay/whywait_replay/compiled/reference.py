"""Passing state as one pointer.

numba passes a NamedTuple of arrays by value, seven words an array. `by_reference` lets a compiled
entry point hand its callees a pointer instead, through which they read the same fields. A table of
records read that way is indexed without numpy's rule for negative indices, which the kernel never uses.
"""

import operator
from typing import Any, TypeVar

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    overload,
    register_model,
    type_callable,
)

State = TypeVar("State")


class _Pointer(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(type(self).__name__)

    @property
    def key(self) -> Any:
        return self.target


class Reference(_Pointer):
    """To a NamedTuple."""


class Rows(_Pointer):
    """To an array of records."""


register_model(Reference)(models.OpaqueModel)
register_model(Rows)(models.OpaqueModel)


def _as_read(field: Any) -> Any:
    if isinstance(field, types.BaseNamedTuple):
        return Reference(field)
    return Rows(field) if isinstance(field, types.Array) and isinstance(field.dtype, types.Record) else field


def _member(context: Any, builder: Any, kind: _Pointer, pointer: Any, position: int) -> Any:
    typed = builder.bitcast(pointer, ir.PointerType(context.get_value_type(kind.target)))
    return cgutils.gep_inbounds(builder, typed, 0, position)


def _load_constant(builder: Any, address: Any) -> Any:
    """The tuple never changes, so LLVM may keep what it has read of it in registers."""
    value = builder.load(address)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return _as_read(reference.target[reference.target.fields.index(name)])


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    field = _member(context, builder, reference, pointer, position)
    if isinstance(_as_read(reference.target[position]), _Pointer):
        return builder.bitcast(field, cgutils.voidptr_t)
    return _load_constant(builder, field)


def _array_field(context: Any, builder: Any, rows: Rows, pointer: Any, name: str) -> Any:
    position = context.data_model_manager[rows.target].get_field_position(name)
    return _load_constant(builder, _member(context, builder, rows, pointer, position))


@type_callable(len)
def _length_type(context: Any) -> Any:
    return lambda rows: types.int64 if isinstance(rows, Rows) else None


@lower_builtin(len, Rows)
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _array_field(context, builder, signature.args[0], arguments[0], "nitems")


@type_callable(operator.getitem)
def _row_type(context: Any) -> Any:
    return lambda rows, index: rows.target.dtype if isinstance(rows, Rows) else None


@lower_builtin(operator.getitem, Rows, types.Integer)
def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, _length(context, builder, signature, arguments))
    return builder.gep(
        _array_field(context, builder, signature.args[0], arguments[0], "data"), [index], inbounds=True
    )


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
