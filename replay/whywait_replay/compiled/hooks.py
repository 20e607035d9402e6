"""Calling a user's function from the kernel, by its address, so that the kernel is not compiled anew."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from whywait_replay.compiled.records import single

_by_address: dict[int, Any] = {}  # also keeps the machine code alive


@cache
def address_of(function: Callable[[Any], float] | None, view: type) -> int:
    """Compile `function(view) -> float`. It raises numba's TypingError if it cannot be compiled."""
    if function is None:
        return 0
    address = id(function)
    if not numba.config.DISABLE_JIT:
        signature = types.float64(numba.typeof(single(view)))
        function = numba.njit(signature, boundscheck=True)(getattr(function, "py_func", function))
        (result,) = function.overloads.values()  # type: ignore[union-attr]
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    _by_address[address] = function
    return address


@intrinsic
def _call(typing_context: Any, address: Any, view: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(types.float64, [view.target])
        record = builder.bitcast(arguments[1], context.get_value_type(view.target))
        function = builder.inttoptr(arguments[0], ir.PointerType(function_type))
        status, result = convention.call_function(builder, function, types.float64, [view.target], [record])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.int64, view), generate


def call(address: int, view: object) -> float:
    """What the function raises passes through the kernel unchanged."""
    return float(_by_address[address](view))


@overload(call)
def _compiled_call(address, view):  # type: ignore[no-untyped-def]
    return lambda address, view: _call(address, view)
