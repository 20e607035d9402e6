"""From numbered runs to jobs and their attempts."""

import polars as pl

from whywait._systems.common.draft import Draft

_STARTED = pl.col("start").is_not_null()


def add_jobs(runs: pl.DataFrame, until_s: int, draft: Draft) -> None:
    """Finishing derives a job's start, end and run time from its attempts."""
    _note_states(runs, draft)
    # A job that was never eligible did not wait at all.
    runs = runs.with_columns(eligible=pl.coalesce("eligible", "start", "end", until_s))
    draft.jobs, draft.attempts = _jobs(runs), _attempts(runs)


def _jobs(runs: pl.DataFrame) -> pl.DataFrame:
    """In the order of Slurm's own queue: by submission, then by id."""
    is_last = (pl.col("attempt").shift(-1) == 0).fill_null(True)
    number, task = (
        pl.col("job_id").str.extract(p).cast(pl.Int64, strict=False) for p in (r"^(\d+)", r"_(\d+)")
    )
    jobs = runs.filter(attempt=0).select(
        "name",
        "user",
        "qos",
        "gpus",
        "cpus",
        "memory_gb",
        "gpu_type",
        job_id="id",
        tenant="account",
        pool="partition",
        nodes=_requested_nodes(),
        submit_s="submit",
        time_limit_s="limit",
        state=runs.select(pl.col("state").filter(is_last)).to_series(),
    )
    return jobs.sort("submit_s", number, task, "job_id")


def _requested_nodes() -> pl.Expr:
    """Slurm writes node=1 for a job that named no count, even `--gpus=16`, and the lower end of a range."""
    asked = pl.col("asked_nodes")
    was_a_range = (_STARTED & (pl.col("node_count") != asked)).fill_null(False)
    return pl.when((asked > 1) & ~was_a_range & (pl.col("gpus") % asked == 0)).then(asked)


def _attempts(runs: pl.DataFrame) -> pl.DataFrame:
    job_gpus = pl.when(pl.col("attempt") == 0).then("gpus").forward_fill()
    count = pl.col("node_count")
    return runs.select(
        "attempt",
        job_id="id",
        eligible_s="eligible",
        start_s="start",
        end_s="end",
        gpus=pl.when(_STARTED & (pl.col("gpus") != job_gpus)).then("gpus"),
        node_count=pl.when(_STARTED & pl.col("nodelist").is_null() & (count > 0)).then(count),
        preempted=(pl.col("state") == "PREEMPTED").fill_null(False),
    )


def _note_states(runs: pl.DataFrame, draft: Draft) -> None:
    undated = runs["start"].is_not_null() & runs["eligible"].is_null()
    draft.assume_for(undated.sum(), "eligibility", "Runs with no eligible time, given no wait")
    text = "Array tasks that never started and lay beyond their array's % limit, taken as not yet eligible"
    draft.assume_for(runs["capped"].sum(), "arrays", text)
    text = "Runs that were suspended, taken to hold their GPUs throughout"
    draft.assume_for(runs["suspended"].sum(), "suspension", text)
    text = "Runs in a reservation, whose hold on idle nodes is not modelled"
    draft.assume_for(runs["reservation"].count(), "reservations", text)
