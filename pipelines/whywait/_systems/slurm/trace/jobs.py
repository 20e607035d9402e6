"""From numbered runs to jobs and their attempts."""

import polars as pl

from whywait._systems.common.draft import Draft
from whywait._systems.common.run_times import with_assumed_run_times
from whywait._systems.slurm.trace.backlog import ALIKE, LOST
from whywait._systems.slurm.trace.releases import add_dependencies
from whywait._systems.slurm.trace.requests import RESTRICTIONS

_STARTED = pl.col("start").is_not_null()
_KEPT = (
    *("name", "user", "qos", "gpus", "cpus", "memory_gb", "gpu_type", "state", "exclusive", *RESTRICTIONS),
    *("reservation", "licences", "billing", "array_limit", "assumed_s", "assumed_from", "withdrawn_s"),
)


def add_jobs(runs: pl.DataFrame, until_s: int, draft: Draft) -> None:
    """Finishing derives a job's start, end and run time from its attempts."""
    _note_states(runs, draft)
    jobs = with_assumed_run_times(add_dependencies(_first_runs(runs, until_s), draft), draft, ALIKE)
    draft.jobs = jobs.select(
        *_KEPT,
        job_id="id",
        tenant="account",
        pool="partition",
        nodes=requested_nodes(),
        submit_s="submit",
        time_limit_s="limit",
        released_s="released",
        array=pl.col("array").str.replace("@.*", ""),
    )
    # A job that was never eligible did not wait at all.
    draft.attempts = _attempts(runs.with_columns(eligible=pl.coalesce("eligible", "start", "end", until_s)))


def _first_runs(runs: pl.DataFrame, until_s: int) -> pl.DataFrame:
    """With what became of each job, in the order of Slurm's own queue: by submission, then by id."""
    length = (pl.col("end").fill_null(until_s) - pl.col("start")).fill_null(0)
    fates = runs.group_by((pl.col("attempt") == 0).cum_sum(), maintain_order=True).agg(
        pl.col("state").last(),
        last_start=pl.col("start").last(),
        last_end=pl.col("end").last(),
        last_lost=LOST.last(),
        ran=(length * ~LOST).sum(),
        longest=length.max(),
    )
    number, task = (pl.col("id").str.extract(p).cast(pl.Int64, strict=False) for p in (r"^(\d+)", r"_(\d+)"))
    return runs.filter(attempt=0).with_columns(fates.drop("attempt")).sort("submit", number, task, "id")


def requested_nodes() -> pl.Expr:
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
        lost=LOST,
    )


def _note_states(runs: pl.DataFrame, draft: Draft) -> None:
    undated = runs["start"].is_not_null() & runs["eligible"].is_null()
    draft.assume_for(undated.sum(), "eligibility", "Runs with no eligible time, given no wait")
    text = "Runs that were suspended, taken to hold their GPUs throughout"
    draft.assume_for(runs["suspended"].sum(), "suspension", text)
