"""Taking typed values out of a manifest, so that those can be stored, and whatever remains reported."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from whywait._errors import WhywaitError

Path = tuple[Any, ...]

_UNITS_S = {"h": 3600, "ms": 0.001, "m": 60, "s": 1}
_DURATION_PART = rf"([0-9]{{1,9}}(?:\.[0-9]+)?)({'|'.join(_UNITS_S)})"
_LONGEST_VALUE = 60
_FREE_FORM = {"arguments", "args"}  # Text under these keys may be a password, or an address with one.


def _seconds(text: object) -> int:
    if not isinstance(text, str) or not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("expected a duration such as 90s, 10m or 1h30m")
    return round(sum(float(number) * _UNITS_S[unit] for number, unit in re.findall(_DURATION_PART, text)))


Duration = Annotated[int, BeforeValidator(_seconds)]


@dataclass
class Fields:
    """A mapping within a manifest. Keys are given one by one, since they may hold dots."""

    values: dict[Any, Any]
    place: str  # for messages
    path: Path = ()
    # What is accounted for, and whether the policy depends on it. All parts of one manifest share this.
    taken: dict[Path, bool] = field(default_factory=dict)
    stand_ins: dict[Path, Any] = field(default_factory=dict)

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        self.keep(key)
        return self._checked(key, kind, default)

    def keep(self, *keys: str) -> None:
        """For values that are read by other means."""
        self.taken.update({(*self.path, key): True for key in keys})

    def ignore(self, *keys: str) -> None:
        self.taken.update({(*self.path, key): False for key in keys})

    def stand_in(self, **values: object) -> None:
        """For an item that is not read. It keeps the place of later ones, which patches name by number."""
        self.ignore("name")
        self.stand_ins[self.path] = values

    def ignore_if(self, key: str, *neutral: object) -> None:
        if self.values.get(key) in neutral:
            self.ignore(key)

    def part(self, key: str) -> "Fields":
        return Fields(self._checked(key, dict, {}), self.place, (*self.path, key), self.taken, self.stand_ins)

    def parts(self, key: str) -> list["Fields"]:
        items = enumerate(self._checked(key, list[dict], []))
        return [
            Fields(item, self.place, (*self.path, key, n), self.taken, self.stand_ins) for n, item in items
        ]

    def kept(self) -> dict[Any, Any]:
        """Only the values that the policy depends on."""
        paths = [*(path for path, is_kept in self.taken.items() if is_kept), *self.stand_ins]
        needed = {path[:end] for path in paths for end in range(len(path) + 1)}

        def pruned(value: Any, path: Path) -> Any:
            if path in self.stand_ins:
                return self.stand_ins[path]
            if self.taken.get(path) or value is None:
                return value
            if isinstance(value, list):
                return [pruned(item, (*path, n)) for n, item in enumerate(value) if (*path, n) in needed]
            return {key: pruned(item, (*path, key)) for key, item in value.items() if (*path, key) in needed}

        return pruned(self.values, self.path)

    def rest(self) -> Iterator[str]:
        """Each value that was not taken, as `path=value`."""
        return self._rest(self.values, self.path, ())

    def _rest(self, value: Any, path: Path, words: tuple[str, ...]) -> Iterator[str]:
        if path in self.taken or value in (None, {}, []):
            return
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from self._rest(inner, (*path, key), (*words, str(key)))
        elif isinstance(value, list) and all(isinstance(inner, dict) for inner in value):
            for n, inner in enumerate(value):
                yield from self._rest(inner, (*path, n), (*words, str(inner.get("name", n))))
        elif _FREE_FORM.intersection(words) and not isinstance(value, int | float):
            yield ".".join(words)
        else:
            text = value if isinstance(value, str) else json.dumps(value, default=str, skipkeys=True)
            yield f"{'.'.join(words)}={' '.join(text.split())[:_LONGEST_VALUE]}"

    def _checked(self, key: str, kind: Any, default: Any) -> Any:
        if self.values.get(key) is None:
            return default
        try:
            config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)
            return TypeAdapter(kind, config=config).validate_python(self.values[key])
        except ValidationError as error:
            problem = (
                error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            )
            raise self.wrong(key, problem) from None

    def wrong(self, key: str, problem: str) -> WhywaitError:
        where = ".".join(map(str, (*self.path, key)))
        return WhywaitError(f"{self.place}, {where}: {problem}. Correct the field.")
