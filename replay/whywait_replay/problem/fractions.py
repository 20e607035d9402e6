"""What a request for a fraction of a GPU turns into."""

import math
from typing import NamedTuple

from whywait_replay.compiled.records import GPU
from whywait_replay.policy.parts import SharedGpus

MIG_SLOTS, MIG_COMPUTE = 8, 7
# Compute slices, memory slots, and the slots at which an instance may start, on A100 and H100.
MIG_PROFILES = {
    "1g": (1, 1, (0, 1, 2, 3, 4, 5, 6)),
    "2g": (2, 2, (0, 2, 4)),
    "3g": (3, 4, (0, 4)),
    "4g": (4, 4, (0,)),
    "7g": (7, 8, (0,)),
}


class Slice(NamedTuple):
    gpus: int
    mig_slots: int = 0
    mig_starts: int = 0
    slowdown: float = 1.0


def mig_starts(layout: tuple[str, ...]) -> dict[str, int]:
    """Where each profile may start, as bits: anywhere legal, or where a fixed layout puts it."""
    if not layout:
        return {name: sum(1 << start for start in starts) for name, (_, _, starts) in MIG_PROFILES.items()}
    used, placed = 0, dict.fromkeys(layout, 0)
    for name in sorted(layout, reverse=True):
        _, size, starts = MIG_PROFILES[name]
        free = [start for start in starts if not used & ((1 << size) - 1) << start]
        if not free:
            raise ValueError(f"{' + '.join(layout)} does not fit the slots of one GPU")
        used |= ((1 << size) - 1) << free[-1]
        placed[name] |= 1 << free[-1]
    return placed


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
