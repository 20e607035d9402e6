"""Calling a user's function from the kernel, by its address, so that the kernel is not compiled anew."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from whywait_replay.compiled.records import single

_by_address: dict[int, Any] = {}  # also keeps the machine code alive
_states: "WeakValueDictionary[int, State]" = WeakValueDictionary()


class Signature(NamedTuple):
    """A function takes these views and then the state, or only the first few of them."""

    views: tuple[type, ...]
    learns: bool = False  # it may change the state, and returns nothing


class State:
    """A named tuple of a user's arrays, at an address from which machine code can read it."""

    def __init__(self, arrays: Any) -> None:
        self.arrays, self.read_only = arrays, type(arrays)(*(array.view() for array in arrays))
        for array in self.read_only:
            array.flags.writeable = False
        # As numba lays an array out. The zeros say that nothing counts references to it.
        words = [(0, 0, a.size, a.itemsize, a.ctypes.data, *a.shape, *a.strides) for a in arrays]
        self._words = np.array([word for each in words for word in each], np.uint64)
        self.address = self._words.ctypes.data
        _states[self.address] = self

    def given_to(self, signature: Signature) -> Any:
        return self.arrays if signature.learns else self.read_only


def arity(function: Any) -> int:
    return int(getattr(function, "py_func", function).__code__.co_argcount)


def in_python(function: Any, signature: Signature) -> Callable[[Any, Any, int], float]:
    plain = getattr(function, "py_func", function)

    def interpreted(first: Any, second: Any, state: int) -> float:
        given = _states[state].given_to(signature) if state else None
        answer = plain(*[*(first, second)[: len(signature.views)], given][: arity(plain)])
        return 0.0 if signature.learns else float(answer)

    return interpreted


def address_of(function: Any, signature: Signature, state: State | None) -> int:
    """Compile a function for states of this one's types. It raises numba's errors if that cannot be done."""
    takes_state = state is not None and arity(function) > len(signature.views)
    state_type = numba.typeof(state.given_to(signature)) if state and takes_state else None
    return _address(function, signature, state_type, bool(numba.config.DISABLE_JIT))


@cache
def _address(function: Any, signature: Signature, state_type: Any, interpreted: bool) -> int:
    if interpreted:
        entry: Any = in_python(function, signature)
        address = id(entry)
    else:
        entry = _entry(getattr(function, "py_func", function), signature, state_type)
        (result,) = entry.overloads.values()
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    _by_address[address] = entry
    return address


def _entry(function: Any, signature: Signature, state_type: Any) -> Any:
    """Whichever arguments a function takes, the kernel calls it with two views and the state's address."""
    views = [numba.typeof(single(view)) for view in signature.views]
    taken = (*views, state_type)[: arity(function)]
    jit = numba.njit((types.none if signature.learns else types.float64)(*taken), boundscheck=True)
    own, takes_second = jit(function), len(taken) > 1 and len(views) > 1
    answers = own.nopython_signatures[0].return_type != types.none  # not if it only raises, either

    @intrinsic
    def arguments(typing_context: Any, first: Any, second: Any, state: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            values = list(given[: 1 + takes_second])
            if state_type is not None:
                pointer = ir.PointerType(context.get_value_type(state_type))
                values.append(builder.load(builder.inttoptr(given[2], pointer)))
            return context.make_tuple(builder, signature.return_type, values)

        return types.Tuple(taken)(first, second, state), generate

    def decide(first: Any, second: Any, state: int) -> Any:
        return own(*arguments(first, second, state))

    def learn(first: Any, second: Any, state: int) -> float:
        own(*arguments(first, second, state))
        return 0.0

    return numba.njit(types.float64(views[0], views[-1], types.int64))(decide if answers else learn)


@intrinsic
def _call(typing_context: Any, address: Any, first: Any, second: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, kinds = context.call_conv, [first.target, second.target, types.int64]
        function_type = convention.get_function_type(types.float64, kinds)
        views = [builder.bitcast(arguments[1 + i], context.get_value_type(kinds[i])) for i in range(2)]
        function = builder.inttoptr(arguments[0], ir.PointerType(function_type))
        status, result = convention.call_function(
            builder, function, types.float64, kinds, [*views, arguments[3]]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.int64, first, second, types.int64), generate


def call(address: int, first: object, second: object, state: int) -> float:
    """What the function raises passes through the kernel unchanged."""
    return float(_by_address[address](first, second, state))


@overload(call)
def _compiled_call(address, first, second, state):  # type: ignore[no-untyped-def]
    return lambda address, first, second, state: _call(address, first, second, state)
