"""A user's own functions in a policy: finding them, and noticing when they change.

A policy names one as `file.py:name`. Resolving makes the path absolute and appends `#digest` of the file, so
that a policy with other code has other settings, and a stored run of it no longer stands.
"""

import hashlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from inspect import isclass, ismodule, unwrap
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from whywait._errors import WhywaitError
from whywait_replay.policy.parts import Policy

Function = Callable[..., Any]


class Role(NamedTuple):
    title: str
    part: str  # of the policy
    selector: str  # the key in that part that says "function"
    foresight: frozenset[str]  # fields that no real scheduler knows


PRIORITY = Role("priority function", "order", "by", frozenset({"true_duration_s", "true_remaining_s"}))
PLACEMENT = Role("placement function", "placement", "rule", frozenset())
ALLOCATOR = Role("allocator", "allocation", "allocator", frozenset({"work_s", "remaining_s"}))
ROLES = (PRIORITY, PLACEMENT, ALLOCATOR)

REFERENCE = re.compile(r"(?P<file>.+):(?P<name>\w+)(#\w+)?", re.DOTALL)
IN_MEMORY = "<python>"

_found: dict[str, Function] = {}  # by resolved reference


def remember(function: Function) -> str:
    """A reference to a function that was handed over in Python. It holds in this process only."""
    name = re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__))
    reference = f"{IN_MEMORY}:{name}#{len(_found)}"
    _found[reference] = function
    return reference


def adopt(functions: Mapping[str, Function]) -> None:
    """Take in functions that another process resolved, by their references."""
    _found.update(functions)


def function_of(policy: Policy, role: Role) -> Function | None:
    """The code that plays a role in a resolved policy."""
    reference = getattr(policy, role.part).function
    return None if reference is None else _found[reference]


def with_functions(policy: Policy, place: str) -> Policy:
    """Resolve a policy's references. `place` is its file, if it has one: paths are relative to that."""
    for role in ROLES:
        part, where = getattr(policy, role.part), f"{place}: {role.part}.function"
        if (getattr(part, role.selector) == "function") != (part.function is not None):
            raise WhywaitError(
                f'{where} and {role.part}.{role.selector} = "function" go together. Give both, or neither.'
            )
        if part.function is not None:
            folder = Path(place).parent if place.endswith(".toml") else Path()
            reference = _resolved(part.function, folder, where)
            words = set(_words_in(_found[reference], set()))
            ages = {"ages": True} if role is PRIORITY and "now" in words else {}
            policy = policy.model_copy(
                update={
                    role.part: part.model_copy(update={"function": reference} | ages),
                    "reads_run_times": policy.reads_run_times or not role.foresight.isdisjoint(words),
                }
            )
    return policy


def _resolved(reference: str, folder: Path, where: str) -> str:
    parts = REFERENCE.fullmatch(reference)
    if not parts:
        raise WhywaitError(f"{where} is {reference!r}. Write it as file.py:name.")
    if parts["file"] == IN_MEMORY:
        if reference not in _found:
            raise WhywaitError(
                f"{where} is {parts['name']}, which existed only in a Python session. "
                "Put it in a file, and write file.py:name."
            )
        return reference
    file = (folder / parts["file"]).resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise WhywaitError(f"{where}: {file} cannot be read: {error.strerror}. Correct the path.") from None
    digest = hashlib.sha256(source).hexdigest()[:12]
    function = getattr(_module(file, source, digest), parts["name"], None)
    if not callable(function):
        raise WhywaitError(f"{where}: {file} has no function named {parts['name']}. Correct the name.")
    reference = f"{file}:{parts['name']}#{digest}"
    _found[reference] = function
    return reference


@cache
def _module(file: Path, source: bytes, digest: str) -> ModuleType:
    """Run the very bytes that were hashed: an import could take older code from a .pyc file."""
    module = sys.modules[f"whywait_user_{digest}"] = ModuleType(f"whywait_user_{digest}")
    module.__file__ = str(file)
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as error:
        raise WhywaitError(f"{file} raised {type(error).__name__} as it was loaded: {error}") from error
    return module


def _words_in(thing: Any, seen: set[int]) -> Iterator[str]:
    """Every name and text in a piece of code, and in the code that it refers to, libraries aside."""
    if id(thing) in seen or ismodule(thing):
        return
    seen.add(id(thing))
    home = getattr(thing, "__module__", None) or ""
    inner: list[Any] = []
    if isinstance(thing, str):
        yield thing
    elif isinstance(thing, CodeType):
        inner = [*thing.co_names, *thing.co_consts]
    elif home.split(".")[0] in ("builtins", "numpy", "scipy", "whywait_replay"):
        return
    elif isinstance(thing, FunctionType):
        named = [thing.__globals__.get(word) for word in _words_in(thing.__code__, set())]
        inner = [thing.__code__, *named, *(cell.cell_contents for cell in thing.__closure__ or ())]
    elif isclass(thing):
        inner = [getattr(v, "__func__", v) for base in thing.__mro__ for v in vars(base).values()]
        inner = [method for method in inner if callable(method)]
    elif callable(thing):  # compiled already, a partial, a bound method, or an object that can be called
        inner = [unwrap(thing), getattr(thing, "func", None), type(getattr(thing, "__self__", thing))]
    for each in inner:
        yield from _words_in(each, seen)
