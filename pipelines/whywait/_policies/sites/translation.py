"""What a site's configuration comes to: settings for a preset, and an account of what was left out."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from whywait._policies.settings import Settings, layered, nested

Value = TypeVar("Value", bound=Hashable)

MOST_NAMED = 6


def listed(names: Iterable[str]) -> str:
    every = list(dict.fromkeys(names))
    more = f" and {len(every) - MOST_NAMED:,} more" if len(every) > MOST_NAMED else ""
    return ", ".join(every[:MOST_NAMED]) + more


@dataclass
class Translation:
    base: str  # a preset
    system: str
    settings: Settings = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    _omitted: dict[str, list[str]] = field(default_factory=dict)  # with the queues or partitions concerned

    def set(self, part: str, **values: object) -> None:
        self.settings = layered(self.settings, nested(part, values))

    def omit(self, setting: str, *owners: str) -> None:
        self._omitted.setdefault(setting, []).extend(owners)

    def commonest(
        self, setting: str, values: Mapping[str, Value], default: Value, voters: Iterable[str] = ()
    ) -> Value:
        """A policy has one value where a site has one for each queue or partition. Ties go to the default."""
        counts = Counter([values[owner] for owner in voters] or values.values())
        chosen = max(counts, key=lambda value: (counts[value], value == default), default=default)
        for owner, value in values.items():
            if value != chosen:
                self.omit(f"{setting}={value}, replayed as {chosen} like the rest", owner)
        return chosen

    def on_top_of(self, preset: Settings, source: str) -> Settings:
        omitted = [f"{text} ({listed(owners)})" if owners else text for text, owners in self._omitted.items()]
        inherited: list[str] = self.settings.get("leaves_out") or preset["leaves_out"]
        words = {
            "summary": f"{self.system}, as configured in {source}.",
            "models": self.models,
            "leaves_out": [*omitted, *inherited],
        }
        return layered(preset, self.settings) | words
