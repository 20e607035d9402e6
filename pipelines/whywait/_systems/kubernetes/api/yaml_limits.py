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
_TOO_MANY = f"aliases expand to over {MOST_ALIASED_VALUES:,} values. {EXPORT_AGAIN}"
_TOO_DEEP = f"nested over {DEEPEST_NESTING} deep. {EXPORT_AGAIN}"


@dataclass
class _Extent:
    """Of a value, with its aliases expanded."""

    anchor: str | None = None
    values: int = 1
    depth: int = 0


def check_events(events: Iterable[yaml.Event], file: str) -> None:
    anchored: dict[str | None, _Extent] = {}
    enclosing: list[_Extent] = []
    aliased = listings = 0

    def refuse(is_bad: object, problem: str) -> None:
        if is_bad and event.start_mark:
            raise WhywaitError(f"{file}, line {event.start_mark.line + 1}: {problem}")

    for event in events:
        ended = None  # the value that this event completes
        if isinstance(event, yaml.ScalarEvent):
            ended = _Extent(event.anchor, 1 + len(event.value) // _CHARACTERS_PER_VALUE)
            listings += len(enclosing) == 1 and event.value == "apiVersion"
            refuse(listings > 1, "a second dump begins here. Put a line of `---` before it.")
            is_endless = not event.style and _ENDLESS_NUMBER.fullmatch(event.value)
            refuse(is_endless, "a number has hundreds of digits. Put it in quotes.")
        elif isinstance(event, yaml.AliasEvent):
            is_circle = any(extent.anchor == event.anchor for extent in enclosing)
            refuse(is_circle, f"an alias refers to a value that holds it. {EXPORT_AGAIN}")
            ended = anchored.get(event.anchor, _Extent())
            aliased += ended.values
            refuse(aliased > MOST_ALIASED_VALUES, _TOO_MANY)
            refuse(len(enclosing) + ended.depth > DEEPEST_NESTING, _TOO_DEEP)
        elif isinstance(event, yaml.CollectionStartEvent):
            enclosing.append(_Extent(event.anchor, depth=1))
            refuse(len(enclosing) > DEEPEST_NESTING, _TOO_DEEP)
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = enclosing.pop()
        elif isinstance(event, yaml.DocumentStartEvent):
            listings = 0
        if ended and enclosing:
            anchored[ended.anchor], outer = ended, enclosing[-1]
            outer.values, outer.depth = outer.values + ended.values, max(outer.depth, ended.depth + 1)
