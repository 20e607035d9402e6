"""SQL text for the views of the schema `stored`, which show Parquet files and rows of the manifest."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path


def literal(value: object) -> str:
    """A value as SQL text, since a view cannot hold parameters."""
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def stored_view(name: str, columns: dict[str, str], rows: str | None) -> str:
    # The typed, empty first branch supplies any column that the model gained after the files were written.
    typed = ", ".join(f'NULL::{kind} AS "{column}"' for column, kind in columns.items())
    union = f"UNION ALL BY NAME {rows}" if rows else ""
    names = ", ".join(f'"{column}"' for column in columns)
    return (
        f'CREATE OR REPLACE VIEW stored."{name}" AS SELECT {names} FROM (SELECT {typed} WHERE false {union})'
    )


def listed_rows(records: Iterable[dict[str, object]], columns: dict[str, str]) -> str | None:
    values = ", ".join(
        "(" + ", ".join(f"{literal(record.get(column))}::{kind}" for column, kind in columns.items()) + ")"
        for record in records
    )
    return f"FROM (VALUES {values}) AS records({', '.join(columns)})" if values else None


def parquet_rows(paths: Sequence[Path]) -> str | None:
    listed = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return (
        f"FROM read_parquet([{listed}], union_by_name = true, hive_partitioning = false)" if paths else None
    )
