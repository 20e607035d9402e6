"""Kueue's admission, plainly: one cohort, quotas of GPUs by flavor, nodes to spare, and no grace."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

NO_FIT, NO_VICTIMS, EVICTS_OWN, EVICTS_OTHERS, FITS = range(5)


class Quota(NamedTuple):
    nominal: int
    borrowing: float = inf
    lending: float = inf


@dataclass(eq=False)
class Job:
    number: int
    queue: str
    gpus: int
    submit: int
    run: int
    priority: int
    only: str | None  # a flavor

    @property
    def place(self):
        return -self.priority, self.submit, self.number


class Admission(NamedTuple):
    job: Job
    flavor: str
    time: int


class Kueue:
    def __init__(self, quotas, settings):
        """`quotas[queue][flavor]`, in each queue's order, and a `parts.Queue` for each queue."""
        self.quotas, self.settings = quotas, settings
        self.admitted, self.waiting, self.parked, self.log = [], [], set(), []
        self.now, self.look_again = 0, False

    def run(self, jobs):
        """Each admission, as (job, flavor, time)."""
        coming = [
            job
            for job in jobs
            if any(self._available(job.queue, f, {}) >= job.gpus for f in self._flavors(job))
        ]
        while coming or self.waiting or self.admitted:
            ended = [each for each in self.admitted if each.time + each.job.run == self.now]
            arrived = [job for job in coming if job.submit == self.now]
            self.admitted = [each for each in self.admitted if each not in ended]
            coming, self.waiting = [job for job in coming if job not in arrived], self.waiting + arrived
            if ended or self.look_again:
                self.parked.clear()
            if ended or arrived or self.look_again:
                self.look_again = False
                while self._cycle():
                    pass
            self.now += 1
            assert self.now < 5000
        return sorted((each.job.number, each.flavor, each.time) for each in self.log)

    def _flavors(self, job):
        return [flavor for flavor in self.quotas[job.queue] if job.only in (None, flavor)]

    def _usage(self, kept=(), without=()):
        usage = {}
        for queue, flavor, gpus in [
            *kept,
            *((a.job.queue, a.flavor, a.job.gpus) for a in self.admitted if a not in without),
        ]:
            usage[queue, flavor] = usage.get((queue, flavor), 0) + gpus
        return usage

    def _available(self, queue, flavor, usage):
        quotas = {name: own[flavor] for name, own in self.quotas.items() if flavor in own}
        local = {name: max(0, quota.nominal - quota.lending) for name, quota in quotas.items()}
        used = {name: usage.get((name, flavor), 0) for name in quotas}
        lent = {
            name: quotas[name].nominal - local[name] - max(0, used[name] - local[name]) for name in quotas
        }
        return max(0, local[queue] - used[queue]) + min(
            sum(lent.values()), lent[queue] + quotas[queue].borrowing
        )

    def _borrows(self, queue, flavor, gpus, usage):
        return usage.get((queue, flavor), 0) + gpus > self.quotas[queue][flavor].nominal

    def _victims(self, job, flavor, kept=()):
        own, usage = self.settings[job.queue], self._usage(kept)

        def permits(rule, other):
            is_newer = (
                rule == "lower_or_newer" and other.priority == job.priority and other.submit > job.submit
            )
            return rule == "any" or is_newer or (rule != "never" and other.priority < job.priority)

        candidates = [
            each
            for each in reversed(self.admitted)
            if each.flavor == flavor
            and permits(own.within if each.job.queue == job.queue else own.reclaim, each.job)
            and (each.job.queue == job.queue or self._borrows(each.job.queue, flavor, 0, usage))
        ]
        self.look_again |= any(each.time == self.now for each in candidates)
        candidates = [each for each in candidates if each.time < self.now]
        candidates.sort(key=lambda each: (each.job.queue == job.queue, each.job.priority))
        is_within = not self._borrows(job.queue, flavor, job.gpus, usage)
        is_under = usage.get((job.queue, flavor), 0) < self.quotas[job.queue][flavor].nominal
        if all(each.job.queue == job.queue for each in candidates) or not (own.evicts_to_borrow or is_under):
            tries = [True]
        else:
            tries = [True, False] if own.evicts_to_borrow or is_within else [False, True]
        return next(
            (found for b in tries if (found := self._take(job, flavor, kept, candidates, b, is_within))), []
        )

    def _take(self, job, flavor, kept, candidates, may_borrow, is_within):
        def fits(without):
            usage = self._usage(kept, without)
            is_allowed = may_borrow or not self._borrows(job.queue, flavor, job.gpus, usage)
            return is_allowed and self._available(job.queue, flavor, usage) >= job.gpus

        taken = []
        for each in candidates:
            is_lower = self.settings[job.queue].evicts_to_borrow and each.job.priority < job.priority
            borrows = self._borrows(each.job.queue, flavor, 0, self._usage(kept, taken))
            if each.job.queue == job.queue or (borrows and (is_within or is_lower or not may_borrow)):
                taken.append(each)
                if fits(taken):
                    for other in taken[-2::-1]:
                        taken = rest if fits(rest := [v for v in taken if v is not other]) else taken
                    return taken
        return []

    def _judge(self, job, flavor):
        usage, quota = self._usage(), self.quotas[job.queue][flavor]
        if self._available(job.queue, flavor, {}) < job.gpus:
            return NO_FIT, 0
        if self._available(job.queue, flavor, usage) >= job.gpus:
            return FITS, self._borrows(job.queue, flavor, job.gpus, usage)
        if job.gpus > quota.nominal and not self.settings[job.queue].evicts_to_borrow:
            return NO_FIT, 0
        victims = self._victims(job, flavor)
        mode = EVICTS_OWN if any(each.job.queue == job.queue for each in victims) else EVICTS_OTHERS
        return mode if victims else NO_VICTIMS, self._borrows(
            job.queue, flavor, job.gpus, self._usage((), victims)
        )

    def _nominate(self, job):
        own, tried = self.settings[job.queue], []
        for flavor in self._flavors(job):
            mode, borrows = self._judge(job, flavor)
            if (mode == FITS or (mode > NO_VICTIMS and own.stops_to_evict)) and (
                own.stops_to_borrow or not borrows
            ):
                return flavor, mode, borrows
            merit = (-borrows, mode) if own.prefers == "evicting" else (mode, -borrows)
            tried.append(((min(mode, EVICTS_OWN), merit), (flavor, mode, borrows)))
        return max(tried, key=lambda each: each[0])[1]

    def _head(self, queue):
        """Like jobs are passed over together with the first of them."""
        firsts = {}
        for job in sorted((job for job in self.waiting if job.queue == queue), key=lambda job: job.place):
            firsts.setdefault((job.gpus, job.only), job)
        return next((job for job in firsts.values() if job not in self.parked), None)

    def _cycle(self):
        entries = [(job, *self._nominate(job)) for job in map(self._head, self.quotas) if job]
        kept, changed = [], False
        for job, flavor, mode, borrows in sorted(entries, key=lambda each: (each[3], each[0].place)):
            own, usage = self.settings[job.queue], self._usage(kept)
            fits = self._available(job.queue, flavor, usage) >= job.gpus
            victims = self._victims(job, flavor, kept) if NO_VICTIMS < mode < FITS and not fits else []
            if mode > NO_VICTIMS and (fits or victims):
                self.admitted = [
                    *(a for a in self.admitted if a not in victims),
                    Admission(job, flavor, self.now),
                ]
                self.waiting = [other for other in self.waiting if other is not job] + [
                    v.job for v in victims
                ]
                self.log.append(self.admitted[-1])
                changed = True
            if victims:
                self.parked.clear()
                return True
            if mode == NO_VICTIMS and own.reclaim != "any":
                quota = self.quotas[job.queue][flavor]
                room = quota.nominal + (quota.borrowing if borrows else 0) - usage.get((job.queue, flavor), 0)
                kept.append((job.queue, flavor, max(0, min(job.gpus, room))))
            if mode <= NO_VICTIMS and not own.strict:
                self.parked.add(job)
                changed = True
        return changed
