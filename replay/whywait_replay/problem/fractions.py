"""What a request for a fraction of a GPU turns into."""

import math
from typing import NamedTuple

from whywait_replay.compiled.records import GPU
from whywait_replay.policy.mig import MIG_COMPUTE, MIG_PROFILES, MIG_SLOTS, mig_starts
from whywait_replay.policy.parts import SharedGpus


class Slice(NamedTuple):
    gpus: int
    mig_slots: int = 0
    mig_starts: int = 0
    slowdown: float = 1.0


def _mig_slice(gpus: int, layout: tuple[str, ...]) -> Slice:
    for name, starts in sorted(mig_starts(layout).items()):
        compute, size, _ = MIG_PROFILES[name]
        if gpus <= math.ceil(compute * GPU / MIG_COMPUTE) and size < MIG_SLOTS:
            return Slice(size * GPU // MIG_SLOTS, size, starts)
    return Slice(GPU)


def slice_for(gpus: int, memory_share: float, shared: SharedGpus) -> Slice:
    """`memory_share` is the part of a GPU's memory that the job needs, or 0 if that is not known."""
    if not 0 < gpus < GPU or shared.mode == "share":
        return Slice(gpus)
    if shared.mode == "memory":
        return Slice(math.ceil(memory_share * GPU) or gpus)
    if shared.mode == "mig":
        return _mig_slice(gpus, shared.mig_layout)
    if shared.mode == "mps":
        return Slice(gpus, slowdown=shared.slowdown)
    if shared.mode == "time_slice":
        return Slice(GPU // shared.replicas, slowdown=shared.slowdown)
    return Slice(GPU)
