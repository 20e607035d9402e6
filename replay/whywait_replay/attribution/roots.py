"""Root causes: time spent behind another job passes to that job's cause."""

from whywait_replay.attribution.state import ORDERING, Front, Pass
from whywait_replay.cluster.state import Kind
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE


@compiled
def _is_ahead(state: Pass, a: Front, b: Front) -> bool:
    return (a.rank, state.waiters[a.job].eligible, a.job) < (b.rank, state.waiters[b.job].eligible, b.job)


@compiled
def _earlier(state: Pass, best: int, line: int) -> int:
    front = state.fronts[line]
    if front.job == NONE or state.waiters[front.job].watch == NONE:
        return best
    return line if best == NONE or _is_ahead(state, front, state.fronts[best]) else best


@compiled
def _line_ahead(state: Pass, kind: Kind) -> int:
    """Of the lines that hold this kind back, the one whose front job comes first in the queue."""
    best = _earlier(state, NONE, kind.tenant_line) if kind.has_gpus and not kind.admitted else NONE
    for i in range(state.overlaps.first[kind.scope], state.overlaps.first[kind.scope + 1]):
        best = _earlier(state, best, 2 * state.overlaps.items[i] + 1)
        if kind.has_gpus:
            best = _earlier(state, best, 2 * state.overlaps.items[i])
    return best


@compiled
def root_behind(state: Pass, k: int) -> tuple[int, int]:
    """For a kind that could start: the root cause, and the line stood in.

    A chain that ends in no other cause stays with the policy.
    """
    first_line, line = NONE, NONE
    while True:
        ahead = _line_ahead(state, state.cluster.kinds[k])
        if ahead == NONE or (line != NONE and not _is_ahead(state, state.fronts[ahead], state.fronts[line])):
            return ORDERING, NONE
        line = ahead
        first_line = line if first_line == NONE else first_line
        watch = state.watches[state.waiters[state.fronts[line].job].watch]
        if state.watches[watch.host].cause != ORDERING:
            return state.watches[watch.host].cause, first_line
        k = watch.kind
