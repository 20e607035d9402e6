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
    last: Ints
    links: Table[Link]  # [item]


def new_lists(lists: int, items: int) -> Lists:
    return Lists(np.full(lists, NONE), np.full(lists, NONE), blank(Link, items))


@compiled
def _join(lists: Lists, number: int, before: int, after: int) -> None:
    if before == NONE:
        lists.first[number] = after
    else:
        lists.links[before].after = after
    if after == NONE:
        lists.last[number] = before
    else:
        lists.links[after].before = before


@compiled
def insert(lists: Lists, number: int, item: int, before: int, after: int) -> None:
    """Put an item between two neighbours, of which NONE stands for an end."""
    _join(lists, number, before, item)
    _join(lists, number, item, after)


@compiled
def remove(lists: Lists, number: int, item: int) -> None:
    """The item keeps its own links, so a loop can go on from it."""
    _join(lists, number, lists.links[item].before, lists.links[item].after)


@compiled
def set_linked(lists: Lists, number: int, item: int, linked: bool) -> bool:
    """Put an item first, or take it out. Says whether it is, or was, alone in the list."""
    if linked:
        insert(lists, number, item, NONE, lists.first[number])
    else:
        remove(lists, number, item)
    return lists.links[item].before == NONE and lists.links[item].after == NONE
