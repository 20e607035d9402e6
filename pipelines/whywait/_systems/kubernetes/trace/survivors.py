"""Recognising a first dump that lacks jobs, because they were deleted when they had finished.

Those that are left are the ones that waited or ran longest, and whatever held them back has gone.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import median

from whywait._systems.kubernetes.trace.jobs import Job

LONG_WAIT_S = 30  # longer than a slow control plane takes to admit a job that nothing holds
SEVERAL = 3  # One odd job proves nothing.
LONG_SILENCE = 10  # usual run times, in which no job is seen to end


def complete_from(
    jobs: Sequence[Job], first_dump: int, openings: Iterable[int], lost: Iterable[int]
) -> int | None:
    """From when no job is missing, if some are. `openings` are times at which nodes came or queues opened,
    and `lost` those at which Workloads that no dump holds were last heard of.
    """
    attempts = [(job, attempt) for job in jobs for attempt in job.attempts]
    ended = [a for job in jobs if (a := job.attempts[-1]).end_s is not None and a.start_s is not None]
    earliest = min([first_dump, *(each.end_s or 0 for each in ended)])
    explained = [*openings, *(a.end_s for _, a in attempts if a.end_s is not None)]
    let_in = {
        time
        for _, attempt in attempts
        if (time := attempt.admitted_s or attempt.start_s)
        and attempt.eligible_s + LONG_WAIT_S < time < earliest
    }
    # Each of these waited for something that then ended unseen.
    orphans = sum(not any(time - LONG_WAIT_S <= each <= time for each in explained) for time in let_in)
    runs = [(each.end_s or 0) - (each.start_s or 0) for each in ended]
    usual = median(runs) if len(runs) >= SEVERAL else math.inf
    is_late = min((job.source.created for job in jobs), default=earliest) + SEVERAL * usual < earliest
    silent = sum(a.start_s is not None and a.start_s + LONG_SILENCE * usual < earliest for _, a in attempts)
    heard = [time for time in lost if time < first_dump]
    if heard or orphans >= (1 if is_late else SEVERAL) or silent >= SEVERAL:
        return max([earliest, *heard])
    return None


def carry(job: Job, since: int) -> None:
    """Forget all that happened to it before then. What was running arrives a second ahead of the rest."""
    kept = [each for each in job.attempts if each.end_s is None or each.end_s >= since]
    if not kept:
        job.excluded = "it ended while other jobs were being deleted unseen"
        return
    job.attempts, job.columns["carried"] = kept, True
    first = kept[0]
    since -= first.start_s is not None and first.start_s < since
    job.columns["submit_s"] = since
    first.eligible_s = max(first.eligible_s, since)
    first.admitted_s, first.start_s = (
        time and max(time, since) for time in (first.admitted_s, first.start_s)
    )
    for stay in first.stays:
        stay.since = max(stay.since, since)
    job.statements = [each for each in job.statements if each.until_s >= since]
