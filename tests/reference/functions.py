"""A user's functions, called as plain Python on views that are worked out afresh each time."""

from math import ceil, inf
from types import SimpleNamespace

from tests.reference.cluster import GPU
from tests.reference.preemption import as_victim, saved_seconds
from whywait import Sizes
from whywait._policies.functions import ROLES, function_of


class Functions:
    def __init__(self, scheduler):
        self.scheduler, self.cluster = scheduler, scheduler.cluster
        self.own = {role.name: function_of(scheduler.policy, role) for role in ROLES}
        jobs, self.estimates = self.cluster.jobs, {}
        # The numbers differ from the kernel's, which promises only that each stands for one name.
        self.users, self.tenants = ([*{job.row[name]: 0 for job in jobs}] for name in ("user", "tenant"))
        sizes = Sizes(len(jobs), len(self.cluster.nodes), len(self.users), len(self.tenants))
        self.state = SimpleNamespace(**self.own["state"](sizes)) if self.own["state"] else None

    def _call(self, role, *views):
        function = self.own[role]
        return function(*(*views, self.state)[: function.__code__.co_argcount]) if function else None

    def _job(self, job):
        now, fate, stint = self.scheduler.now, self.scheduler.fates[job], self.scheduler.running.get(job)
        running_s, rules = max(0, now - stint.ready) if stint else 0, as_victim(self.scheduler, job)
        by_then = max(0, now + rules.grace_s - stint.ready) if stint else 0
        return SimpleNamespace(
            now=now,
            row=job.number,
            gpus=job.needs.gpus / GPU,
            eligible_s=job.eligible_s,
            priority=job.priority or 0,
            user=self.users.index(job.user),
            tenant=self.tenants.index(job.tenant),
            time_limit_s=inf if job.time_limit_s is None else job.time_limit_s,
            estimate_s=self.estimates.get(job),
            running_s=running_s,
            attained_s=fate.run_s + running_s,
            unsaved_s=by_then - saved_seconds(rules, by_then),
            preemptions=fate.preemptions,
        )

    def _node(self, piece, held):
        return SimpleNamespace(
            row=list(self.cluster.nodes).index(piece.node),
            gpus=self.cluster.sizes[piece.node].gpus // GPU,
            free_gpus=self.cluster.free(piece.node, held).gpus / GPU,
            asked_gpus=piece.needs.gpus / GPU,
        )

    def arrived(self, job):
        self.estimates[job] = job.time_limit_s or self.scheduler.policy.blocking.estimate_s
        if self.own["estimate"]:
            self.estimates[job] = max(1, ceil(self._call("estimate", self._job(job))))

    def key(self, job):
        return self._call("priority", self._job(job))

    def node_cost(self, job, piece, held):
        return self._call("placement", self._node(piece, held), self._job(job))

    def victim_cost(self, job, claimant):
        return self._call("victim", self._job(job), self._job(claimant))

    def started(self, job, pieces):
        for piece in pieces if self.own["on_start"] else ():
            self._call("on_start", self._node(piece, self.scheduler.held()), self._job(job))

    def ended(self, job):
        if self.own["on_end"]:
            self._call("on_end", self._job(job))
