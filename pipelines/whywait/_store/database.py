"""DuckDB databases with the schema `stored`, and the analytics views on top of it."""

import glob
import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from whywait._store.atomic import write_whole
from whywait._store.manifest import Columns
from whywait_analytics.queries import Row
from whywait_analytics.resources import sql_literal
from whywait_analytics.views import create_views, view_sources

# The relations that show the manifest's own rows.
LISTINGS = {
    "traces": {
        "trace": "VARCHAR",
        "format": "VARCHAR",
        "origin": "VARCHAR",
        "credit": "VARCHAR",
        "calendar": "BOOLEAN",
        "observed_until_s": "BIGINT",
        "checksum": "VARCHAR",
    },
    "runs": {
        "trace": "VARCHAR",
        "policy": "VARCHAR",
        "basis": "VARCHAR",
        "summary": "VARCHAR",
        "oracle": "BOOLEAN",
        "settings": "VARCHAR",
        "seed": "BIGINT",
        "kernel_seconds": "DOUBLE",
        "stale": "BOOLEAN",
    },
    "studies": {
        "trace": "VARCHAR",
        "kind": "VARCHAR",
        "name": "VARCHAR",
        "stale": "BOOLEAN",
        "outdated": "BOOLEAN",
        "jobs": "BIGINT",
        "first_submit_s": "BIGINT",
        "last_submit_s": "BIGINT",
        "checksum": "VARCHAR",
    },
}


def open_database(path: Path | str = ":memory:", **settings: str) -> DuckDBPyConnection:
    """It downloads nothing, and prints nothing."""
    con = duckdb.connect(path, config={"autoinstall_known_extensions": False, **settings})
    return con.execute("SET enable_progress_bar = false")


@contextmanager
def scratch_database(content: bytes | None = None) -> Iterator[DuckDBPyConnection]:
    """A private database, empty or with a file's content. It leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="whywait-") as folder:
        copy = Path(folder, "whywait.duckdb")
        if content:
            copy.write_bytes(content)
        with open_database(copy if content else ":memory:", temp_directory=folder) as con:
            yield con.execute("PRAGMA disable_checkpoint_on_shutdown")


def database_file(change: Callable[[DuckDBPyConnection], object], content: bytes | None = None) -> bytes:
    """A database file, new or with this content, after the change. Any DuckDB from 1.0 on can open it."""
    with tempfile.TemporaryDirectory(prefix="whywait-") as folder, scratch_database() as con:
        path = Path(folder, "whywait.duckdb")
        if content:
            path.write_bytes(content)
        try:
            con.execute(f"ATTACH {sql_literal(str(path))} AS whywait (STORAGE_VERSION 'v1.0.0')")
            change(con.execute("USE whywait; BEGIN"))
            con.execute("COMMIT; CHECKPOINT; USE memory; DETACH whywait")
        except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
            raise OSError(f"{path} cannot be written ({str(error).rpartition(': ')[2]})") from error
        return path.read_bytes()


def create_schema(con: DuckDBPyConnection, columns: Columns, kind: str = "VIEW") -> None:
    """Every stored relation, empty, as a VIEW or a TABLE; and the analytics views."""
    con.execute("CREATE SCHEMA stored")
    for name, typed in (LISTINGS | columns).items():
        con.execute(stored_relation(name, typed, None, kind))
    create_views(con)


def empty_catalog(columns: Columns) -> bytes:
    """A database file with every view, and no rows.

    Binding the views takes most of a second, and is the same for any workspace. So the file is kept in the
    user's cache, behind its checksum.
    """
    from platformdirs import user_cache_path

    name = f"views-{views_hash(columns)}"
    with suppress(OSError, RuntimeError):  # A home that is read-only, or missing, only costs time.
        saved = (user_cache_path("whywait") / name).read_bytes()
        if saved[:32] == hashlib.sha256(saved[32:]).digest():
            return saved[32:]
    content = database_file(lambda con: create_schema(con, columns))
    with suppress(OSError, RuntimeError):
        write_whole(
            user_cache_path("whywait") / name, hashlib.sha256(content).digest() + content, locked=False
        )
    return content


def views_hash(columns: Columns) -> str:
    sources = duckdb.__version__, LISTINGS, columns, stored_relation("", {"": ""}, None), view_sources()
    return hashlib.sha256(repr(sources).encode()).hexdigest()[:16]


def stored_relation(name: str, columns: dict[str, str], rows: str | None, kind: str = "VIEW") -> str:
    # The typed, empty first branch supplies any column that the model gained after the files were written.
    typed = ", ".join(f'NULL::{sql_type} AS "{column}"' for column, sql_type in columns.items())
    union = f"SELECT {typed} WHERE false" + (f" UNION ALL BY NAME {rows}" if rows else "")
    names = ", ".join(f'"{column}"' for column in columns)
    return f'CREATE OR REPLACE {kind} stored."{name}" AS SELECT {names} FROM ({union})'


def listed_view(name: str, columns: dict[str, str], records: Iterable[Row]) -> str:
    """The values are written out, since a view cannot hold parameters."""
    rows = ((_typed(record.get(column), kind) for column, kind in columns.items()) for record in records)
    values = ", ".join(f"({', '.join(row)})" for row in rows)
    return stored_relation(name, columns, values and f"FROM (VALUES {values}) AS t({', '.join(columns)})")


def _typed(value: object, sql_type: str) -> str:
    return f"{sql_literal(None if value is None else str(value))}::{sql_type}"


def parquet_rows(paths: Sequence[Path]) -> str:
    listed = ", ".join(sql_literal(glob.escape(str(path))) for path in paths)
    return f"FROM read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"


def read_sql(package: str, name: str) -> str:
    return files(package).joinpath("sql", f"{name}.sql").read_text(encoding="utf-8")


def fetch_rows(result: DuckDBPyConnection) -> list[Row]:
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
