"""Doubly linked lists over numbered items, each item in at most one of them."""

from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE, Index, Ints, Table, blank


class Link:
    before: Index
    after: Index


class Lists(NamedTuple):
    first: Ints  # [list]
    links: Table[Link]  # [item]


def new_lists(lists: int, items: int) -> Lists:
    return Lists(np.full(lists, NONE), blank(Link, items))


@compiled
def set_linked(lists: Lists, number: int, item: int, linked: bool) -> bool:
    """Put an item first, or take it out. Says whether it is, or was, alone in the list."""
    link = lists.links[item]
    if linked:
        link.before, link.after, lists.first[number] = NONE, lists.first[number], item
    elif link.before == NONE:
        lists.first[number] = link.after
    else:
        lists.links[link.before].after = link.after
    if link.after != NONE:
        lists.links[link.after].before = item if linked else link.before
    return link.before == NONE and link.after == NONE
