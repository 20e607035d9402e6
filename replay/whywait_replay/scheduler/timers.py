"""The heap of timers. It is the kernel's hottest, so it compares times and nothing else."""

from typing import NamedTuple

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NEVER, OutOfRoomError, Size, Table, blank, single


class Timer:
    time: int
    item: int  # a job, or -1 - shard


class Timers(NamedTuple):
    heap: Table[Timer]  # the earliest is at 1, and is NEVER if there is none
    filled: Size


def new_timers(room: int) -> Timers:
    timers = Timers(blank(Timer, room + 2), single(Size))
    timers.heap[1].time = NEVER
    return timers


@compiled
def add_timer(timers: Timers, time: int, item: int) -> None:
    heap, at = timers.heap, timers.filled.size + 1
    if at == len(heap):
        raise OutOfRoomError
    timers.filled.size = at
    while at > 1 and time < heap[at >> 1].time:
        heap[at].time, heap[at].item = heap[at >> 1].time, heap[at >> 1].item
        at >>= 1
    heap[at].time, heap[at].item = time, item


@compiled
def drop_earliest(timers: Timers) -> None:
    heap, size = timers.heap, timers.filled.size - 1
    time, item = heap[size + 1].time, heap[size + 1].item
    timers.filled.size, heap[size + 1].time = size, NEVER
    at = 1
    while 2 * at <= size:
        child = 2 * at + (heap[2 * at + 1].time < heap[2 * at].time)
        if heap[child].time >= time:
            break
        heap[at].time, heap[at].item = heap[child].time, heap[child].item
        at = child
    if size:
        heap[at].time, heap[at].item = time, item
