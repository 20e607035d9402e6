"""What a site's configuration comes to: settings for a preset, and an account of what was left out."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any, TypeVar

from pydantic import Field

from whywait._errors import WhywaitError
from whywait._files.source import Source
from whywait._model.trace import SITE
from whywait._policies import Policy
from whywait._policies.presets import preset_settings
from whywait._policies.settings import WORDS, Settings, differences, layered, nested, validated
from whywait._systems.common.draft import listed

Value = TypeVar("Value", bound=Hashable)

MOST_NAMED = 6
NEVER_SAVES = {"checkpoint_every_s": 0, "checkpoint_takes_s": 10**10, "restart_s": 0}  # Victims start afresh.


class SitePolicy(Policy):
    """A site's configuration as a policy. It remembers the text, for advice in the site's own syntax."""

    system: str = Field(exclude=True)
    preset: str = Field(exclude=True)
    configuration: str = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, policy: Policy, system: str, preset: str, configuration: str) -> "SitePolicy":
        return cls(**dict(policy) | {"system": system, "preset": preset, "configuration": configuration})

    def __eq__(self, other: object) -> bool:
        """It equals the policy file that it prints as."""
        return isinstance(other, Policy) and all(
            getattr(self, name) == getattr(other, name) for name in Policy.model_fields
        )

    def row(self) -> dict[str, Any]:
        return {name: self.to_toml() if name == "settings" else getattr(self, name, None) for name in SITE}


@dataclass
class Translation:
    system: str  # in the table of systems
    base: str  # a preset
    title: str
    configuration: str = ""  # what was read of it, without anything that could be a secret
    settings: Settings = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    _omitted: dict[str, dict[str, None]] = field(default_factory=dict)  # with the queues or partitions

    def set(self, part: str, **values: object) -> None:
        self.settings = layered(self.settings, nested(part, values))

    def set_pool(self, name: str, **values: object) -> None:
        self.settings = layered(self.settings, {"pools": {name: values}})

    def omit(self, setting: str, *owners: str) -> None:
        self._omitted.setdefault(setting, {}).update(dict.fromkeys(owners))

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

    def policy(self, name: str, source: str, place: str) -> SitePolicy:
        preset = preset_settings(self.base)
        omitted = [f"{text} ({listed(of, MOST_NAMED)})" if of else text for text, of in self._omitted.items()]
        inherited: list[str] = self.settings.get("leaves_out") or preset["leaves_out"]
        words = {
            "summary": f"{self.title}, as configured in {source}.",
            "models": self.models,
            "leaves_out": [*omitted, *inherited],
        }
        policy = validated(name, layered(preset, self.settings) | words, place)
        return SitePolicy.of(policy, self.system, self.base, self.configuration)


def site_row(source: Source, translate: Callable[[], Translation | None]) -> dict[str, str] | None:
    """The row of a trace's `site`. A bad configuration must not stop the jobs from being read."""
    try:
        site = translate()
        policy = site and site.policy("site", "the trace's source", "The site's configuration")
    except WhywaitError as error:
        return {"problem": str(error).replace(f"{source.path}/", "")}  # The folder may be a temporary one.
    return policy.row() if policy else None


def reconfigured(policy: Policy, text: str, read: Callable[[str], Translation]) -> SitePolicy:
    """The policy of an edited configuration. What the edit does not reach stays, as a moved quota does."""
    assert isinstance(policy, SitePolicy)
    settings = policy.model_dump()
    for (*tables, key), value in differences(_read_back(policy.configuration, read), _read_back(text, read)):
        table = reduce(dict.__getitem__, tables, settings)
        if value is None and isinstance(table.get(key), dict):
            del table[key]
        else:
            table[key] = value
    return SitePolicy.of(validated(policy.name, settings, policy.name), policy.system, policy.preset, text)


@lru_cache(64)
def _read_back(text: str, read: Callable[[str], Translation]) -> Settings:
    return read(text).policy("site", "", "The edited configuration").model_dump(exclude=WORDS)
