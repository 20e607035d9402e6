"""What each tenant held: in all, while any GPU job waited, and at most while another tenant's did."""

from typing import NamedTuple

import numpy as np

from whywait_replay.cluster.state import Alloc, Kind
from whywait_replay.compiled.jit import compiled, entry_point, loaded
from whywait_replay.compiled.pointers import by_reference
from whywait_replay.compiled.records import GPU, NONE, Ints, Table, blank, single
from whywait_replay.measures.levels import Steps, installed_gpus
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import ALLOCATES, RELEASES, STOPS_WAITING, Event, Schedule


class Tenant:
    allocated_gpu_s: float
    contended_gpu_s: float
    peak_share: float
    peak_gpus: float

    # As of its last change.
    held: int
    waiting: int
    since: int
    all_waited: int
    all_contended: int
    cluster: int


class Totals:
    now: int
    held: int
    waiting: int
    waited: int  # job-seconds so far
    contended: int  # seconds so far in which some job waited
    steps: int  # of the GPUs in service, that have passed
    changed: int


class Ledger(NamedTuple):
    events: Table[Event]
    allocs: Table[Alloc]
    kinds: Table[Kind]
    job_kinds: Ints
    job_owners: Ints
    owner_tenants: Ints
    installed: Steps
    tenants: Table[Tenant]
    changed: Ints  # the tenants that have changed in this second
    totals: Totals


@compiled
def _settle(tenant: Tenant, totals: Totals) -> None:
    seconds, gpus = totals.now - tenant.since, tenant.held / GPU
    tenant.allocated_gpu_s += gpus * seconds
    tenant.contended_gpu_s += gpus * (totals.contended - tenant.all_contended)
    if tenant.held > 0 and totals.waited - tenant.all_waited > tenant.waiting * seconds:
        tenant.peak_share = max(tenant.peak_share, tenant.held / tenant.cluster)
        tenant.peak_gpus = max(tenant.peak_gpus, gpus)
    tenant.since, tenant.all_waited, tenant.all_contended = totals.now, totals.waited, totals.contended


@compiled
def _change(ledger: Ledger, job: int, held: int, waiting: int) -> None:
    totals, number = ledger.totals, ledger.owner_tenants[ledger.job_owners[job]]
    tenant = ledger.tenants[number]
    if tenant.cluster != NONE:
        _settle(tenant, totals)
        tenant.cluster, ledger.changed[totals.changed] = NONE, number
        totals.changed += 1
    tenant.held, totals.held = tenant.held + held, totals.held + held
    tenant.waiting, totals.waiting = tenant.waiting + waiting, totals.waiting + waiting


@compiled
def _move_on(ledger: Ledger, time: int) -> None:
    totals, installed = ledger.totals, ledger.installed
    while totals.steps < len(installed.times) and installed.times[totals.steps] <= totals.now:
        totals.steps += 1
    for i in range(totals.changed):
        # Jobs outlast retired nodes, and history can exceed the inventory.
        ledger.tenants[ledger.changed[i]].cluster = max(installed.levels[totals.steps], totals.held)
    totals.waited += totals.waiting * (time - totals.now)
    totals.contended += (totals.waiting > 0) * (time - totals.now)
    totals.now, totals.changed = time, 0


@entry_point
def _keep_ledger(arrays: Ledger) -> None:
    ledger = by_reference(arrays)
    for e in range(len(ledger.events)):
        event = ledger.events[e]
        if event.time > ledger.totals.now:
            _move_on(ledger, event.time)
        if event.what == ALLOCATES or event.what == RELEASES:
            alloc = ledger.allocs[event.subject]
            if alloc.node != NONE and alloc.gpus > 0:
                _change(ledger, alloc.job, alloc.gpus if event.what == ALLOCATES else -alloc.gpus, 0)
        elif event.what <= STOPS_WAITING and ledger.kinds[ledger.job_kinds[event.subject]].has_gpus:
            _change(ledger, event.subject, 0, -1 if event.what == STOPS_WAITING else 1)


def tenancy(problem: Problem, schedule: Schedule) -> Table[Tenant]:
    """A row for each of `problem.owner_tenants`."""
    tenants = blank(Tenant, problem.owner_tenants.max(initial=-1) + 1)
    ledger = Ledger(
        schedule.events,
        schedule.allocs,
        problem.cluster.kinds,
        problem.job_kinds,
        problem.workload.jobs.owner,
        problem.owner_tenants,
        installed_gpus(problem.workload, schedule.start, schedule.end),
        tenants,
        np.zeros(len(tenants), np.int64),
        single(Totals, now=schedule.start),
    )
    loaded(_keep_ledger, ledger)(ledger)
    return tenants
