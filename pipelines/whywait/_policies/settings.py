"""Layering settings over one another, and checking the result."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from whywait._errors import WhywaitError
from whywait._files.limits import DEEPEST_NESTING
from whywait._files.toml import parse_toml
from whywait._files.trees import check_tree
from whywait._policies.functions import with_functions
from whywait_replay.policy.base import Part
from whywait_replay.policy.parts import Policy, Quota

Settings = dict[str, Any]

WORDS = {"summary", "models", "leaves_out"}  # These describe a policy, and change nothing.


def layered(base: Mapping[str, Any], top: Mapping[str, Any]) -> Settings:
    both = {key for key in top if isinstance(top[key], Mapping) and isinstance(base.get(key), Mapping)}
    merged = {**base, **top, **{key: layered(base[key], top[key]) for key in both}}
    if isinstance(speed := top.get("speed"), Mapping) and speed and "mode" not in speed:
        merged["speed"] = {**merged["speed"], "mode": "model"}  # which its other keys are about
    if isinstance(preemption := top.get("preemption"), Mapping) and "grace_s" in preemption:
        merged["preemption"] = {**merged["preemption"], "own_grace": preemption.get("own_grace", False)}
    return merged


def nested(key: str, value: object) -> Settings:
    part, _, rest = key.partition(".")
    return {part: nested(rest, value) if rest else value}


def parse_setting(setting: str) -> Settings:
    """`part.key=value`, with the value as in TOML. A bare word is text, and `none` unsets a key."""
    try:
        setting.encode()
    except UnicodeEncodeError:
        raise WhywaitError(f"--set {setting!r} is not UTF-8 text. Type it again in a UTF-8 locale.") from None
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise WhywaitError(f"--set {setting}: write it as part.key=value, such as blocking.round_s=3600.")
    if key.count(".") >= DEEPEST_NESTING:
        raise WhywaitError(
            f"--set {key[:60]}: nested over {DEEPEST_NESTING} deep. Write it as part.key=value."
        )
    try:
        return nested(key, parse_toml(f"value = {text}")["value"])
    except ValueError:
        return nested(key, None if text == "none" and not key.endswith("mode") else text)


def all_keys(part: type[Part] = Policy, prefix: str = "") -> dict[str, Any]:
    """Every dotted key, with its field."""
    keys: dict[str, Any] = {}
    for name, field in part.model_fields.items():
        if isinstance(field.default, Part):
            keys |= all_keys(type(field.default), f"{prefix}{name}.")
        elif not field.exclude:
            keys[prefix + name] = field
    return keys


def _complaint(error: ErrorDetails) -> str:
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
    if error["type"] != "extra_forbidden":
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        return f"{key} is {error['input']!r}, but {problem}." if key else f"{problem}."
    prefix, _, last = key.rpartition(".")
    known = (
        [f"{prefix}.{name}" for name in Quota.model_fields]
        if "quotas" in error["loc"][:-1]
        else [*all_keys()]
    )
    known += dict.fromkeys(name.rpartition(".")[0] for name in known)
    close = [name for name in known if name.endswith(f".{last}")] or difflib.get_close_matches(key, known, 1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return f"there is no key {key}. {hint}`whywait policies fifo` prints the keys."


def validated(name: str, settings: Settings, place: str) -> Policy:
    try:
        policy = Policy.model_validate(settings | {"name": name})
    except ValidationError as error:
        raise WhywaitError(f"{place}: {_complaint(error.errors()[0])}") from None
    parents = ((row.tenant, row.parent) for row in policy.sharing.quotas if row.tenant and row.parent)
    check_tree(parents, f"{place}: sharing.quotas")
    return with_functions(policy, place)


def changed(policy: Policy, **parts: dict[str, object]) -> Policy:
    """For settings that are valid by construction."""
    return policy.model_copy(
        update={part: getattr(policy, part).model_copy(update=values) for part, values in parts.items()}
    )


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The path and new value of each setting that differs. A table that only one side has counts as one."""
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from (((key, *path), value) for path, value in differences(old, new))
        elif old != new:
            yield (key,), new


def acts_alike(stored: str, policy: Policy) -> bool:
    """Whether a stored policy's TOML differs from it in words alone."""
    sides = (tomllib.loads(text) for text in (stored, policy.to_toml()))
    return all(path[0] in WORDS for path, _ in differences(*sides))
