"""Refusing YAML that would exhaust its loader, or make it lose a dump, before anything is built."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import yaml

from whywait._errors import WhywaitError
from whywait._files.limits import DEEPEST_NESTING, MOST_ALIASED_VALUES

_CHARACTERS_PER_VALUE = 100  # a long text counts as several values
_ENDLESS_NUMBER = re.compile(r"[-+]?(0[xb][0-9a-fA-F_]{500,}|[0-9_:]{500,})")
EXPORT_AGAIN = "Export it again with `kubectl get ... -o json`."


@dataclass
class _Extent:
    """Of a value, with its aliases expanded."""

    anchor: str | None = None
    values: int = 1
    depth: int = 0


def check_events(events: Iterable[yaml.Event], file: str) -> None:
    survey = _Survey()
    for event in events:
        if (problem := survey.problem_with(event)) and event.start_mark:
            raise WhywaitError(f"{file}, line {event.start_mark.line + 1}: {problem}")


class _Survey:
    def __init__(self) -> None:
        self._anchored: dict[str | None, _Extent] = {}
        self._enclosing: list[_Extent] = []
        self._aliased = self._listings = 0

    def problem_with(self, event: yaml.Event) -> str | None:
        if isinstance(event, yaml.ScalarEvent):
            return self._scalar(event)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if isinstance(event, yaml.CollectionStartEvent):
            self._enclosing.append(_Extent(event.anchor, depth=1))
            return self._too_deep(0)
        if isinstance(event, yaml.CollectionEndEvent):
            self._add(self._enclosing.pop())
        elif isinstance(event, yaml.DocumentStartEvent):
            self._listings = 0
        return None

    def _scalar(self, event: yaml.ScalarEvent) -> str | None:
        self._add(_Extent(event.anchor, 1 + len(event.value) // _CHARACTERS_PER_VALUE))
        self._listings += len(self._enclosing) == 1 and event.value == "apiVersion"
        if self._listings > 1:
            return "a second dump begins here. Put a line of `---` before it."
        if not event.style and _ENDLESS_NUMBER.fullmatch(event.value):
            return "a number has hundreds of digits. Put it in quotes."
        return None

    def _alias(self, event: yaml.AliasEvent) -> str | None:
        if any(extent.anchor == event.anchor for extent in self._enclosing):
            return f"an alias refers to a value that holds it. {EXPORT_AGAIN}"
        extent = self._anchored.get(event.anchor, _Extent())
        self._add(extent)
        self._aliased += extent.values
        if self._aliased > MOST_ALIASED_VALUES:
            return f"aliases expand to over {MOST_ALIASED_VALUES:,} values. {EXPORT_AGAIN}"
        return self._too_deep(extent.depth)

    def _add(self, extent: _Extent) -> None:
        self._anchored[extent.anchor] = extent
        if self._enclosing:
            outer = self._enclosing[-1]
            outer.values, outer.depth = outer.values + extent.values, max(outer.depth, extent.depth + 1)

    def _too_deep(self, below: int) -> str | None:
        is_deep = len(self._enclosing) + below > DEEPEST_NESTING
        return f"nested over {DEEPEST_NESTING} deep. {EXPORT_AGAIN}" if is_deep else None
