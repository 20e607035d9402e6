"""A user's own functions in a policy: finding them, and noticing when they change.

A policy names one as `file.py:name`. Resolving makes the path absolute and appends `#digest` of its code, so
that a policy with other code has other settings, and a stored run of it no longer stands.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from inspect import isclass, ismodule, unwrap
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from whywait._errors import WhywaitError
from whywait._policies.modules import is_users, load
from whywait_replay.policy.parts import Policy

Function = Callable[..., Any]


class Role(NamedTuple):
    name: str  # of the argument of `load_policy`
    title: str
    part: str  # of the policy
    key: str = "function"
    selector: str | None = None  # the key in that part that says "function"
    foresight: frozenset[str] = frozenset({"true_duration_s", "true_remaining_s"})  # no scheduler knows these

    def reference_in(self, policy: Policy) -> str | None:
        return getattr(getattr(policy, self.part), self.key)


PRIORITY = Role("priority", "priority function", "order", selector="by")
ALLOCATOR = Role(
    "allocator",
    "allocator",
    "allocation",
    selector="allocator",
    foresight=frozenset({"work_s", "remaining_s"}),
)
STATE = Role("state", "state function", "state", "new", foresight=frozenset())
ROLES = (
    PRIORITY,
    Role("estimate", "estimate function", "blocking", selector="estimate"),
    Role("placement", "placement function", "placement", selector="rule"),
    Role("victim", "victim function", "preemption"),
    STATE,
    Role("on_start", "on_start function", "state", "on_start"),
    Role("on_end", "on_end function", "state", "on_end", foresight=frozenset()),  # By then all is known.
    ALLOCATOR,
)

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
    reference = role.reference_in(policy)
    return None if reference is None else _found[reference]


def with_functions(policy: Policy, place: str) -> Policy:
    """Resolve a policy's references. `place` is its file, if it has one: paths are relative to that."""
    folder = Path(place).parent if place.endswith(".toml") else Path()
    for role in ROLES:
        part, given = getattr(policy, role.part), role.reference_in(policy)
        where = f"{place}: {role.part}.{role.key}"
        if role.selector and (getattr(part, role.selector) == "function") != (given is not None):
            raise WhywaitError(
                f'{where} and {role.part}.{role.selector} = "function" go together. Give both, or neither.'
            )
        if given is not None:
            reference = _resolved(given, folder, where)
            words = set(_words_in(_found[reference], set()))
            ages = role is PRIORITY and ("now" in words or _takes_state(_found[reference]))
            policy = policy.model_copy(
                update={
                    role.part: part.model_copy(
                        update={role.key: reference} | ({"ages": True} if ages else {})
                    ),
                    "reads_run_times": policy.reads_run_times or not role.foresight.isdisjoint(words),
                }
            )
    return policy


def _takes_state(priority: Function) -> bool:
    plain = getattr(priority, "py_func", priority)
    return isinstance(plain, FunctionType) and plain.__code__.co_argcount > 1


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
        module, digest = load(file)
    except OSError as error:
        raise WhywaitError(
            f"{where}: {error.filename} cannot be read: {error.strerror}. Correct the path."
        ) from None
    function = getattr(module, parts["name"], None)
    if not callable(function):
        raise WhywaitError(f"{where}: {file} has no function named {parts['name']}. Correct the name.")
    reference = f"{file}:{parts['name']}#{digest}"
    _found[reference] = function
    return reference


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
        words = list(_words_in(thing.__code__, set()))
        named = list(_named(words, thing.__globals__, set()))
        inner = [thing.__code__, *named, *(cell.cell_contents for cell in thing.__closure__ or ())]
    elif isclass(thing):
        inner = [getattr(v, "__func__", v) for base in thing.__mro__ for v in vars(base).values()]
        inner = [method for method in inner if callable(method)]
    elif callable(thing):  # compiled already, a partial, a bound method, or an object that can be called
        inner = [unwrap(thing), getattr(thing, "func", None), type(getattr(thing, "__self__", thing))]
    for each in inner:
        yield from _words_in(each, seen)


def _named(words: list[str], scope: Mapping[str, Any], seen: set[int]) -> Iterator[Any]:
    """What these words may stand for, also as attributes of the user's other modules."""
    for thing in (scope[word] for word in words if word in scope):
        yield thing
        if ismodule(thing) and is_users(thing) and id(thing) not in seen:
            yield from _named(words, vars(thing), seen | {id(thing)})
