"""What a user may say about a source. Kept free of heavy imports, for the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """Messages name each field by its flag."""

    name: str | None = None  # default: the path's stem
    format: str | None = None  # default: recognised from the content
    nodes: Path | None = None  # a table that replaces the source's nodes
    quotas: Path | None = None  # a table that replaces the source's quotas
    columns: Mapping[str, str] = field(default_factory=dict)  # our column -> theirs
    cluster: str | None = None  # which one, where a source holds several
    timezone: str | None = None  # IANA name, for times that carry no offset
    date_order: Literal["dmy", "mdy"] | None = None  # for dates such as 01/02/2024
    repeated_hour: Literal["first", "second"] | None = None  # when daylight saving ends
    decimal: Literal["point", "comma"] | None = None  # for numbers such as 1,234
    sacct_columns: tuple[str, ...] = ()  # for a sacct file without a header
    gpus_per_processor: float | None = None  # for SWF logs; default 1
    pseudonyms: bool = False  # in place of every name that the site chose
    pseudonym_key: str | bytes | None = field(
        default=None, repr=False
    )  # default: a fresh one; it has no flag


def flag_of(option: str) -> str:
    return "--map" if option == "columns" else f"--{option.replace('_', '-')}"
