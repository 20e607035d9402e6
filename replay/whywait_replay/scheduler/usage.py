"""What tenants and users hold and have used, and the fair-share factors that follow."""

import math

from whywait_replay.cluster.state import Shape
from whywait_replay.compiled.heap import Heap, pop, push
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, MIB_PER_GB, NONE, Table
from whywait_replay.scheduler.state import Party, Replay, Rules


@compiled
def billing(rules: Rules, gpus: int, cpus: int, memory: int) -> float:
    terms = (
        rules.bill_gpus * gpus / GPU,
        rules.bill_cpus * cpus / GPU,
        rules.bill_memory * memory / MIB_PER_GB,
    )
    return max(terms[0], terms[1], terms[2]) if rules.billing_max else terms[0] + terms[1] + terms[2]


@compiled
def settle(party: Party, decay: float, time: int) -> None:
    """Bring usage up to `time`: each second it fades by `decay`, and grows by the billing rate."""
    seconds = max(0, time - party.settled)
    kept = decay ** float(seconds)
    party.usage = party.usage * kept + party.rate * (seconds if decay == 1 else (1 - kept) / (1 - decay))
    party.settled = max(time, party.settled)


@compiled
def count_holding(replay: Replay, p: int, shape: Shape, sign: int) -> None:
    while p != NONE:
        party = replay.parties[p]
        settle(party, replay.rules.decay, replay.clock.now)
        party.gpus += sign * shape.gpus
        party.cpus += sign * shape.cpus
        party.memory += sign * shape.memory
        party.rate += sign * billing(replay.rules, shape.gpus, shape.cpus, shape.memory)
        if party.gpus == 0 and party.cpus == 0 and party.memory == 0:
            party.rate = 0.0  # leave no rounding error behind
        p = party.parent


@compiled
def classic_factors(parties: Table[Party]) -> None:
    """Slurm's 2^(-effective usage / share). The first party is the whole cluster."""
    parties[0].norm = 1.0
    for p in range(1, len(parties)):
        party = parties[p]
        parent, actual = parties[party.parent], party.usage / max(parties[0].usage, 1e-300)
        party.norm = parent.norm * party.weight
        party.effective = actual if party.depth == 1 else actual + (parent.effective - actual) * party.weight
        party.standing = 2.0 ** (-party.effective / party.norm) if party.norm > 0 else 0.0


@compiled
def level_fair_share(weight: float, usage: float, siblings_usage: float) -> float:
    if weight == 0:
        return 0.0
    return math.inf if usage <= 0 else weight * siblings_usage / usage


@compiled
def fair_tree_factors(parties: Table[Party], sorter: Heap) -> None:
    """Slurm's Fair Tree: rank level by level, with the children of tied parents pooled."""
    for depth in range(1, parties[len(parties) - 1].depth + 1):
        for p in range(1, len(parties)):
            party = parties[p]
            if party.depth == depth:
                fair_share = level_fair_share(party.weight, party.usage, parties[party.parent].usage)
                push(sorter, float(parties[party.parent].rank), -fair_share, 0, p, p)
            elif party.depth < depth and party.is_leaf:
                push(sorter, float(party.rank), -math.inf, 0, p, p)
        ranked, rank, previous = sorter.filled.size, 0, (-1.0, 0.0)
        for position in range(ranked):
            key = sorter.entries[1].major, sorter.entries[1].minor
            rank, previous = rank if key == previous else position, key
            party = parties[pop(sorter)]
            party.rank, party.standing = rank, (ranked - rank) / ranked


@compiled
def update_standings(replay: Replay) -> None:
    """Priorities are steps in time: they are recomputed as of the start of each period."""
    rules, clock = replay.rules, replay.clock
    period_start = clock.now // rules.period_s * rules.period_s
    if period_start > clock.standings_at:
        clock.standings_at = period_start
        for p in range(len(replay.parties)):
            settle(replay.parties[p], rules.decay, period_start)
            replay.parties[p].standing = replay.parties[p].usage
        if rules.fair_share_weight > 0 and rules.fair_tree:
            fair_tree_factors(replay.parties, replay.sorter)
        elif rules.fair_share_weight > 0:
            classic_factors(replay.parties)
