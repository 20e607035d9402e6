"""Keeping track of what an event could have changed, so that it costs that and not the length of the queue.

A cause depends on whether the shape fits, on the limits, and on the line stood in.
Trackers are listed by each of the three.
"""

from whywait_replay.attribution.state import Attribution
from whywait_replay.cluster.nodes import reindex_machine
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import Lists
from whywait_replay.compiled.records import NONE
from whywait_replay.compiled.worklist import add


@compiled
def mark_list(state: Attribution, lists: Lists, number: int) -> None:
    t = lists.first[number]
    while t != NONE:
        add(state.stale, t)
        t = lists.links[t].after


@compiled
def mark_limit(state: Attribution, limit: int) -> None:
    group = state.limit_groups[limit]
    if state.by_limit_group.first[group] != NONE and state.group_marked[group] != state.progress.now:
        state.group_marked[group] = state.progress.now
        mark_list(state, state.by_limit_group, group)


@compiled
def _mark_nodesets(state: Attribution, first: int) -> None:
    """Of each version of a machine."""
    n = first
    while True:
        node = state.cluster.nodes[n]
        for i in range(node.first_nodeset, node.last_nodeset):
            state.changed_at[state.cluster.node_nodesets[i]] = state.progress.now
        n = node.next_version
        if n == first:
            return


@compiled
def mark_node(state: Attribution, n: int, sign: int) -> None:
    """While nobody waits for its region, the index of free GPUs is left to fall behind."""
    entry = state.index_entries[n]
    region = state.regions[entry.region]
    region.allocations += sign > 0
    if region.trackers:
        reindex_machine(state.cluster, n)
        _mark_nodesets(state, n)
        add(state.dirty_regions, entry.region)
    elif not entry.unindexed:
        entry.unindexed, entry.next, region.unindexed = True, region.unindexed, n


@compiled
def catch_up(state: Attribution, r: int) -> None:
    region = state.regions[r]
    while region.unindexed != NONE:
        entry = state.index_entries[region.unindexed]
        reindex_machine(state.cluster, region.unindexed)
        entry.unindexed, region.unindexed = False, entry.next
