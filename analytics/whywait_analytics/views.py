"""The public SQL views, built over the relations in the schema `stored`."""

import tomllib

from duckdb import DuckDBPyConnection

from whywait_analytics.resources import read_text, sql_literal

# Each uses only those before it.
SCRIPTS = (
    "rules",
    "traces",
    "schedules",
    "summaries",
    "history",
    "checks",
    "measures",
    "studies",
    "forecasts",
    "measured_use",
    "objectives",
)


def view_sources() -> list[str]:
    """The scripts in their order, and last the comments."""
    return [*(read_text(f"sql/views/{name}.sql") for name in SCRIPTS), read_text("sql/comments.toml")]


def create_views(con: DuckDBPyConnection) -> None:
    """Create or replace every view in the connection's default schema, with its comments."""
    *scripts, toml = view_sources()
    for script in scripts:
        con.execute(script)
    comments = tomllib.loads(toml)
    for view, about in comments["views"].items():
        meanings = comments["columns"] | comments.get(view, {})
        statements = [f"COMMENT ON VIEW {view} IS {sql_literal(about)}"]
        statements += [
            f'COMMENT ON COLUMN {view}."{column}" IS {sql_literal(meanings[column])}'
            for column in con.table(view).columns
            if column in meanings
        ]
        con.execute(";".join(statements))
