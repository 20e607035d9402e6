"""Deriving a policy in Python."""

import os
from collections.abc import Callable, Mapping
from inspect import isfunction
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.functions import ALLOCATOR, ROLES, STATE, Function, remember
from whywait._policies.settings import layered, nested, validated
from whywait._systems import policies

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from whywait_replay.plugins import Grants, Round, Sizes

PolicyLike = str | os.PathLike[str] | Policy


def load_policy(
    base: PolicyLike,
    settings: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    priority: Callable[..., float] | None = None,
    estimate: Callable[..., float] | None = None,
    placement: Callable[..., float] | None = None,
    victim: Callable[..., float] | None = None,
    state: "Callable[[Sizes], Mapping[str, ArrayLike]] | None" = None,
    on_start: Callable[..., None] | None = None,
    on_end: Callable[..., None] | None = None,
    allocator: "Callable[[Round], Grants] | type | None" = None,
) -> Policy:
    """A preset, a policy file or a site's configuration; or a new policy, derived from one.

    `settings` maps keys such as `"blocking.mode"` to values. `state` and `allocator` are plain Python. The
    other functions are compiled, with the values that their global variables have now.
    """
    functions = (priority, estimate, placement, victim, state, on_start, on_end, allocator)
    given = {role: function for role, function in zip(ROLES, functions, strict=True) if function is not None}
    policy = base if isinstance(base, Policy) else policies.load_policy(os.fspath(base))
    if not isinstance(settings, Mapping | None):
        raise WhywaitError('Give settings as a dict, such as {"blocking.mode": "skip"}.')
    if not settings and not given:
        return policy.model_copy(update={"name": name}) if name else policy  # A site's stays the site's.
    changed, changes = policy.model_dump(), []
    for key, value in (settings or {}).items():
        changed = layered(changed, nested(key, value))
        changes.append(f"{key}={value}")
    for role, function in given.items():
        if not callable(function):
            raise WhywaitError(f"The {role.title} must be a function, not {function!r}.")
        changed[role.part][role.key] = remember(function if role in (STATE, ALLOCATOR) else _afresh(function))
        if role.selector:
            changed[role.part][role.selector] = "function"
        if role.part != STATE.part:  # These only serve the others.
            changes.append(getattr(function, "__name__", type(function).__name__).strip("<>"))
    if changes and changed["summary"] == policy.summary:
        changed["summary"] = f"`{policy.name}` with {', '.join(changes)}."
    derived = validated(name or "+".join([policy.name, *changes]), changed, "The policy")
    if given:
        from whywait._engine.user_functions import plugins_of

        plugins_of(derived)
    return derived


def _afresh(function: Function) -> Function:
    """A copy with its variables as they are now. It is compiled anew, and later if it takes the state."""
    plain = getattr(function, "py_func", function)
    if not isfunction(plain):
        return function
    cells = tuple(CellType(cell.cell_contents) for cell in plain.__closure__ or ())
    copy = FunctionType(plain.__code__, dict(plain.__globals__), plain.__name__, plain.__defaults__, cells)
    copy.__kwdefaults__ = plain.__kwdefaults__
    return copy
