"""Handing a user's functions to the kernel, and telling their faults from ours."""

import math
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import isclass, isfunction
from typing import Any

import numpy as np

from whywait._errors import WhywaitError
from whywait._policies.functions import ALLOCATOR, PLACEMENT, PRIORITY, Function, Role, function_of
from whywait_replay.compiled.hooks import address_of
from whywait_replay.plugins import Allocator, AllocatorError, Grants, JobView, NodeView, Plugins, Round
from whywait_replay.policy.parts import Policy
from whywait_replay.scheduler.state import Replay

VIEWS = {PRIORITY: JobView, PLACEMENT: NodeView}


class FunctionError(WhywaitError):
    """A user's function raised `original`. Commands print this; Python gets the original."""

    def __init__(self, role: Role, function: Function, original: Exception) -> None:
        self.culprit, self.original = _title(role, function), original
        super().__init__(f"{self.culprit} raised {type(original).__name__}: {original}")


def plugins_of(policy: Policy) -> Plugins:
    """Compile the policy's functions, if it has any."""
    allocator = function_of(policy, ALLOCATOR)
    priority, placement = (_compiled(role, function_of(policy, role)) for role in VIEWS)
    return Plugins(priority, placement, None if allocator is None else lambda: _watched(allocator))


@contextmanager
def blaming_functions(policy: Policy) -> Iterator[None]:
    """Around a replay: say which of the user's functions stopped it."""
    try:
        yield
    except AllocatorError as error:
        allocator = function_of(policy, ALLOCATOR)
        raise WhywaitError(f"{_title(ALLOCATOR, allocator) if allocator else policy.name}: {error}") from None
    except Exception as error:
        # Machine code leaves no traceback. So repeat each function's last call, in Python.
        for state in _kernel_states(error):
            for role, view in ((PRIORITY, state.job_view), (PLACEMENT, state.cluster.node_view)):
                if function := function_of(policy, role):
                    _repeat_call(role, function, view, error)
        raise


def _kernel_states(error: Exception) -> list[Replay]:
    frames = traceback.walk_tb(error.__traceback__)
    return [value for frame, _ in frames for value in frame.f_locals.values() if isinstance(value, Replay)][
        :1
    ]


def _repeat_call(role: Role, function: Function, view: object, seen: Exception) -> None:
    try:
        answer = float(_plain(function)(view))
    except Exception as error:
        if isinstance(error, type(seen)):
            raise FunctionError(role, function, error) from None
    else:
        if math.isnan(answer):
            raise WhywaitError(f"{_title(role, function)} returned NaN. Return a number.") from None


def _plain(function: Function) -> Function:
    return getattr(function, "py_func", function)


def _title(role: Role, function: Function) -> str:
    code = getattr(_plain(function), "__code__", None)
    place = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
    return f"Your {role.title} {getattr(function, '__name__', type(function).__name__)}{place}"


def _compiled(role: Role, function: Function | None) -> Function | None:
    if function is None:
        return None
    view = VIEWS[role]
    try:
        if not isfunction(_plain(function)):
            raise TypeError("it is not a plain function")
        address_of(function, view)
    except Exception as error:  # numba raises many kinds
        raise WhywaitError(
            f"{_title(role, function)} cannot be compiled: {_reason(error)}. It must take one argument and "
            "return a number, using only arithmetic, math, numpy and functions marked @numba.njit. "
            f"Its argument has: {', '.join(view.__annotations__)}."
        ) from None
    return function


def _reason(error: Exception) -> str:
    """The one line of numba's report that says what is wrong, without its dump of the record's layout."""
    if isinstance(error, KeyError):
        return f"there is no field {error}"
    lines = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()
    reason = next((line for line in lines if line.strip() and not line.startswith("Failed in")), "")
    return re.sub(r"\s*(in record with fields|of type|for) \(?(Record)?[('].*", "", reason).strip(" .:")[:200]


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
