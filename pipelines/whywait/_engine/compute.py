"""Computing a run: a schedule, replayed or retraced, and then its causes."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from whywait._engine import decode
from whywait._engine.encode import Encoded, encode
from whywait._engine.history import all_attempts, encode_history, recorded_fates
from whywait._engine.measures import tenancy, with_measures
from whywait._engine.notes import Note, evidence_notes, history_notes, replay_notes
from whywait._engine.plugging import blaming_functions, plugins_of
from whywait._errors import WhywaitError
from whywait._model.run import NOTES, Run
from whywait._model.trace import Trace
from whywait_replay.attribution.run import Causes, attribute
from whywait_replay.compiled.records import NEVER
from whywait_replay.history.run import retrace
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.build import Problem, prepare
from whywait_replay.schedule import FINISHED, STATUSES, Schedule
from whywait_replay.scheduler.run import Replayed, replay


def _tables(
    trace: Trace,
    encoded: Encoded,
    problem: Problem,
    schedule: Schedule,
    causes: Causes,
    notes: Iterable[Note],
) -> dict[str, pl.DataFrame]:
    return {
        "tenancy": tenancy(trace, problem, schedule, causes),  # first, as it needs most room to work
        "allocations": decode.allocations(trace, problem, schedule, encoded.node_names),
        "waits": decode.waits(trace, causes),
        "stretches": decode.stretches(problem, causes, problem.policy.recorded),
        "blockers": decode.blockers(trace, schedule),
        "timeline": decode.timeline(causes, problem.policy.recorded),
        "notes": pl.DataFrame(
            list(dict.fromkeys([*notes, *evidence_notes(causes, schedule)])), NOTES, orient="row"
        ),
    }


def _without_job_seconds(causes: Causes) -> Causes:
    """Once they are in `outcomes`, letting them go saves 0.2 GB for each million jobs."""
    return causes._replace(counters=causes.counters[:0].copy(), overtaken=causes.overtaken[:0].copy())


def _replayed_fates(replayed: Replayed) -> pl.DataFrame:
    outcomes = replayed.outcomes
    finished = outcomes["status"] == FINISHED
    return pl.DataFrame(
        {
            "status": decode.named(STATUSES, outcomes["status"]),
            "start_s": decode.unless(outcomes["start"], NEVER),
            "end_s": decode.unless(np.where(finished, outcomes["end"], NEVER), NEVER),
            "preemptions": outcomes["preemptions"].copy(),
            "run_s": outcomes["run"].copy(),
            "overhead_s": outcomes["overhead"].copy(),
            "cut_short": ~finished,
            "lost_gpu_s": outcomes["lost_gpu_seconds"].copy(),
            "work_s": outcomes["work"].copy(),
            "held_gpu_s": decode.gpu_seconds_held(replayed.schedule, len(outcomes)),
        }
    )


def replayed_run(trace: Trace, policy: Policy, seed: int) -> Run:
    encoded = encode(trace)
    problem = prepare(encoded.workload, policy)
    with blaming_functions(policy):
        replayed = replay(problem, seed, plugins_of(policy))
    causes = attribute(problem, replayed.schedule)
    outcomes = decode.outcomes(trace, _replayed_fates(replayed), causes, recorded=False)
    causes = _without_job_seconds(causes)
    outcomes = with_measures(outcomes, problem, replayed.schedule)
    tables = _tables(
        trace,
        encoded,
        problem,
        replayed.schedule,
        causes,
        [*replay_notes(problem, outcomes), *replayed.notes],
    )
    seconds = replayed.kernel_seconds + causes.kernel_seconds
    return Run(
        trace.name,
        policy.name,
        "replayed",
        policy.summary,
        policy.oracle,
        policy.to_toml(),
        seconds,
        outcomes,
        **tables,
    )


def recorded_run(trace: Trace, policy: Policy) -> Run:
    if not trace.has_history:
        raise WhywaitError(
            f"Trace {trace.name!r} has no recorded starts, so it has no `recorded` schedule. "
            "Add a start_time column to its jobs, or choose a policy to replay."
        )
    if trace.format == "kubernetes":  # there, a queue that states no ceiling may borrow without one
        policy = policy.model_copy(update={"sharing": policy.sharing.model_copy(update={"burst": None})})
    encoded, rows = encode(trace), all_attempts(trace)
    workload, attempts, placements = encode_history(trace, encoded, rows)
    retraced = retrace(workload, policy, attempts, placements)
    causes = attribute(retraced.problem, retraced.schedule)
    outcomes = decode.outcomes(trace, recorded_fates(trace, rows), causes, recorded=True)
    del rows
    causes = _without_job_seconds(causes)
    outcomes = with_measures(outcomes, retraced.problem, retraced.schedule)
    notes = history_notes(trace, retraced, attempts, outcomes)
    return Run(
        trace.name,
        policy.name,
        "inferred" if retraced.schedule.pieces["inferred"].any() else "recorded",
        policy.summary,
        False,
        policy.to_toml(),
        retraced.kernel_seconds + causes.kernel_seconds,
        outcomes,
        **_tables(trace, encoded, retraced.problem, retraced.schedule, causes, notes),
    )
