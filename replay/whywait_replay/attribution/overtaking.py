"""Noticing when a later arrival starts on nodes that a waiting job may use."""

from whywait_replay.attribution.state import Pass
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE

FIRST, LAST = 0, 1


@compiled
def _arrived_before(state: Pass, a: int, b: int) -> bool:
    return (state.waiters[a].eligible, a) < (state.waiters[b].eligible, b)


@compiled
def _link(state: Pass, scope: int, before: int, after: int) -> None:
    if before == NONE:
        state.in_line[scope, FIRST] = after
    else:
        state.waiters[before].after = after
    if after == NONE:
        state.in_line[scope, LAST] = before
    else:
        state.waiters[after].before = before


@compiled
def line_up(state: Pass, scope: int, job: int) -> None:
    if state.waiters[job].listed == scope:
        return
    step_out(state, job)
    before, after = state.in_line[scope, LAST], NONE
    if before != NONE and _arrived_before(state, job, before):  # it waits again, so it is among the oldest
        before, after = NONE, state.in_line[scope, FIRST]
        while _arrived_before(state, after, job):
            before, after = after, state.waiters[after].after
    _link(state, scope, before, job)
    _link(state, scope, job, after)
    state.waiters[job].listed = scope


@compiled
def step_out(state: Pass, job: int) -> None:
    waiter = state.waiters[job]
    if waiter.listed != NONE:
        _link(state, waiter.listed, waiter.before, waiter.after)
        waiter.listed = NONE


@compiled
def note_start(state: Pass, job: int, n: int) -> None:
    node = state.cluster.nodes[n]
    for i in range(node.first_scope, node.last_scope):
        scope = state.cluster.node_scopes[i]
        first = state.in_line[scope, FIRST]
        while first != NONE and _arrived_before(state, first, job):
            state.waiters[first].overtaken_at = state.progress.now
            step_out(state, first)
            first = state.in_line[scope, FIRST]
