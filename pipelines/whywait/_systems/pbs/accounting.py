"""The server's accounting logs: a line when a job is queued (Q), starts (S), is rerun (R) or ends (E)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from whywait._files.file import SourceFile
from whywait._systems.common.batch.files import Damage, line_batches
from whywait._systems.common.batch.runs import END, ID, START, SUBMIT, Label, as_runs
from whywait._systems.common.batch.values import moment
from whywait._systems.common.draft import Draft
from whywait._systems.pbs.requests import RESOURCES, described, job_id, outcome

RECORD = r"^[ \t]*\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;[A-Za-z];[^;\n]*;"
_TIMES = ("ctime", "etime", "start", "end")
_KEYS = (
    "user",
    "group",
    "account",
    "project",
    "jobname",
    "queue",
    "exec_host",
    "exec_vnode",
    "Exit_status",
    *_TIMES,
)
_GONE = ["D", "A", "M"]  # deleted, aborted, or moved to another server
_TYPE, _WALL = pl.col("type"), pl.col("wall")
OVERRUN_S = 86_400  # Suspension lets a run last beyond its limit.


class Log(NamedTuple):
    runs: pl.DataFrame
    since: int | None  # the times of its first and its last record
    until: int | None
    has_starts: bool  # Some keep only the records of ends.


def read_logs(files: Sequence[SourceFile], draft: Draft) -> Log:
    parts = [part for file in files for part in _parts(file, draft)]
    runs, events = as_runs(runs for runs, _ in parts), [events for _, events in parts]
    if not events:
        return Log(runs, None, None, False)
    # A line's own time is local. Those lines that also have it as Unix time show the offset.
    offset = (pl.col("at") - _WALL).forward_fill().backward_fill()
    dated = (
        pl.concat(events).sort(_WALL, maintain_order=True).with_columns(at=pl.coalesce("at", _WALL + offset))
    )
    since, until = dated.select(since=pl.col("at").min(), until=pl.col("at").max()).row(0)
    has_starts = bool((dated["type"] == "S").any())
    runs = _with_reruns(runs, dated.filter(_TYPE == "R").drop_nulls(["job_id", "at"]))
    runs = _with_deletions(runs, dated.filter(_TYPE.is_in(_GONE)).drop_nulls("at"), draft)
    return Log(_without_runaways(runs, until, draft), since, until, has_starts)


def _parts(file: SourceFile, draft: Draft) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    damage, text = Damage(file, "a PBS accounting log", draft), pl.col("text")
    for lines in line_batches(file):
        lines = lines.filter(text != "", ~text.str.starts_with("#"))
        fields = lines["text"].str.splitn(";", 4).struct.rename_fields(["wall", "type", "id", "text"])
        rows = fields.struct.unnest().with_columns(
            lines["line"], _WALL.str.to_datetime("%m/%d/%Y %H:%M:%S", strict=False, cache=False).dt.epoch("s")
        )
        # An array's own records sum up those of its subjobs. Torque's Q and R may hold no times.
        is_array = pl.col("id").str.contains("[]", literal=True).fill_null(False)
        if rows.select(is_array.any()).item():
            draft.assume("arrays", "The logs lack subjobs that never started. Only qstat -t shows them.")
        rows = rows.filter(~is_array)
        has_job = _TYPE.is_in(["S", "E"]) | (
            _TYPE.is_in(["Q", "R"]) & text.str.contains("ctime=", literal=True)
        )
        others = rows.filter(~has_job.fill_null(False))
        damage.sound(others.filter(_WALL.is_null() | text.is_null()), {"date and type": pl.lit(None) + _WALL})
        rows = _values(rows.filter(has_job))
        ends = pl.when(_TYPE == "E").then("end").otherwise(0)
        rows = damage.sound(rows, {"date": _WALL, "ctime": pl.col("ctime"), "end": ends})
        at = pl.when(_TYPE == "S").then("start").when(_TYPE != "Q").then("end")
        gone = others.filter(_TYPE.is_in([*_GONE, "R"])).select(
            _WALL, _TYPE.cast(Label), at=pl.lit(None, pl.Int64), job_id=job_id(pl.col("id"))
        )
        dated = rows.select(_WALL, _TYPE.cast(Label), at=at, job_id=pl.lit(None, pl.String))
        yield _runs(rows), pl.concat([dated, gone]).drop_nulls("wall")
    damage.report()


def _values(rows: pl.DataFrame) -> pl.DataFrame:
    """A value with blanks is in quotes."""
    spaced = rows.with_columns(text=" " + pl.col("text"))
    names = {name: name for name in _KEYS} | {name: f"Resource_List.{name}" for name in RESOURCES}
    values = (
        pl.col("text")
        .str.extract(rf""" {pl.escape_regex(key)}=(?:"[^"]*"|[^ ]*)""", 0)
        .str.slice(len(key) + 2)
        .str.strip_chars('"')
        .replace("", None)
        .alias(name)
        for name, key in names.items()
    )
    return spaced.select("line", "wall", "type", "id", *values).with_columns(
        moment(pl.col(name)).alias(name) for name in _TIMES
    )


def _runs(rows: pl.DataFrame) -> pl.DataFrame:
    is_queued = _TYPE == "Q"
    return (
        described(rows)
        .hstack(rows.select("type", *_TIMES))
        .with_columns(
            submit="ctime",
            eligible="etime",
            start=pl.when(~is_queued).then("start"),
            end=pl.when(_TYPE.is_in(["E", "R"])).then("end"),
            held=is_queued & pl.col("etime").is_null(),
            again=_TYPE == "R",
            state=pl.coalesce(
                outcome(_TYPE == "E"), pl.when(_TYPE == "S").then(pl.lit("running")), pl.lit("queued")
            ),
        )
    )


def _with_reruns(runs: pl.DataFrame, bare: pl.DataFrame) -> pl.DataFrame:
    """An R without values ends the last run that began before it."""
    begun = runs.filter(START.is_not_null(), END.is_null()).join(bare.select(ID, "at"), "job_id")
    cut = begun.filter(pl.col("at") > START).sort(START).unique(["job_id", "at"], keep="last")
    cut = cut.join(runs.filter(END.is_not_null()), ["job_id", "start"], "anti").sort("at", descending=True)
    return pl.concat([runs, cut.with_columns(end="at", again=True).select(runs.columns)])


def _with_deletions(runs: pl.DataFrame, gone: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """A job that leaves while it waits has no E. Without a Q that has its request, nothing is known."""
    unknown = gone.join(runs, "job_id", "anti")["job_id"].unique(maintain_order=True)
    draft.add_excluded(unknown, "it was deleted, and the log does not have what it asked for")
    rows = runs.with_row_index("row").join(gone.select(ID, "at"), "job_id")
    rows = rows.filter(pl.col("at") >= pl.max_horizontal(SUBMIT, END)).sort("at").unique("row", keep="first")
    waited = rows.filter(START.is_null() | pl.col("again"))
    # After a rerun, the wait is a row of its own.
    ended = waited.with_columns(
        end="at", start=pl.lit(None, pl.Int64), again=False, state=pl.lit("deleted", Label)
    )
    return pl.concat([runs, ended.select(runs.columns)])


def _without_runaways(runs: pl.DataFrame, until: int | None, draft: Draft) -> pl.DataFrame:
    """A day's log may be missing, and with it the ends of some jobs."""
    due = START + pl.col("limit")
    overdue = runs.filter(END.is_null(), due + OVERRUN_S < (until or 0))
    overdue = overdue.join(runs.filter(END.is_not_null()), ["job_id", "start"], "anti")
    draft.assume_for(
        len(overdue), "run times", "Runs whose end is not in the logs, taken to end at their time limit"
    )
    return pl.concat([runs, overdue.with_columns(end=due)])
