"""Deriving a policy in Python."""

import os
from collections.abc import Callable, Mapping
from inspect import isfunction
from types import FunctionType
from typing import TYPE_CHECKING, Any

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._policies.functions import ROLES, Function, remember
from whywait._policies.settings import layered, nested, validated
from whywait._systems import policies

if TYPE_CHECKING:
    from whywait_replay.plugins import Grants, JobView, NodeView, Round

PolicyLike = str | os.PathLike[str] | Policy


def load_policy(
    base: PolicyLike,
    settings: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    priority: "Callable[[JobView], float] | None" = None,
    placement: "Callable[[NodeView], float] | None" = None,
    allocator: "Callable[[Round], Grants] | type | None" = None,
) -> Policy:
    """A preset, a policy file or a site's configuration; or a new policy, derived from one.

    `settings` maps keys such as `"blocking.mode"` to values. `priority` and `placement` are compiled now,
    with the values that their global variables have now; the lowest result wins. `allocator` is plain
    Python, called in rounds: a function, or a class whose instances can be called.
    """
    policy = base if isinstance(base, Policy) else policies.load_policy(os.fspath(base))
    if not isinstance(settings, Mapping | None):
        raise WhywaitError('Give settings as a dict, such as {"blocking.mode": "skip"}.')
    if not settings and all(function is None for function in (priority, placement, allocator)):
        return policy.model_copy(update={"name": name}) if name else policy  # A site's stays the site's.
    changed, changes = policy.model_dump(), []
    for key, value in (settings or {}).items():
        changed = layered(changed, nested(key, value))
        changes.append(f"{key}={value}")
    for role, function in zip(ROLES, (priority, placement, allocator), strict=True):
        if function is not None:
            if not callable(function):
                raise WhywaitError(f"The {role.title} must be a function, not {function!r}.")
            changed[role.part] |= {role.selector: "function", "function": remember(_afresh(function))}
            changes.append(getattr(function, "__name__", type(function).__name__).strip("<>"))
    if changes and changed["summary"] == policy.summary:
        changed["summary"] = f"`{policy.name}` with {', '.join(changes)}."
    derived = validated(name or "+".join([policy.name, *changes]), changed, "The policy")
    if priority or placement:
        from whywait._engine.user_functions import plugins_of

        plugins_of(derived)
    return derived


def _afresh(function: Function) -> Function:
    """A copy, which is compiled anew: the machine code of the original holds its variables' old values."""
    plain = getattr(function, "py_func", function)
    if not isfunction(plain):
        return function
    copy = FunctionType(
        plain.__code__, plain.__globals__, plain.__name__, plain.__defaults__, plain.__closure__
    )
    copy.__kwdefaults__ = plain.__kwdefaults__
    return copy
