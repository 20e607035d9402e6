"""Replaying what may follow a moment, with drawn run times and arrivals."""

from bisect import bisect_right
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from whywait._engine.user_functions import plugins_of
from whywait._progress import counted
from whywait._studies.forecast.past import Moment, Past
from whywait._studies.forecast.run_times import RunTimes
from whywait._studies.runners.cores import Cores
from whywait_replay.compiled.records import NEVER, NONE, Flags, Floats, Ints, copied
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.build import Problem, prepare
from whywait_replay.scheduler.initial import InitialState, initial_state
from whywait_replay.scheduler.rules import rules_of
from whywait_replay.scheduler.run import replay
from whywait_replay.workload import Jobs, Links, Snapshot

DAY = 86400
HORIZON_S = 60 * DAY
ARRIVALS_FROM_S = 14 * DAY  # how far back the arrivals are borrowed from
FEWEST_ARRIVALS = 200
LARGE = 1000  # jobs
USAGE_FROM_S, PREDICTED_FROM = 60 * DAY, 300


class Waits(NamedTuple):
    """From the moment. They are infinite where a job had not started by the horizon."""

    drawn: Floats  # [draw, asked row]
    at_limits: Floats  # if every job ran to its limit, and no more came
    is_starved: Flags  # [asked row]: later jobs pass it for as long as they come


class Futures:
    def __init__(self, past: Past, policy: Policy) -> None:
        self.past, self.policy, self._run_times = past, policy, RunTimes(past)
        self._reservations = sorted(past.workload.reservations, key=attrgetter("known"))
        self._prepared: dict[int, tuple[Problem, InitialState]] = {}
        rules, quotas = rules_of(policy, 0), (*past.workload.quotas, *policy.sharing.quotas)
        has_budgets = policy.sharing.gpu_hours or any(
            row.minutes == "used" or row.gpu_hours for row in quotas
        )
        # How many of the latest jobs a replay goes through first, for their usage or for their run times.
        self._remembers = (
            NEVER if rules.remembers_usage or has_budgets else PREDICTED_FROM * int(rules.predicts)
        )

    def waits(self, moment: Moment, asked: Ints, draws: int, unready: dict[int, int] | None = None) -> Waits:
        """`unready` are rows that are not eligible yet, each with the earliest time at which it could be.

        Only a live forecast knows of those, and only it looks for jobs that starve.
        """
        past, random, later = self.past, np.random.default_rng(abs(moment.time)), unready or {}
        problem, initial = self._known_at(moment.time)
        present = np.concatenate([moment.running, moment.waiting, np.array([*later], np.int64)])
        since = np.concatenate(
            [past.start[moment.running], past.eligible[moment.waiting], np.array([*later.values()], np.int64)]
        )
        order = np.argsort(past.job[present], kind="stable")  # Ties go by the order of the source.
        present, since, is_running = present[order], since[order], order < len(moment.running)
        ended = self._ended(moment)
        lengths = self._run_times.draw(moment, present, draws, random)
        by_row = np.argsort(present)
        answers = len(ended) + by_row[np.searchsorted(present[by_row], asked)]

        def replayed(case: tuple[Ints, Ints, Ints]) -> Floats:
            length, new, arrive = case
            # A borrowed job that is still there has no run time yet but the drawn one.
            own = length[by_row[np.searchsorted(present[by_row], new).clip(max=len(present) - 1)]]
            new_lengths = np.where(past.has_ended(new, moment), past.end[new] - past.start[new], own)
            rows, eligible = (
                np.concatenate([ended, present, new]),
                np.concatenate([past.start[ended], since, arrive]),
            )
            of, running = past.job[rows], np.pad(is_running, (len(ended), len(new)))
            jobs = Jobs(*(column[of] for column in problem.workload.jobs))
            duration = np.concatenate([past.end[ended] - past.start[ended], length, new_lengths])
            # No policy may end a job that is known to have outlived its limit.
            limit = np.where(
                running & (jobs.time_limit != NONE),
                np.maximum(jobs.time_limit, moment.time - eligible + 1),
                jobs.time_limit,
            )
            is_asked = np.zeros(len(rows), bool)
            is_asked[answers] = True
            has_started = running | (np.arange(len(rows)) < len(ended))
            workload = replace(
                problem.workload,
                jobs=jobs._replace(eligible=eligible, duration=duration, time_limit=limit),
                links=_links(problem.workload.links, past.job[present], len(ended), len(rows))
                if later
                else Links(),
                snapshot=Snapshot(
                    moment.time,
                    has_started,
                    past.held(rows, running, moment.time),
                    is_asked,
                    moment.time + HORIZON_S,
                ),
            )
            future = replace(problem, workload=workload, job_kinds=problem.job_kinds[of])
            outcomes = replay(future, 0, plugins_of(self.policy), initial.of_rows(of, eligible)).outcomes
            starts = outcomes["start"][answers]
            return np.where(starts < NEVER, starts - moment.time, np.inf)

        longest = np.maximum(lengths.max(axis=0), past.limit[present])
        twice = [(length, *self._arrivals(moment, random)) for length in lengths]
        cases = [(length, new[: len(new) // 2], at[: len(new) // 2]) for length, new, at in twice]
        lasts = np.array([at.max(initial=moment.time) - moment.time for *_, at in cases])
        cases.append((longest, ended[:0], ended[:0]))
        # Only the kernel runs without the GIL, and small replays are mostly set-up.
        apply = Cores(problem.workload).map if self.size(moment) > LARGE else map
        *drawn, at_limits = counted("replaying", apply(replayed, cases), len(cases))
        outlasts = (np.array(drawn) > lasts[:, None]) & np.isfinite(drawn)
        is_starved = (outlasts.mean(axis=0) > 0.1) & (unready is not None)
        if is_starved.any():  # Its start then moves along with the end of the arrivals.
            worst = outlasts.sum(axis=1).argmax()
            extra = twice[worst][2].max(initial=moment.time) - moment.time - lasts[worst]
            is_starved &= replayed(twice[worst]) > drawn[worst] + extra / 2
        return Waits(np.array(drawn), at_limits, is_starved)

    def _known_at(self, time: int) -> tuple[Problem, InitialState]:
        """Of what lay ahead, only the reservations that had been made."""
        made = bisect_right(self._reservations, time, key=attrgetter("known"))
        if made not in self._prepared:
            workload = replace(self.past.workload, reservations=tuple(self._reservations[:made]))
            problem = prepare(workload, self.policy)
            self._prepared = {made: (problem, initial_state(problem))}
        problem, initial = self._prepared[made]
        changes = cast(Any, problem.cluster.changes)
        known = changes[(changes["time"] <= time) | (changes["window"] != NONE)]
        kinds = problem.cluster.kinds
        if len(known) < len(changes):
            kinds = copied(kinds)
            kinds["fits_until"][kinds["fits_until"] > time] = NEVER
        return replace(problem, cluster=problem.cluster._replace(changes=known, kinds=kinds)), initial

    def size(self, moment: Moment) -> int:
        """What a replay costs, in jobs. A finished one that it only goes through counts for a twentieth."""
        return 1 + len(moment.running) + len(moment.waiting) + min(moment.known, self._remembers) // 20

    def _ended(self, moment: Moment) -> Ints:
        """Finished runs, where the policy or a limit remembers them."""
        past, rows = self.past, np.arange(max(0, moment.known - self._remembers), moment.known)
        counts = past.end[rows] > np.maximum(past.start[rows], moment.time - USAGE_FROM_S)
        return rows[past.has_ended(rows, moment) & counts]

    def _arrivals(self, moment: Moment, random: np.random.Generator) -> tuple[Ints, Ints]:
        """The jobs that followed an earlier moment, at the same time of day if history is long enough.

        There are twice as many as a replay takes.
        """
        past, now = self.past, moment.time
        span = max(1, min(ARRIVALS_FROM_S, now - int(past.eligible[0]) + 1))
        step = DAY if span >= 2 * DAY else 1
        span -= span % step
        lag = step * int(random.integers(1, span // step + 1))
        first, middle = np.searchsorted(past.eligible, [now - span, now - lag], "right")
        count = moment.known - first
        steps = middle - first + np.arange(2 * (FEWEST_ARRIVALS + len(moment.waiting)) if count > 0 else 0)
        laps, rows = np.divmod(steps, max(1, count))
        rows += first
        is_there = (
            (past.start[rows] <= moment.started_by) | (past.end[rows] > now) | (past.start[rows] < NEVER)
        )
        kept = past.is_first[rows] & is_there
        return rows[kept], (past.eligible[rows] + lag + laps * span)[kept]


def _links(links: Links, present: Ints, first: int, count: int) -> Links:
    """The dependencies and arrays among the present jobs, which are sorted, and begin at row `first`."""
    kept = np.isin(links.job, present) & np.isin(links.predecessor, present)
    job, predecessor = (
        first + np.searchsorted(present, ends[kept]) for ends in (links.job, links.predecessor)
    )
    array = links.array
    if len(array):
        array = np.pad(array[present], (first, count - first - len(present)), constant_values=NONE)
    return Links(
        array=array,
        array_limits=links.array_limits,
        job=job,
        predecessor=predecessor,
        on_end=links.on_end[kept],
    )
