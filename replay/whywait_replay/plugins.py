"""What is plugged into the kernel from outside: speeds, an allocator, and a user's compiled functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from whywait_replay.compiled.hooks import Signature, State
from whywait_replay.compiled.records import Flags, Floats, Ints

ONE_NODE, FEWEST_NODES, MORE_NODES = range(3)


class Speeds(NamedTuple):
    """Relative speeds, all above 0: at 1, a job takes its recorded duration."""

    row: Ints  # [job]
    rates: Floats  # [row, GPU type, width]; the last type is for nodes that state none
    reach: Floats  # [row, within a leaf / across leaves / across spines]
    shared: Floats  # [row]: packed on one GPU with another job
    doubled: Floats  # [row]: on twice the GPUs, in one node
    notes: Sequence[tuple[str, str]] = ()


def recorded_speeds(jobs: int, gpu_types: int) -> Speeds:
    return Speeds(
        np.zeros(jobs, np.int64), np.ones((1, gpu_types + 1, 3)), np.ones((1, 3)), np.ones(1), np.ones(1)
    )


class Zones(NamedTuple):
    """Classes of nodes that are alike in pool and GPU type."""

    gpu_type: Ints  # -1: not stated
    node_gpus: Ints  # of the largest node


def no_limits(jobs: Ints, gpus: Floats) -> Flags:
    return np.ones(len(jobs), bool)


@dataclass(frozen=True)
class Round:
    """What an allocator sees: an entry for each GPU job that has arrived and not finished, oldest first."""

    now: int
    job: Ints  # its row in the trace's jobs
    gpus: Floats  # asked for
    held: Floats  # 0 while it waits
    zone: Ints  # where it runs; -1 while it waits
    nodes: Ints  # how many it runs on
    eligible_s: Ints
    work_s: Floats  # in seconds at its recorded speed; like `remaining_s`, no real scheduler knows it
    remaining_s: Floats
    attained_gpu_s: Floats
    restarts: Ints
    tenant: Ints
    resizable: Flags
    usable: Flags  # [job, zone]
    capacity: Floats  # [zone]: GPUs in service
    # Given places in the round and GPUs for each, in order: which of them the quotas allow, after those
    # before it. A place that comes again asks to grow to that many.
    within_limits: Callable[[Ints, Floats], Flags] = no_limits


@dataclass(frozen=True)
class Grants:
    """An allocator's answer, in the round's order. A job whose GPUs or zone change is restarted."""

    gpus: ArrayLike  # 0 makes it wait
    zone: ArrayLike | None = None  # -1: any that it may use
    speed: ArrayLike | None = None  # [job, on one node / on several], in place of the speed model's
    again: bool = False  # consult the allocator next round even if no job arrives or ends
    again_at: int | None = None  # or in the first round from this time on


Allocator = Callable[[Round], Grants]


class JobView:
    """What a function sees of a job. The two `true_` fields make the policy an oracle."""

    now: int
    row: int
    gpus: float
    eligible_s: int
    priority: int
    tenant: int
    user: int
    time_limit_s: float
    estimate_s: int
    attained_s: int
    running_s: int
    unsaved_s: int
    preemptions: int
    true_duration_s: int
    true_remaining_s: float


class NodeView:
    """What a function sees of a node, and of the worker that would go there or has just started there."""

    row: int
    gpus: int
    free_gpus: float
    free_cpus: float
    free_memory_gb: float
    workers: int
    gpu_type: int
    rack: int
    asked_gpus: float
    asked_cpus: float
    asked_memory_gb: float


class Sizes(NamedTuple):
    """How long an array must be to have an entry for each `row`, `user` or `tenant` of the views."""

    jobs: int
    nodes: int
    users: int  # the last entry is for -1, which stands for no user
    tenants: int


SIGNATURES = {
    "priority": Signature((JobView,)),
    "estimate": Signature((JobView,)),
    "placement": Signature((NodeView, JobView)),
    "victim": Signature((JobView, JobView)),
    "on_start": Signature((NodeView, JobView), learns=True),
    "on_end": Signature((JobView,), learns=True),
}


class Calls:
    """The addresses of those functions, or 0, and of their state."""

    priority: int
    estimate: int
    placement: int
    victim: int
    on_start: int
    on_end: int
    state: int
    under_way: int  # the function that has not returned


class Plugins(NamedTuple):
    """A user's own code. The state and the allocator are made afresh for each replay."""

    functions: Mapping[str, Callable[..., Any]] = {}  # by the names in SIGNATURES
    new_state: Callable[[Sizes], State] | None = None
    new_allocator: Callable[[], Allocator] | None = None


class AllocatorError(ValueError):
    """An allocator's answer cannot be carried out."""
