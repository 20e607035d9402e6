"""Native files in, a trace out: source -> a format's reader -> draft -> finishing -> trace.

Importing this package stays cheap, for the command line: polars loads when something is read.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from whywait._readers.options import ReadOptions
from whywait._readers.public.catalog import CATALOG

if TYPE_CHECKING:
    from whywait._model.trace import Trace

__all__ = ["FORMATS", "PUBLIC_TRACES", "ReadOptions", "read_public", "read_trace", "trace_name"]

# Each module has `recognises(source) -> bool` and `read(source, options) -> Draft`.
# They are asked in this order, the choosiest first: `table` takes any table.
FORMATS = {
    "philly": "whywait._readers.public.philly",
    "helios": "whywait._readers.public.helios",
    "pai": "whywait._readers.public.pai",
    "acme": "whywait._readers.public.acme",
    "openb": "whywait._readers.public.openb",
    "swf": "whywait._readers.swf",
    "slurm": "whywait._readers.slurm",
    "kubernetes": "whywait._readers.kubernetes",
    "table": "whywait._readers.table",
}

PUBLIC_TRACES = tuple(CATALOG)


def trace_name(path: Path) -> str:
    """A path's stem, without the endings of a compressed file."""
    whole = Path(path.resolve().name if path.name in ("", "..") else path.name)
    if path.is_dir():
        return whole.name
    return Path(whole.stem).stem if whole.suffix.lower() in (".gz", ".bz2", ".xz") else whole.stem


def read_trace(path: Path, options: ReadOptions | None = None) -> "Trace":
    """Read a file, an archive or a folder in any known format."""
    from whywait._readers.reading import read_source
    from whywait._readers.source import Source

    options = options or ReadOptions()
    with Source(path) as source:
        return read_source(source, options.name or trace_name(path), options)


def read_public(name: str, raw_folder: Path, options: ReadOptions | None = None) -> "Trace":
    """Read a public trace, first downloading into `raw_folder` whatever is not there yet."""
    from whywait._readers.public.fetch import read_published

    return read_published(CATALOG[name], raw_folder, options or ReadOptions())
