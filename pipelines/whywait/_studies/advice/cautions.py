"""What a reader should know before acting on advice."""

from collections.abc import Iterator, Sequence

import numpy as np

from whywait._policies import Policy
from whywait._policies.changes import Change
from whywait._studies.advice.judging import Comparison, Judge
from whywait._studies.advice.sample import sampled_jobs
from whywait._studies.advice.scoring import Score
from whywait._studies.advice.trials import DROPPED, Trial
from whywait._studies.advice.verdict import gain_in_words
from whywait_analytics.words import count, number, percent
from whywait_replay.compiled.records import NONE
from whywait_replay.workload import Workload

Note = tuple[str, str]


def about_the_baseline(whole: Judge, policy: Policy) -> Iterator[Note]:
    jobs, waits = whole.workload.jobs, whole.baseline[0]
    yield "empty start", (
        "Replays start with the trace's first job, and know nothing of earlier ones. "
        "Jobs arrive as they did, though users would respond to shorter waits."
    )  # fmt: skip
    if left_out := int(((jobs.duration != NONE) & ~waits.finished).sum()):
        yield (
            "unfinished",
            f"The figures leave out {count(left_out, 'job')} that the baseline never finishes.",
        )
    # The mean queue over each quarter of the time in which jobs arrive.
    edges = np.linspace(jobs.eligible.min(), jobs.eligible.max() + 1, 5)
    since, waited = jobs.eligible[waits.finished], waits.wait[waits.finished]
    queue = np.diff([np.clip(edge - since, 0, waited).sum() for edge in edges]) / np.diff(edges)
    if (np.diff(queue) > 0).all() and queue[-1] > max(10, 2 * queue[1]):
        yield "backlog", (
            f"The baseline's queue keeps growing, from {number(queue[0])} jobs in the first quarter to "
            f"{number(queue[-1])} in the last. Waits and gains then depend on how long the trace is."
        )  # fmt: skip
    if policy.leaves_out:
        yield "baseline", f"{policy.name} leaves out: {'; '.join(policy.leaves_out)}."


def about_the_search(seen: Workload, trials: Sequence[Trial]) -> Iterator[Note]:
    if dropped := sum(trial.outcome == DROPPED for trial in trials):
        yield "dropped early", (
            f"To save time, sets of changes were first tried on the {sampled_jobs(seen):,} "
            f"consecutive earlier jobs that wait most. The search dropped {dropped:,} that showed no promise "
            "there."
        )  # fmt: skip


def about_the_gain(whole: Judge, first: Score) -> Iterator[Note]:
    jobs = whole.judged & whole.counted & whole.baseline[0].finished & first.waits.finished
    saved = np.maximum(0, whole.baseline[0].wait - first.waits.wait)[jobs]
    if not saved.any():
        return
    by_tenant = np.bincount(whole.of_tenant[jobs], saved) / saved.sum()
    if by_tenant.max() > 0.5 and len(whole.tenants) > 1:
        yield "one tenant", (
            f"The tenant {whole.tenants[by_tenant.argmax()]} has {percent(by_tenant.max())} of the time that "
            "the first recommendation saves."
        )  # fmt: skip
    few = int(np.searchsorted(np.cumsum(np.sort(saved)[::-1]), saved.sum() / 2)) + 1
    if few <= max(5, len(saved) // 100):
        yield (
            "few jobs",
            f"Half of the time that the first recommendation saves is that of {count(few, 'job')}.",
        )


def about_users(whole: Judge, change: Change, found: Comparison) -> Note:
    whose = f"the later {whole.noun}s'"
    return "users", f"If {change.title}, {gain_in_words(whole.goal, found, whose)}."
