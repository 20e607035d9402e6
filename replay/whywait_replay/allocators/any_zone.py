"""Allocators count GPUs zone by zone. This lets the jobs run that such a count cannot place."""

from dataclasses import replace

import numpy as np

from whywait_replay.compiled.records import NONE, Flags, Floats, Ints
from whywait_replay.plugins import Allocator, Grants, Round


class AnyZoneFallback:
    """A job may go to any zone once its grant has found no nodes, or if it is larger than every zone."""

    def __init__(self, allocate: Allocator, jobs: int) -> None:
        self.allocate = allocate
        self.granted = np.zeros(jobs, bool)
        self.any_zone = np.zeros(jobs, bool)

    def __call__(self, round: Round) -> Grants:
        room = round.usable * round.capacity
        largest = room.max(1)
        wide = (round.gpus > largest) & (round.gpus <= room.sum(1))
        any_zone = self.any_zone[round.job] | wide | (self.granted[round.job] & (round.held == 0))
        pinned = any_zone & ~wide & (round.held > 0)

        def as_asked(jobs: Ints, gpus: Floats) -> Flags:
            return round.within_limits(jobs, np.where(wide[jobs], round.gpus[jobs], gpus))

        grants = self.allocate(
            replace(
                round,
                within_limits=as_asked if wide.any() else round.within_limits,
                gpus=np.where(wide, largest, round.gpus),
                held=np.where(wide & (round.held > 0), largest, round.held),
                zone=np.where(wide & (round.held > 0), room.argmax(1), round.zone),
                resizable=round.resizable & ~wide,
                usable=np.where(
                    pinned[:, None], round.zone[:, None] == np.arange(room.shape[1]), round.usable
                ),
            )
        )
        gpus, zone = np.asarray(grants.gpus), np.asarray(grants.zone)
        self.any_zone[round.job], self.granted[round.job] = any_zone, gpus > 0
        may_fail = (gpus > 0) & (zone != round.zone) & ~any_zone & (round.usable.sum(1) > 1)
        return Grants(
            np.where(wide & (gpus > 0), round.gpus, gpus),
            np.where(any_zone, NONE, zone),
            grants.speed,
            grants.again or bool(may_fail.any()),
            grants.again_at,
        )
