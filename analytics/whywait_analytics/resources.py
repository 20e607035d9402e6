"""The package's own files: SQL, templates and reference data."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

PACKAGE = files("whywait_analytics")


@cache
def read_text(path: str) -> str:
    return PACKAGE.joinpath(path).read_text(encoding="utf-8")


def read_toml(path: str) -> dict[str, Any]:
    return tomllib.loads(read_text(path))


def sql_literal(value: object) -> str:
    """A value as SQL text, for the places that take no parameters."""
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return str(value)
