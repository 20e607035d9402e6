"""The models that we ship, and finding one by the name that a trace gives."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from whywait_replay.policy.research import GpuType, Model, Speed
from whywait_replay.speed.steps import on_type

NAME_AND_BATCH = re.compile(r"(.*?)\s*(?:\(batch size ([1-9]\d{0,8})\))?", re.IGNORECASE | re.DOTALL)


@cache
def shipped() -> dict[str, Model]:
    text = (files("whywait_replay.speed") / "models.toml").read_text("utf-8")
    return {name: Model(**keys) for name, keys in tomllib.loads(text).items()}


def plain(name: str) -> str:
    """`ResNet-18` and `resnet_18` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def catalog(speed: Speed) -> dict[str, Model]:
    return {plain(name): model for name, model in [*shipped().items(), *speed.models.items()]}


def look_up(models: Mapping[str, Model], text: str) -> tuple[str, int] | None:
    """The model's key and its batch per GPU, which is 0 where the text gives none."""
    if plain(text) in models:
        return plain(text), 0
    match = NAME_AND_BATCH.fullmatch(text.strip())
    return (plain(match[1]), int(match[2])) if match and plain(match[1]) in models else None


def multiples(model: Model, gpu_type: str | None) -> GpuType | None:
    """Those of the longest type named within this one: `v100` is in `V100M32`, but `a10` is not in `A100`."""
    within = [
        name
        for name in model.gpu_types
        if re.search(rf"{re.escape(name)}(?!\d)", gpu_type or "", re.IGNORECASE)
    ]
    return model.gpu_types[max(within, key=len)] if within else None


def typed(model: Model, gpu_type: str | None) -> Model:
    found = multiples(model, gpu_type)
    return on_type(model, found) if found else model
