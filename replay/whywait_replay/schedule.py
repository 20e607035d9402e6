"""A schedule: who held which GPUs when. A replay makes one, so does history, and attribution reads either."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import (
    Code,
    Floats,
    Index,
    Ints,
    OutOfRoomError,
    Size,
    Table,
    blank,
    single,
)

STATUSES = ("pending", "finished", "unschedulable", "cancelled", "deadlocked", "livelocked")
PENDING, FINISHED, UNSCHEDULABLE, CANCELLED, DEADLOCKED, LIVELOCKED = range(len(STATUSES))
STUCK = (PENDING, DEADLOCKED, LIVELOCKED)  # A replay that ends with such a job has failed.

# Reasons that history may state for a wait. The first three name the cause; the others, why a job that
# could have started did not.
STATED = (None, "stopped", "quota", "no_node", "behind", "check", "binding")
UNSTATED, IS_STOPPED, LACKS_QUOTA, HAS_NO_NODE, IS_BEHIND, IS_CHECKED, IS_BINDING = range(len(STATED))

# What an event's `subject` and `value` are.
WAITS = 0  # a job; its kind
WAITS_HOLDING = (
    1  # the same, for a job that holds some of its nodes; `rank` is any reason that history states
)
WAITS_UNQUEUED = 2  # the same, for one that is out of the queue: backing off, or waiting for its victims
STOPS_WAITING = 3  # a job
ALLOCATES = 4  # an allocation
RELEASES = 5  # an allocation
BLOCKS = 6  # a line; its blocker, or NONE. `rank` orders blockers as the queue did
SHARE_SET = 7  # a limit; its computed cap is in `rank`
BUDGET_SET = 8  # a limit; whether it is spent


# It is handed a function that any thread may call while a kernel runs, for the share that is done.
Watch = Callable[[Callable[[], float]], None]


class Event:
    time: int
    rank: float
    subject: Index
    value: Index
    what: Code


class Journal(NamedTuple):
    """Events in order of time."""

    events: Table[Event]
    filled: Size


class Outcome:
    status: Code
    preemptions: Index
    start: int  # NEVER: it did not run
    end: int
    run: int
    overhead: int
    hold: int  # the part of its overhead that it was held after evictions
    work: float  # done, in seconds at the recorded speed
    gpu_seconds: float  # held while running
    lost_gpu_seconds: float


class Schedule(NamedTuple):
    events: Table[Event]
    allocs: Table[Alloc]
    start: int
    end: int
    eligible: Ints  # [job]: when it first was


def waits_until(schedule: Schedule, time: int) -> Floats:
    """The part of each job's wait that lies before a moment."""
    events = schedule.events[schedule.events["what"] <= STOPS_WAITING]
    before = np.maximum(0, time - events["time"]) * np.where(events["what"] == STOPS_WAITING, -1, 1)
    return np.bincount(events["subject"], before, len(schedule.eligible)).astype(float)


def new_journal(room: int) -> Journal:
    return Journal(blank(Event, room), single(Size))


@compiled
def log(journal: Journal, time: int, what: int, subject: int, value: int) -> Event:
    if journal.filled.size == len(journal.events):
        raise OutOfRoomError
    event = journal.events[journal.filled.size]
    journal.filled.size += 1
    event.time, event.what, event.subject, event.value = time, what, subject, value
    return event
