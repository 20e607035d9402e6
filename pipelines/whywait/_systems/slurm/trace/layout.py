"""Finding the columns and the separator of a table that a Slurm command printed."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

USUAL_SEPARATORS = ("|", "\t", ";", ",")
_TOP_LINES = 30
_COMMON_NAME = re.compile(
    r"(?i)jobid(?:raw)?|jobname|user|account|partition|state|submit|start|nodelist|gres"
)


@dataclass(frozen=True)
class Layout:
    columns: tuple[str, ...]  # as `plain_name` gives them
    separator: str
    skip: int  # lines above the first row
    header: str | None  # as written; files joined end to end repeat it
    quoted: bool  # a spreadsheet saved it: Slurm itself quotes nothing


def plain_name(name: str) -> str:
    """Lower-case letters and digits only, without a width such as `%20`."""
    return re.sub(r"%-?\d+|[^a-z0-9]", "", name.lower())


def find_header(
    head: str, fits: Callable[[set[str]], bool], spellings: Mapping[str, str] = {}
) -> Layout | None:
    """`spellings` gives the usual name of a column that some versions head otherwise."""
    for index, line in enumerate(top_lines(head)):
        for separator in _separators(line):
            columns = tuple(
                spellings.get(name, name) for name in map(plain_name, split_line(line, separator))
            )
            if fits(set(columns)):
                return Layout(columns, separator, index + 1, line, _is_quoted(head, line, separator))
    return None


def find_rows(head: str, columns: Sequence[str], fits: Callable[[list[str]], bool]) -> Layout | None:
    """For a table without a header: the first line whose fields fit shows its layout."""
    lines = top_lines(head)
    for index, line in enumerate(lines):
        for separator in (*USUAL_SEPARATORS, *re.findall(r"[^\w\s]+", line)[:2]):
            fields = [field.strip('" ') for field in line.split(separator)]
            if len(fields) >= len(columns) and fits(fields):
                # `-p` ends each row with a separator.
                trailing = len(fields) > len(columns) and line.endswith(separator)
                names = (*map(plain_name, columns), *[""] * trailing)
                # Lines above it may be a title, or rows with a bad value, which must not be skipped unseen.
                skip = next((n for n in range(index) if _has_figures(lines[n], separator, columns)), index)
                return Layout(names, separator, skip, None, _is_quoted(head, line, separator))
    return None


def _has_figures(line: str, separator: str, columns: Sequence[str]) -> bool:
    fields = line.split(separator)
    return len(fields) >= len(columns) and any(field.strip('" ').isdigit() for field in fields)


def is_fixed_width(head: str) -> bool:
    """Without -P, Slurm rules a line under the header."""
    return any(re.fullmatch(r" *-{3,}( +-+)+ *", line) for line in top_lines(head))


def top_lines(head: str) -> list[str]:
    return [line[:8000] for line in re.split(r"\r\n|\r|\n", head, maxsplit=_TOP_LINES)[:_TOP_LINES]]


def split_line(line: str, separator: str) -> list[str]:
    return line.split() if separator == " " else line.split(separator)


def _separators(header: str) -> list[str]:
    """Likeliest first. --delimiter takes any text, which then shows between the names."""
    gaps = {gap.strip(' "') for gap in _COMMON_NAME.split(header)[1:-1]} | set(
        re.findall(r"[^\w \"]+", header)
    )
    seen = [mark for mark in {*USUAL_SEPARATORS, *gaps} if mark and mark in header]
    return [*sorted(seen, key=lambda mark: (-header.count(mark), -len(mark), mark))[:6], " "]


def _is_quoted(head: str, first_line: str, separator: str) -> bool:
    if separator == "|":
        return first_line.startswith('"')
    mark = re.escape(separator)
    return separator in USUAL_SEPARATORS and bool(re.search(rf'(?m)(^|{mark})"[^"]*"({mark}|\r?$)', head))
