"""Whether each job got what it asked for, and did its work."""

import polars as pl
from polars import col

from tests.reference.audit.loads import AMOUNTS, LAUNCHED, LENGTH, SLACK, with_loads

FINISHED = col("status") == "finished"
EXCUSES = ["unschedulable", "cancelled", "pending", "deadlocked", "livelocked"]


def _evicts(policy):
    return policy.preempts or policy.allocates


def _asked(trace):
    """The jobs, and whether each has a worker that shares a GPU."""
    fraction = col("gpus").is_between(0, 1, closed="none")
    sharers = trace.groups.filter(fraction)["job_id"].implode()
    return trace.jobs.with_columns(shares=fraction | col("job_id").is_in(sharers))


def work(trace, run, policy):
    launches = (
        run.allocations.filter(LAUNCHED)
        .unique(["job_id", "start_s", "end_s"])
        .group_by("job_id")
        .agg(first=col("start_s").min(), last=col("end_s").max(), on_nodes=LENGTH.sum())
    )
    released = pl.coalesce("released_s", "eligible_s")
    takes_part = col("duration_s").is_not_null() | col("assumed_s").is_not_null()
    asked = _asked(trace).select(
        "job_id",
        "time_limit_s",
        "shares",
        "withdrawn_s",
        released_s=released,
        duration_s=pl.when(takes_part, (col("withdrawn_s") > released).fill_null(True)).then(
            pl.sum_horizontal("duration_s", "assumed_s")
        ),
    )
    jobs = run.outcomes.join(asked, "job_id").join(launches, "job_id", "left")
    least = most = col("duration_s")
    if policy.shared_gpus.mode in ("mps", "time_slice"):
        slowed = col("duration_s") * policy.shared_gpus.slowdown
        least = pl.when("shares").then(slowed - 1e-3).otherwise(least)
        most = pl.when("shares").then(slowed + 1).otherwise(most)
    if policy.blocking.kill_at_limit:
        least = pl.min_horizontal(least, "time_limit_s")
    done = col("run_s").is_between(least, most)
    if policy.models_speed or policy.allocation.elastic:
        done = col("work_s").is_between(
            least - 1, most + 1
        )  # on the kernel's word: speeds are not in the tables
    done = done.fill_null(False)
    yield "a finished job did not do its work", jobs.filter(FINISHED, ~done)
    is_cancelled = col("status") == "cancelled"
    excused = col("status").is_in(EXCUSES) & (col("cut_short") | is_cancelled)
    yield "an unfinished job has no status to say why", jobs.filter(~FINISHED, ~excused.fill_null(False))
    has_cause = col("duration_s").is_null() | col("withdrawn_s").is_not_null() | (col("preemptions") > 0)
    yield "a job was cancelled for no reason", jobs.filter(is_cancelled, ~has_cause)
    yield "a job without a run time took part", jobs.filter(col("duration_s").is_null(), ~is_cancelled)
    left = col("eligible_s") + pl.sum_horizontal("wait_s", "run_s", "overhead_s")
    yield (
        "a job stayed after it was withdrawn",
        jobs.filter(left > pl.max_horizontal("withdrawn_s", "released_s"), col("withdrawn_s").is_not_null()),
    )
    yield "a job was eligible before its release", jobs.filter(col("eligible_s") < col("released_s"))
    differs = (
        col("start_s").ne_missing(col("first"))
        | (FINISHED & col("end_s").ne_missing(col("last")))
        | (col("run_s") + col("overhead_s") - col("hold_s") != col("on_nodes").fill_null(0))
    )
    yield "an outcome disagrees with its allocations", jobs.filter(differs)
    early = run.allocations.join(jobs.select("job_id", "eligible_s"), "job_id")
    yield "a job held something before it was eligible", early.filter(col("start_s") < col("eligible_s"))
    if not _evicts(policy):
        yield "a policy that never preempts did", jobs.filter(col("preemptions") > 0)
    if policy.blocking.round_s:
        yield "a start between rounds", jobs.filter(col("start_s") % policy.blocking.round_s != 0)


def dependencies(trace, run, policy):
    spans = run.outcomes.select("job_id", "status", "eligible_s", "start_s", "end_s")
    pairs = trace.dependencies.join(spans, "job_id").join(
        spans, left_on="predecessor", right_on="job_id", suffix="_before"
    )
    met = pl.when("on_end").then("end_s_before").otherwise("start_s_before")
    yield "a job did not wait for its predecessor", pairs.filter(col("start_s") < met)
    tasks = spans.filter(FINISHED).join(
        trace.jobs.select("job_id", "array", "array_limit").drop_nulls(), "job_id"
    )
    tasks = with_loads(tasks.with_columns(start_s="eligible_s", tasks=1), ["array"], ["tasks"])
    yield "an array passed its limit", tasks.filter(col("tasks_load") > col("array_limit"))


def gangs(trace, run, policy):
    if policy.placement.gangs:
        yield "part of a gang held nodes", run.allocations.filter(col("state") == "held")
    if policy.resizes or policy.allocation.elastic:
        return  # the policy chooses each job's size
    held = (
        run.allocations.filter(LAUNCHED)
        .group_by("job_id", "state", "start_s", "end_s")
        .agg(col(*AMOUNTS).sum().name.suffix("_held"), spans=col("node").n_unique(), pieces=pl.len())
        .join(_asked(trace).select("job_id", *AMOUNTS, "nodes", "shares"), "job_id")
    )
    # A job that is evicted in the second that it starts may start again in it, so those rows can repeat.
    may_repeat = (LENGTH == 0) & _evicts(policy)
    for amount in AMOUNTS:
        if trace.nodes[amount].is_null().all() and run.allocations[amount].is_null().all():
            continue  # allocations leave out a resource of which no node says how much it has
        excess = col(f"{amount}_held") - col(amount).fill_null(0)
        slack = SLACK[amount] * (col("pieces") + col("gpus"))
        resized = col("shares") & (amount == "gpus" and policy.shared_gpus.mode != "share")
        wrong = (excess < -slack) | ((excess > slack) & ~may_repeat)
        yield f"a gang ran without exactly its {amount}", held.filter(wrong, ~resized)
    if policy.placement.locality != "any" and policy.placement.relax_after_s is None:
        ungrouped = held.join(trace.groups, "job_id", "anti")
        yield (
            "a job is not on the number of nodes that it asked for",
            ungrouped.filter(col("spans") != col("nodes"), ~may_repeat),
        )
