"""Root causes: time spent behind another job passes to that job's cause."""

from whywait_replay.attribution.state import ORDERING, Attribution, Blocker
from whywait_replay.cluster.state import Kind
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE


@compiled
def _is_ahead(state: Attribution, a: Blocker, b: Blocker) -> bool:
    return (a.rank, state.waiters[a.job].eligible, a.job) < (b.rank, state.waiters[b.job].eligible, b.job)


@compiled
def _earlier(state: Attribution, best: int, line: int) -> int:
    blocker = state.blockers[line]
    if blocker.job == NONE or state.waiters[blocker.job].tracker == NONE:
        return best
    return line if best == NONE or _is_ahead(state, blocker, state.blockers[best]) else best


@compiled
def _line_ahead(state: Attribution, kind: Kind) -> int:
    """Of the lines that hold this kind back, the one whose blocker comes first in the queue."""
    best = _earlier(state, NONE, kind.tenant_line) if kind.has_gpus and not kind.admitted else NONE
    for i in range(state.overlaps.first[kind.nodeset], state.overlaps.first[kind.nodeset + 1]):
        best = _earlier(state, best, 2 * state.overlaps.items[i] + 1)
        if kind.has_gpus:
            best = _earlier(state, best, 2 * state.overlaps.items[i])
    return best


@compiled
def root_behind(state: Attribution, k: int) -> tuple[int, int]:
    """For a kind that could start: the root cause, and the line stood in.

    A chain that ends in no other cause stays with the policy.
    """
    first_line, line = NONE, NONE
    while True:
        ahead = _line_ahead(state, state.cluster.kinds[k])
        if ahead == NONE or (
            line != NONE and not _is_ahead(state, state.blockers[ahead], state.blockers[line])
        ):
            return ORDERING, NONE
        line = ahead
        first_line = line if first_line == NONE else first_line
        tracker = state.trackers[state.waiters[state.blockers[line].job].tracker]
        if state.trackers[tracker.leader].cause != ORDERING:
            return state.trackers[tracker.leader].cause, first_line
        k = tracker.kind
