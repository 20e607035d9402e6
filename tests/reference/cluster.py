"""A cluster as a list of who holds what. Every question is answered afresh from that list.

GPUs and CPUs are in thousandths, and memory is in MiB.
"""

from dataclasses import dataclass
from math import ceil, inf
from typing import NamedTuple

from tests.reference.quotas import CAPS, OWNER, Limits, in_service, licences_of, scaled
from tests.reference.restrictions import allows, is_open

GPU = 1000


class Amounts(NamedTuple):
    gpus: float
    cpus: float
    memory: float

    def part(self, share, of):
        return Amounts(*(amount * share // of for amount in self))


class Worker(NamedTuple):
    needs: Amounts
    usable: tuple  # of node names, as listed
    suited: tuple  # the same, by pool and GPU type alone


class Piece(NamedTuple):
    job: "Job"
    node: str | None  # None: it counts against quota alone
    needs: Amounts
    device: int | None = None


def amounts_of(row, unstated):
    units = {"gpus": GPU, "cpus": GPU, "memory_gb": 1024}
    return Amounts(
        *(unstated if row[name] is None else round(row[name] * unit) for name, unit in units.items())
    )


def total(pieces):
    return Amounts(*(sum(piece.needs[i] for piece in pieces) for i in range(3)))


@dataclass(eq=False)
class Job:
    number: int
    row: dict
    needs: Amounts
    groups: list  # of lists of like workers, largest first
    apart: bool  # each worker needs a node of its own
    divisible: bool  # its one worker may be cut up, if it is larger than any node

    def __getattr__(self, column):
        return self.row[column]

    @property
    def usable(self):
        return {node for group in self.groups for node in group[0].usable}

    @property
    def suited(self):
        return {node for group in self.groups for node in group[0].suited}

    @property
    def run_time(self):
        """None if it takes no part."""
        times = [time for time in (self.duration_s, self.assumed_s) if time is not None]
        return sum(times) if times and (self.withdrawn_s or inf) > self.submit_s else None

    @property
    def arrival(self):
        return self.eligible_s, self.number


def _matches(wanted, offered):
    return wanted is None or bool(set(wanted.split("|")) & set((offered or "").split("|")))


class Cluster:
    def __init__(self, trace, policy):
        self.policy, self.limits = policy, Limits(trace, policy)
        self.spells = trace.nodes.to_dicts()
        self.nodes = {row["node"]: row for row in self.spells}
        self.sizes = {name: amounts_of(row, inf) for name, row in self.nodes.items()}
        groups = trace.groups.to_dicts()
        self.jobs = [
            self._job(number, row, [group for group in groups if group["job_id"] == row["job_id"]])
            for number, row in enumerate(trace.jobs.to_dicts())
        ]
        dates = {row[edge] for row in self.spells for edge in ("from_s", "until_s")}
        self.changes = (dates | set(trace.quotas["from_s"])) - {None}
        self.reservations = trace.reservations.to_dicts()

    def _worker(self, job, needs, gpu_type):
        def may_use(node):
            in_pool = self.policy.sharing.pools == "merge" or _matches(job["pool"], node["pool"])
            roomy = (node["gpu_memory_gb"] or inf) >= (job["gpu_memory_gb"] or 0)
            suits = node["gpus"] > 0 and roomy and _matches(gpu_type or job["gpu_type"], node["gpu_type"])
            return in_pool and (suits or needs.gpus == 0)

        suited = tuple(name for name, node in self.nodes.items() if may_use(node))
        return Worker(needs, tuple(n for n in suited if allows(job, n, self.nodes[n]["features"])), suited)

    def _job(self, number, row, groups):
        needs = amounts_of(row, 0)
        whole, nodes = self._worker(row, needs, None), row["nodes"]
        if groups:
            workers = [[self._worker(row, amounts_of(g, 0), g["gpu_type"])] * g["workers"] for g in groups]
            return Job(
                number, row, needs, sorted(workers, key=lambda g: g[0].needs, reverse=True), False, False
            )
        if not needs.gpus:  # it takes the fewest nodes that could hold it
            most = [max((self.sizes[n][i] for n in whole.usable), default=inf) for i in (1, 2)]
            nodes = nodes or max(1, ceil(needs.cpus / most[0]), ceil(needs.memory / most[1]))
            return Job(
                number, row, needs, [[whole._replace(needs=needs.part(1, nodes))] * nodes], True, False
            )
        if nodes:
            gpus = needs.gpus // GPU
            shares = [gpus // nodes + (i < gpus % nodes) for i in range(nodes)]
            workers = [[whole._replace(needs=needs.part(share, gpus))] for share in shares]
            return Job(number, row, needs, workers, True, False)
        return Job(number, row, needs, [[whole]], False, needs.gpus > GPU)

    def open_to(self, job, now, reserving=True):
        serving = {row["node"] for row in self.spells if in_service(row, now)}
        if not (reserving and self.reservations):
            return serving
        return {node for node in serving if is_open(self.reservations, job, node, now)}

    def free(self, node, held):
        used = total([piece for piece in held if piece.node == node])
        return Amounts(*(size - use for size, use in zip(self.sizes[node], used, strict=True)))

    def shared(self, node, held):
        """How much is used of each of a node's shared GPUs."""
        used = {}
        for piece in held:
            if piece.node == node and piece.device is not None:
                used[piece.device] = used.get(piece.device, 0) + piece.needs.gpus
        return used

    def whole_free(self, node, held):
        shared = self.shared(node, held)
        return (self.free(node, held).gpus + sum(shared.values())) // GPU - len(shared)

    def enough_free(self, job, held, now, reserving=True):
        """In total, on the nodes that it may use: GPUs, or CPUs for a job without."""

        def free(nodes, resource):
            return sum(
                self.free(node, held)[resource] for node in self.open_to(job, now, reserving) & set(nodes)
            )

        if not job.needs.gpus:
            return free(job.usable, 1) >= max(1, job.needs.cpus)
        with_gpus = [group for group in job.groups if group[0].needs.gpus]
        each = all(free(group[0].usable, 0) >= total(group).gpus for group in with_gpus)
        return each and free(job.usable, 0) >= job.needs.gpus

    def _covering(self, job):
        return self.limits.covering(*map(job.row.get, OWNER))

    def _charged(self, holder, held):
        return [piece for piece in held if holder in self._covering(piece.job)]

    def over_cap(self, job, held, now):
        for holder in self._covering(job):
            terms, pieces = self.limits.terms(holder, now), self._charged(holder, held)
            jobs = {piece.job for piece in pieces}
            caps = terms.cap * GPU, terms.cpus * GPU, terms.memory_gb * 1024, terms.jobs
            asked = zip(CAPS, (*job.needs, 1), (*total(pieces), len(jobs)), caps, strict=True)
            if holder.resource:
                need, *used = (licences_of(each.licences).get(holder.resource, 0) for each in (job, *jobs))
                asked = [(None, need, sum(used), terms.amount)]
            for name, need, used, cap in asked:
                if need and used + need > scaled(
                    cap, self.limits.factor(holder, name, *map(job.row.get, OWNER))
                ):
                    return True
        return False

    def _spoken_for(self, holder, held, now):
        """GPUs in use under a holder, and those that its children keep idle for themselves."""
        own = [piece for piece in held if self.limits.nearest(piece.job.tenant, None) == holder]
        return total(own).gpus + sum(
            max(self.limits.terms(child, now).kept * GPU, self._spoken_for(child, held, now))
            for child in self.limits.children(holder)
        )

    def over_lending(self, job, held, now):
        for holder in self.limits.lenders if self.limits.keeps else ():
            is_pool = holder not in self.limits.dated
            cap = self.limits.pool_size(holder, now) if is_pool else self.limits.terms(holder, now).cap
            after = self._spoken_for(holder, [*held, Piece(job, None, job.needs)], now)
            if after > max(cap * GPU, self._spoken_for(holder, held, now)):
                return True
        return False

    def over_limit(self, job, held, now):
        return self.over_cap(job, held, now) or self.over_lending(job, held, now)

    def beyond_guarantee(self, tenant, held, now):
        """How many GPUs a tenant holds above its guarantee; negative while it is within it."""
        holder = self.limits.nearest(tenant, None)
        if holder not in self.limits.dated:
            return -inf
        return total(self._charged(holder, held)).gpus - self.limits.terms(holder, now).guarantee * GPU

    def would_borrow(self, job, held, now):
        return job.needs.gpus > 0 and self.beyond_guarantee(job.tenant, held, now) + job.needs.gpus > 0
