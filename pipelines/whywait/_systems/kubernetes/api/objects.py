"""What all objects share. `core`, `kueue` and `gangs` declare the parts of each API that are read.

Fields that are not declared are dropped as a file is parsed, and are never collected: `env`, `args` and the
other annotations, any of which can hold a secret.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticUseDefault

_QUANTITY = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)([numkMGTPE]|[KMGTPE]i)?")
_SCALES = {unit: Decimal(1000) ** power for power, unit in enumerate([*"num", None, *"kMGTPE"], -3)} | {
    f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)
}


def _quantity(value: object) -> float:
    match = _QUANTITY.fullmatch(str(value).strip()) if isinstance(value, str | int | float) else None
    if not match:
        raise ValueError("expected a quantity such as 8, 500m or 64Gi")
    return float(Decimal(match[1]) * _SCALES[match[2]])


def unix_time(value: Any) -> int:
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    except (TypeError, ValueError):
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError("expected a time with its zone, such as 2026-03-01T09:30:00Z")
    return int(moment.timestamp())


Quantity = Annotated[float, BeforeValidator(_quantity)]
Time = Annotated[int, BeforeValidator(unix_time)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Priority = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Resources = Mapping[str, Quantity]


def at(*paths: str, default: Any = None) -> Any:
    """A field found at the first of these space-separated paths; `...` makes it required."""
    return Field(default, validation_alias=AliasChoices(*(AliasPath(*path.split()) for path in paths)))


class Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _null_is_absent(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and not cls.model_fields[str(info.field_name)].is_required():
            raise PydanticUseDefault
        return value


class Condition(Part):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None
    last_heartbeat_time: Time | None = None


class Owner(Part):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Object(Part):
    kind: str
    name: str = at("metadata name", default=...)
    namespace: str = at("metadata namespace", default="")
    uid: str = at("metadata uid", default="")
    version: str = at("metadata resourceVersion", default="")
    created: Time | None = at("metadata creationTimestamp")
    conditions: tuple[Condition, ...] = at("status conditions", default=())

    @cached_property
    def key(self) -> tuple[str, str, str, str]:
        """What stays the same from one snapshot to the next."""
        return self.kind, self.namespace, self.name, self.uid

    @cached_property
    def latest_time(self) -> int:
        return max(time or 0 for time in self.times())

    def condition(self, name: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == name), None)

    def since(self, name: str, status: str = "True") -> int | None:
        """When the condition took this status, if it has it now."""
        found = self.condition(name)
        return found.last_transition_time if found and found.status == status else None

    def times(self) -> list[int | None]:
        """Moments that had passed when the object was dumped."""
        stamps = [(each.last_transition_time, each.last_heartbeat_time) for each in self.conditions]
        return [self.created, *(time for pair in stamps for time in pair)]


class Submitted(Object):
    """What can be a job."""

    created: Time = at("metadata creationTimestamp", default=...)
    owners: tuple[Owner, ...] = at("metadata ownerReferences", default=())
