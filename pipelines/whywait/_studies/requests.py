"""Changing what jobs ask for: time limits, CPUs, and whom their QOS may preempt."""

from dataclasses import replace

import numpy as np

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait_replay.compiled.records import NONE, Flags
from whywait_replay.workload import Demand, Workers, Workload


def accurate_limits(workload: Workload, factor: float) -> Workload:
    """No job asks for more than `factor` times its run time, in whole minutes."""
    jobs = workload.jobs
    enough = (60 * np.ceil(factor * jobs.duration.clip(1) / 60)).astype(np.int64)
    is_cut = (jobs.duration != NONE) & ((jobs.time_limit == NONE) | (jobs.time_limit > enough))
    return replace(workload, jobs=jobs._replace(time_limit=np.where(is_cut, enough, jobs.time_limit)))


def fewer_cpus(workload: Workload, per_gpu: float) -> Workload:
    """Jobs with GPUs keep their run times, and their memory."""

    def cut(group: Workers) -> Workers:
        return group._replace(cpus=min(group.cpus, round(per_gpu * group.gpus))) if group.gpus else group

    def of(demand: Demand) -> Demand:
        return demand._replace(groups=tuple(map(cut, demand.groups)))

    return replace(workload, demands=list(map(of, workload.demands)))


def _in_pool(workload: Workload, axis: str, pool: str) -> Flags:
    known = set[str]().union(*workload.nodes.pools)
    if pool and pool not in known:
        raise WhywaitError(f"{axis}.{pool}: there is no such pool. There are: {', '.join(sorted(known))}.")
    return np.array([not pool or demand.pools == {pool} for demand in workload.demands])[workload.jobs.demand]


def _limited(workload: Workload, affected: Flags, seconds: int) -> Workload:
    """A job that needs longer cannot finish, so it takes no part, and shows as stranded."""
    jobs = workload.jobs
    # A job that ran into its own limit overruns it a little, and that is no loss.
    needed = np.where(jobs.time_limit == NONE, jobs.duration, np.minimum(jobs.duration, jobs.time_limit))
    limited = jobs._replace(
        time_limit=np.where(affected, seconds, jobs.time_limit),
        duration=np.where(affected & (needed > seconds), NONE, jobs.duration),
    )
    return replace(workload, jobs=limited)


def with_max_time(workload: Workload, pool: str, seconds: int) -> Workload:
    limits = workload.jobs.time_limit
    is_over = (limits == NONE) | (limits > seconds)
    return _limited(workload, _in_pool(workload, "max_time", pool) & is_over, seconds)


def with_default_time(workload: Workload, policy: Policy, pool: str, seconds: int) -> Workload:
    """A job whose limit is just its pool's default is taken to have stated none."""
    defaults = np.array([policy.of_pools(demand.pools).estimate_s or NONE for demand in workload.demands])
    limits = workload.jobs.time_limit
    relies = (limits == NONE) | (limits == defaults[workload.jobs.demand])
    return _limited(workload, _in_pool(workload, "default_time", pool) & relies, seconds)


def with_preempting(workload: Workload, label: str, may: bool) -> Workload:
    """`label` is `QOS:VICTIM`."""
    name, _, victim = label.partition(":")
    if not {name, victim} <= workload.qos.keys():
        known = ", ".join(sorted(workload.qos)) or "none"
        raise WhywaitError(f"preempts.{label}: write it as preempts.QOS:VICTIM. The trace has: {known}.")
    own = workload.qos[name]
    preempts = own.preempts | {victim} if may else own.preempts - {victim}
    return replace(workload, qos=workload.qos | {name: own._replace(preempts=preempts)})
