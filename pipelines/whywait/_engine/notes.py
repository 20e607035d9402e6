"""What a schedule assumed, left out or found contradictory, in words."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from whywait._model.trace import Trace
from whywait_replay.attribution.run import Causes
from whywait_replay.compiled.records import NEVER, NONE, PLENTY
from whywait_replay.history.run import Reconstructed
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import Schedule
from whywait_replay.workload import Attempts

Note = tuple[str, str]

UNFINISHED = {
    "unschedulable": "fit no present or future configuration of nodes and limits. They hold nobody back",
    "cancelled": "were withdrawn as in history, were evicted for good, or have no run time to replay",
    "deadlocked": "were left holding quota or nodes while they waited for more that never came",
    "livelocked": "kept evicting one another or timing out with nothing achieved, so the replay was ended",
    "pending": "were still waiting when nothing more could happen",
}
ESTIMATES = {
    "history": "the mean of their user's last two finished jobs, or {seconds:,} s for a user's first",
    "fixed": "{seconds:,} s",
    "oracle": "their true run time, which no real scheduler knows",
}
SCORED_RULES = (
    "least_allocated",
    "most_allocated",
    "binpack",
    "least_used",
    "fewest_cpus",
    "most_free",
    "nomad",
)


def _of(part: int, whole: int, things: str) -> str:
    return f"{part:,} of {whole:,} {things} ({part / max(1, whole):.1%})"


def replay_notes(problem: Problem, outcomes: pl.DataFrame) -> Iterator[Note]:
    policy, workload = problem.policy, problem.workload
    jobs, blocking = workload.jobs, policy.blocking
    for status, meaning in UNFINISHED.items():
        if count := int((outcomes["status"] == status).sum()):
            yield status, f"{_of(count, len(outcomes), 'jobs')} {meaning}."
    if exempt := int(np.array([demand.charges.exempt for demand in workload.demands])[jobs.demand].sum()):
        yield (
            "quotas",
            f"{_of(exempt, len(outcomes), 'jobs')} ran though each exceeds a limit by itself, so none binds.",
        )
    unlimited = int((jobs.time_limit == NONE).sum())
    uses_estimates = policy.plans or policy.order.by == "predicted_run_time"
    if uses_estimates and blocking.estimate == "function":
        yield "time limits", "Planning uses the run times that the policy's own function predicts."
    elif uses_estimates and unlimited:
        estimate = ESTIMATES[blocking.estimate].format(seconds=blocking.estimate_s)
        if any(pool.estimate_s for pool in policy.pools.values()):
            estimate = f"their pool's default, or else {estimate}"
        yield (
            "time limits",
            f"{_of(unlimited, len(outcomes), 'jobs')} state no time limit. Planning uses {estimate}.",
        )
    killed = int(((jobs.time_limit != NONE) & (jobs.duration > jobs.time_limit)).sum())
    if killed and blocking.kill_at_limit:
        yield "time limits", f"{_of(killed, len(outcomes), 'jobs')} were ended at their time limit."
    billed = [
        a * b
        for d in workload.demands
        for g in d.groups
        for a, b in zip(g[1:4], dict(policy.order.billing).values(), strict=True)
    ]
    if (
        policy.order.remembers_usage
        and not any(billed)
        and not any(pool.billing for pool in policy.pools.values())
    ):
        yield (
            "usage",
            "No job asks for anything that the policy bills, so past usage has no effect on the order.",
        )
    if policy.placement.topology != "ignored" and not any(workload.nodes.rack):
        yield "topology", "The nodes name no racks, so topology plays no part."
    if (
        policy.placement.rule in SCORED_RULES
        and (np.maximum(workload.nodes.cpus, workload.nodes.memory) == PLENTY).any()
    ):
        yield "placement", "Where a node states no CPUs or memory, its GPUs stand in for them in the score."
    if (
        "priority" in policy.preemption.when
        and not policy.order.pool_tiers
        and len(np.unique(jobs.priority)) == 1
    ):
        yield "priorities", "All jobs have one priority, so none is evicted for priority."
    if "qos" in policy.preemption.when and not any(qos.preempts for qos in workload.qos.values()):
        yield (
            "priorities",
            "The trace lists no QOS that may preempt another, so no job is evicted for its QOS.",
        )
    for row in policy.sharing.quotas:
        for field, known in (("tenant", problem.quotas.parents.values()), ("user", ()), ("qos", ())):
            name = getattr(row, field)
            if (
                name is not None
                and name not in known
                and all(getattr(o, field) != name for o in workload.owners)
            ):
                yield (
                    "quotas",
                    f"The policy has a quota for {field} {name!r}, which has no job in this trace.",
                )
        if row.gpu_type is not None and row.gpu_type not in workload.nodes.gpu_type and not row.flavor:
            yield (
                "quotas",
                f"The policy has a quota for GPU type {row.gpu_type!r}, which no node has. "
                "It is not applied.",
            )


def history_notes(
    trace: Trace, reconstructed: Reconstructed, attempts: Attempts, outcomes: pl.DataFrame
) -> Iterator[Note]:
    started = attempts.start < NEVER
    starts, rows = int(started.sum()), reconstructed.attempts
    if inferred := int((started & ~attempts.placed).sum()):
        yield "placement", (
            f"The source does not say where {_of(inferred, starts, 'starts')} ran. Their nodes are inferred "
            "by packing them as tightly as possible, so fragmentation may be understated."
        )  # fmt: skip
    if reconstructed.problem.policy.placement.locality != "any" and not rows["by_pod"][started].all():
        yield "locality", (
            "A job is assumed to wait for the nodes that it asked for, or else for the fewest that hold it. "
            f"{_of(int(rows['spread'].sum()), starts, 'starts')} were spread wider than that. "
            "To assume no locality, run `-p recorded --set placement.locality=any`."
        )  # fmt: skip
    if reconstructed.problem.policy.judges_order and not reconstructed.problem.policy.sharing.admission:
        yield "priorities", (
            "Priorities are worked out from the site's configuration, shares and usage. Usage counts "
            "from the trace's first job, and a job's own --nice is not known."
        )  # fmt: skip
    contradictions = {
        "over_node": ("inventory", "put more GPUs on a node than it had free"),
        "off_service": ("inventory", "were on a node that was out of service"),
        "over_quota": ("quotas", "passed a limit"),
    }
    for flag, (subject, what) in contradictions.items():
        if count := int(rows[flag].sum()):
            yield (
                subject,
                f"History contradicts the {subject}: {_of(count, starts, 'starts')} {what}. They are kept.",
            )
    if unknown := int((outcomes["status"] == "unrecorded").sum()):
        yield (
            "unrecorded",
            f"{_of(unknown, len(trace.jobs), 'jobs')} ran at an unknown time, and are in replays only.",
        )


def evidence_notes(causes: Causes, schedule: Schedule) -> Iterator[Note]:
    if causes.recorded_until < NEVER:
        kept = (causes.recorded_until - schedule.start) / max(1, schedule.end - schedule.start)
        yield (
            "evidence",
            f"Causes changed so often that single jobs' timelines are kept only for the first {kept:.0%} of "
            "the schedule. All totals are complete. To explain a later job, replay a shorter window.",
        )
