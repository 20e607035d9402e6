"""What is computed with each replayed run: its counterfactuals, and its jobs' waits on each draw."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import polars as pl

from whywait._engine.compute import recorded_run, replayed_run
from whywait._engine.encode import Encoded, encode
from whywait._model.run import NOTES, Run
from whywait._model.study import COUNTERFACTUALS, DRAWN_OUTCOMES, Tables
from whywait._model.tables import conform
from whywait._model.trace import Trace
from whywait._policies import Policy
from whywait._policies.changes import CHANGED
from whywait._policies.settings import changed
from whywait._progress import counted, doing
from whywait._studies.draws import MOST_DRAWS, cost_per_job, draws_at
from whywait._studies.figures import mean
from whywait._studies.replays import replay_draw
from whywait._studies.runners.cores import Cores
from whywait_replay.compiled.records import Flags, Floats
from whywait_replay.problem.build import Problem
from whywait_replay.problem.reuse import Problems, Settings
from whywait_replay.schedule import STATUSES, STUCK
from whywait_replay.scheduler.initial import initial_state

# Costs are in jobs replayed under `fifo`: counts, not times, so that output repeats.
COSTLY = 625_000
COST_OF_A_KIND = 25  # Each is set up in Python, and tried at each decision while it waits.
DRAWS_WHEN_COSTLY = 2


class Lifts(NamedTuple):
    locality: bool = False
    quotas: bool = False
    pools: bool = False


LIFTS = {
    "nothing": Lifts(),
    "locality": Lifts(locality=True),
    "quotas": Lifts(quotas=True),
    "pools": Lifts(pools=True),
    "quotas_and_pools": Lifts(quotas=True, pools=True),
    "all": Lifts(True, True, True),
}


def lifted(policy: Policy, lifts: Lifts) -> Policy:
    if lifts.locality:
        policy = changed(policy, placement={"locality": "any", "topology": "ignored", "relax_after_s": None})
    if lifts.quotas:
        policy = changed(policy, sharing={"mode": "none", "gpu_hours": None})
    return changed(policy, sharing={"pools": "merge"}) if lifts.pools else policy


class Lifted(NamedTuple):
    stuck: bool
    finished: Flags
    wait: Floats


class Lifter:
    """Remembers the latest replays, since two policies can be the same once a constraint is lifted."""

    def __init__(self, problems: Problems, seed: int) -> None:
        def replay(settings: Settings) -> Lifted:
            waits = replay_draw(problems(settings.policy), 0, seed)
            return Lifted(waits.stuck > 0, waits.finished, waits.wait)

        self.workload, self.replay = problems.workload, lru_cache(2 * len(LIFTS))(replay)


def counterfactuals(lifter: Lifter, policy: Policy, run: Run) -> pl.DataFrame:
    workload = lifter.workload
    has_pools = any(group.needs.pools for demand in workload.demands for group in demand.groups)
    has_pools = has_pools or any(workload.nodes.pools)
    variants = {
        name: lifted(policy, lifts._replace(pools=lifts.pools and has_pools)) for name, lifts in LIFTS.items()
    }
    others = list(dict.fromkeys(Settings.of(each) for each in variants.values() if each != policy))
    replays = list(counted("counterfactuals", Cores(workload).map(lifter.replay, others), len(others)))
    if any(waits.stuck for waits in replays):  # The credits need all six.
        return pl.DataFrame(schema=COUNTERFACTUALS)
    compared = (run.outcomes["status"] == "finished").to_numpy()
    found = {Settings.of(policy): run.outcomes["wait_s"].to_numpy()}
    for settings, waits in zip(others, replays, strict=True):
        compared, found[settings] = compared & waits.finished, waits.wait
    wait = {name: mean(found[Settings.of(each)][compared]) for name, each in variants.items()}
    of_locality = (wait["nothing"] - wait["locality"] + wait["quotas_and_pools"] - wait["all"]) / 2
    credits = {
        "locality": of_locality,
        "quotas_and_pools": wait["nothing"] - wait["all"] - of_locality,
        "all": wait["all"],
    }
    rows = [(name, int(compared.sum()), wait[name], credits.get(name)) for name in LIFTS]
    return pl.DataFrame(rows, COUNTERFACTUALS, orient="row")


def drawn_waits(problem: Problem, draws: int, seed: int) -> list[pl.DataFrame]:
    """For each draw, a row for each job, in as few bytes as will do."""
    shared = initial_state(problem) if draws > DRAWS_WHEN_COSTLY else None  # It takes memory.

    def of_draw(draw: int) -> pl.DataFrame:
        waits = replay_draw(problem, draw, seed, shared)
        columns = {name: getattr(waits, name) for name in ("wait", "completion")}
        seconds = pl.DataFrame(columns).select(
            pl.when(pl.Series(waits.finished)).then(pl.all().cast(pl.Int64))
        )
        return pl.DataFrame([column.shrink_dtype() for column in seconds]).with_columns(
            wait_by_export_s=waits.wait_by_export, draw=draw, failed=waits.stuck > 0
        )

    return list(counted("draws", Cores(problem.workload).map(of_draw, range(1, draws + 1)), draws))


def drawn_outcomes(draws: list[pl.DataFrame], outcomes: pl.DataFrame) -> pl.DataFrame:
    """Job by job, since which jobs are compared depends on the runs that this one will stand beside."""
    jobs = outcomes.select("job_id", "status", held_s=pl.col("eligible_s") - pl.col("submit_s"))
    rows = pl.concat((jobs.hstack(draw).lazy() for draw in draws), how="vertical_relaxed")
    rows = rows.filter(status="finished").with_columns(
        wait_s="wait", completion_s=pl.col("completion") + pl.col("held_s")
    )
    return conform(rows.select(*DRAWN_OUTCOMES).collect(), DRAWN_OUTCOMES)


def cost_of(policy: Policy, run: Run) -> float:
    """Roughly, of one replay: planning grows with the queue, and an allocator runs in Python."""
    outcomes = run.outcomes
    span = outcomes.select(pl.col("end_s").max() - pl.col("eligible_s").min()).item() or 1
    queue = float(outcomes["wait_s"].sum()) / span
    per_job = cost_per_job(policy)
    if policy.ages:
        per_job += queue
    if policy.blocking.mode == "conservative":
        per_job += min(queue, policy.blocking.depth)
    cost = per_job * len(outcomes) + 10 * float(outcomes["preemptions"].sum())
    cost += len(run.stretches) / 4  # many kinds of job waiting at once make each event dearer
    if policy.allocates:
        cost += 1_000 * span / policy.blocking.round_s
    return max(1.0, cost)


def study_run(
    problem: Problem, lifter: Lifter, run: Run, seed: int, drawn: list[pl.DataFrame]
) -> tuple[Run, Tables]:
    """The run, with a note of whatever was too costly, and its RUN_STUDY_TABLES. `drawn` may be empty."""
    if run.outcomes["status"].is_in([STATUSES[status] for status in STUCK]).any():
        return run, {}  # It has failed, and is compared with nothing.
    cost, tables, notes = cost_of(problem.policy, run), {}, []
    draws = (
        DRAWS_WHEN_COSTLY if cost > COSTLY else draws_at(cost + COST_OF_A_KIND * len(problem.cluster.kinds))
    )
    if problem.policy.summary.endswith(CHANGED):
        notes.append(("counterfactuals", "Counterfactuals are computed for the baseline only."))
    elif cost > COSTLY:
        text = "since they would take many more replays of a costly run. `whywait sweep` computes any lift"
        notes.append(("counterfactuals", f"Counterfactuals were skipped, {text}, with a range."))
    else:
        tables["counterfactuals"] = counterfactuals(lifter, problem.policy, run)
        if tables["counterfactuals"].is_empty():
            notes.append(("counterfactuals", "There are none, since lifting a constraint left jobs stuck."))
    if draws < MOST_DRAWS:
        text = "Fewer draws give narrower ranges, so a small difference is more likely to be chance."
        notes.append(
            ("ranges", f"To save time, ranges rest on {draws} draws in place of {MOST_DRAWS}. {text}")
        )
    tables["drawn_outcomes"] = drawn_outcomes(drawn or drawn_waits(problem, draws, seed), run.outcomes)
    return replace(run, notes=pl.concat([run.notes, pl.DataFrame(notes, NOTES, orient="row")])), tables


class Runs:
    """Computes one trace's runs. Between them it keeps only what replays need of the trace."""

    def __init__(self, read: Callable[[], Trace], seed: int = 0, studies: bool = True) -> None:
        self.read, self.seed, self.studies = read, seed, studies
        self._encoded: Encoded | None = None

    @property
    def encoded(self) -> Encoded:
        self._encoded = self._encoded or encode(self.read())
        return self._encoded

    @cached_property
    def problems(self) -> Problems:
        return Problems(self.encoded.workload)

    @cached_property
    def lifter(self) -> Lifter:
        return Lifter(self.problems, self.seed)

    def compute(self, policy: Policy) -> tuple[Run, Tables]:
        with doing(policy.name):
            if policy.recorded:
                trace = self.read()
                self._encoded = self._encoded or encode(trace)
                return recorded_run(trace, self._encoded, policy), {}
            drawn = []
            if self.studies and len(self.encoded.jobs) > COSTLY:
                # Their number is known already, and beside the run's tables they would add half its memory.
                drawn = drawn_waits(self.problems(policy), DRAWS_WHEN_COSTLY, self.seed)
            run = replayed_run(self.encoded, policy, self.seed, self.problems)
            if not self.studies:
                return run, {}
            return study_run(self.problems(policy), self.lifter, run, self.seed, drawn)
