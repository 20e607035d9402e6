"""The workspace's own TOML files, with one message for whatever is wrong in them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from whywait._errors import WhywaitError
from whywait._files.file import configuration_text
from whywait._files.toml import parse_toml


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


Checked = TypeVar("Checked", bound=Table)


def read_toml(path: Path, label: str) -> dict[str, Any]:
    try:
        return parse_toml(configuration_text(path))
    except ValueError as error:
        raise WhywaitError(f"{label} is not valid TOML: {error}. Correct it.") from None


def validated(
    kind: type[Checked], table: dict[str, Any], place: str, unknown: Callable[[str], str]
) -> Checked:
    """`unknown` words the complaint about a key that there is not. It goes first, as it explains others."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = ".".join(part for part in first["loc"] if isinstance(part, str))
    problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if first["type"] in ("extra_forbidden", "model_type"):
        problem = unknown(key)
    elif first["type"] == "missing":
        problem = f"{key} is missing. Add it"
    elif key:
        problem = f"{key} is {first['input']!r}, but {problem}"
    raise WhywaitError(f"{place}: {problem}.")
