"""What tenants and users hold and have used, and the fair-share factors that follow."""

import math

from whywait_replay.cluster.state import Shape
from whywait_replay.compiled.heap import Heap, pop, push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE, Table
from whywait_replay.priority.state import Consumer, PriorityRules


@compiled
def settle(consumer: Consumer, decay: float, time: int) -> None:
    """Bring usage up to `time`: each second it fades by `decay`, and grows by the billing rate."""
    seconds = max(0, time - consumer.settled)
    kept = decay ** float(seconds)
    billed_s = seconds if decay == 1 else (1 - kept) / (1 - decay)
    consumer.usage = consumer.usage * kept + consumer.rate * billed_s
    consumer.settled = max(time, consumer.settled)


@compiled
def count_holding(
    rules: PriorityRules, consumers: Table[Consumer], c: int, shape: Shape, rate: float, sign: int, now: int
) -> None:
    while c != NONE:
        consumer = consumers[c]
        settle(consumer, rules.decay, now)
        consumer.gpus += sign * shape.gpus
        consumer.cpus += sign * shape.cpus
        consumer.memory += sign * shape.memory
        consumer.rate += sign * rate
        if consumer.gpus == 0 and consumer.cpus == 0 and consumer.memory == 0:
            consumer.rate = 0.0  # leave no rounding error behind
        c = consumer.parent


@compiled
def classic_factors(consumers: Table[Consumer]) -> None:
    """Slurm's 2^(-effective usage / share). The first consumer is the whole cluster."""
    consumers[0].norm = 1.0
    for c in range(1, len(consumers)):
        consumer = consumers[c]
        parent, actual = consumers[consumer.parent], consumer.usage / max(consumers[0].usage, 1e-300)
        consumer.norm = parent.norm * consumer.weight
        blended = actual + (parent.effective - actual) * consumer.weight
        consumer.effective = actual if consumer.depth == 1 else blended
        consumer.score = 2.0 ** (-consumer.effective / consumer.norm) if consumer.norm > 0 else 0.0


@compiled
def level_fair_share(weight: float, usage: float, siblings_usage: float) -> float:
    if weight == 0:
        return 0.0
    return math.inf if usage <= 0 else weight * siblings_usage / usage


@compiled
def fair_tree_factors(consumers: Table[Consumer], sorter: Heap) -> None:
    """Slurm's Fair Tree: rank level by level, with the children of tied parents pooled."""
    for depth in range(1, consumers[len(consumers) - 1].depth + 1):
        for c in range(1, len(consumers)):
            consumer = consumers[c]
            if consumer.depth == depth:
                parent = consumers[consumer.parent]
                fair_share = level_fair_share(consumer.weight, consumer.usage, parent.usage)
                push(sorter, float(parent.rank), -fair_share, 0, c, c)
            elif consumer.depth < depth and consumer.is_leaf:
                push(sorter, float(consumer.rank), -math.inf, 0, c, c)
        ranked, rank, previous = sorter.filled.size, 0, (-1.0, 0.0)
        for position in range(ranked):
            key = sorter.entries[1].major, sorter.entries[1].minor
            rank, previous = rank if key == previous else position, key
            consumer = consumers[pop(sorter)]
            consumer.rank, consumer.score = rank, (ranked - rank) / ranked


@compiled
def update_scores(rules: PriorityRules, consumers: Table[Consumer], sorter: Heap, now: int) -> None:
    """Priorities are steps in time: they are recomputed as of the start of each period."""
    period_start = now // rules.period_s * rules.period_s
    if period_start > rules.scores_at:
        rules.scores_at = period_start
        for c in range(len(consumers)):
            settle(consumers[c], rules.decay, period_start)
            consumers[c].score = consumers[c].usage
        if rules.fair_share_weight > 0 and rules.fair_tree:
            fair_tree_factors(consumers, sorter)
        elif rules.fair_share_weight > 0:
            classic_factors(consumers)


@compiled
def age_term(rules: PriorityRules, since: int) -> float:
    return rules.age_weight * min(1.0, max(0, rules.scores_at - since) / rules.max_age_s)


@compiled
def fair_share_term(rules: PriorityRules, consumer: Consumer) -> float:
    return rules.fair_share_weight * consumer.score if rules.fair_share_weight > 0 else 0.0


@compiled
def multifactor(rules: PriorityRules, fixed: float, since: int, consumer: Consumer) -> float:
    return max(1.0, float(math.floor(age_term(rules, since) + fair_share_term(rules, consumer) + fixed)))
