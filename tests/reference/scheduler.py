"""A plain scheduler that steps through every second, for small traces.

It knows the orders by arrival, size, true run time and priority; every way of blocking; hard quotas and
borrowing, but not by GPU type; and whole gangs, placed by consolidation, best fit, first fit or spread.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.reference.backfill import Plan
from tests.reference.cluster import Cluster, Piece
from tests.reference.placement import place
from tests.reference.preemption import saved_seconds, victims_for

LONGEST_S = 5000


@dataclass
class Fate:
    status: str = "pending"
    start_s: int | None = None
    end_s: int | None = None
    preemptions: int = 0
    run_s: int = 0
    overhead_s: int = 0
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
    return bool(job.usable & blocker.usable) and (job.needs.gpus > 0 or blocker.needs.gpus == 0)


class Scheduler:
    def __init__(self, trace, policy):
        self.policy, self.cluster = policy, Cluster(trace, policy)
        self.fates = {
            job: Fate("cancelled" if job.duration_s is None else "pending") for job in self.cluster.jobs
        }
        self.now = min(job.eligible_s for job in self.fates)
        self.queue, self.running, self.claims, self.blockers = [], {}, {}, {}
        self.back_at = {}  # when each evicted job may rejoin the queue
        self.seconds, self.started, self.eventful = [], [], False

    def run(self):
        while any(fate.status == "pending" for fate in self.fates.values()):
            assert len(self.seconds) < LONGEST_S, "the schedule does not end"
            self.started = []
            self.eventful |= self.now in self.cluster.changes
            self._stop_jobs()
            self._take_arrivals()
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
        key = {"arrival": 0, "size": job.needs.gpus, "true_run_time": job.duration_s}[order.by]
        tier = -(job.priority or 0)
        return *{"ignored": (key,), "first": (tier, key), "second": (key, tier)}[order.tiers], *job.arrival

    def _stop_jobs(self):
        for job, stint in list(self.running.items()):
            if self.now in (stint.finish, stint.leaves):
                self._stop(job)

    def _stop(self, job):
        stint, fate = self.running.pop(job), self.fates[job]
        done = max(0, self.now - stint.ready)
        if self.now == stint.finish:
            fate.status, fate.end_s = "finished", self.now
        else:
            done = saved_seconds(self.policy.preemption, done)
            fate.preemptions += 1
            self.queue.append(job)
            self.back_at[job] = self.now + self.policy.preemption.requeue_s
        fate.run_s += done
        fate.overhead_s += self.now - stint.since - done
        self.eventful = True

    def _take_arrivals(self):
        arrivals = [job for job in self.fates if job.eligible_s == self.now and job.duration_s is not None]
        self.queue += arrivals
        self.eventful |= bool(arrivals)
        for job in [job for job in self.queue if not self._could_ever_run(job)]:
            self.queue.remove(job)
            self.fates[job].status = "unschedulable"

    def _could_ever_run(self, job):
        times = [self.now, *(time for time in self.cluster.changes if time > self.now)]
        return any(not self.cluster.over_limit(job, [], t) and place(self.cluster, job, [], t) for t in times)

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
        return place(self.cluster, job, held, self.now, self.policy.placement.rule, kept) or "nodes"

    def _start(self, job, pieces):
        fate, work = self.fates[job], job.duration_s
        if self.policy.blocking.kill_at_limit and job.time_limit_s is not None:
            work = min(work, job.time_limit_s)
        ready = self.now + (self.policy.preemption.restart_s if fate.preemptions else 0)
        self.queue.remove(job)
        self.running[job] = Stint(pieces, self.now, ready, ready + work - fate.run_s)
        self.started += pieces
        fate.launches.append((self.now, pieces))
        fate.start_s = fate.launches[0][0]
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
                self.running[victim].leaves = self.now + self.policy.preemption.grace_s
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
