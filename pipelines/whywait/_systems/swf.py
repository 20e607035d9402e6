"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, on one large node."""

import math
import re

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.limits import LATEST_S
from whywait._files.numbers import Fail, parse_numbers, refuse
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing.nodes import peak_gpus
from whywait._systems.common.run_times import estimate_run_times
from whywait._systems.common.system import System, any_file

FIELD_COUNT = 18
FIELDS = {
    "job": 1, "submit": 2, "wait": 3, "run": 4, "allocated": 5, "requested": 8, "limit": 9,
    "status": 11, "user": 12, "group": 13, "queue": 15, "after": 17,
}  # fmt: skip
STATES = {0: "failed", 1: "completed", 3: "completed", 4: "failed", 5: "cancelled"}
PIECES, CANCELLED = [2, 3, 4], 5

_ROW = re.compile(rf"^[ \t]*(-?[\d.,]+[ \t]+){{{FIELD_COUNT - 1}}}-?[\d.,]+[ \t]*\r?$", re.MULTILINE)
_HEADER = re.compile(r"^[ \t]*;[ \t]*(\w+)[ \t]*:(.*)")


def _is_log(file: SourceFile) -> bool:
    return file.name.lower().endswith(".swf") or bool(_ROW.search(file.head))


def read(source: Source, options: ReadOptions) -> Draft:
    matches = _is_log if any(map(_is_log, source)) else bool  # With --format, any file may be the log.
    file = source.job_log("log", matches, lambda file: file.stem, options.cluster)
    scale = 1 if options.gpus_per_processor is None else options.gpus_per_processor
    if not 0 < scale <= 1024:
        raise WhywaitError(
            f"--gpus-per-processor {scale:g} is out of range. Give a number above 0, up to 1024."
        )
    header, rows = _parse(file, options)
    draft = Draft(calendar=False, credit=_credit(header))
    draft.jobs = _jobs(_merge_pieces(rows, draft), scale)
    endless = pl.col("duration_s").is_null() & pl.col("state").ne_missing("cancelled")
    draft.exclude(endless & pl.col("start_s").is_null(), "neither its start nor its run time is known")
    estimate_run_times(draft, endless, pl.col("start_s"))
    draft.assume(
        "gpus",
        f"The log has no GPUs. Each processor counts as {scale:g}; change that with --gpus-per-processor.",
    )
    draft.assume_for(
        rows["after"].count(), "eligibility", "Jobs that name a preceding job, which replays do not wait for"
    )
    if (stated := _count(header, "maxrecords")) not in (None, len(rows)):
        tell = draft.warn if len(rows) < (stated or 0) else draft.assume
        tell("records", f"The header announces {stated:,} records, but the file has {len(rows):,}.")
    draft.nodes = pl.DataFrame({"node": ["machine"], "gpus": [_machine_gpus(header, scale, draft)]})
    return draft


def _parse(file: SourceFile, options: ReadOptions) -> tuple[dict[str, str], pl.DataFrame]:
    file.check_lines()
    lines = pl.DataFrame({"text": file.text().split("\n")}).with_row_index("line", offset=1)
    comment = pl.col("text").str.contains(r"^\s*;")
    header = {
        m[1].lower(): m[2].strip()
        for text in lines.filter(comment)["text"].reverse()
        if (m := _HEADER.match(text))
    }
    title = ~pl.col("text").str.contains(r"^\s*(;|\d+\s+-?\d)").cum_max()
    lines = lines.filter(~comment, ~title, pl.col("text").str.contains(r"[^\s\x1a]"))
    fields = lines["text"].str.extract_all(r"\S+")

    def fail(field: str) -> Fail:
        return lambda row, problem: WhywaitError(f"{file.label}, line {lines['line'][row]}{field}: {problem}")

    problem = (
        f"does not have {FIELD_COUNT} fields. Complete the line, start it with ; if it is a comment, "
        "or copy the file again if it was cut off."
    )
    refuse(lines["text"].str.strip_chars(), fields.list.len() != FIELD_COUNT, fail(""), problem)
    columns = {}
    for name, position in FIELDS.items():
        values = parse_numbers(fields.list.get(position - 1), options, fail(f", field {position}"))
        refuse(values, values > LATEST_S, fail(f", field {position}"), "is impossibly large. Correct it.")
        columns[name] = values
    known = pl.when(pl.all() >= 0).then(
        pl.all().round(mode="half_away_from_zero").cast(pl.Int64, strict=False)
    )
    return header, pl.DataFrame(columns).select(known)


def _merge_pieces(rows: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """A checkpointed job has a line for each piece, and usually one for the whole."""
    piece = pl.col("status").is_in(PIECES).fill_null(False)
    if not rows.select(piece.any()).item():
        return rows
    only_pieces = piece.all().over("job")
    merged = rows.with_columns(
        run=pl.when(only_pieces).then(pl.col("run").sum().over("job")).otherwise("run"),
        keep=~piece | (only_pieces & pl.col("job").is_first_distinct()),
    ).filter("keep")
    draft.assume_for(
        len(rows) - len(merged), "records", "Pieces of checkpointed jobs that were merged into their job"
    )
    return merged


def _jobs(rows: pl.DataFrame, scale: float) -> pl.DataFrame:
    allocated, run = pl.col("allocated").replace(0, None), pl.col("run")
    unused = run.is_null() | ((run == 0) & allocated.is_null())
    started = ~(pl.col("status").eq_missing(CANCELLED) & unused)
    left_queue = pl.col("submit") + pl.col("wait")
    return rows.select(
        job_id="job",
        tenant="group",
        user="user",
        qos="queue",
        gpus=(pl.coalesce(allocated, pl.col("requested").replace(0, None)) * scale).round(6),
        submit_s="submit",
        start_s=pl.when(started).then(left_queue),
        end_s=pl.when(started).then(left_queue + run).otherwise(left_queue.fill_null(pl.col("submit"))),
        duration_s=pl.when(started).then(run),
        time_limit_s=pl.col("limit").replace(0, None),
        state=pl.col("status").replace_strict(STATES, default=None, return_dtype=pl.String),
    )


def _count(header: dict[str, str], key: str) -> int | None:
    number = re.match(r"[1-9]\d{0,9}\b", header.get(key, ""))
    return int(number[0]) if number else None


def _machine_gpus(header: dict[str, str], scale: float, draft: Draft) -> int:
    if processors := _count(header, "maxprocs") or _count(header, "maxnodes"):
        draft.assume("nodes", f"The machine's {processors:,} processors form one node, so nothing fragments.")
        return math.ceil(round(processors * scale, 6))
    peak = peak_gpus(draft.jobs.drop_nulls("start_s")).item() or 0
    gpus = max(peak, draft.jobs.select(pl.col("gpus").max().ceil()).item() or 0)
    draft.assume(
        "nodes",
        f"The header has no MaxProcs. The machine is estimated as one node of {gpus:,.0f} GPUs, "
        "the most in use at once.",
    )
    return int(gpus)


def _credit(header: dict[str, str]) -> str:
    thanks = f"Log by courtesy of {header['acknowledge']}." if header.get("acknowledge") else ""
    return f"{header.get('installation', '')}. {thanks}".strip(". ")


SYSTEM = System(any_file(_is_log), read)
