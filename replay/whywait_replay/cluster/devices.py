"""Choosing the GPU, and the MIG slots, for a fraction."""

from whywait_replay.cluster.state import Alloc, Cluster, Device, Node, Search
from whywait_replay.compiled.bits import highest_bit, lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE


@compiled
def mig_run(used: int, size: int, starts: int) -> int:
    """The slots that a new instance takes, or 0. As NVIDIA's driver does, it fills from the top."""
    while starts:
        start = highest_bit(starts)
        run = ((1 << size) - 1) << start
        if run & used == 0:
            return run
        starts ^= 1 << start
    return 0


@compiled
def _holds(device: Device, search: Search) -> bool:
    if device.used + search.gpus > GPU:
        return False
    return search.mig_slots == 0 or mig_run(device.slots, search.mig_slots, search.mig_starts) != 0


@compiled
def device_for(cluster: Cluster, node: Node) -> int:
    """The fullest GPU that holds the searched fraction, or NONE."""
    best, fullest = NONE, -1
    for d in range(node.first_device, node.last_device):
        device = cluster.devices[d]
        available = device.used > 0 or device.fixed or node.whole > 0
        if available and device.used > fullest and _holds(device, cluster.search):
            best, fullest = d, device.used
    return best


@compiled
def cut_instance(cluster: Cluster, alloc: Alloc) -> bool:
    """Make the allocation's MIG instance exist, and say whether that took a new cut."""
    device = cluster.devices[alloc.device]
    shift = 8 * lowest_bit(alloc.slots)
    if device.fixed or (device.cuts >> shift) & 0xFF == alloc.slots:
        return False
    for start in range(7):
        if (device.cuts >> (8 * start)) & alloc.slots:
            device.cuts &= ~(0xFF << (8 * start))
    device.cuts |= alloc.slots << shift
    return True
