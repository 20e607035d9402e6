"""What each tenant held: in all, while any GPU job waited, and at most while another tenant's did."""

from typing import NamedTuple

import numpy as np

from whywait_replay.cluster.state import Kind, Piece
from whywait_replay.compiled.jit import compiled, entry_point, loaded
from whywait_replay.compiled.records import GPU, NONE, Ints, Table, blank, single
from whywait_replay.compiled.reference import by_reference
from whywait_replay.measures.levels import Steps, installed_gpus
from whywait_replay.problem.build import Problem
from whywait_replay.schedule import GIVES, STOPS_WAITING, TAKES, Event, Schedule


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


class Everyone:
    now: int
    held: int
    waiting: int
    waited: int  # job-seconds so far
    contended: int  # seconds so far in which some job waited
    steps: int  # of the GPUs in service, that have passed
    changed: int


class Ledger(NamedTuple):
    events: Table[Event]
    pieces: Table[Piece]
    kinds: Table[Kind]
    job_kinds: Ints
    job_owners: Ints
    owner_tenants: Ints
    installed: Steps
    tenants: Table[Tenant]
    changed: Ints  # the tenants that have changed in this second
    everyone: Everyone


@compiled
def _settle(tenant: Tenant, everyone: Everyone) -> None:
    seconds, gpus = everyone.now - tenant.since, tenant.held / GPU
    tenant.allocated_gpu_s += gpus * seconds
    tenant.contended_gpu_s += gpus * (everyone.contended - tenant.all_contended)
    if tenant.held > 0 and everyone.waited - tenant.all_waited > tenant.waiting * seconds:
        tenant.peak_share = max(tenant.peak_share, tenant.held / tenant.cluster)
        tenant.peak_gpus = max(tenant.peak_gpus, gpus)
    tenant.since, tenant.all_waited, tenant.all_contended = everyone.now, everyone.waited, everyone.contended


@compiled
def _change(ledger: Ledger, job: int, held: int, waiting: int) -> None:
    everyone, number = ledger.everyone, ledger.owner_tenants[ledger.job_owners[job]]
    tenant = ledger.tenants[number]
    if tenant.cluster != NONE:
        _settle(tenant, everyone)
        tenant.cluster, ledger.changed[everyone.changed] = NONE, number
        everyone.changed += 1
    tenant.held, everyone.held = tenant.held + held, everyone.held + held
    tenant.waiting, everyone.waiting = tenant.waiting + waiting, everyone.waiting + waiting


@compiled
def _move_on(ledger: Ledger, time: int) -> None:
    everyone, installed = ledger.everyone, ledger.installed
    while everyone.steps < len(installed.times) and installed.times[everyone.steps] <= everyone.now:
        everyone.steps += 1
    for i in range(everyone.changed):
        # Jobs outlast retired nodes, and history can exceed the inventory.
        ledger.tenants[ledger.changed[i]].cluster = max(installed.levels[everyone.steps], everyone.held)
    everyone.waited += everyone.waiting * (time - everyone.now)
    everyone.contended += (everyone.waiting > 0) * (time - everyone.now)
    everyone.now, everyone.changed = time, 0


@entry_point
def _keep_ledger(given: Ledger) -> None:
    ledger = by_reference(given)
    for e in range(len(ledger.events)):
        event = ledger.events[e]
        if event.time > ledger.everyone.now:
            _move_on(ledger, event.time)
        if event.what == TAKES or event.what == GIVES:
            piece = ledger.pieces[event.subject]
            if piece.node != NONE and piece.gpus > 0:
                _change(ledger, piece.job, piece.gpus if event.what == TAKES else -piece.gpus, 0)
        elif event.what <= STOPS_WAITING and ledger.kinds[ledger.job_kinds[event.subject]].has_gpus:
            _change(ledger, event.subject, 0, -1 if event.what == STOPS_WAITING else 1)


def tenancy(problem: Problem, schedule: Schedule) -> Table[Tenant]:
    """A row for each of `problem.owner_tenants`."""
    tenants = blank(Tenant, problem.owner_tenants.max(initial=-1) + 1)
    ledger = Ledger(
        schedule.events,
        schedule.pieces,
        problem.cluster.kinds,
        problem.job_kinds,
        problem.workload.jobs.owner,
        problem.owner_tenants,
        installed_gpus(problem.workload, schedule.start, schedule.end),
        tenants,
        np.zeros(len(tenants), np.int64),
        single(Everyone, now=schedule.start),
    )
    loaded(_keep_ledger, ledger)(ledger)
    return tenants
