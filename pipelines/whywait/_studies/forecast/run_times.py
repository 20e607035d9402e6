"""Drawing run times from those of similar jobs, as they were known at a moment."""

import numpy as np

from whywait._studies.forecast.past import Moment, Past, Recent
from whywait_replay.compiled.records import NONE, Ints

# Whose run times count, and how much each of them does. They count as shares of their time limits.
PEERS = {
    ("who", "name", "time_limit_s", "gpus"): 27.0,
    ("who", "time_limit_s"): 9.0,
    ("time_limit_s", "size"): 3.0,
    ("time_limit_s",): 1.0,
    (): 0.1,
}
MOST_PEERS = 12  # of each sort
UNKNOWN_RUN_S = 3600  # the scale of a run time for which there is neither a peer nor a limit


class RunTimes:
    def __init__(self, past: Past) -> None:
        self._past = past
        self._peers = [Recent(past, past.groups(*columns), MOST_PEERS) for columns in PEERS]
        self._weights = np.repeat(list(PEERS.values()), MOST_PEERS)

    def draw(self, moment: Moment, rows: Ints, draws: int, random: np.random.Generator) -> Ints:
        """[draw, row], each longer than the row has run. Kaplan-Meier allows for peers that had not ended."""
        past = self._past
        ran = np.where(past.start[rows] <= moment.started_by, moment.time - past.start[rows], 0)
        peers = np.hstack([each.before(moment, rows) for each in self._peers])
        lengths = np.minimum(past.end[peers], moment.time) - past.start[peers]
        limit, theirs = past.limit[rows], past.limit[peers]
        scale = np.where((limit[:, None] > 0) & (theirs > 0), limit[:, None] / np.maximum(1, theirs), 1)
        lengths = (np.maximum(lengths, 0) * (peers != NONE) * scale).astype(np.int64)
        lengths = np.where((peers != NONE) & (lengths >= ran[:, None]), lengths, NONE)
        ended = (past.end[peers] <= moment.time) & ~past.was_cut[peers]
        order = np.argsort(2 * lengths + ~ended, axis=1, kind="stable")
        lengths, ended = np.take_along_axis(lengths, order, 1), np.take_along_axis(ended, order, 1)
        weights = np.where(lengths != NONE, self._weights[order], 0.0)
        # A little weight is kept for outlasting them all.
        at_risk = np.cumsum(weights[:, ::-1], axis=1)[:, ::-1] + self._weights[-1]
        surviving = np.cumprod(1 - weights * ended / at_risk, axis=1)
        chance, spread = random.random((2, draws, len(rows)))
        picked = np.array([(surviving > each[:, None]).sum(axis=1) for each in chance]).reshape(chance.shape)
        longest = np.maximum(ran, lengths[:, -1])
        unbounded = np.where(longest > 0, longest, UNKNOWN_RUN_S) / (1 - 0.99 * spread)
        beyond = np.where(limit != NONE, longest + spread * (limit - longest), unbounded).astype(np.int64)
        drawn = lengths[np.arange(len(rows)), np.minimum(picked, peers.shape[1] - 1)]
        drawn = np.where(picked < peers.shape[1], drawn, beyond)
        return np.maximum(ran + 1, np.where(limit != NONE, np.minimum(drawn, limit), drawn))
