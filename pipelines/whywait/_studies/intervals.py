"""Confidence intervals for the mean that like jobs would have in the long run, by batch means.

Draws cannot give one: they all have the trace's own arrivals. One job's wait says much about the next one's,
so only the means of long runs of jobs count as independent.
"""

import math
from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.records import Floats

BATCHES, T_95 = 5, 2.776  # Student's t for 4 degrees of freedom. Ten batches cover less on busy queues.
FEWEST_JOBS = 200


class Interval(NamedTuple):
    """An end that the trace cannot bound is infinite."""

    low: float
    high: float


def batch_means(values: Floats) -> Floats:
    """Of values in order of arrival."""
    return np.array([batch.mean() if len(batch) else 0.0 for batch in np.array_split(values, BATCHES)])


def rises_throughout(batches: Floats) -> bool:
    """The sign of a queue that grows without end. A steady one shows it by chance one time in 120."""
    return bool((np.diff(batches) > 0).all())


def of_mean(mean: float, batches: Floats) -> Interval:
    """A queue's spread grows with its mean, and a short trace misses its worst spells: so it reaches up."""
    return Interval(mean * math.exp(-_relative_width(batches)), mean + _stretched(batches, batches))


def of_change(change: float, before: Floats, after: Floats) -> Interval:
    """The batches pair up. Longer spells would make a change larger, so it reaches away from zero."""
    near, far = _half_width(after - before), _stretched(after - before, before, after)
    return Interval(change - far, change + near) if change < 0 else Interval(change - near, change + far)


def _half_width(batches: Floats) -> float:
    return T_95 * float(batches.std(ddof=1)) / math.sqrt(BATCHES)


def _relative_width(batches: Floats) -> float:
    return _half_width(batches) / (float(batches.mean()) or 1)


def _stretched(batches: Floats, *levels: Floats) -> float:
    """The half width, were the spread in proportion to a mean at the top of its own interval."""
    width, relative = _half_width(batches), max(map(_relative_width, levels))
    return width / (1 - relative) if relative < 1 else math.inf if width else 0.0
