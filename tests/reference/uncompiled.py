"""Runs the kernel as plain Python, with every index checked and its bookkeeping verified inside the loops."""

import importlib
import pkgutil
import warnings
from contextlib import contextmanager

import numba
import numpy as np
import pytest

import whywait_replay
from tests.reference.verify import attribution, cluster, plan, scheduler
from tests.reference.verify.common import read_journal
from whywait_replay.attribution import loop as attribution_loop
from whywait_replay.compiled.inner import InnerFunction
from whywait_replay.history import steps as history_steps
from whywait_replay.scheduler import loop as scheduler_loop
from whywait_replay.scheduler import reservations

MODULES = [
    importlib.import_module(found.name)
    for found in pkgutil.walk_packages(whywait_replay.__path__, "whywait_replay.")
]
INNER_FUNCTIONS = {
    value.py_func for module in MODULES for value in vars(module).values() if isinstance(value, InnerFunction)
}


class Checked(np.ndarray):
    """numpy counts a negative index from the end. Compiled code would reach before the table's start."""

    def __getitem__(self, index):
        return super().__getitem__(_not_negative(index))

    def __setitem__(self, index, value):
        super().__setitem__(_not_negative(index), value)


def _not_negative(index):
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, int | np.integer) and part < 0:
            raise IndexError(f"index {index} is negative")
    return index


def _viewed(value, kind):
    """Arrays of floats are left as they are: numba reads those its own way, and counts from the end."""
    if isinstance(value, tuple):
        return type(value)(*(_viewed(part, kind) for part in value))
    return value.view(kind) if isinstance(value, np.ndarray) and value.dtype.kind != "f" else value


def _loaded(entry_point, *_):
    def run(*arguments):
        with warnings.catch_warnings(action="error", category=RuntimeWarning):  # such as an overflow
            return getattr(entry_point, "py_func", entry_point)(*(_viewed(a, Checked) for a in arguments))

    return run


def _verify_history(history, _):
    held, _ = read_journal(history.journal.events[: history.journal.filled.size])
    cluster.verify(history.cluster, [history.cluster.allocs[a] for a in held])


# After each of these functions, a check of its first argument and its result.
CHECKS = (
    (scheduler_loop, "_is_livelocked", lambda replay, _: scheduler.verify(replay)),
    (reservations, "_book_next", plan.verify),
    (attribution_loop, "_process_second", attribution.verify),
    (history_steps, "_start", _verify_history),
)


@contextmanager
def uncompiled():
    """Gives the set of inner functions that the kernel has called so far."""
    called, by_checks = set(), set()
    seen = called

    def call(function, *arguments):
        seen.add(function.py_func)
        return function.py_func(*arguments)

    def followed_by(function, check):
        def checked(state, *arguments):
            nonlocal seen
            result, seen = function(state, *arguments), by_checks
            check(_viewed(state, np.ndarray), result)
            seen = called
            return result

        return checked

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "DISABLE_JIT", True)
        patch.setattr(InnerFunction, "__call__", call)
        for module in MODULES:
            if "loaded" in vars(module):
                patch.setattr(module, "loaded", _loaded)
        for module, name, check in CHECKS:
            patch.setattr(module, name, followed_by(getattr(module, name), check))
        yield called
