"""Recognising a first dump that lacks jobs, because they were deleted when they had finished.

Those that are left are the ones that waited or ran longest, and whatever held them back has gone.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from statistics import median

from whywait._systems.kubernetes.trace.jobs import Job

LONG_WAIT_S = 30  # longer than a slow control plane takes to admit a job that nothing holds
SEVERAL = 3  # One odd job proves nothing.


def complete_from(
    jobs: Sequence[Job], first_dump: int, openings: Iterable[int], lost: Iterable[int]
) -> int | None:
    """From when no job is missing, if many are. `openings` are times at which nodes came or queues opened,
    and `lost` those at which admitted Workloads that no dump holds were last heard of.
    """
    attempts = [attempt for job in jobs for attempt in job.attempts]
    ended = [a for job in jobs if (a := job.attempts[-1]).end_s is not None and a.start_s is not None]
    ends = sorted([first_dump, *(min(each.end_s or 0, first_dump) for each in ended)])
    explained = sorted([*openings, *(a.end_s for a in attempts if a.end_s is not None)])
    let_in = sorted(
        {
            time
            for attempt in attempts
            if (time := attempt.admitted_s or attempt.start_s)
            and attempt.eligible_s + LONG_WAIT_S < time < first_dump
        }
    )
    # Each of these waited for something that then ended unseen.
    orphans = [t for t in let_in if bisect_left(explained, t - LONG_WAIT_S) == bisect_right(explained, t)]
    runs = [(each.end_s or 0) - (each.start_s or 0) for each in ended]
    usual = median(runs) if len(runs) >= SEVERAL else math.inf
    is_late = min((job.source.created for job in jobs), default=ends[0]) + SEVERAL * usual < ends[0]
    signs = [ends[0]] * (bisect_left(orphans, ends[0]) >= (1 if is_late else SEVERAL))
    # Some finished jobs may have been kept. Then the unseen ends must outnumber those that are seen.
    for unseen in (orphans, sorted(time for time in lost if time < first_dump)):
        last = [t for count, t in enumerate(unseen, 1) if count >= SEVERAL and count > bisect_left(ends, t)]
        signs += [ends[bisect_left(ends, time)] for time in last[-1:]]
    return max(signs, default=None)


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
