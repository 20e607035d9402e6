"""Computing a run: a schedule, replayed or reconstructed, and then its causes.

Each of the kernel's arrays is let go as soon as it is decoded: together they take most of a run's memory.
"""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from whywait._engine import decode
from whywait._engine.encode import Encoded
from whywait._engine.history import all_attempts, encode_history, recorded_fates
from whywait._engine.notes import Note, evidence_notes, history_notes, replay_notes
from whywait._engine.outcomes import holdings, outcomes, replayed_fates
from whywait._engine.user_functions import blaming_functions, plugins_of
from whywait._errors import WhywaitError
from whywait._model.run import NOTES, Run
from whywait._model.trace import Trace
from whywait._progress import doing
from whywait._systems.site import for_history
from whywait_replay.attribution.run import Causes, attribute
from whywait_replay.history.run import reconstruct
from whywait_replay.policy.parts import Policy
from whywait_replay.precompile import compiling_in_background
from whywait_replay.problem.build import Problem, prepare
from whywait_replay.problem.reuse import Problems
from whywait_replay.schedule import Schedule
from whywait_replay.scheduler.run import replay


class Judged(NamedTuple):
    causes: Causes
    tables: dict[str, pl.DataFrame]  # those that are made from the journal
    notes: list[Note]


def _judged(encoded: Encoded, problem: Problem, schedule: Schedule) -> Judged:
    with doing("finding causes") as step:
        causes = attribute(problem, schedule, step.follow)
    tables = {
        "tenancy": decode.tenancy(problem, schedule),
        "waits": decode.waits(encoded, causes),
        "stretches": decode.stretches(encoded, problem, causes),
        "blockers": decode.blockers(encoded, schedule),
        "timeline": decode.timeline(causes),
        "limit_waits": decode.limit_waits(encoded, problem, causes),
        "reaches": decode.reaches(encoded, problem),
    }
    return Judged(
        causes._replace(stretches=causes.stretches[:0].copy()), tables, list(evidence_notes(causes, schedule))
    )


def _notes(notes: Iterable[Note]) -> pl.DataFrame:
    return pl.DataFrame(list(dict.fromkeys(notes)), NOTES, orient="row")


def replayed_run(encoded: Encoded, policy: Policy, seed: int, problems: Problems | None = None) -> Run:
    with compiling_in_background(), blaming_functions(policy):
        problem = problems(policy) if problems else prepare(encoded.workload, policy)
        with doing("replaying") as step:
            schedule, ended, seconds, speed_notes = replay(
                problem, seed, plugins_of(policy), watch=step.follow
            )
    fates = replayed_fates(ended, schedule.eligible)
    del ended
    judged, allocs = _judged(encoded, problem, schedule), schedule.allocs
    del schedule
    fates, allocations = (
        fates.hstack(holdings(allocs, len(fates))),
        decode.allocations(encoded, problem, allocs),
    )
    del allocs
    jobs = outcomes(encoded, problem, fates, judged.causes)
    return Run(
        encoded.name,
        policy.name,
        "replayed",
        policy.summary,
        policy.oracle,
        policy.to_toml(),
        seconds + judged.causes.kernel_seconds,
        jobs,
        allocations,
        notes=_notes([*replay_notes(problem, jobs), *speed_notes, *judged.notes]),
        **judged.tables,
    )


def recorded_run(trace: Trace, encoded: Encoded, policy: Policy) -> Run:
    if not trace.has_history:
        raise WhywaitError(
            f"Trace {trace.name!r} has no recorded starts, so it has no `recorded` schedule. "
            "Add a start_time or wait column to its jobs, or choose a policy to replay."
        )
    policy = for_history(policy, trace.format, trace.site)
    rows = all_attempts(trace)
    (workload, attempts, placements, statements), fates = (
        encode_history(trace, encoded, rows),
        recorded_fates(trace, rows),
    )
    del rows
    with compiling_in_background(), doing("following history"):
        reconstructed = reconstruct(workload, policy, attempts, placements, statements)
    problem, allocs, seconds = (
        reconstructed.problem,
        reconstructed.schedule.allocs,
        reconstructed.kernel_seconds,
    )
    judged, notes = (
        _judged(encoded, problem, reconstructed.schedule),
        list(history_notes(trace, reconstructed, attempts, fates)),
    )
    del reconstructed, attempts, placements
    fates, allocations = (
        fates.hstack(holdings(allocs, len(fates))),
        decode.allocations(encoded, problem, allocs),
    )
    inferred = allocs["inferred"].any()
    del allocs
    return Run(
        trace.name,
        policy.name,
        "inferred" if inferred else "recorded",
        policy.summary,
        False,
        policy.to_toml(),
        seconds + judged.causes.kernel_seconds,
        outcomes(encoded, problem, fates, judged.causes),
        allocations,
        notes=_notes([*notes, *judged.notes]),
        **judged.tables,
    )
