"""Handing a user's functions to the kernel, and telling their faults from ours."""

import math
import re
import traceback
from collections import namedtuple
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from inspect import isclass, isfunction
from typing import Any

import numpy as np

from whywait._errors import WhywaitError
from whywait._policies.functions import ALLOCATOR, ROLES, STATE, Function, Role, function_of
from whywait_replay.compiled.hooks import State, address_of, arity, in_python
from whywait_replay.plugins import (
    SIGNATURES,
    Allocator,
    AllocatorError,
    Grants,
    NodeView,
    Plugins,
    Round,
    Sizes,
)
from whywait_replay.policy.parts import Policy
from whywait_replay.scheduler.state import Replay

ARGUMENTS = {
    "priority": "job",
    "estimate": "job",
    "placement": "node, job",
    "victim": "job, claimant",
    "on_start": "node, job",
    "on_end": "job",
}


class FunctionError(WhywaitError):
    """A user's function raised `original`. Commands print this; Python gets the original."""

    def __init__(self, role: Role, function: Function, original: Exception) -> None:
        self.culprit, self.original = _title(role, function), original
        super().__init__(f"{self.culprit} raised {type(original).__name__}: {original}")


def plugins_of(policy: Policy) -> Plugins:
    """Compile the policy's functions. Those that take the state must wait until there is one."""
    allocator, new_state, functions = (
        function_of(policy, ALLOCATOR),
        function_of(policy, STATE),
        _hooks(policy),
    )
    for role, function in functions.items():
        _check_arguments(role, function, new_state is not None)
        if arity(function) <= len(SIGNATURES[role.name].views):
            _compile(role, function, None)
    return Plugins(
        {role.name: function for role, function in functions.items()},
        None if new_state is None else partial(_state, new_state, functions),
        None if allocator is None else lambda: _watched(allocator),
    )


def _hooks(policy: Policy) -> dict[Role, Function]:
    return {role: found for role in ROLES if role.name in SIGNATURES and (found := function_of(policy, role))}


def _state(new_state: Function, functions: Mapping[Role, Function], sizes: Sizes) -> State:
    try:
        given = new_state(sizes)
    except Exception as error:
        raise FunctionError(STATE, new_state, error) from None
    try:
        arrays = _named_tuple(tuple(given.keys()))(*map(_own_array, given.items()))
    except (AttributeError, ValueError) as error:
        fault = error if isinstance(error, ValueError) else f"it returned {type(given).__name__}"
        raise WhywaitError(
            f"{_title(STATE, new_state)} must return a dict of arrays of numbers, such as "
            f'{{"ended": np.zeros(sizes.users)}}: {fault}.'
        ) from None
    state = State(arrays)
    for role, function in functions.items():
        _compile(role, function, state)
    return state


@cache
def _named_tuple(names: tuple[str, ...]) -> Any:
    """One class for each set of names, or numba would compile for each replay."""
    if not names:
        raise ValueError("it is empty")
    return namedtuple("State", names)


def _own_array(item: tuple[str, Any]) -> np.ndarray:
    """A copy, since replays run side by side."""
    array = np.array(item[1], order="C")
    if array.ndim == 0 or array.dtype.kind not in "biuf":
        raise ValueError(f"{item[0]} is not one")
    return array


@contextmanager
def blaming_functions(policy: Policy) -> Iterator[None]:
    """Around a replay: say which of the user's functions stopped it."""
    try:
        yield
    except AllocatorError as error:
        allocator = function_of(policy, ALLOCATOR)
        raise WhywaitError(f"{_title(ALLOCATOR, allocator) if allocator else policy.name}: {error}") from None
    except Exception as error:
        for replay in _kernel_states(error):
            calls = replay.cluster.calls
            for role, function in _hooks(policy).items():
                if getattr(calls, role.name) == calls.under_way:
                    raise _fault(role, function, replay, error) from None
        raise


def _kernel_states(error: Exception) -> list[Replay]:
    frames = traceback.walk_tb(error.__traceback__)
    return [value for frame, _ in frames for value in frame.f_locals.values() if isinstance(value, Replay)][
        :1
    ]


def _fault(role: Role, function: Function, replay: Replay, seen: Exception) -> WhywaitError:
    """Machine code leaves no traceback, so the call is repeated in Python."""
    signature, cluster = SIGNATURES[role.name], replay.cluster
    first = cluster.node_view if signature.views[0] is NodeView else replay.job_view
    try:
        with np.errstate(all="ignore"):
            answer = in_python(function, signature)(first, cluster.job_view, cluster.calls.state)
    except Exception as error:
        return FunctionError(role, function, error if isinstance(error, type(seen)) else seen)
    if math.isnan(answer) and isinstance(seen, ValueError):
        return WhywaitError(f"{_title(role, function)} returned NaN. Return a number.")
    return FunctionError(role, function, seen)


def _plain(function: Function) -> Function:
    return getattr(function, "py_func", function)


def _title(role: Role, function: Function) -> str:
    code = getattr(_plain(function), "__code__", None)
    place = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
    return f"Your {role.title} {getattr(function, '__name__', type(function).__name__)}{place}"


def _check_arguments(role: Role, function: Function, has_state: bool) -> None:
    views, cannot = len(SIGNATURES[role.name].views), f"{_title(role, function)} cannot be compiled"
    if not isfunction(_plain(function)):
        raise WhywaitError(f"{cannot}: it is not a plain function.")
    if not 0 < arity(function) <= views + 1:
        raise WhywaitError(f"{cannot}: it must take ({ARGUMENTS[role.name]}, state), or the first of those.")
    if arity(function) > views and not has_state:
        raise WhywaitError(
            f"{cannot}: its last argument is the state, and the policy has none. "
            "Give a function that makes it, as state.new, or as state= in Python."
        )


def _compile(role: Role, function: Function, state: State | None) -> None:
    signature = SIGNATURES[role.name]
    try:
        address_of(function, signature, state)
    except Exception as error:  # numba raises many kinds
        fields = [view.__annotations__ for view in signature.views] + [state.arrays._fields if state else ()]
        names = _plain(function).__code__.co_varnames[: arity(function)]
        listed = " ".join(
            f"`{name}` has: {', '.join(own)}." for name, own in zip(names, fields, strict=False)
        )
        raise WhywaitError(
            f"{_title(role, function)} cannot be compiled: {_reason(error)}. It must return "
            f"{'nothing' if signature.learns else 'a number'}, using only arithmetic, math, numpy and "
            f"functions marked @numba.njit. {listed}"
        ) from None


def _reason(error: Exception) -> str:
    """The one line of numba's report that says what is wrong, without its dump of the record's layout."""
    if isinstance(error, KeyError):
        return f"there is no field {error}"
    if re.search(r"setitem\(readonly|modify readonly", str(error)):
        return (
            "it writes to a global array or to the state, and only on_start and on_end may change the state"
        )
    lines = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()
    reason = next((line for line in lines if line.strip() and not line.startswith("Failed in")), "")
    return re.sub(r"\s*(in record with fields|of type|for) \(?(Record|State)?[('].*", "", reason).strip(
        " .:"
    )[:200]


def _watched(function: Function) -> Allocator:
    """A class is made afresh for each replay, so that it may keep state."""

    def attempt(call: Function, *arguments: Round) -> Any:
        try:
            return call(*arguments)
        except Exception as error:
            raise FunctionError(ALLOCATOR, function, error) from None

    allocate = attempt(function) if isclass(function) else function

    def consult(seen: Round) -> Grants:
        grants = attempt(allocate, seen)
        if not isinstance(grants, Grants):
            raise AllocatorError(f"It must return whywait.Grants, not {type(grants).__name__}.")
        if grants.zone is not None and np.shape(grants.zone) not in ((), seen.job.shape):
            raise AllocatorError(f"It must give a zone for each of the round's {len(seen.job)} jobs.")
        return grants

    return consult
