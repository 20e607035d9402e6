"""A plain scheduler that steps through every second, for small traces.

It knows the orders by arrival, size, true run time and priority; every way of blocking; hard quotas and
borrowing, but not by GPU type, nodes or minutes; reservations, dependencies and withdrawals; and whole gangs,
placed by consolidation, best fit, first fit or spread. Any of these choices may be a user's function.
"""

from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import NamedTuple

from tests.reference.backfill import Plan
from tests.reference.cluster import Cluster, Piece
from tests.reference.functions import Functions
from tests.reference.placement import place
from tests.reference.preemption import as_victim, saved_seconds, victims_for

LONGEST_S = 5000


@dataclass
class Fate:
    status: str = "pending"
    start_s: int | None = None
    end_s: int | None = None
    preemptions: int = 0
    run_s: int = 0
    overhead_s: int = 0
    hold_s: int = 0
    launches: list = field(default_factory=list)  # of (time, pieces)


@dataclass
class Stint:
    """A job's present stay on its nodes."""

    pieces: list
    since: int
    ready: int  # when it has restored its checkpoint
    finish: int
    leaves: int | None = None  # when its grace runs out


class Claim(NamedTuple):
    victims: list
    nodes: set


class Second(NamedTuple):
    """How things stood once everything in a second had happened."""

    now: int
    held: list
    waiting: list  # in the queue's order
    started: list  # pieces
    blockers: dict  # for each job that held others back: "tenant" or "nodes"


def holds_back(blocker, what, job):
    if what == "tenant":
        return job.tenant == blocker.tenant and job.needs.gpus > 0
    return bool(job.suited & blocker.suited) and (job.needs.gpus > 0 or blocker.needs.gpus == 0)


class Scheduler:
    def __init__(self, trace, policy):
        self.policy, self.cluster = policy, Cluster(trace, policy)
        self.fates = {
            job: Fate("cancelled" if job.run_time is None else "pending") for job in self.cluster.jobs
        }
        self.now = min(job.eligible_s for job in self.fates)
        self.queue, self.running, self.claims, self.blockers = [], {}, {}, {}
        self.back_at = {}  # when each evicted job may rejoin the queue
        self.holds, self.requeued = {}, {}  # when each hold ends, or ended
        self.future = [job for job in self.fates if job.run_time is not None]
        self.dependencies = trace.dependencies.to_dicts()
        self.seconds, self.started, self.eventful = [], [], False
        self.functions = Functions(self)

    def run(self):
        while any(fate.status == "pending" for fate in self.fates.values()):
            assert len(self.seconds) < LONGEST_S, "the schedule does not end"
            self.started = []
            self.eventful |= self.now in self.cluster.changes
            self._stop_jobs()
            self._take_arrivals()
            self._decide()
            while self._take_arrivals():  # A start may release its successors.
                self._decide()
            waiting = sorted(self.queue, key=self._rank)
            self.seconds.append(Second(self.now, self.held(), waiting, self.started, dict(self.blockers)))
            self.now += 1
        return self

    def held(self, without=()):
        return [piece for job, stint in self.running.items() if job not in without for piece in stint.pieces]

    def charged(self, without=()):
        """Quota is also kept for each job that waits for its victims to leave."""
        return self.held(without) + [Piece(job, None, job.needs) for job in self.claims]

    def _rank(self, job):
        order = self.policy.order
        if order.by == "function":
            key = self.functions.key(job)
        else:
            key = {"arrival": 0, "size": job.needs.gpus, "true_run_time": job.run_time}[order.by]
        tier = -(job.priority or 0)
        keys = {"ignored": (key,), "first": (tier, key), "second": (key, tier)}[order.tiers]
        is_evictable = "qos" in self.policy.preemption.when and any(
            job.qos in (qos["preempts"] or "").split("|") for qos in self.cluster.limits.qos.values()
        )
        return is_evictable, *keys, self.requeued.get(job, job.eligible_s), job.number

    def _stop_jobs(self):
        for job, stint in list(self.running.items()):
            if self.now in (stint.finish, stint.leaves):
                self._stop(job)

    def _stop(self, job):
        stint, fate = self.running.pop(job), self.fates[job]
        done = max(0, self.now - stint.ready)
        rules = as_victim(self, job)
        if self.now == job.withdrawn_s:
            fate.status = "cancelled"
        elif self.now == stint.finish:
            fate.status, fate.end_s = "finished", self.now
        else:
            done = saved_seconds(rules, done)
            fate.preemptions += 1
            self.back_at[job] = self.now + rules.hold_s + rules.requeue_s
            if rules.mode == "cancel":
                fate.status = "cancelled"
            elif rules.hold_s:
                self.holds[job] = self.now + rules.hold_s
                fate.hold_s += rules.hold_s
                fate.overhead_s += rules.hold_s
            else:
                self.queue.append(job)
        fate.run_s += done
        fate.overhead_s += self.now - stint.since - done
        if self.now == stint.finish:
            self.functions.ended(job)
        self.eventful = True

    def _is_released(self, job):
        if job.submit_s > self.now:
            return False
        fates = {other.job_id: fate for other, fate in self.fates.items()}
        before = [
            (fates[d["predecessor"]], d["on_end"]) for d in self.dependencies if d["job_id"] == job.job_id
        ]
        is_met = all(fate.status != "pending" or (fate.launches and not on_end) for fate, on_end in before)
        tasks = [t for t, fate in self.fates.items() if t.array == job.array and fate.status == "pending"]
        return is_met and job in tasks[: job.array_limit]

    def _take_arrivals(self):
        """Says whether any job came or left. One that leaves may release others."""
        arrivals = [job for job in self.future if self._is_released(job) or job.withdrawn_s == self.now]
        for job in arrivals:
            self.future.remove(job)
            job.row["eligible_s"] = self.now
            self.functions.arrived(job)
        for job in [job for job, end in self.holds.items() if end == self.now]:
            self.requeued[job] = self.holds.pop(job)
            arrivals.append(job)
        self.queue += arrivals
        gone = [job for job in self.queue if job.withdrawn_s == self.now or not self._could_ever_run(job)]
        for job in gone:
            self.queue.remove(job)
            self.fates[job].status = "cancelled" if job.withdrawn_s == self.now else "unschedulable"
        self.eventful |= bool(arrivals or gone)
        if gone:
            self._take_arrivals()
        return bool(arrivals or gone)

    def _could_ever_run(self, job):
        times = [self.now, *(time for time in self.cluster.changes if time > self.now)]
        return any(
            not self.cluster.over_limit(job, [], t) and place(self.cluster, job, [], t, reserving=False)
            for t in times
        )

    def _decide(self):
        if self.now % (self.policy.blocking.round_s or 1):
            return
        if self.policy.plans and not self.eventful:
            return  # a plan depends on when it is made, and it is made when something happens
        while self._pass():
            pass
        self.eventful = False

    def room_for(self, job, without=(), reserved=()):
        """The job's pieces; or what stops it, "tenant" for a limit and "nodes" for want of a placement."""
        if self.cluster.over_limit(job, self.charged(without), self.now):
            return "tenant"
        kept = {node for claim in self.claims.values() for node in claim.nodes}
        held = self.held(without) + list(reserved)
        rule = self.policy.placement.rule
        rule = partial(self.functions.node_cost, job) if rule == "function" else rule
        return place(self.cluster, job, held, self.now, rule, kept) or "nodes"

    def _start(self, job, pieces):
        fate, work = self.fates[job], job.run_time
        if self.policy.blocking.kill_at_limit and job.time_limit_s is not None:
            work = min(work, job.time_limit_s)
        ready = self.now + (self.policy.preemption.restart_s if fate.preemptions else 0)
        self.queue.remove(job)
        self.running[job] = Stint(
            pieces, self.now, ready, min(ready + work - fate.run_s, job.withdrawn_s or inf)
        )
        self.started += pieces
        fate.launches.append((self.now, pieces))
        fate.start_s = fate.launches[0][0]
        self.functions.started(job, pieces)
        if self.running[job].finish == self.now:
            self._stop(job)

    def _start_claimants(self):
        """A job whose victims have all left goes first."""
        for job in sorted(self.claims, key=self._rank):
            if not any(
                stint is other for stint in self.claims[job].victims for other in self.running.values()
            ):
                del self.claims[job]
                if job in self.queue and not isinstance(room := self.room_for(job), str):
                    self._start(job, room)

    def _evict_for(self, job, stopped_by):
        victims = victims_for(self, job, stopped_by)
        if victims:
            nodes = {piece.node for piece in self.room_for(job, without=victims)}
            self.claims[job] = Claim([self.running[victim] for victim in victims], nodes)
            for victim in victims:
                self.running[victim].leaves = self.now + as_victim(self, victim).grace_s
            self._stop_jobs()
        return bool(victims)

    def _pass(self):
        """Go down the queue. After an eviction, return True to begin again."""
        self._start_claimants()
        self.blockers, blocking, plan = {}, self.policy.blocking, Plan(self)
        for job in sorted(self.queue, key=self._rank):
            behind = any(holds_back(blocker, what, job) for blocker, what in self.blockers.items())
            away = job in self.claims or self.back_at.get(job, self.now) > self.now
            if away or (behind and not self.policy.plans):
                continue
            room = self.room_for(job, reserved=plan.reserved_during(job))
            if not isinstance(room, str):
                self._start(job, room)
            elif self._evict_for(job, room):
                return True
            elif blocking.mode == "per_tenant":
                self.blockers[job] = "tenant"
            elif blocking.mode == "strict":
                if room == "nodes" or blocking.quota_blocks:
                    self.blockers[job] = room
            elif room == "nodes" and (
                blocking.mode == "conservative" or (blocking.mode == "easy" and not behind)
            ):
                self.blockers[job] = room
                plan.reserve(job)
        return False


def schedule(trace, policy):
    return Scheduler(trace, policy).run()
