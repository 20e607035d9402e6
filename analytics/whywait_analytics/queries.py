"""Running the package's .sql files."""

import math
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

    name: str
    rows: list[Row]
    sql: str

    def where(self, **values: object) -> list[Row]:
        return [row for row in self.rows if all(row[column] == value for column, value in values.items())]


def query(con: DuckDBPyConnection, name: str, /, **parameters: object) -> Table:
    """Run `sql/NAME.sql` with those of the parameters that it names."""
    return run_sql(con, name.rpartition("/")[2], read_text(f"sql/{name}.sql"), parameters)


def run_sql(con: DuckDBPyConnection, name: str, sql: str, parameters: Row) -> Table:
    result = con.execute(sql, {key: parameters[key] for key in PARAMETER.findall(sql)})
    columns = [column[0] for column in result.description]
    rows = [dict(zip(columns, map(_steady, row), strict=True)) for row in result.fetchall()]
    return Table(name, rows, filled(sql, parameters))


def written_out(name: str, /, **parameters: object) -> str:
    return filled(read_text(f"sql/{name}.sql"), parameters)


def filled(sql: str, parameters: Row) -> str:
    return PARAMETER.sub(lambda match: sql_literal(parameters[match[1]]), sql)


def _steady(value: object) -> object:
    if not isinstance(value, float):
        return value
    # Threads add floats in any order, which must not show in a page's bytes. JSON has no NaN.
    return float(f"{value:.9g}") if math.isfinite(value) else None
