"""Getting a trace, from files or from tables in memory."""

import os
from pathlib import Path
from typing import Any

import polars as pl
from platformdirs import user_cache_path

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._model.trace import Trace
from whywait._services.ingest.reading import read_whole
from whywait._services.sources import DEMO, place_of
from whywait._systems.public.catalog import PUBLIC_TRACES

SHORTEST_KEY = 16


def load_trace(source: str | os.PathLike[str], **options: Any) -> Trace:
    """Read a file, archive or folder in any known format; or `"demo"`; or a public trace, by name.

    `options` are the flags of `whywait ingest`, such as `name`, `nodes`, `quotas` and `timezone`;
    `columns` maps our columns to yours. Pseudonyms are made with `pseudonym_key`, or else a fresh key.
    A public trace is downloaded once, into your cache folder.
    """
    if unknown := options.keys() - vars(ReadOptions()):
        raise WhywaitError(f"There is no option {min(unknown)}. There are: {', '.join(vars(ReadOptions()))}.")
    if "pseudonym_key" in options:
        if not isinstance(key := options["pseudonym_key"], str | bytes) or len(key) < SHORTEST_KEY:
            raise WhywaitError(
                f"pseudonym_key should be a secret of at least {SHORTEST_KEY} characters or bytes, such as "
                "secrets.token_hex() gives. Leave it out for a fresh one."
            )
        options |= {"pseudonyms": True, "pseudonym_key": key.strip() if isinstance(key, str) else key}
    paths: dict[str, Any] = {
        key: Path(options[key]).expanduser() for key in ("nodes", "quotas") if options.get(key)
    }
    spec = os.path.expanduser(source)  # noqa: PTH111 (a Path would make ./demo the demo)
    place = place_of(spec, Path.cwd(), [DEMO, *PUBLIC_TRACES])
    return read_whole(place, ReadOptions(**options | paths), Path(), user_cache_path("whywait") / "raw")


def make_trace(
    jobs: Any, nodes: Any = None, quotas: Any = None, allocations: Any = None, *, name: str = "trace"
) -> Trace:
    """Build a trace from tables with the table format's columns: polars, Arrow, or dicts of lists.

    `jobs` needs `submit_time`, `duration` and `gpus`; `nodes` needs `node` and `gpus`.
    """
    from whywait._systems.table import trace_from_frames

    others = {"nodes": nodes, "quotas": quotas, "allocations": allocations}
    frames = {role: _frame(role, table) for role, table in others.items() if table is not None}
    return trace_from_frames(_frame("jobs", jobs), **frames, name=name)


def _frame(role: str, table: Any) -> pl.DataFrame:
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if isinstance(table, str | os.PathLike):
        raise WhywaitError(f"The {role} must be a table in memory. For files, use whywait.load_trace.")
    try:
        return pl.DataFrame(table, strict=False, infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise WhywaitError(f"The {role} are not a table: {error}. Give a polars or Arrow table.") from None
