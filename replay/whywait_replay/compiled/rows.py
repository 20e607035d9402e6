"""How compiled code reads and writes tables and their records.

It differs from numba's own way in three respects. A table is one pointer, negative indices do not count from
the end, and every integer field is read as 64 bits. Numba's own way makes a replay 25% to 38% slower.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)


class Pointer(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(type(self).__name__)

    @property
    def key(self) -> Any:
        return self.target


class Row(Pointer):
    """To a record."""


class Rows(Pointer):
    """To a contiguous array of records or of integers."""


register_model(Row)(models.OpaqueModel)
register_model(Rows)(models.OpaqueModel)


def member(context: Any, builder: Any, kind: Pointer, pointer: Any, position: int) -> Any:
    typed = builder.bitcast(pointer, ir.PointerType(context.get_value_type(kind.target)))
    return cgutils.gep_inbounds(builder, typed, 0, position)


def load_constant(builder: Any, address: Any) -> Any:
    """State tuples never change, so LLVM may keep them in registers. Reading again costs 7% to 14%."""
    value = builder.load(address)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _field(context: Any, builder: Any, row: Row, pointer: Any, name: str) -> Any:
    address = builder.gep(pointer, [ir.IntType(64)(row.target.offset(name))], inbounds=True)
    stored = context.get_data_type(row.target.typeof(name))
    return builder.bitcast(address, ir.PointerType(stored))


def widened(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


@infer_getattr
class _RowFields(AttributeTemplate):
    key = Row

    def generic_resolve(self, row: Row, name: str) -> Any:
        return widened(row.target.typeof(name)) if name in row.target.fields else None


@lower_getattr_generic(Row)
def _read(context: Any, builder: Any, row: Row, pointer: Any, name: str) -> Any:
    kind, value = row.target.typeof(name), builder.load(_field(context, builder, row, pointer, name))
    if kind == types.boolean:
        return builder.icmp_unsigned("!=", value, value.type(0))
    return context.cast(builder, value, kind, widened(kind))


@lower_setattr_generic(Row)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    row, given = signature.args
    kind, address = row.target.typeof(name), _field(context, builder, row, arguments[0], name)
    value = context.get_value_as_data(builder, kind, context.cast(builder, arguments[1], given, kind))
    builder.store(value, address)


def _array_field(context: Any, builder: Any, rows: Rows, pointer: Any, name: str) -> Any:
    position = context.data_model_manager[rows.target].get_field_position(name)
    return load_constant(builder, member(context, builder, rows, pointer, position))


@type_callable(len)
def _length_type(context: Any) -> Any:
    return lambda rows: types.int64 if isinstance(rows, Rows) else None


@lower_builtin(len, Rows)
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _array_field(context, builder, signature.args[0], arguments[0], "nitems")


def _item_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of the item at an index, or at a pair of them."""
    (rows, kind), (pointer, index) = signature.args[:2], arguments[:2]
    if rows.target.ndim == 2:
        width = builder.extract_value(_array_field(context, builder, rows, pointer, "shape"), 1)
        row, column = cgutils.unpack_tuple(builder, index)
        index, kind = builder.add(builder.mul(row, width), column), types.int64
    index = context.cast(builder, index, kind, types.int64)
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, _length(context, builder, signature, arguments))
    return builder.gep(_array_field(context, builder, rows, pointer, "data"), [index], inbounds=True)


def _index_type(rows: Rows) -> Any:
    return types.int64 if rows.target.ndim == 1 else types.UniTuple(types.int64, 2)


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        rows, index = arguments
        if not isinstance(rows, Rows):
            return None
        if isinstance(index, types.SliceType):  # gives an ordinary array, which can be looped over
            return rows.target(rows, index)
        item = rows.target.dtype
        return (Row(item) if isinstance(item, types.Record) else item)(rows, _index_type(rows))


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        rows = arguments[0]
        return types.none(rows, _index_type(rows), rows.target.dtype) if isinstance(rows, Rows) else None


@lower_builtin(operator.getitem, Rows, types.Any)
def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (rows, index), (pointer, position) = signature.args, arguments
    if isinstance(index, types.SliceType):
        array = builder.load(builder.bitcast(pointer, ir.PointerType(context.get_value_type(rows.target))))
        return context.get_function(operator.getitem, rows.target(rows.target, index))(
            builder, [array, position]
        )
    address = _item_address(context, builder, signature, arguments)
    if isinstance(signature.return_type, Row):
        return builder.bitcast(address, cgutils.voidptr_t)
    return builder.load(address)


@lower_builtin(operator.setitem, Rows, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _item_address(context, builder, signature, arguments))
    return context.get_dummy_value()
