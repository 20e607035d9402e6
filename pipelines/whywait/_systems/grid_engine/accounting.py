"""The records of finished jobs: with colons, as JSON lines, or as `qacct -j` prints them."""

from collections.abc import Iterator

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._systems.common.batch.files import Damage, blocks, json_objects, line_batches, text_frames
from whywait._systems.common.batch.values import local_times, moment, whole
from whywait._systems.common.draft import Draft

KIND = "Grid Engine's accounting"
# By their place in accounting(5).
_FIELDS = {
    "qname": 1, "hostname": 2, "group": 3, "owner": 4, "job_name": 5, "job_number": 6, "submission_time": 9,
    "start_time": 10, "end_time": 11, "failed": 12, "exit_status": 13, "project": 32, "department": 33,
    "granted_pe": 34, "slots": 35, "task_number": 36,
}  # fmt: skip
_NAMES = (*_FIELDS, "category", "pe_taskid", "submit_cmd_line")
_TIMES = ("submission_time", "start_time", "end_time")
_IN_QACCT = {
    "jobname": "job_name", "jobnumber": "job_number", "taskid": "task_number", "qsub_time": "submission_time",
    "submit_cmd": "submit_cmd_line",
}  # fmt: skip
# Among qsub's own options, and not those of the job's script.
_HELD = r"qsub(?: +-pe +\S+ +\S+| +-\S+(?: +[^-\s]\S*)?)*? +-(?:h|a +[0-9.]{8,})(?: |$)"
_REQUEUED = [24, 25]  # in `failed`: it migrates, or is rescheduled


def _colons(file: SourceFile) -> Iterator[pl.DataFrame]:
    text, rest = pl.col("text"), pl.col("rest")
    for lines in line_batches(file):
        rows = lines.filter(text.str.len_bytes() > 1, ~text.str.starts_with("#"))
        fields = rows["text"].str.splitn(":", 40).struct
        rows = rows.select(
            "line", *(fields[place - 1].alias(name) for name, place in _FIELDS.items()), rest=fields[39]
        )
        # The category may hold colons, as in h_rt=1:00:00, so it ends where the fields after it begin.
        after = pl.col("after").str.splitn(":", 3).struct
        ends = rest.str.find(r":[0-9]+\.[0-9]+:[^:]*:[0-9.]+(?::|$)")
        yield rows.with_columns(category=rest.str.head(ends), after=rest.str.slice(ends + 1)).with_columns(
            pe_taskid=after[1], submit_cmd_line=after[2]
        )


def _shown(file: SourceFile, options: ReadOptions, draft: Draft) -> Iterator[pl.DataFrame]:
    names = list(dict.fromkeys([*_NAMES, *_IN_QACCT]))
    for rows in blocks(
        file, lambda text: text.str.splitn(" ", 2), pl.col("text").str.starts_with("====="), names
    ):
        rows = rows.with_columns(pl.col(names).str.strip_chars())
        rows = rows.with_columns(pl.coalesce(ours, theirs) for theirs, ours in _IN_QACCT.items())
        # Univa writes the month first.
        times = rows.select(
            pl.col(_TIMES).replace("-/-", None).str.replace(r"^(\d\d)/(\d\d)/(\d{4})", "$3-$1-$2")
        )
        seconds = (local_times(column, file, options, draft).cast(pl.String) for column in times)
        yield rows.with_columns(*seconds, pl.col("failed", "exit_status").str.extract(r"^(\d+)"))


def _seconds(name: str) -> pl.Expr:
    """Univa counts milliseconds, and Open Cluster Scheduler microseconds."""
    count = pl.col(name).cast(pl.Int64, strict=False)
    return moment(
        pl.when(count > 10**14).then(count // 10**6).when(count > 10**11).then(count // 1000).otherwise(count)
    )


def records(file: SourceFile, kind: str, options: ReadOptions, draft: Draft) -> Iterator[pl.DataFrame]:
    """With `category`, `pe` and `slots` in place of a request, and `task` for the parts of a parallel job."""
    damage = Damage(file, KIND, draft, "record" if kind == "json" else "line")
    if kind == "json":
        batches = text_frames(json_objects(file), _NAMES)
    else:
        batches = _colons(file) if kind == "accounting" else _shown(file, options, draft)
    needed = {name: pl.col(name).cast(pl.UInt64, strict=False) for name in ("job_number", *_TIMES, "slots")}
    if kind == "qacct":
        needed = {"jobnumber": needed["job_number"], "slots": needed["slots"]}
    elif kind == "accounting":
        needed["category"] = pl.col("category")
    for batch in batches:
        rows = damage.sound(batch, needed).with_columns(
            pl.col("project", "department", "granted_pe", "pe_taskid").replace(
                ["NONE", "", "defaultdepartment"], None
            )
        )
        undated = rows.select(_seconds("submission_time").is_null()).to_series()
        text = "Records without times, of starts that failed and runs that were rescheduled, left out"
        draft.assume_for(undated.sum(), "rows", text)
        yield _typed(rows.filter(~undated))
    damage.report()


def _typed(rows: pl.DataFrame) -> pl.DataFrame:
    task, failed, command = whole(pl.col("task_number")), whole(pl.col("failed")), pl.col("submit_cmd_line")
    again = failed.is_in(_REQUEUED)
    went_well = (failed == 0) & (whole(pl.col("exit_status")) == 0)
    state = (
        pl.when(again)
        .then(pl.lit("rescheduled"))
        .when(went_well)
        .then(pl.lit("completed"))
        .otherwise(pl.lit("failed"))
    )
    labels = {
        "name": "job_name", "user": "owner", "group": "group", "project": "project", "qos": "qname",
        "hosts": "hostname", "category": "category", "pe": "granted_pe",
    }  # fmt: skip
    return rows.select(
        *(pl.col(theirs).cast(pl.Categorical).alias(ours) for ours, theirs in labels.items()),
        job_id=pl.when(task > 0).then(pl.format("{}.{}", "job_number", task)).otherwise("job_number"),
        tenant=pl.coalesce("project", "department", "group").cast(pl.Categorical),
        state=state.cast(pl.Categorical),
        slots=whole(pl.col("slots")),
        submit=_seconds("submission_time"),
        start=_seconds("start_time"),
        end=pl.coalesce(_seconds("end_time"), _seconds("start_time"), _seconds("submission_time")),
        again=again,
        after=command.str.extract(r" -hold_jid(?:_ad)? +([^\s:]+)")
        .str.replace_all(",", "|")
        .cast(pl.Categorical),
        held=command.str.contains(_HELD),
        has_command=command.str.contains(r"\bq(?:sub|rsh|login|sh)\b"),
        carried=False,
        task=pl.col("pe_taskid").is_not_null(),
    )
