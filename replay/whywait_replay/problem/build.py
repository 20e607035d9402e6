"""Putting the tables together."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from whywait_replay.cluster.scores import BY_RESOURCES, RULE_NAMES
from whywait_replay.cluster.state import (
    TOP_LEVEL,
    Alloc,
    Cluster,
    Counts,
    Device,
    Group,
    Kind,
    MeterClock,
    Node,
    NodeSet,
    Part,
    Score,
    Search,
    Shape,
    TypicalWorker,
)
from whywait_replay.compiled.bits import WORD
from whywait_replay.compiled.jit import loaded
from whywait_replay.compiled.records import (
    GPU,
    NONE,
    PLENTY,
    Flags,
    Ints,
    OutOfRoomError,
    Table,
    blank,
    single,
    table,
)
from whywait_replay.plugins import Calls, JobView, NodeView
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.accounts import Accounts
from whywait_replay.problem.changes import dated_changes
from whywait_replay.problem.feasibility import check_feasibility
from whywait_replay.problem.kinds import (
    Kinds,
    assign_shards,
    blocks_shard,
    simplified_demands,
    sort_into_kinds,
)
from whywait_replay.problem.masks import Masks, as_words
from whywait_replay.problem.nodesets import NodeSets, Ragged, codes, domain_codes
from whywait_replay.problem.quotas import Quotas
from whywait_replay.problem.shapes import Shapes
from whywait_replay.workload import Workload

Result = TypeVar("Result")
TYPICAL_SHARE = 0.95  # of all workers, as in FGD's example configurations


@dataclass(frozen=True, eq=False)
class Problem:
    """A workload under a policy. Nothing here is changed by a replay."""

    workload: Workload
    policy: Policy
    cluster: Cluster  # empty, and before its first change
    quotas: Quotas
    job_kinds: Ints
    owner_tenants: Ints
    nodeset_nodes: list[Flags]
    reach_nodes: list[Flags]  # those that a kind may use, but for reservations
    overlaps: Ragged  # by node set
    cells: Ragged
    lines: int
    held_shapes: dict[int, tuple[int, int]]  # for history: a demand's shape, and its loosest

    @property
    def start(self) -> int:
        eligible = self.workload.jobs.eligible
        return int(eligible.min()) if len(eligible) else 0

    @property
    def shards(self) -> int:
        return len(self.cluster.borrowed)

    @property
    def widest_gang(self) -> int:
        """No job has more allocations than this."""
        return len(self.cluster.nodes) * 4 + int(self.cluster.shapes["workers"].max(initial=0)) + 1

    def fresh_cluster(self, room: int) -> Cluster:
        index = ("nodesets", "at_level", "sharing", "level_counts")
        changing = (
            "nodes",
            "devices",
            "limits",
            "borrowed",
            "masks",
            "windows",
            "down",
            "meters",
            "node_uses",
            *index,
        )
        weights = self.policy.placement.weights
        return self.cluster._replace(
            **{name: getattr(self.cluster, name).copy() for name in changing},
            allocs=blank(Alloc, room),
            scores=blank(Score, len(self.cluster.scores)),
            search=single(
                Search, gpu_weight=weights.gpus, cpu_weight=weights.cpus, memory_weight=weights.memory
            ),
            calls=single(Calls),
            node_view=single(NodeView),
            job_view=single(JobView),
            counts=single(Counts),
            meter_clock=single(MeterClock, period_s=self.policy.order.period_s),
        )


def with_room(attempt: Callable[[int], Result]) -> Result:
    """Call `attempt` with more and more room for its output, until that is enough."""
    factor = 1
    while True:
        try:
            return attempt(factor)
        except OutOfRoomError:
            factor *= 4


def _fixed_mig_gpus(workload: Workload, policy: Policy) -> Ints:
    shared = policy.shared_gpus
    return np.minimum(
        workload.nodes.gpus, shared.mig_gpus if shared.mode == "mig" and shared.mig_layout else 0
    )


def _next_versions(machines: Ints) -> Ints:
    """Each node points to its machine's next version, and the last to the first."""
    order = np.argsort(machines, kind="stable")
    following = np.roll(order, -1)
    is_last = np.append(np.diff(machines[order]) != 0, True)[: len(order)]
    following[is_last] = order[np.roll(is_last, 1)]
    return following[np.argsort(order)]


def _nodes(
    nodesets: NodeSets, of_node: Ragged, shards: Ints, has_fractions: bool
) -> tuple[Table[Node], Table[Device]]:
    given = nodesets.nodes
    fixed, (_, leaves, spines) = given.gpus - nodesets.sizes, domain_codes(given.rack)
    devices = np.cumsum([0, *(fixed if fixed.any() else given.gpus * has_fractions)], dtype=np.int64)
    versions = _next_versions(given.machine)
    node_shards = np.zeros(len(given.gpus), np.int64)
    for shard, mask in zip(shards, nodesets.masks, strict=False):
        node_shards[mask] = shard
    nodes = table(
        Node,
        len(given.gpus),
        gpus=given.gpus,
        size=nodesets.sizes,
        whole=nodesets.sizes,
        shared_free=fixed * GPU,
        cpus=given.cpus,
        free_cpus=given.cpus,
        memory=given.memory,
        free_memory=given.memory,
        weight=given.weight,
        gpu_type=nodesets.node_types,
        word=np.arange(len(versions)) // WORD,
        bit=1 << np.arange(len(versions)) % WORD,
        next_version=versions,
        is_current=versions <= np.arange(len(versions)),
        shard=node_shards,
        leaf=leaves,
        spine=spines,
        first_nodeset=of_node.first[:-1],
        last_nodeset=of_node.first[1:],
        first_device=devices[:-1],
        last_device=devices[1:],
    )
    return nodes, table(Device, devices[-1], fixed=fixed.any())


def _typical_workers(
    kinds: Kinds, shapes: Table[Shape], groups: Table[Group], largest: list[int]
) -> Table[TypicalWorker]:
    workers: Counter[tuple[int, int, int]] = Counter()
    for kind, jobs in zip(*np.unique(kinds.of_job, return_counts=True), strict=True):
        shape = shapes[int(kinds.table[kind].first_shape)]
        for group in (groups[g] for g in range(shape.first_group, shape.last_group)):
            pods = -(-group.gpus // max(1, largest[group.nodeset])) or 1
            workers[min(group.gpus, largest[group.nodeset]), group.cpus // pods, group.nodeset] += (
                jobs * group.workers
            )
    ranked = workers.most_common()
    counts = np.array([count for _, count in ranked], np.int64)
    kept = min(len(ranked), int(np.searchsorted(np.cumsum(counts), TYPICAL_SHARE * counts.sum())) + 1)
    gpus, cpus, nodeset = np.array([worker for worker, _ in ranked[:kept]], np.int64).reshape(-1, 3).T
    share = counts[:kept] / counts[:kept].sum()
    return table(TypicalWorker, kept, gpus=gpus, cpus=cpus, nodeset=nodeset, share=share)


def _scores(rows: Table[NodeSet], nodesets: NodeSets, cells: Ragged, policy: Policy) -> Table[Score]:
    """Give room for its scores to each node set whose nodes the rule can tell apart only by free GPUs."""
    nodes, size = nodesets.nodes, 0
    if RULE_NAMES.index(policy.placement.rule) in BY_RESOURCES and not policy.pools:
        unstated = (nodes.cpus >= PLENTY) & (nodes.memory >= PLENTY)
        for nodeset in np.flatnonzero(np.diff(cells.first) == 1):
            gpus = np.unique(nodes.gpus[nodesets.masks[nodeset]])
            if len(gpus) == 1 and gpus[0] < TOP_LEVEL and unstated[nodesets.masks[nodeset]].all():
                rows["first_score"][nodeset], size = size, size + (gpus[0] + 1) ** 2
    return blank(Score, size)


def _set_reaches(kinds: Table[Kind], shapes: Table[Shape]) -> Ints:
    """Return the node set and the mask of each reach."""
    pairs = list(zip(kinds["nodeset"].tolist(), shapes["mask"][kinds["first_shape"]].tolist(), strict=True))
    kinds["reach"][:] = codes(pairs)
    return np.array(list(dict.fromkeys(pairs)), np.int64).reshape(-1, 2)


def _with_feasibility(problem: Problem) -> Problem:
    """Fill in until when each kind could run, and each shape's parts."""
    shared = problem.cluster

    def attempt(factor: int) -> Table[Part]:
        shared.shapes["last_part"] = 0
        cluster = problem.fresh_cluster(problem.widest_gang)
        cluster = cluster._replace(parts=blank(Part, factor * (4 * len(shared.shapes) + len(shared.nodes))))
        kinds = np.arange(len(shared.kinds))
        loaded(check_feasibility, cluster, kinds)(cluster, kinds)
        return cluster.parts[: cluster.counts.parts]

    parts = with_room(attempt)
    fits_until, relaxed = shared.kinds["fits_until"], shared.kinds["relaxed"]
    for kind in np.flatnonzero(relaxed != NONE)[::-1]:
        fits_until[kind] = max(fits_until[kind], fits_until[relaxed[kind]])
    return replace(problem, cluster=shared._replace(parts=parts))


def prepare(
    workload: Workload,
    policy: Policy,
    admits: bool = False,
    held: Sequence[int] = (),
    shares_gpus: bool = False,
) -> Problem:
    """History says whether it has admissions, which demands it must place, and whether it splits GPUs."""
    sizes = workload.nodes.gpus - _fixed_mig_gpus(workload, policy)
    nodesets = NodeSets(workload.nodes, sizes, policy.sharing.pools == "merge")
    quotas, masks = Quotas(workload, policy, nodesets.gpu_types), Masks(workload)
    planner, payers = Shapes(nodesets, masks, policy, quotas.flavors.nodes), Accounts(workload, quotas)
    kinds = sort_into_kinds(workload, policy, planner, quotas, payers, admits or policy.admits)
    demands = simplified_demands(workload, policy, quotas) if held else []
    held_shapes = {d: (planner.stages(demands[d], False)[0][0], planner.loosest(demands[d])) for d in held}
    if policy.allocates:
        planner.add_spare()
        for gpu_type in range(len(nodesets.gpu_types)):  # so that cells serve as zones
            nodesets.number(nodesets.node_types == gpu_type)
    shapes, groups = planner.tables()

    # Two lines for each node set (jobs with GPUs, and without), then one for each tenant.
    usable = len(nodesets.masks)
    kinds.table["line"] = 2 * kinds.table["nodeset"] + ~kinds.table["has_gpus"]
    kinds.table["tenant_line"] = 2 * usable + kinds.tenants[kinds.table["owner"]]
    limits, overlaps = quotas.table(), nodesets.overlaps()
    nodes_change = len(set(workload.nodes.machine)) < len(sizes)
    all_in_one = nodes_change or bool(workload.reservations) or policy.judges_order
    nodeset_shards = assign_shards(kinds, limits, overlaps, policy, all_in_one)
    reaches = _set_reaches(kinds.table, shapes)
    kinds.table["blocks_shard"][:] = blocks_shard(kinds.table, overlaps)
    cells = nodesets.add_cells()
    domains = nodesets.add_domains(bool(shapes["seeks_domain"].any()))
    nodeset_table, members, of_node = nodesets.tables()
    nodes, devices = _nodes(
        nodesets,
        of_node,
        nodeset_shards,
        shares_gpus or policy.shared_gpus.pack or bool((groups["gpus"] % GPU).any()),
    )
    by_fragments = policy.placement.rule == "least_fragmentation"
    accounts, charges = payers.tables(kinds.accounts, limits)
    changes = dated_changes(workload, quotas, masks, nodesets.node_types)
    meters = quotas.meters(policy.order.period_s, len(masks.rows))
    node_meters = int(np.count_nonzero(meters["held_nodes"]))
    cluster = Cluster(
        nodes=nodes,
        devices=devices,
        nodesets=nodeset_table,
        members=members,
        masks=np.pad(as_words(np.array(masks.rows)), [(0, node_meters), (0, 0)]),
        windows=np.zeros(len(masks.windows), np.int64),
        down=np.zeros(members.shape[1], np.int64),
        at_level=np.zeros((TOP_LEVEL + 1, members.shape[1]), np.int64),
        sharing=np.zeros(members.shape[1], np.int64),
        level_counts=np.zeros((len(nodeset_table), TOP_LEVEL + 1), np.int64),
        node_nodesets=of_node.items,
        domains=domains,
        groups=groups,
        shapes=shapes,
        parts=blank(Part, 0),
        typical_workers=_typical_workers(kinds, shapes, groups, nodesets.largest)
        if by_fragments
        else blank(TypicalWorker, 0),
        scores=_scores(nodeset_table, nodesets, cells, policy) if not len(devices) else blank(Score, 0),
        limits=limits,
        accounts=accounts,
        charges=charges,
        meters=meters,
        meter_clock=single(MeterClock),
        node_uses=np.zeros((node_meters, len(nodes)), np.int32),
        borrowed=np.zeros(1 + max(nodeset_shards.max(initial=0), limits["shard"].max(initial=0)), np.int64),
        kinds=kinds.table,
        changes=changes,
        allocs=blank(Alloc, 0),
        search=single(Search),
        calls=single(Calls),
        node_view=single(NodeView),
        job_view=single(JobView),
        counts=single(Counts),
    )
    lines = 2 * usable + len(kinds.tenants)
    return _with_feasibility(
        Problem(
            workload,
            policy,
            cluster,
            quotas,
            kinds.of_job,
            kinds.tenants,
            nodesets.masks,
            [nodesets.masks[nodeset] & masks.rows[mask] for nodeset, mask in reaches],
            overlaps,
            cells,
            lines,
            held_shapes,
        )
    )
