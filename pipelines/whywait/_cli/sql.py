"""`whywait sql`: one query, read only, as a table or as CSV."""

import codecs
import re
import sys
from typing import TYPE_CHECKING, Any

import click

from whywait._cli.options import pass_workspace
from whywait._errors import WhywaitError
from whywait._store.layout import Workspace
from whywait_analytics.spreadsheet import write_csv

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TABLE_ROWS = 200


@click.command()
@click.argument("query")
@click.option("--csv", "as_csv", is_flag=True, help="Print a header and every row as CSV, and nothing else.")
@pass_workspace
def sql(workspace: Workspace, query: str, as_csv: bool) -> None:
    """Query the views with DuckDB's SQL, read only.

    `whywait sql "SHOW TABLES"` lists the views.
    """
    import duckdb

    from whywait._store.catalog import connect, follow_move
    from whywait._store.manifest import read_manifest

    manifest = read_manifest(workspace)
    if not manifest.traces:
        click.echo(
            f"Warning: {workspace.root} has no traces. Add one with `whywait run`, or give -w.", err=True
        )
    follow_move(workspace)
    try:
        with connect(workspace, manifest) as con:
            _require_read_only(con, query)
            (_print_csv if as_csv else _print_table)(con, query)
    except duckdb.Error as error:
        raise WhywaitError(str(error)) from error


def _require_read_only(con: "DuckDBPyConnection", query: str) -> None:
    # The database is private, so earlier statements may set things up. DuckDB splits a PIVOT in that way.
    kinds = [statement.type.name for statement in con.extract_statements(query)]
    if kinds == ["EXPLAIN"] and (explained := re.match(r"(?is)\s*explain(\s+analy[sz]e)?\s(.*)", query)):
        return _require_read_only(con, explained[2])
    pivot = kinds == ["MULTI"] and re.match(r"(?i)[\s(]*(pivot|select|from|with)\b", query)
    if not pivot and (kinds[-1:] != ["SELECT"] or not set(kinds) <= {"SELECT", "CREATE", "SET"}):
        raise WhywaitError(
            "`whywait sql` only reads: give it a SELECT. To save a result, add --csv and redirect the output."
        )


def _print_table(con: "DuckDBPyConnection", query: str) -> None:
    result: Any = con.sql(query)
    result.show(max_rows=TABLE_ROWS, max_width=None if sys.stdout.isatty() else 100_000)


def _print_csv(con: "DuckDBPyConnection", query: str) -> None:
    result = con.execute(query)
    rows = result.fetchmany(10_000)  # Before the header, so that a query that fails prints nothing.
    stream = codecs.getwriter("utf-8")(sys.stdout.buffer)
    write_csv(stream, [[column[0] for column in result.description]])
    while rows:
        write_csv(stream, rows)
        rows = result.fetchmany(10_000)


COMMANDS = (sql,)
