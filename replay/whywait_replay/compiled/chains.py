"""Doubly linked lists over numbered items, each item in at most one of them."""

from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE, Index, Ints, Table, blank


class Link:
    before: Index
    after: Index


class Chains(NamedTuple):
    first: Ints  # [chain]
    links: Table[Link]  # [item]


def new_chains(chains: int, items: int) -> Chains:
    return Chains(np.full(chains, NONE), blank(Link, items))


@compiled
def set_linked(chains: Chains, chain: int, item: int, linked: bool) -> bool:
    """Put an item first, or take it out. Says whether it is, or was, alone in the chain."""
    link = chains.links[item]
    if linked:
        link.before, link.after, chains.first[chain] = NONE, chains.first[chain], item
    elif link.before == NONE:
        chains.first[chain] = link.after
    else:
        chains.links[link.before].after = link.after
    if link.after != NONE:
        chains.links[link.after].before = item if linked else link.before
    return link.before == NONE and link.after == NONE
