"""TOML that a user wrote, within the limits on nesting."""

import re
import tomllib
from typing import Any

from whywait._files.limits import DEEPEST_NESTING

# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{DEEPEST_NESTING}}}"""
)


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, with words that may follow "not valid TOML: "."""
    try:
        if not _LONG_KEY.search(text) and not _is_deep(parsed := tomllib.loads(text)):
            return parsed
    except RecursionError:
        pass
    raise ValueError(f"it is nested over {DEEPEST_NESTING} deep")


def _is_deep(parsed: dict[str, Any]) -> bool:
    level: list[Any] = [parsed]
    for _ in range(DEEPEST_NESTING):
        inner = (each for outer in level for each in (outer.values() if isinstance(outer, dict) else outer))
        level = [each for each in inner if isinstance(each, dict | list)]
    return bool(level)
