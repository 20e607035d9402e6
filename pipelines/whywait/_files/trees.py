"""Tenants or queues that name their parents."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable

from whywait._errors import WhywaitError
from whywait._files.limits import DEEPEST_TREE

_NAMES_TO_LIST = 10


def check_tree(parents: Iterable[tuple[str, str]], place: str) -> None:
    """Refuse pairs of a child and its parent that form a circle, or too long a chain."""
    above = defaultdict(list)
    for child, parent in parents:
        above[child].append(parent)
    levels: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(above).static_order():
            levels[name] = 1 + max((levels[parent] for parent in above.get(name, ())), default=0)
            if levels[name] > DEEPEST_TREE:
                raise WhywaitError(
                    f"{place}: {name} has {DEEPEST_TREE} or more parents above it. Correct them."
                )
    except graphlib.CycleError as error:
        circle = error.args[1]
        raise WhywaitError(
            f"{place}: {circle[0]} is its own ancestor, in the circle {' > '.join(circle[:_NAMES_TO_LIST])}. "
            "Leave the topmost one's parent empty."
        ) from None
