"""An object with only the fields that its model declares, so that nothing else is ever written."""

from functools import cache
from typing import Any, get_args

from pydantic import AliasChoices, AliasPath

from whywait._systems.kubernetes.api.kinds import KINDS, SETTINGS
from whywait._systems.kubernetes.api.objects import Object, Part

Tree = dict[str, "Tree | None"]  # None: the whole value
# A container's exit can be quoted in a Pod's other conditions, and a failed Job's in its Workload's.
_QUOTED = ("PodScheduled", "QuotaReserved", "Evicted", "Active", "Unschedulable")


@cache
def _fields(model: type[Part]) -> Tree:
    tree: Tree = {}
    for field in model.model_fields.values():
        kinds = (field.annotation, *get_args(field.annotation))
        inner = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Part)), None)
        alias = field.validation_alias
        for choice in alias.choices if isinstance(alias, AliasChoices) else [alias]:
            *outer, last = map(str, choice.path if isinstance(choice, AliasPath) else [choice])
            branch = tree
            for key in outer:
                below = dict(branch.get(key) or {})
                branch[key], branch = below, below
            branch[last] = (branch.get(last) or {}) | _fields(inner) if inner else None
    return tree


def _kept(value: Any, tree: Tree | None) -> Any:
    if tree is None or value is None:
        return value
    if isinstance(value, list):
        return [_kept(item, tree) for item in value]
    return {key: _kept(item, tree[key]) for key, item in value.items() if key in tree}


def pruned(item: dict[str, Any], group: str, kind: str) -> dict[str, Any]:
    tree = _fields(KINDS.get((group, kind), Object))
    kept: dict[str, Any] = _kept(item, tree | {"spec": None} if (group, kind) in SETTINGS else tree)
    for condition in (kept.get("status") or {}).get("conditions") or ():
        condition.pop("lastHeartbeatTime", None)  # A node would otherwise change every few minutes.
        if condition.get("type") not in _QUOTED:
            condition.pop("message", None)
    return kept
