"""The public SQL views, built over the relations in the schema `stored`."""

from duckdb import DuckDBPyConnection

from whywait_analytics.resources import PACKAGE, read_toml, sql_literal


def create_views(con: DuckDBPyConnection) -> None:
    """Create or replace every view in the connection's default schema, with its comments."""
    for script in sorted((PACKAGE / "sql" / "views").iterdir(), key=lambda file: file.name):
        con.execute(script.read_text(encoding="utf-8"))
    comments = read_toml("sql/comments.toml")
    for view, about in comments["views"].items():
        meanings = comments["columns"] | comments.get(view, {})
        statements = [f"COMMENT ON VIEW {view} IS {sql_literal(about)}"]
        statements += [
            f'COMMENT ON COLUMN {view}."{column}" IS {sql_literal(meanings[column])}'
            for column in con.table(view).columns
            if column in meanings
        ]
        con.execute(";".join(statements))
