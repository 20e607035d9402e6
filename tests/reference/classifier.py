"""Gives each waiting second of a plain schedule its cause, one job and one second at a time."""

from collections import Counter

from tests.reference.placement import place
from tests.reference.scheduler import holds_back


def direct_cause(cluster, job, held, now):
    is_reserved = place(cluster, job, held, now, reserving=False) and not place(cluster, job, held, now)
    enough = cluster.enough_free(job, held, now) and not is_reserved
    # With too few GPUs free there are also too few to lend, and that is no fault of the quota.
    if cluster.over_cap(job, held, now) or (enough and cluster.over_lending(job, held, now)):
        return "fair_share"
    if not enough:
        borrows = cluster.policy.sharing.mode == "borrow" and cluster.would_borrow(job, held, now)
        return "fair_share" if borrows else "capacity"
    return "ordering" if place(cluster, job, held, now) else "fragmentation"


def root_cause(job, second, causes, in_rounds=False):
    """The cause of the first job in the queue that holds this one back, and so on to the end of the chain.

    Between rounds a job stands in the lines that the last round found, even if it would sort ahead of them.
    """
    if causes[job] == "ordering":
        for ahead in second.waiting if in_rounds else second.waiting[: second.waiting.index(job)]:
            if ahead in second.blockers and holds_back(ahead, second.blockers[ahead], job):
                return root_cause(ahead, second, causes)
    return causes[job]


def classify(scheduler):
    """For each job, its seconds under the names of the columns of `outcomes`."""
    cluster, overtaken = scheduler.cluster, set()
    seconds = {job: Counter() for job in cluster.jobs}
    for second in scheduler.seconds:
        causes = {job: direct_cause(cluster, job, second.held, second.now) for job in second.waiting}
        for job in second.waiting:
            if any(piece.job.arrival > job.arrival and piece.node in job.usable for piece in second.started):
                overtaken.add(job)
            root = root_cause(job, second, causes, in_rounds=scheduler.policy.blocking.round_s > 0)
            seconds[job].update(["wait_s", f"{causes[job]}_s", f"root_{root}_s"])
            seconds[job]["overtaken_s"] += job in overtaken
    return seconds
