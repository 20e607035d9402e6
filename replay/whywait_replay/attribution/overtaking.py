"""Noticing when a later arrival starts on nodes that a waiting job may use."""

from whywait_replay.attribution.state import Attribution
from whywait_replay.cluster.state import Alloc
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE

FIRST, LAST = 0, 1


@compiled
def _arrived_before(state: Attribution, a: int, b: int) -> bool:
    return (state.waiters[a].eligible, a) < (state.waiters[b].eligible, b)


@compiled
def _link(state: Attribution, nodeset: int, before: int, after: int) -> None:
    if before == NONE:
        state.candidates[nodeset, FIRST] = after
    else:
        state.waiters[before].after = after
    if after == NONE:
        state.candidates[nodeset, LAST] = before
    else:
        state.waiters[after].before = before


@compiled
def add_candidate(state: Attribution, nodeset: int, job: int) -> None:
    if state.waiters[job].listed == nodeset:
        return
    remove_candidate(state, job)
    before, after = state.candidates[nodeset, LAST], NONE
    if before != NONE and _arrived_before(state, job, before):  # it waits again, so it is among the oldest
        before, after = NONE, state.candidates[nodeset, FIRST]
        while _arrived_before(state, after, job):
            before, after = after, state.waiters[after].after
    _link(state, nodeset, before, job)
    _link(state, nodeset, job, after)
    state.waiters[job].listed = nodeset


@compiled
def remove_candidate(state: Attribution, job: int) -> None:
    waiter = state.waiters[job]
    if waiter.listed != NONE:
        _link(state, waiter.listed, waiter.before, waiter.after)
        waiter.listed = NONE


@compiled
def mark_overtaken(state: Attribution, alloc: Alloc) -> None:
    if alloc.node == NONE:
        return
    node = state.cluster.nodes[alloc.node]
    for i in range(node.first_nodeset, node.last_nodeset):
        nodeset = state.cluster.node_nodesets[i]
        first = state.candidates[nodeset, FIRST]
        while first != NONE and _arrived_before(state, first, alloc.job):
            state.waiters[first].overtaken_at = state.progress.now
            remove_candidate(state, first)
            first = state.candidates[nodeset, FIRST]
