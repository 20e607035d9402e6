"""The public traces that can be asked for by name."""

import tomllib
from collections.abc import Mapping, Sequence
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
    downloads: Sequence[Download]
    totals: Mapping[str, float]
    members: Sequence[str] = ()  # what is needed from the archives


_DATA = tomllib.loads(files(__package__).joinpath("catalog.toml").read_text(encoding="utf-8"))
_DOWNLOADS = {key: Download(**entry) for key, entry in _DATA["downloads"].items()}
CREDITS: dict[str, str] = _DATA["credits"]
CATALOG = {
    name: PublicTrace(name, **entry | {"downloads": [_DOWNLOADS[key] for key in entry["downloads"]]})
    for name, entry in _DATA["traces"].items()
}
PUBLIC_TRACES = tuple(CATALOG)
