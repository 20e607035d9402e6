"""From what the user typed to a policy: a preset, a file or a site's configuration, with any `--set`."""

import difflib
from collections.abc import Sequence
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._files.file import configuration_text
from whywait._files.toml import parse_toml
from whywait._policies import Policy
from whywait._policies.presets import on_its_base, preset, preset_texts
from whywait._policies.settings import WORDS, layered, parse_setting, validated
from whywait._systems import systems


def _from_path(path: Path) -> Policy:
    text = None if path.is_dir() else configuration_text(path)
    for _, system in systems():
        if site := system.policy(path, text):
            return site.policy(_name_of(path), path.resolve().name, str(path))
    if text is None:
        raise WhywaitError(
            f"{path} holds no scheduler's configuration that whywait knows. Name a policy file."
        )
    try:
        stated = parse_toml(text)
    except ValueError as error:
        other = "" if path.suffix == ".toml" else "no scheduler's configuration that whywait knows, and "
        raise WhywaitError(
            f"{path} is {other}not valid TOML: {error}. `whywait policies fifo` prints a valid file."
        ) from None
    if all(value == {} or key in {*WORDS, "name"} for key, value in stated.items()):
        raise WhywaitError(
            f"{path} holds no settings. Export or copy it again, or start from `whywait policies fifo`."
        )
    return validated(_name_of(path), on_its_base(stated, str(path)), str(path))


def _name_of(path: Path) -> str:
    if path.is_dir():
        return f"site-{path.resolve().name}"
    return f"site-{path.stem}" if path.stem in preset_texts() else path.stem


def policy_files(folder: Path | None) -> dict[str, Path]:
    """A folder's policy files and site configurations, by the name of their policy."""
    paths = sorted(folder.iterdir()) if folder and folder.is_dir() else []
    return {_name_of(path): path for path in paths if not _is_beside_policies(path)}


def _is_beside_policies(path: Path) -> bool:
    """A user's functions and notes lie in the same folder."""
    return path.name.startswith((".", "__")) or path.name.endswith((".py", ".md", "~"))


def _find(spec: str, folder: Path | None) -> Policy:
    if spec in preset_texts():
        return preset(spec)
    own = policy_files(folder)
    path = Path(spec) if Path(spec).is_file() or spec not in own else own[spec]
    if not spec or not path.exists():
        close = difflib.get_close_matches(spec, [*preset_texts(), *own], 1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise WhywaitError(
            f"Policy {spec!r} is neither a preset nor a file. {hint}`whywait policies` lists the presets."
        )
    return _from_path(path)


def load_policy(spec: str, settings: Sequence[str] = (), folder: Path | None = None) -> Policy:
    """`spec` names a preset, a path, or a file in `folder`. Each of `settings` is `part.key=value`."""
    return with_settings(_find(spec, folder), settings)


def with_settings(policy: Policy, settings: Sequence[str]) -> Policy:
    if not settings:
        return policy
    changed = policy.model_dump()
    for setting in settings:
        changed = layered(changed, parse_setting(setting))
    changed["summary"] = f"`{policy.name}` with {', '.join(settings)}."
    derived = "+".join([policy.name, *("".join(setting.split()) for setting in settings)])
    return validated(derived, changed, f"--set {' --set '.join(settings)}")
