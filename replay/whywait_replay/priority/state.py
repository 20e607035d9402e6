"""The records of priority."""

from whywait_replay.compiled.records import NEVER, Index


class Consumer:
    """A tenant or user whose holdings and past usage decide its place in line. Parents come first."""

    parent: Index
    depth: Index
    is_leaf: bool
    weight: float  # its part of its siblings' shares
    gpus: int
    cpus: int
    memory: int
    rate: float  # of billing
    usage: float
    settled: int
    norm: float  # the classic formula's share and effective usage
    effective: float
    rank: Index
    score: float  # as of the last period: a fair-share factor, or usage


class PriorityRules:
    period_s: int
    decay: float  # what is left of past usage after a second
    age_weight: float
    max_age_s: int
    fair_share_weight: float
    fair_tree: bool
    scores_at: int = -NEVER
