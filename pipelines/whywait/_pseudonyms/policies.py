"""Policies and a sweep's axes, with the pseudonyms of the trace that they are for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from whywait._model.trace import COHORT
from whywait._policies import Policy
from whywait._policies.presets import RECORDED, preset, presets
from whywait._policies.settings import parse_setting
from whywait._pseudonyms.names import Pseudonyms, with_words_replaced

# By a setting's path, with `*` for any key or row: the column that its value, or its table's keys, are from.
_VALUES = {
    **{
        f"sharing.quotas.*.{column}": column
        for column in ("tenant", "parent", "user", "qos", "gpu_type", "pool", "resource", "flavor")
    },
    "speed.recorded_on": "gpu_type",
}
_KEYS = {
    "pools": "pool",
    "queues": "tenant",
    "order.pool_tiers": "pool",
    "order.multifactor.pools": "pool",
    "order.multifactor.qoses": "qos",
    "speed.models": "model",
    "speed.models.*.gpu_types": "gpu_type",
}
# The columns of the names that follow an axis, with `:` between.
_LABELS = {
    "quota": ("tenant", "flavor"),
    "pool_nodes": ("pool", "pool"),
    "max_time": ("pool",),
    "default_time": ("pool",),
    "preempts": ("qos", "qos"),
}
_UNNAMED = "Settings of the site that are not listed, as they may hold names"


def policy_for(names: Pseudonyms | None, policy: Policy) -> Policy:
    """Doing it twice changes nothing more."""
    if names is None:
        return policy
    renaming = _Renaming(names)
    settings, found = renaming(policy.model_dump()), renaming.found
    base, plus, changes = policy.name.partition("+")  # --set puts its values in the name
    summary = re.sub(r"(?s)(, as configured) in .*", r"\1 by the site.", policy.summary)
    words = {
        "name": base + plus + with_words_replaced(changes, found) if "=" in changes else policy.name,
        "summary": with_words_replaced(summary, found),
        "models": [with_words_replaced(point, renaming.tenants) for point in policy.models],
        "leaves_out": _without_the_sites(policy.leaves_out),
    }
    return Policy.model_validate(settings | words)


def axes_for(
    names: Pseudonyms | None, axes: Mapping[str, Sequence[str]], nodes: pl.DataFrame
) -> dict[str, Sequence[str]]:
    """`nodes` are the trace's, to tell a pool from a node and a GPU type."""
    if names is None:
        return dict(axes)
    renamed: dict[str, Sequence[str]] = {}
    for axis, values in axes.items():
        kind, dot, label = axis.partition(".")
        if kind in _LABELS:
            parts = zip(_LABELS[kind], label.split(":", len(_LABELS[kind]) - 1), strict=False)
            parts = zip(_LABELS[kind], [label], strict=False) if label.startswith(COHORT) else parts
            renamed[kind + dot + ":".join(names.of_typed(*part) for part in parts)] = values
        elif kind == "limit" and label.count(".") >= 2:
            what, scope, name = label.split(".", 2)
            resource, colon, gpu_type = what.partition(":")
            column = scope.partition("_")[0]
            name = names.of_typed(column, name) if column in ("user", "tenant", "qos", "pool") else ""
            renamed[f"limit.{resource}{colon}{names.of_typed('gpu_type', gpu_type)}.{scope}.{name}"] = values
        elif kind == "add_nodes":
            known = {*nodes["node"], *"|".join(nodes["pool"].drop_nulls()).split("|")}
            own = [name for column in ("pool", "node") if (name := names.of_typed(column, label)) in known]
            renamed[kind + dot + (own[0] if own else names.of_typed("gpu_type", label))] = values
        else:
            renaming = _Renaming(names)
            for value in (*values, "0"):  # The axis may hold a name, whatever its values.
                renaming(parse_setting(f"{axis}={value}"))
            hidden = [with_words_replaced(text, renaming.found) for text in (axis, *values)]
            renamed[hidden[0]] = hidden[1:]
    return renamed


def _without_the_sites(points: Sequence[str]) -> list[str]:
    """They quote any part of a configuration, with names that the trace may not know."""
    usual = {point for preset in (*presets(), preset(RECORDED)) for point in preset.leaves_out}
    kept = [point for point in points if point in usual or point.startswith(_UNNAMED)]
    return kept if len(kept) == len(points) else [f"{_UNNAMED}: {len(points) - len(kept):,}", *kept]


class _Renaming:
    """Renames whole or partial settings, and remembers what it replaced."""

    def __init__(self, names: Pseudonyms) -> None:
        self._names = names
        self.found: dict[str, str] = {}
        self.tenants: dict[str, str] = {}

    def __call__(self, value: Any, path: str = "") -> Any:
        if isinstance(value, list | tuple):
            return [self(item, f"{path}.*") for item in value]
        if isinstance(value, dict) and path in _KEYS:
            return {self._name(_KEYS[path], key): self(item, f"{path}.*") for key, item in value.items()}
        if isinstance(value, dict):
            return {key: self(item, f"{path}.{key}".lstrip(".")) for key, item in value.items()}
        return self._name(_VALUES[path], value) if isinstance(value, str) and path in _VALUES else value

    def _name(self, column: str, name: str) -> str:
        self.found[name] = self._names.of_typed(column, name)
        if column in ("tenant", "parent"):
            self.tenants[name] = self.found[name]
        return self.found[name]
