"""The objectives file: its keys, and one message for whatever is wrong in it."""

import difflib
import re
import unicodedata
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from whywait._errors import WhywaitError
from whywait._model.objectives import BAND
from whywait._pseudonyms.names import Pseudonyms, with_words_replaced
from whywait._store.user_toml import Table, read_toml, validated
from whywait_analytics.queries import Row
from whywait_analytics.words import DAY, HOUR, MINUTE, duration

EACH_TENANT = "*"
LONGEST_S = 100 * 365 * DAY
NUMBER = r"\d+(?:\.\d+)?"
UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}


def _seconds(value: object) -> int:
    """A bare number is refused: 4 could as well mean hours as seconds."""
    part = rf"\s*({NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, value) if isinstance(value, str) and not re.sub(part, "", value) else []
    if not parts or any(unit not in UNITS for _, unit in parts):
        raise ValueError('it should be a duration in quotes, such as "90 s", "4 h 30 min" or "7 d"')
    seconds = sum(float(amount) * UNITS[unit] for amount, unit in parts)
    if seconds > LONGEST_S:
        raise ValueError("it should be under a hundred years")
    return round(seconds)


def _share(value: object) -> float:
    if isinstance(value, str) and (found := re.fullmatch(rf"\s*({NUMBER})\s*%\s*", value)):
        value = float(f"{found[1]}e-2")
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError('it should be a share from 0 to 1, such as 0.05 or "5%"')
    return float(value)


def _name(text: str) -> str:
    """Accents are composed, as the readers store them."""
    if not text.strip() or "\0" in text:
        raise ValueError("it should be a name, or be left out")
    return unicodedata.normalize("NFC", text)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


Seconds = Annotated[int, BeforeValidator(_seconds)]
Share = Annotated[float, BeforeValidator(_share)]
Name = Annotated[str, AfterValidator(_name)]


class Objective(Table):
    name: Name | None = None
    trace: Name | None = None
    last: Annotated[Seconds, Field(gt=0)] | None = None

    def terms(self) -> tuple[str, str, str]:
        """Its measure, its default name, and the promise in words."""
        raise NotImplementedError

    def renamed(self, names: Pseudonyms | None) -> Self:
        """For a trace with these pseudonyms."""
        return self

    def row(self) -> Row:
        measure, name, promise = self.terms()
        period = f" in the last {duration(self.last)}" if self.last else ""
        return self.model_dump() | {
            "objective": self.name or name + period,
            "measure": measure,
            "description": (f"{self.name}: " if self.name else "") + promise + period,
            "last_s": self.last,
        }


class OfJobs(Objective):
    tenant: Name | None = None
    qos: Name | None = None
    priority: Annotated[int, Field(gt=-(2**63), lt=2**63)] | None = None

    def renamed(self, names: Pseudonyms | None) -> Self:
        if names is None:
            return self
        chosen = {"tenant": None if self.tenant == EACH_TENANT else self.tenant, "qos": self.qos}
        hidden = {key: names.of_typed(key, name) for key, name in chosen.items() if name}
        words = {str(chosen[key]): pseudonym for key, pseudonym in hidden.items()}
        return self.model_copy(update=hidden | {"name": self.name and with_words_replaced(self.name, words)})

    @property
    def whose(self) -> str:
        chosen = [
            "each tenant" if (key, value) == ("tenant", EACH_TENANT) else f"{key} {value}"
            for key in ("tenant", "qos", "priority")
            if (value := getattr(self, key)) is not None
        ]
        return f" of {', '.join(chosen)}" if chosen else ""


class Wait(OfJobs):
    percentile: Annotated[float, Field(ge=1, le=100)]
    at_most: Seconds

    def terms(self) -> tuple[str, str, str]:
        promise = f"{self.percentile:g}% of jobs{self.whose} should wait at most {duration(self.at_most)}"
        return "wait", f"p{self.percentile:g} wait{self.whose}", promise


class Preemption(OfJobs):
    at_most: Share

    def terms(self) -> tuple[str, str, str]:
        promise = f"At most {_percent(self.at_most)} of jobs{self.whose} should be preempted"
        return "preemption", f"preemption{self.whose}", promise


class Utilisation(Objective):
    at_least: Share = BAND[0]
    at_most: Share = BAND[1]
    measured: bool = False

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if self.at_least > self.at_most:
            raise ValueError(
                f"at_least ({_percent(self.at_least)}) is above at_most ({_percent(self.at_most)}). Set both"
            )
        if self.measured and (self.last or HOUR) < HOUR:
            raise ValueError('measurements are summed by the hour. Set last to "1 h" or more')
        return self

    def terms(self) -> tuple[str, str, str]:
        band = f"{_percent(self.at_least)} to {_percent(self.at_most)}"
        if self.measured:
            return (
                "measured_utilisation",
                "measured utilisation",
                f"Measured GPU utilisation should be {band}",
            )
        return "allocation", "allocation", f"{band} of GPU time should be allocated"


class Fragmentation(Objective):
    at_most: Share

    def terms(self) -> tuple[str, str, str]:
        promise = f"At most {_percent(self.at_most)} of GPU time should be stranded by fragmentation"
        return "fragmentation", "fragmentation", promise


KINDS: dict[str, type[Objective]] = {
    "wait": Wait,
    "utilisation": Utilisation,
    "preemption": Preemption,
    "fragmentation": Fragmentation,
}
SHARED_KEYS = ("trace", "last")


def read_objectives(path: Path, label: str, traces: Collection[str]) -> dict[str, Objective]:
    """Each objective, by its place in the file as a message would give it."""
    document = read_toml(path, label)
    shared = {key: document.pop(key) for key in SHARED_KEYS if key in document}
    _validated(Objective, shared, label)
    objectives = {}
    for kind, tables in document.items():
        if kind not in KINDS:
            raise WhywaitError(f"{label}: {_no_such_key([*KINDS, *SHARED_KEYS], kind)}.")
        for number, table in enumerate(tables if isinstance(tables, list) else [tables], start=1):
            if not isinstance(table, dict):
                raise WhywaitError(
                    f"{label}: {kind} is a table. Write [[{kind}]] on a line, and its keys below."
                )
            place = f"{label}, [[{kind}]] number {number}"
            objectives[place] = _validated(KINDS[kind], shared | table, place)
    if not objectives:
        raise WhywaitError(f"{label} has no objective. Add one, such as [[utilisation]], or remove the file.")
    _refuse_namesakes(objectives)
    _refuse_unknown_traces(objectives, traces)
    return objectives


def rows_of(objectives: dict[str, Objective], trace: str, names: Pseudonyms | None) -> list[Row]:
    return [
        objective.renamed(names).row() | {"position": position, "trace": trace}
        for position, objective in enumerate(objectives.values())
        if objective.trace in (None, trace)
    ]


def suggestion(given: object, known: Collection[object]) -> str:
    close = difflib.get_close_matches(str(given), list(map(str, known)), 1)
    return f"Did you mean {close[0]!r}? " if close else ""


def _no_such_key(known: Collection[str], key: str) -> str:
    return f"there is no key {key!r}. {suggestion(key, known)}The keys here are: {', '.join(known)}"


def _validated(kind: type[Objective], table: dict[str, Any], place: str) -> Objective:
    return validated(kind, table, place, partial(_no_such_key, kind.model_fields))


def _refuse_unknown_traces(objectives: dict[str, Objective], traces: Collection[str]) -> None:
    for place, objective in objectives.items():
        if objective.trace not in (None, *traces):
            raise WhywaitError(
                f"{place}: the workspace has no trace named {objective.trace!r}. "
                f"{suggestion(objective.trace, traces)}`whywait traces` lists them."
            )


def _refuse_namesakes(objectives: dict[str, Objective]) -> None:
    traces_by_name: dict[object, set[str | None]] = {}
    for place, objective in objectives.items():
        name = objective.row()["objective"]
        taken = traces_by_name.setdefault(name, set())
        if taken and (objective.trace is None or taken & {None, objective.trace}):
            raise WhywaitError(f'{place}: an earlier objective is also called {name!r}. Add name = "...".')
        taken.add(objective.trace)
