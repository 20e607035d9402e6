"""The jobs that are pending at the last moment of a trace, and what holds each."""

from dataclasses import replace

import polars as pl

from whywait._model.trace import Text, Trace, Whole

PENDING = pl.Schema(
    {"job_id": Text, "user": Text, "tenant": Text, "hold": Text, "hold_reason": Text, "not_before_s": Whole}
)


def with_the_queue(trace: Trace) -> tuple[Trace, pl.DataFrame]:
    """The trace with every pending job that can start unaided as one that runs, and all pending jobs."""
    running = trace.attempts.filter(pl.col("start_s").is_not_null(), pl.col("end_s").is_null())["job_id"]
    waits = pl.col("end_s").is_null() & ~pl.col("job_id").is_in(running.implode())
    pending = trace.jobs.filter(waits).select("job_id", "user", "tenant")
    jobs = trace.jobs.with_columns(assumed_s=pl.coalesce("assumed_s", pl.when(waits).then(1)))
    return replace(trace, jobs=jobs), pl.concat([PENDING.to_frame(), pending], how="diagonal")
