"""Keeping up to date whether each waiting shape has room, without trying each at every event.

Shapes of one worker that differ only in memory are a family. As memory grows, their room changes in steps
and never returns to an earlier answer. So with a family in order of memory, a few tries settle it all.
"""

from whywait_replay.attribution.classify import room_afresh
from whywait_replay.attribution.dirty import mark_list
from whywait_replay.attribution.state import Attribution, Family
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import set_linked
from whywait_replay.compiled.records import NONE


@compiled
def set_watched(state: Attribution, s: int, watched: bool) -> None:
    fit, members, shapes = state.fits[s], state.family_members, state.cluster.shapes
    family = state.families[fit.family]
    fit.watched, at = watched, family.end - 1
    if watched:
        while at >= family.first and shapes[members[at]].memory > shapes[s].memory:
            members[at + 1], at = members[at], at - 1
        members[at + 1], family.end, family.has_new = s, family.end + 1, True
    else:
        while s != members[at]:
            at -= 1
        family.end -= 1
        for i in range(at, family.end):
            members[i] = members[i + 1]
    if family.end == family.first + watched:
        set_linked(state.region_families, fit.region, fit.family, watched)


@compiled
def _last_with(state: Attribution, room: int, low: int, end: int) -> int:
    """The last member before `end` that has the same room as the one at `low`."""
    tried = end - 1
    while tried > low:
        if room_afresh(state, state.family_members[tried]) == room:
            low = tried
        else:
            end = tried
        tried = (low + end) // 2
    return low


@compiled
def _update_family(state: Attribution, family: Family) -> None:
    members, fits, first = state.family_members, state.fits, family.first
    while first < family.end:
        room = room_afresh(state, members[first])
        last = _last_with(state, room, first, family.end)
        if family.has_new or fits[members[first]].room != room or fits[members[last]].room != room:
            for i in range(first, last + 1):
                if fits[members[i]].room != room:
                    fits[members[i]].room = room
                    mark_list(state, state.by_shape, members[i])
        first = last + 1
    family.has_new = False


@compiled
def update_fits(state: Attribution, region: int) -> None:
    mark_list(state, state.by_shape, len(state.cluster.shapes) + region)
    f = state.region_families.first[region]
    while f != NONE:
        family = state.families[f]
        if family.has_new or state.changed_at[family.nodeset] == state.progress.now:
            _update_family(state, family)
        f = state.region_families.links[f].after
