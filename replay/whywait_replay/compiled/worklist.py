"""Numbered items that wait to be looked at, each listed once however often it is added."""

from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import Ints, Size, single


class Worklist(NamedTuple):
    items: Ints  # in the order added
    listed: Ints  # [item]
    filled: Size


def new_worklist(items: int) -> Worklist:
    return Worklist(np.zeros(items, np.int64), np.zeros(items, np.int8), single(Size))


@compiled
def add(worklist: Worklist, item: int) -> None:
    if not worklist.listed[item]:
        worklist.listed[item] = 1
        worklist.items[worklist.filled.size] = item
        worklist.filled.size += 1


@compiled
def take_last(worklist: Worklist) -> int:
    worklist.filled.size -= 1
    item = worklist.items[worklist.filled.size]
    worklist.listed[item] = 0
    return item


@compiled
def clear(worklist: Worklist) -> None:
    while worklist.filled.size:
        take_last(worklist)
