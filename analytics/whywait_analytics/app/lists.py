"""Long lists, a screenful at a time, searched and sorted as their address says."""

from collections.abc import Sequence
from dataclasses import dataclass

from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, Table, run_sql

ROWS = 50


@dataclass(frozen=True)
class Listing:
    """`sort` is one of `columns`, after a minus if it descends. The first column breaks ties."""

    columns: Sequence[str]
    text: str
    sort: str
    start: int

    rows = ROWS

    def __post_init__(self) -> None:
        if self.column not in self.columns:
            raise LookupError(
                f"This list cannot be sorted by {self.sort!r}. Choose from {', '.join(self.columns)}."
            )

    @property
    def column(self) -> str:
        return self.sort.removeprefix("-")

    @property
    def descends(self) -> bool:
        return self.sort.startswith("-")

    def queried(self, facts: Facts, name: str, **parameters: object) -> tuple[Table, int]:
        """Of `sql/app/NAME.sql`, with the length of the whole list."""
        order = f'"{self.column}" {"DESC" if self.descends else "ASC"} NULLS LAST, "{self.columns[0]}"'
        sql, given = facts.prepared(f"app/{name}", text=self.text, **parameters)
        part = f"ORDER BY {order} LIMIT {ROWS} OFFSET {self.start:d}"
        table = run_sql(facts.con, name, f"SELECT *, count(*) OVER () AS total FROM (\n{sql}) {part}", given)
        if self.start and not table.rows:
            raise LookupError("The list ends before that.")
        return table, table.rows[0]["total"] if table.rows else 0

    def picked(self, rows: Sequence[Row], searched: Sequence[str]) -> tuple[list[Row], int]:
        """The same, of rows that are at hand."""
        text, column = self.text.casefold(), self.column
        found = [row for row in rows if any(text in (row[key] or "").casefold() for key in searched)]
        known = sorted(
            (row for row in found if row[column] is not None),
            key=lambda row: row[column],
            reverse=self.descends,
        )
        return [*known, *(row for row in found if row[column] is None)][self.start : self.start + ROWS], len(
            found
        )
