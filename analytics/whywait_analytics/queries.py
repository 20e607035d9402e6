"""Running the package's .sql files."""

import re
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

from whywait_analytics.resources import read_text, sql_literal

Row = dict[str, Any]

PARAMETER = re.compile(r"\$(\w+)")


@dataclass(frozen=True)
class Table:
    """A query's rows, and its SQL with the parameters written in, ready to paste."""

    rows: list[Row]
    sql: str

    def where(self, **values: object) -> list[Row]:
        return [row for row in self.rows if all(row[column] == value for column, value in values.items())]


def query(con: DuckDBPyConnection, name: str, /, **parameters: object) -> Table:
    """Run `sql/NAME.sql` with those of the parameters that it names."""
    sql = read_text(f"sql/{name}.sql")
    result = con.execute(sql, {key: parameters[key] for key in PARAMETER.findall(sql)})
    columns = [column[0] for column in result.description]
    rows = [dict(zip(columns, map(_steady, row), strict=True)) for row in result.fetchall()]
    return Table(rows, PARAMETER.sub(lambda match: sql_literal(parameters[match[1]]), sql))


def _steady(value: object) -> object:
    # Threads add floats in any order, which must not show in a page's bytes.
    return float(f"{value:.9g}") if isinstance(value, float) else value
