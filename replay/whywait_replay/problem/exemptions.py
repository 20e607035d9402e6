"""Jobs that ran, though each alone exceeds one of its limits. That limit is newer, or they were let off."""

from dataclasses import replace

import numpy as np

from whywait_replay.compiled.records import Flags
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.accounts import Accounts
from whywait_replay.problem.kinds import distinct
from whywait_replay.problem.quotas import Quotas
from whywait_replay.workload import Demand, Owner, Workload


def _exceeds(quotas: Quotas, accounts: Accounts, owner: Owner, demand: Demand) -> bool:
    plan = accounts.plan(owner, accounts.request(demand))
    gpus, cpus, memory = sum(group.number * np.array(group[1:4]) for group in demand.groups).tolist()  # type: ignore[union-attr]
    types = demand.groups[0].needs.gpu_types or set(quotas.gpu_types)
    barred = set()
    for at, *factors, stated in plan.charges if plan else ():
        while at >= 0:
            holder = quotas.holders[at]
            terms = list(quotas.terms[holder].values())[-1]
            amount = {"gpus": gpus, "cpus": cpus, "memory_gb": memory}.get(holder.resource or "", stated)
            if plan and holder.minutes:
                amount = 1 if holder.minutes == "used" else amount * plan.length * plan.usage_factor
            caps = terms.ceiling, terms.max_cpus, terms.max_memory, terms.max_jobs, terms.size
            asked = zip((gpus, cpus, memory, 1, amount), caps, (*factors, factors[0]), strict=True)
            if any(amount > cap * factor for amount, cap, factor in asked):
                barred.add(holder.gpu_type)
            at = quotas.parent_of(holder)
    return None in barred or bool(gpus and barred and barred >= types)


def with_exemptions(workload: Workload, ran: Flags) -> Workload:
    """No limit holds such a job, though it counts against them all."""
    types = [name for name in dict.fromkeys(workload.nodes.gpu_type) if name]
    quotas, jobs = Quotas(workload, Policy(name="hard"), types), workload.jobs
    accounts = Accounts(workload, quotas)
    if not quotas.holders or not ran.any():
        return workload
    lengths = np.maximum(1, jobs.time_limit) * accounts.are_timed
    cases = distinct(jobs.demand * len(workload.owners) + jobs.owner)[1]
    examples, case = distinct(np.unique(lengths, return_inverse=True)[1] * len(cases) + cases)
    asked = [workload.demands[jobs.demand[j]]._replace(length=int(lengths[j])) for j in examples]
    exceeds = [
        _exceeds(quotas, accounts, workload.owners[jobs.owner[j]], d)
        for j, d in zip(examples, asked, strict=True)
    ]
    exempt = ran & np.array(exceeds)[case]
    kept, number = np.unique(jobs.demand[exempt], return_inverse=True)
    more = [(d := workload.demands[i])._replace(charges=d.charges._replace(exempt=True)) for i in kept]
    demand = jobs.demand.copy()
    demand[exempt] = len(workload.demands) + number
    return replace(workload, jobs=jobs._replace(demand=demand), demands=workload.demands + more)
