"""Two things that the processor does in an instruction or so, and numba cannot say."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from whywait_replay.compiled.records import CACHE_LINE, Ints
from whywait_replay.compiled.rows import Row, Rows, apart, item_address

ROW_WIDTH = 16


def prefetch(row: object) -> None:
    """Ask for a record that will be needed soon."""


@type_callable(prefetch)
def _prefetch_type(context: Any) -> Any:
    return lambda row: types.none


@lower_builtin(prefetch, Row)
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    number = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, signature.args[0].target.size, CACHE_LINE):
        builder.call(fetch, [builder.gep(arguments[0], [number(offset)]), number(0), number(3), number(1)])
    return context.get_dummy_value()


def add_row(target: Ints, row: int, source: Ints, source_row: int, sign: int) -> None:
    """Add or subtract a row of ROW_WIDTH integers at once."""
    target[row] += sign * source[source_row]


@type_callable(add_row)
def _add_row_type(context: Any) -> Any:
    return lambda target, row, source, source_row, sign: types.none


@lower_builtin(add_row, Rows, types.int64, Rows, types.int64, types.int64)
def _add_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    zero, pair = ir.IntType(64)(0), types.UniTuple(types.int64, 2)
    vector = ir.PointerType(ir.VectorType(ir.IntType(64), ROW_WIDTH))

    def address(at: int) -> Any:
        index = context.make_tuple(builder, pair, [arguments[at + 1], zero])
        first = item_address(context, builder, types.none(signature.args[at], pair), [arguments[at], index])
        return builder.bitcast(first, vector)

    old, change = (apart(builder, builder.load(address(at), align=8), "integers") for at in (0, 2))
    adds = builder.icmp_signed(">", arguments[4], zero)
    new = builder.select(adds, builder.add(old, change), builder.sub(old, change))
    apart(builder, builder.store(new, address(0), align=8), "integers")
    return context.get_dummy_value()
