"""sacct's parsable output: recognising it, and checking that it has the columns needed."""

import re
from collections.abc import Iterator
from functools import partial

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import IF_CUT_OFF, SourceFile
from whywait._files.options import ReadOptions
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.trace.fields import JOB_ID, STATE
from whywait._systems.slurm.trace.layout import Layout, find_header, find_rows, top_lines
from whywait._systems.slurm.trace.records import COLUMNS
from whywait._systems.slurm.trace.table import Table

# fmt: off
# What Open XDMoD's helper asks of sacct, in 10.0, 9.5, 9.0 and 6.5. Its logs have no header.
_XDMOD = (
    "jobid", "jobidraw", "cluster", "partition", "qos", "account", "group", "gid", "user", "uid", "submit",
    "eligible", "start", "end", "elapsed", "exitcode", "state", "nnodes", "ncpus", "reqcpus", "reqmem",
    "reqgres", "reqtres", "alloctres", "timelimit", "nodelist", "jobname",
)
_XDMOD_VERSIONS = [
    tuple(name for name in _XDMOD if name not in lacking)
    for lacking in ({"reqgres"}, {"qos", "reqgres"}, {"qos"}, {"qos", "alloctres"})
]
_TELLING = {
    "jobidraw", "reqtres", "alloctres", "reqgres", "allocgres", "alloccpus", "ncpus", "nnodes", "nodelist",
    "exitcode", "partition", "account", "eligible", "elapsed", "elapsedraw",
}
# fmt: on
_NEEDED = {"Submit": {"submit"}, "Start": {"start"}, "End": {"end", "elapsed", "elapsedraw"}}
_TIME = re.compile(r"\d{10}|\d{4}-\d\d-\d\d.\d\d:\d\d:\d\d")


def recognises(file: SourceFile) -> bool:
    if find_header(file.head, _is_header):
        return True
    rows = find_rows(file.head, [""] * 4, _is_row)
    return rows is not None and not _has_header(file, rows)


def check(file: SourceFile, options: ReadOptions) -> None:
    """Refuse a listing of jobs that cannot serve as their history."""
    _layout(file, options, Draft())


def batches(file: SourceFile, options: ReadOptions, draft: Draft) -> Iterator[pl.DataFrame]:
    # sacct ends every line. One that is cut can seem whole, if its free text holds the separator.
    file.last_row_left_out = file.ends_mid_line()
    table = Table(file, _layout(file, options, draft), COLUMNS)
    rows = 0
    for batch in table.batches():
        rows += batch.height
        yield batch
    if table.damaged and not rows:
        raise WhywaitError(
            f"{file.label}, line {table.damaged[0]}: the fields do not match the columns, here or in any "
            "other row. Check the header or --sacct-columns, or export the file again."
        )
    if file.last_row_left_out and not rows:
        raise WhywaitError(f"{file.label} stops within its first row, so it may be cut off. {IF_CUT_OFF}")
    reason = (
        "its fields do not match the columns: it is cut off, or free text holds the separator "
        "(export without that column, or with --delimiter)"
    )
    draft.add_excluded([f"{file.name}, line {line}" for line in table.damaged], reason)
    if table.damaged:
        text = f"Lines of {file.name} that are cut off or fit no row, listed as excluded"
        draft.warn("rows", f"{text}: {len(table.damaged):,}.")
    draft.assume_for(table.continuations, "rows", f"Lines of {file.name} taken as more of a free-text field")


def _layout(file: SourceFile, options: ReadOptions, draft: Draft) -> Layout:
    layout = find_header(file.head, _is_header) or _headerless(file, options, draft)
    below = "".join(top_lines(file.head)[layout.skip :][:1])
    if re.fullmatch(r"[ -]*---[ -]*", below):
        raise WhywaitError(
            f"{file.label} is sacct's fixed-width output, which cuts long values short. "
            "Export it again with -P."
        )
    needed = {"JobID": {"jobid", "jobidraw"}} | _NEEDED
    if absent := [name for name, any_of in needed.items() if not any_of & set(layout.columns)]:
        raise WhywaitError(
            f"{file.label} has no {' or '.join(absent)} column. Export it again with at least "
            "-o JobID,User,Account,Partition,State,Submit,Eligible,Start,End,ReqTRES,AllocTRES,NodeList."
        )
    return layout


def _headerless(file: SourceFile, options: ReadOptions, draft: Draft) -> Layout:
    if names := options.sacct_columns:
        if layout := find_rows(file.head, names, lambda fields: any(re.fullmatch(JOB_ID, f) for f in fields)):
            return layout
        raise WhywaitError(
            f"{file.label} has fewer fields in a row than the {len(names)} that --sacct-columns names. "
            "Give the list that followed sacct's -o."
        )
    for columns in _XDMOD_VERSIONS:
        if layout := find_rows(file.head, columns, partial(_is_xdmod_row, columns)):
            text = f"{file.name} has no header, and was read in Open XDMoD's order of columns."
            draft.assume("columns", text)
            return layout
    raise WhywaitError(
        f"{file.label} looks like sacct's output without a header. Name its columns with --sacct-columns, "
        "as they followed sacct's -o, or export it again without -n."
    )


def _is_header(names: set[str]) -> bool:
    is_own_table = bool(names & {"gpus", "numgpus", "gpunum", "submittime"})
    is_telling = bool(names & _TELLING) or len(names & {"submit", "start", "end", "state"}) >= 3
    return bool(names & {"jobid", "jobidraw"}) and is_telling and not is_own_table


def _has_header(file: SourceFile, rows: Layout) -> bool:
    """Other tables have times and states too. A line of names above the rows shows that it is one of them."""
    *above, first = (line.split(rows.separator) for line in top_lines(file.head)[: rows.skip + 1])
    return any(sum(map(bool, line)) >= len(first) - 1 and not any(map(_TIME.search, line)) for line in above)


def _is_row(fields: list[str]) -> bool:
    has_times = sum(bool(_TIME.fullmatch(field)) for field in fields) >= 2
    return has_times and any(re.fullmatch(STATE, field) or "node=" in field for field in fields)


def _is_xdmod_row(columns: tuple[str, ...], fields: list[str]) -> bool:
    row = dict(zip(columns, fields, strict=False))
    shapes = {"jobid": JOB_ID, "jobidraw": JOB_ID, "uid": r"\d+", "submit": _TIME.pattern, "state": STATE}
    shapes |= {"exitcode": r"\d+:\d+", "reqgres": "[^=]*", "reqtres": ".*=.*", "alloctres": "(.*=.*)?"}
    shapes |= {"timelimit": r"[\d:-]*|[A-Za-z_]+"}
    return all(re.fullmatch(shapes.get(name, ".*"), value) for name, value in row.items())
