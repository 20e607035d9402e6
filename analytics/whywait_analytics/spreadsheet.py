"""Rows as CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import Any

# What a spreadsheet would run as a formula. A signed number is not one.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?([eE][+-]?\d+)?\Z)[=+\-@\t\r]")


def write_csv(stream: Any, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(stream, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
