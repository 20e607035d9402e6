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
def link(chains: Chains, chain: int, item: int) -> bool:
    """Put an item first, and say whether the chain was empty."""
    after = chains.first[chain]
    chains.first[chain], chains.links[item].before, chains.links[item].after = item, NONE, after
    if after != NONE:
        chains.links[after].before = item
    return after == NONE


@compiled
def unlink(chains: Chains, chain: int, item: int) -> bool:
    """Take an item out, and say whether that leaves the chain empty."""
    before, after = chains.links[item].before, chains.links[item].after
    if before == NONE:
        chains.first[chain] = after
    else:
        chains.links[before].after = after
    if after != NONE:
        chains.links[after].before = before
    return before == NONE and after == NONE
