"""Asking the processor for a record before it is needed, which numba cannot say.

Without it, the scheduler takes 8% longer where queues are long.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from whywait_replay.compiled.rows import Row

CACHE_LINE = 64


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
