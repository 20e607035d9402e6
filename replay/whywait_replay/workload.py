"""The kernel's input: a trace as arrays. Amounts are thousandths of a GPU or CPU, and MiB."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.records import GPU, NEVER, NONE, Flags, Floats, Ints
from whywait_replay.policy.parts import Quota


class Jobs(NamedTuple):
    """A column per field, in source order."""

    eligible: Ints  # but for its predecessors and its array's limit
    duration: Ints  # NONE: it takes no part
    time_limit: Ints  # NONE: not stated
    priority: Ints
    demand: Ints  # row of `demands`
    owner: Ints  # row of `owners`
    model: Ints  # row of `models`, or NONE


class Needs(NamedTuple):
    """Which nodes a job may use. An empty set allows all."""

    pools: frozenset[str] = frozenset()
    gpu_types: frozenset[str] = frozenset()
    gpu_memory_gb: float = 0.0


class Workers(NamedTuple):
    """Like workers, with the resources of each."""

    number: int
    gpus: int
    cpus: int
    memory: int
    needs: Needs


class Restriction(NamedTuple):
    """Which nodes a job may use, whatever its pools. An empty set allows all."""

    features: frozenset[frozenset[str]] = frozenset()  # a node must have all of one of these
    only: frozenset[str] = frozenset()
    without: frozenset[str] = frozenset()


class Charges(NamedTuple):
    """What limits read of a job, besides its owner and its size."""

    pool_qos: str | None = None
    licences: tuple[tuple[str, int], ...] = ()
    billing: int = 0
    exempt: bool = False
    escapes_types: bool = False  # limits on one type of GPU count it, but do not hold it


class Demand(NamedTuple):
    """What a job asks for. With `divisible`, its one worker stands for totals that may span nodes."""

    groups: tuple[Workers, ...]
    divisible: bool = True
    nodes: int = 0  # a request to split the totals evenly over this many
    exclusive: bool = False
    restriction: Restriction = Restriction()
    reservation: str | None = None
    charges: Charges = Charges()
    domain: str | None = None  # all its workers must lie in one: node, nvlink, leaf or spine
    grace_s: int | None = None
    resumes_on: tuple[tuple[str, int], ...] = ()  # it is running already, with so many GPUs on these nodes
    length: int = NONE  # its time limit, filled in where reservations or limits read that

    @property
    def pools(self) -> frozenset[str]:
        return self.groups[0].needs.pools

    @property
    def resizable(self) -> bool:
        return self.divisible and not self.nodes and self.groups[0].gpus >= GPU


class Owner(NamedTuple):
    tenant: str
    user: str | None
    qos: str | None


class Nodes(NamedTuple):
    """A column per field, in listed order."""

    machine: Ints  # a machine whose size, pool or type changes is several nodes
    gpus: Ints
    cpus: Ints  # PLENTY: not stated
    memory: Ints
    gpu_memory_gb: Floats  # infinite: not stated
    pools: list[frozenset[str]]
    gpu_type: list[str | None]
    rack: list[str | None]
    name: list[str]
    features: list[frozenset[str]]
    weight: Ints


class Service(NamedTuple):
    """Intervals in which nodes take work. They may overlap; open ends are -NEVER and NEVER."""

    node: Ints
    start: Ints
    end: Ints


class Reservation(NamedTuple):
    name: str
    known: int  # from when it turns away jobs that would run into it
    start: int
    end: int
    nodes: frozenset[str]


class Qos(NamedTuple):
    """Its limits take the place of the like limits of a lesser QOS, and of tenants."""

    priority: int = 0
    preempts: frozenset[str] = frozenset()
    preempt_mode: str | None = None
    grace_s: int | None = None
    usage_factor: float = 1.0
    limit_factor: float | None = None
    over_pool_qos: bool = False


def _none() -> Ints:
    return np.zeros(0, np.int64)


class Links(NamedTuple):
    """When jobs come and go, where that is not fixed. A column for each job is empty if none needs it."""

    leaves: Ints = _none()  # [job]: when its user withdraws it, or NEVER
    array: Ints = _none()  # [job]: a row of `array_limits`, or NONE
    array_limits: Ints = _none()  # how many of its jobs may be eligible or running at once
    job: Ints = _none()  # [dependency]
    predecessor: Ints = _none()
    on_end: Ints = _none()  # else on its start


@dataclass(frozen=True, eq=False)
class Workload:
    jobs: Jobs
    demands: list[Demand]
    owners: list[Owner]
    models: list[str]
    nodes: Nodes
    service: Service
    quotas: list[Quota]
    compared: Flags | None = None  # the jobs whose waits a study counts; None: all
    deferred_s: Ints | None = None  # from each job's submission to its eligible time, where a study needs it
    reservations: tuple[Reservation, ...] = ()
    qos: dict[str, Qos] = field(default_factory=dict)
    links: Links = field(default_factory=Links)
    snapshot: "Snapshot | None" = None
    exported: int = NEVER  # when history was cut off, if that left a backlog


class Held(NamedTuple):
    """The recorded nodes of jobs that have started."""

    first: Ints = _none()  # [job], and one more: ranges of the others
    node: Ints = _none()
    gpus: Ints = _none()


class Snapshot(NamedTuple):
    """A replay follows history up to the moment, and ends once the asked jobs start, or at the horizon."""

    moment: int
    has_started: Flags  # [job]: at its eligible time
    held: Held
    is_asked: Flags  # [job]
    horizon: int


class Attempts(NamedTuple):
    """History, a column per field. A job that never started has one attempt with no start."""

    job: Ints
    demand: Ints  # what it held, which may differ from what it asked for
    eligible: Ints
    admitted: Ints  # NEVER: no such step
    start: Ints  # NEVER: it did not start
    end: Ints  # of the run, or of a wait that was cut short
    placed: Flags  # the source names its nodes
    flavor: list[str | None]  # that it was admitted with; empty if none has one


class Placements(NamedTuple):
    """Recorded nodes, a column per field, sorted by attempt."""

    attempt: Ints
    node: Ints
    gpus: Ints
    start: Ints  # NEVER: it comes and goes with its attempt
    end: Ints
    inferred: Flags


class Statements(NamedTuple):
    """Each change in what the scheduler said held a waiting attempt."""

    attempt: Ints
    time: Ints
    reason: Ints  # one of STATED
