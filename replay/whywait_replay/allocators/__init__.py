"""Policies that solve for an allocation each round. They use the same interface as a user's own."""

from collections.abc import Callable

from whywait_replay.allocators.any_zone import AnyZoneFallback
from whywait_replay.allocators.gavel import Gavel
from whywait_replay.allocators.pollux import Pollux
from whywait_replay.allocators.themis import Themis
from whywait_replay.plugins import Allocator, Speeds, Zones
from whywait_replay.policy.parts import Policy
from whywait_replay.workload import Workload

ALLOCATORS: dict[str, Callable[..., Allocator]] = {"themis": Themis, "gavel": Gavel, "pollux": Pollux}


def allocator_for(workload: Workload, policy: Policy, speeds: Speeds, zones: Zones, seed: int) -> Allocator:
    allocate = ALLOCATORS[policy.allocation.allocator](workload, policy, speeds, zones, seed)
    return AnyZoneFallback(allocate, len(workload.jobs.eligible)) if len(zones.gpu_type) > 1 else allocate
