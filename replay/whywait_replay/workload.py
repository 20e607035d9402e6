"""The kernel's input: a trace as arrays. Amounts are thousandths of a GPU or CPU, and MiB."""

from dataclasses import dataclass
from typing import NamedTuple

from whywait_replay.compiled.records import GPU, Flags, Floats, Ints
from whywait_replay.policy.parts import Quota


class Jobs(NamedTuple):
    """A column per field, in source order."""

    eligible: Ints
    duration: Ints  # NONE: it never started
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


class Demand(NamedTuple):
    """What a job asks for. With `divisible`, its one worker stands for totals that may span nodes."""

    groups: tuple[Workers, ...]
    divisible: bool = True
    nodes: int = 0  # a request to split the totals evenly over this many
    exclusive: bool = False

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


class Service(NamedTuple):
    """Intervals in which nodes take work. They may overlap; open ends are -NEVER and NEVER."""

    node: Ints
    start: Ints
    end: Ints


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


class Attempts(NamedTuple):
    """History, a column per field. A job that never started has one attempt with no start."""

    job: Ints
    demand: Ints  # what it held, which may differ from what it asked for
    eligible: Ints
    admitted: Ints  # NEVER: no such step
    start: Ints  # NEVER: it did not start
    end: Ints  # of the run, or of a wait that was cut short
    placed: Flags  # the source names its nodes


class Placements(NamedTuple):
    """Recorded nodes, a column per field, sorted by attempt."""

    attempt: Ints
    node: Ints
    gpus: Ints
