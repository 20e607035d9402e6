"""From what the user typed to a policy."""

import difflib
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies.settings import Settings, layered, parse_setting, validated
from whywait._policies.sites import translate_file, translate_folder
from whywait._readers.file import configuration_text
from whywait._readers.toml import parse_toml
from whywait_replay.policy.parts import Policy

DEFAULT_POLICIES = ("fifo", "sjf", "greedy", "borrow", "spread")
WORDS = ("summary", "models", "leaves_out")  # These describe a policy, and change nothing.


@cache
def _preset_texts() -> dict[str, str]:
    folder = files("whywait_replay.policy") / "presets"
    found = {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in folder.iterdir()}
    return {name: found[name] for name in (*DEFAULT_POLICIES, *sorted(found))}


def _unknown(name: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return f"{name!r} is neither a preset nor a file. {hint}`whywait policies` lists the presets."


def _on_its_base(settings: Settings, place: str) -> Settings:
    """A file may name a preset as its `base`, and state only what differs."""
    base = settings.pop("base", None)
    if base is None:
        return layered({}, settings)
    if not isinstance(base, str) or base not in _preset_texts():
        raise WhywaitError(
            f"{place}: base must name a preset, and {base!r} does not. `whywait policies` lists them."
        )
    inherited = preset_settings(base)
    return layered(inherited | {"summary": f"`{base}`, with the changes in {Path(place).name}."}, settings)


def preset_settings(name: str) -> Settings:
    return _on_its_base(tomllib.loads(_preset_texts()[name]), name)


def _file_settings(path: Path) -> Settings:
    text = "" if path.is_dir() else configuration_text(path)
    if site := translate_folder(path) if path.is_dir() else translate_file(path, text):
        return site.on_top_of(preset_settings(site.base), path.resolve().name)
    try:
        stated = parse_toml(text)
    except ValueError as error:
        other = "" if path.suffix == ".toml" else "no slurm.conf or Kubernetes manifest, and "
        raise WhywaitError(
            f"{path} is {other}not valid TOML: {error}. `whywait policies fifo` prints a valid file."
        ) from None
    if all(value == {} or key in WORDS for key, value in stated.items()):
        raise WhywaitError(
            f"{path} holds no settings. Export or copy it again, or start from `whywait policies fifo`."
        )
    return _on_its_base(stated, str(path))


def _name_of(path: Path) -> str:
    if path.is_dir():
        return f"site-{path.resolve().name}"
    return f"site-{path.stem}" if path.stem in _preset_texts() else path.stem


def policy_files(folder: Path | None) -> dict[str, Path]:
    """A folder's policy files and site configurations, by the name of their policy."""
    paths = sorted(folder.iterdir()) if folder and folder.is_dir() else []
    return {_name_of(path): path for path in paths if not _is_beside_policies(path)}


def _is_beside_policies(path: Path) -> bool:
    """A user's functions and notes lie in the same folder."""
    return path.name.startswith((".", "__")) or path.name.endswith((".py", ".md", "~"))


def _find(spec: str, folder: Path | None) -> tuple[str, Settings, str]:
    if spec in _preset_texts():
        return spec, preset_settings(spec), spec
    own = policy_files(folder)
    path = Path(spec) if Path(spec).is_file() or spec not in own else own[spec]
    if not spec or not path.exists():
        raise WhywaitError(f"Policy {_unknown(spec, [*_preset_texts(), *own])}")
    return _name_of(path), _file_settings(path), str(path)


def load_policy(spec: str, settings: Sequence[str] = (), folder: Path | None = None) -> Policy:
    """`spec` names a preset, a path, or a file in `folder`. Each of `settings` is `part.key=value`."""
    name, found, place = _find(spec, folder)
    policy = validated(name, found, place)
    if not settings:
        return policy
    changed = policy.model_dump()
    for setting in settings:
        changed = layered(changed, parse_setting(setting))
    changed["summary"] = f"`{name}` with {', '.join(settings)}."
    derived = "+".join([name, *("".join(setting.split()) for setting in settings)])
    return validated(derived, changed, f"--set {' --set '.join(settings)}")


def presets() -> list[Policy]:
    return [load_policy(name) for name in _preset_texts() if name != "recorded"]
