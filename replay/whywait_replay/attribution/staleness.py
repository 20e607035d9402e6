"""Keeping track of what an event could have changed, so that it costs that and not the length of the queue.

A cause depends on whether the shape fits, on the limits, and on the line stood in.
Watches are chained by each of the three.
"""

from whywait_replay.attribution.state import Pass
from whywait_replay.cluster.nodes import reindex_machine
from whywait_replay.compiled.chains import Chains
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE


@compiled
def mark_region(state: Pass, region: int) -> None:
    """Its free GPUs, or the demand for them, have changed."""
    if not state.regions[region].dirty:
        state.regions[region].dirty = True
        state.dirty_regions[state.progress.dirty_regions] = region
        state.progress.dirty_regions += 1


@compiled
def mark_roots(state: Pass, lane: int) -> None:
    if not state.dirty[lane]:
        state.dirty[lane] = 1
        state.dirty_lanes[state.progress.dirty_lanes] = lane
        state.progress.dirty_lanes += 1


@compiled
def mark_stale(state: Pass, w: int) -> None:
    if not state.watches[w].stale:
        state.watches[w].stale = True
        state.stale[state.progress.stale] = w
        state.progress.stale += 1


@compiled
def mark_chain(state: Pass, chains: Chains, chain: int) -> None:
    w = chains.first[chain]
    while w != NONE:
        mark_stale(state, w)
        w = chains.links[w].after


@compiled
def mark_limit(state: Pass, limit: int) -> None:
    family = state.limit_families[limit]
    if state.by_family.first[family] != NONE and state.family_marked[family] != state.progress.now:
        state.family_marked[family] = state.progress.now
        mark_chain(state, state.by_family, family)


@compiled
def mark_node(state: Pass, n: int, sign: int) -> None:
    """While nobody waits for its region, the index of free GPUs is left to fall behind."""
    mark = state.marks[n]
    region = state.regions[mark.region]
    region.takes += sign > 0
    if region.watches:
        reindex_machine(state.cluster, n)
        mark_region(state, mark.region)
    elif not mark.unindexed:
        mark.unindexed, mark.next, region.unindexed = True, region.unindexed, n


@compiled
def catch_up(state: Pass, r: int) -> None:
    region = state.regions[r]
    while region.unindexed != NONE:
        mark = state.marks[region.unindexed]
        reindex_machine(state.cluster, region.unindexed)
        mark.unindexed, region.unindexed = False, mark.next
