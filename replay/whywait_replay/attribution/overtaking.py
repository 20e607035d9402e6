"""Noticing when a later arrival starts on nodes that a waiting job may use."""

from whywait_replay.attribution.state import Attribution
from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import insert, remove
from whywait_replay.compiled.records import NONE


@compiled
def _arrived_before(state: Attribution, a: int, b: int) -> bool:
    return (state.waiters[a].eligible, a) < (state.waiters[b].eligible, b)


@compiled
def add_candidate(state: Attribution, reach: int, job: int) -> None:
    if state.waiters[job].listed == reach:
        return
    remove_candidate(state, job)
    before, after = state.candidates.last[reach], NONE
    if before != NONE and _arrived_before(state, job, before):  # it waits again, so it is among the oldest
        before, after = NONE, state.candidates.first[reach]
        while _arrived_before(state, after, job):
            before, after = after, state.candidates.links[after].after
    insert(state.candidates, reach, job, before, after)
    state.waiters[job].listed = reach


@compiled
def remove_candidate(state: Attribution, job: int) -> None:
    waiter = state.waiters[job]
    if waiter.listed != NONE:
        remove(state.candidates, waiter.listed, job)
        waiter.listed = NONE


@compiled
def mark_overtaken(state: Attribution, alloc: Alloc) -> None:
    if alloc.node == NONE:
        return
    for i in range(state.node_reaches.first[alloc.node], state.node_reaches.first[alloc.node + 1]):
        reach = state.node_reaches.items[i]
        first = state.candidates.first[reach]
        while first != NONE and _arrived_before(state, first, alloc.job):
            state.waiters[first].overtaken_at = state.progress.now
            remove_candidate(state, first)
            first = state.candidates.first[reach]
