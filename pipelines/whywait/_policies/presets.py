"""The presets, and the files that start from one."""

import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies.settings import Settings, layered, validated
from whywait_replay.policy.parts import Policy

DEFAULT_POLICIES = ("fifo", "sjf", "greedy", "borrow", "spread")
RECORDED = "recorded"


@cache
def preset_texts() -> dict[str, str]:
    folder = files("whywait_replay.policy") / "presets"
    found = {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in folder.iterdir()}
    return {name: found[name] for name in (*DEFAULT_POLICIES, *sorted(found))}


def on_its_base(settings: Settings, place: str) -> Settings:
    """A file may name a preset as its `base`, and state only what differs."""
    base = settings.pop("base", None)
    if base is None:
        return layered({}, settings)
    if not isinstance(base, str) or base not in preset_texts():
        raise WhywaitError(
            f"{place}: base must name a preset, and {base!r} does not. `whywait policies` lists them."
        )
    inherited = preset_settings(base)
    return layered(inherited | {"summary": f"`{base}`, with the changes in {Path(place).name}."}, settings)


def preset_settings(name: str) -> Settings:
    return on_its_base(tomllib.loads(preset_texts()[name]), name)


def preset(name: str) -> Policy:
    return validated(name, preset_settings(name), name)


def presets() -> list[Policy]:
    return [preset(name) for name in preset_texts() if name != RECORDED]
