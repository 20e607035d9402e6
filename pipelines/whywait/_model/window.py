"""Part of a trace as a trace: the jobs submitted in a window of time."""

from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.trace import ASSUMPTIONS, Trace
from whywait_analytics.words import moment

OUTSIDE = "it was submitted outside the window"


def only_jobs(trace: Trace, kept: pl.Expr) -> Trace:
    jobs = trace.jobs.filter(kept)
    # A job whose predecessor is left out becomes eligible when it did.
    orphans = trace.dependencies.join(jobs, left_on="predecessor", right_on="job_id", how="anti")["job_id"]
    jobs = jobs.with_columns(
        released_s=pl.when(~pl.col("job_id").is_in(orphans.implode())).then("released_s")
    )
    rows = {
        table: getattr(trace, table).join(jobs, "job_id", "semi", maintain_order="left")
        for table in ("groups", "attempts", "placements", "dependencies", "statements")
    }
    rows["dependencies"] = rows["dependencies"].filter(pl.col("predecessor").is_in(jobs["job_id"].implode()))
    return replace(trace, jobs=jobs, **rows)


def window_name(name: str, since: str | None, until: str | None, warm: bool) -> str:
    return f"{name}@{since or ''}..{until or ''}{'+warm' * warm}"


def read_moment(flag: str, text: str, trace_name: str, calendar: bool, timezone: str | None = None) -> int:
    is_date = calendar and len(text) == len("20240301")
    if text.isascii() and text.isdigit() and len(text) < 16 and not is_date:
        return int(text)
    if not calendar:
        raise WhywaitError(
            f"{flag} {text}: the times of {trace_name} are plain seconds. Give a number of seconds."
        )
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise WhywaitError(
            f"{flag} {text}: write it as 2024-03-01, 2024-03-01T12:00 or Unix seconds."
        ) from None
    return int(time.replace(tzinfo=time.tzinfo or (ZoneInfo(timezone) if timezone else UTC)).timestamp())


def cut_window(
    trace: Trace, since: str | None, until: str | None, warm: bool = False, timezone: str | None = None
) -> Trace:
    """With `warm`, the jobs that history had running or waiting at `since` are there too."""
    submitted = trace.jobs["submit_s"]
    first, last = int(submitted.min()), int(submitted.max())  # type: ignore[arg-type]
    start = read_moment("--from", since, trace.name, trace.calendar, timezone) if since else first
    end = read_moment("--until", until, trace.name, trace.calendar, timezone) if until else last + 1
    inside = pl.col("submit_s").is_between(start, end, "left")
    if not trace.jobs.select(inside.any()).item():
        raise WhywaitError(
            f"No job of {trace.name} was submitted in that window. "
            f"Choose one between {_shown(trace, first)} and {_shown(trace, last)}."
        )
    if warm and not (since and trace.has_history):
        lacking = f"recorded starts, which {trace.name} lacks" if since else "--from"
        raise WhywaitError(f"--warm starts from what history held, so it needs {lacking}. Leave it out.")
    present = (
        (pl.col("submit_s") < start)
        & (pl.col("end_s") > start).fill_null(True)
        & pl.col("job_id").is_in(trace.attempts["job_id"].implode())
    )
    part = only_jobs(trace, inside | present if warm else inside)
    text = f"Only jobs submitted from {_shown(trace, start)} until {_shown(trace, end)} are kept. "
    if warm:
        text += (
            f"So are the {part.jobs.select(present.sum()).item():,} that history had running or waiting "
            "then, with the work that they had left and their waits counted from then. In a replay, those "
            "that were running arrive a second ahead of the rest, on their recorded nodes if known. "
        )
        part = _from_the_state_at(part, start)
    else:
        text += "The cluster starts empty, also in history, where earlier jobs held GPUs. "
    note = pl.DataFrame([("window", text + "Later jobs are absent.")], ASSUMPTIONS, orient="row")
    left_out = trace.jobs.join(part.jobs, "job_id", "anti", maintain_order="left")
    return replace(
        part,
        excluded=pl.concat([trace.excluded, left_out.select("job_id", reason=pl.lit(OUTSIDE))]),
        assumptions=pl.concat([trace.assumptions, note]),
    )


def _shown(trace: Trace, second: int) -> str:
    return moment(second, True) if trace.calendar and second < 10**11 else f"second {second}"


def _from_the_state_at(trace: Trace, start: int) -> Trace:
    """Forget all that happened before `start`."""
    is_past = (pl.col("end_s") <= start).fill_null(False) & (pl.col("eligible_s") < start)
    attempts = trace.attempts.filter(~is_past)
    since = start - (pl.col("start_s") < start).fill_null(False).cast(pl.Int64)
    attempts = attempts.with_columns(
        *(pl.col(name).clip(since) for name in ("eligible_s", "admitted_s", "start_s")),
        renumbered=pl.int_range(pl.len()).over("job_id"),
    )
    rest = attempts.group_by("job_id").agg(
        pl.col("eligible_s").min(),
        pl.col("start_s").min(),
        resumes=pl.col("start_s").min() < start,
        duration_s=pl.when(pl.col("start_s").is_not_null().any()).then(
            (
                (pl.col("end_s").fill_null(trace.observed_until_s) - pl.col("start_s"))
                * ~pl.col("lost").fill_null(False)
            ).sum()
        ),
    )
    carried = trace.jobs.filter(pl.col("submit_s") < start).select("job_id").join(rest, "job_id")
    jobs = trace.jobs.update(carried, on="job_id", include_nulls=True)
    numbers = attempts.select("job_id", "attempt", "renumbered")
    placements = trace.placements.join(numbers, ["job_id", "attempt"], maintain_order="left")
    attempts, placements = (
        rows.with_columns(attempt="renumbered").drop("renumbered") for rows in (attempts, placements)
    )
    jobs = jobs.with_columns(submit_s=pl.min_horizontal(pl.col("submit_s").clip(start), "eligible_s"))
    jobs = jobs.with_columns(pl.col("released_s").clip(pl.col("submit_s")))
    return replace(trace, jobs=jobs, attempts=attempts, placements=placements)
