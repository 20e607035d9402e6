"""What no operator can simply do, tried to show where the wait can be moved from: by users, or at all."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from whywait._policies import Policy
from whywait._policies.changes import Change
from whywait._studies.hardware import node_kinds
from whywait._studies.runs import Lifts, lifted
from whywait_analytics.words import count
from whywait_replay.compiled.records import GPU, PLENTY
from whywait_replay.workload import Workload

ACCURATE = 1.25  # times its run time


def lifts(workload: Workload, policy: Policy) -> Iterator[Change]:
    if workload.quotas or policy.sharing.quotas:
        apply = partial(lifted, lifts=Lifts(quotas=True))
        yield Change("no_limits", "sharing", "fair_share", "lift every limit and quota", apply)
    apply = partial(lifted, lifts=Lifts(locality=True))
    yield Change("no_locality", "placement", "fragmentation", "let jobs take GPUs anywhere", apply)


def of_users(workload: Workload, policy: Policy) -> Iterator[Change]:
    """The titles are conditions."""
    if policy.plans:
        title = "no job asked for over a quarter more time than it took"
        yield Change("time_limits", "time", "ordering", title, amounts={"time_limits": ACCURATE})
    nodes, node = workload.nodes, node_kinds(workload)[0].node
    asked = [max((g.cpus / g.gpus for g in each.groups if g.gpus), default=0) for each in workload.demands]
    ratios = np.array(asked)[workload.jobs.demand]
    if nodes.gpus[node] and nodes.cpus[node] < PLENTY and ratios.any():
        # A node's own proportion; or where nobody exceeds that, half of what is usual.
        fair = nodes.cpus[node] // GPU // nodes.gpus[node]
        cpus = max(1, int(fair if ratios.max() > fair else np.median(ratios[ratios > 0]) // 2))
        if ratios.max() > cpus:
            title = (
                f"no job asked for more than {count(cpus, 'CPU')} beside each GPU, and none ran slower for it"
            )
            yield Change("fewer_cpus", "cpus", "fragmentation", title, amounts={"cpus_per_gpu": cpus})
