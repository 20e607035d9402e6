"""The public traces that can be asked for by name."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str | None = None
    binding: bool = True  # false: the checksum is a third party's, so a mismatch only warns

    @property
    def file_name(self) -> str:
        return self.url.rsplit("/", 1)[-1]


@dataclass(frozen=True)
class PublicTrace:
    name: str
    summary: str
    format: str
    downloads: tuple[Download, ...]
    members: tuple[str, ...]  # what is needed from the archives
    totals: Mapping[str, float]


def _load() -> tuple[dict[str, PublicTrace], dict[str, str]]:
    data = tomllib.loads(files(__package__).joinpath("catalog.toml").read_text(encoding="utf-8"))
    traces = {
        name: PublicTrace(
            name,
            entry["summary"],
            entry["format"],
            tuple(Download(**data["downloads"][key]) for key in entry["downloads"]),
            tuple(entry.get("members", ())),
            entry["totals"],
        )
        for name, entry in data["traces"].items()
    }
    return traces, data["credits"]


CATALOG, CREDITS = _load()
PUBLIC_TRACES = tuple(CATALOG)
