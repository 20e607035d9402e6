"""Whether each job got what it asked for, and did its work."""

import polars as pl
from polars import col

from tests.reference.audit.loads import AMOUNTS, LAUNCHED, LENGTH, SLACK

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
    asked = _asked(trace).select("job_id", "duration_s", "time_limit_s", "shares")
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
    excused = col("status").is_in(EXCUSES) & col("cut_short")
    yield "an unfinished job has no status to say why", jobs.filter(~FINISHED, ~excused.fill_null(False))
    yield (
        "cancelled is not the same as having no run time",
        jobs.filter((col("status") == "cancelled") != col("duration_s").is_null()),
    )
    differs = (
        col("start_s").ne_missing(col("first"))
        | (FINISHED & col("end_s").ne_missing(col("last")))
        | (col("run_s") + col("overhead_s") != col("on_nodes").fill_null(0))
    )
    yield "an outcome disagrees with its allocations", jobs.filter(differs)
    early = run.allocations.join(trace.jobs.select("job_id", "eligible_s"), "job_id")
    yield "a job held something before it was eligible", early.filter(col("start_s") < col("eligible_s"))
    if not _evicts(policy):
        yield "a policy that never preempts did", jobs.filter(col("preemptions") > 0)
    if policy.blocking.round_s:
        yield "a start between rounds", jobs.filter(col("start_s") % policy.blocking.round_s != 0)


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
