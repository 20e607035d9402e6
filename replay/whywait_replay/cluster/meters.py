"""Limits on nodes, licences and billing, and on minutes of any resource."""

from whywait_replay.cluster.masks import usable
from whywait_replay.cluster.state import EVERY, Account, Alloc, Charge, Cluster, Meter, Shape
from whywait_replay.compiled.bits import WORD, lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE

RESOURCES = ("gpus", "cpus", "memory_gb", "nodes")  # Any other is an amount that each job states.
OF_GPUS, OF_CPUS, OF_MEMORY, OF_NODES, STATED = range(5)
# What is held now; what running jobs have left of their time limits; what was used; or the last two.
SPANS = (None, "running", "used", "committed")
AT_ONCE, RUNNING, USED, COMMITTED = range(len(SPANS))


@compiled
def _amount(meter: Meter, gpus: int, cpus: int, memory: int, nodes: int, stated: int) -> float:
    if meter.resource <= OF_CPUS:
        return float(gpus if meter.resource == OF_GPUS else cpus)
    return float(memory if meter.resource == OF_MEMORY else nodes if meter.resource == OF_NODES else stated)


@compiled
def _count_node(cluster: Cluster, meter: Meter, n: int, sign: int) -> None:
    """A node counts once, however many of the holder's jobs it has."""
    cluster.node_uses[meter.uses, n] += sign
    if cluster.node_uses[meter.uses, n] == max(0, sign):
        meter.rate += sign
        cluster.masks[meter.held_nodes, cluster.nodes[n].word] ^= cluster.nodes[n].bit


@compiled
def add_to_meter(
    cluster: Cluster, meter: Meter, account: Account, charge: Charge, alloc: Alloc, sign: int
) -> None:
    if meter.held_nodes != EVERY and alloc.node != NONE:
        _count_node(cluster, meter, alloc.node, sign)
        return
    nodes, stated = charge.amount if alloc.node == NONE else 1, charge.amount * alloc.counts_job
    amount, clock = (
        sign * _amount(meter, alloc.gpus, alloc.cpus, alloc.memory, nodes, stated),
        cluster.meter_clock,
    )
    if meter.span != AT_ONCE:
        amount *= account.usage_factor
        meter.due += amount * (alloc.start // clock.period_s * clock.period_s + account.length)
        meter.accrued -= amount * clock.now
        clock.drifts = True
    meter.rate += amount
    if abs(meter.rate) < 1e-6:  # leave no rounding error behind
        meter.rate, meter.due = 0.0, 0.0


@compiled
def reading(cluster: Cluster, meter: Meter) -> float:
    if meter.span == AT_ONCE:
        return meter.rate
    left = 0.0 if meter.span == USED else max(0.0, meter.due - meter.rate * cluster.meter_clock.tick)
    return left if meter.span == RUNNING else left + meter.spent


@compiled
def _fits_on_held_nodes(cluster: Cluster, meter: Meter, shape: Shape) -> bool:
    group, found = cluster.groups[shape.first_group], 0
    for word in range(len(cluster.down)):
        nodes = cluster.masks[meter.held_nodes, word] & usable(cluster, shape, group.nodeset, word)
        while nodes:
            node = cluster.nodes[word * WORD + lowest_bit(nodes)]
            has_room = node.whole * GPU >= group.gpus and node.free_cpus >= group.cpus
            found += has_room and node.free_memory >= group.memory and node.in_service and not node.closed
            nodes &= nodes - 1
    return found >= shape.nodes and not shape.exclusive


@compiled
def would_pass(cluster: Cluster, meter: Meter, account: Account, charge: Charge, shape: Shape) -> bool:
    amount = _amount(meter, shape.gpus, shape.cpus, shape.memory, shape.nodes, charge.amount)
    size = meter.size * charge.gpus
    if meter.span != AT_ONCE:
        amount *= account.usage_factor * account.length
    if meter.span == USED:
        return amount > 0 and meter.spent >= size
    passes = amount > 0 and reading(cluster, meter) + amount > size
    return passes and not (meter.held_nodes != EVERY and _fits_on_held_nodes(cluster, meter, shape))


@compiled
def confinement(cluster: Cluster, account: int, shape: Shape) -> int:
    """The mask to which a full limit on nodes confines a job: the nodes that it counts already."""
    if account != NONE and cluster.accounts[account].counts_nodes:
        for i in range(cluster.accounts[account].first, cluster.accounts[account].last):
            m = cluster.limits[cluster.charges[i].limit].meter
            if m != NONE and cluster.meters[m].held_nodes != EVERY:
                meter = cluster.meters[m]
                if meter.rate + shape.nodes > meter.size * cluster.charges[i].gpus:
                    return meter.held_nodes
    return EVERY


@compiled
def advance_meters(cluster: Cluster, now: int) -> bool:
    """Says whether a period has begun that may have changed a reading."""
    clock = cluster.meter_clock
    if len(cluster.meters) == 0 or now <= clock.now:
        return False
    last, drifted = clock.tick, clock.drifts
    clock.now, clock.tick = now, now // clock.period_s * clock.period_s
    if clock.tick == last or not drifted:
        return False
    later, clock.drifts = (clock.tick - last) // clock.period_s - 1, False
    for m in range(len(cluster.meters)):
        meter = cluster.meters[m]
        if meter.span != AT_ONCE:
            kept = meter.decay ** float(later)
            periods = later if meter.decay == 1 else (1 - kept) / (1 - meter.decay)
            first = meter.spent * meter.decay + meter.accrued + meter.rate * (last + clock.period_s)
            meter.spent = first * kept + meter.rate * clock.period_s * periods
            meter.accrued = -meter.rate * clock.tick
            clock.drifts |= meter.rate > 0 or (meter.decay < 1 and meter.spent > 1)
    return True


@compiled
def next_period(cluster: Cluster) -> int:
    clock = cluster.meter_clock
    return clock.tick + clock.period_s if clock.drifts else NEVER
