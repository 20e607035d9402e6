"""Putting the tables together."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from whywait_replay.cluster.scores import BY_RESOURCES, RULE_NAMES
from whywait_replay.cluster.state import (
    TOP_LEVEL,
    Account,
    Cluster,
    Device,
    Group,
    Limit,
    Node,
    Part,
    Piece,
    Popular,
    Scope,
    Score,
    Search,
    Shape,
    Tally,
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
from whywait_replay.plugins import NodeView
from whywait_replay.policy.parts import Policy
from whywait_replay.problem.changes import dated_changes
from whywait_replay.problem.kinds import Kinds, assign_lanes, blocks_lane, essentials, sort_into_kinds
from whywait_replay.problem.quotas import Quotas
from whywait_replay.problem.scopes import Ragged, Scopes, domain_codes
from whywait_replay.problem.shapes import Shapes
from whywait_replay.problem.survey import survey
from whywait_replay.workload import Workload

Result = TypeVar("Result")
POPULAR_SHARE = 0.95  # of all workers, as in FGD's example configurations


@dataclass(frozen=True, eq=False)
class Problem:
    """A workload under a policy. Nothing here is changed by a replay."""

    workload: Workload
    policy: Policy
    cluster: Cluster  # empty, and before its first change
    quotas: Quotas
    job_kinds: Ints
    owner_tenants: Ints
    scope_nodes: list[Flags]
    overlaps: Ragged  # by scope
    cells: Ragged
    lines: int
    held_shapes: dict[int, tuple[int, int]]  # for history: a demand's shape, and its loosest

    @property
    def start(self) -> int:
        eligible = self.workload.jobs.eligible
        return int(eligible.min()) if len(eligible) else 0

    @property
    def lanes(self) -> int:
        return len(self.cluster.borrowed)

    @property
    def widest_gang(self) -> int:
        """No job has more pieces than this."""
        return len(self.cluster.nodes) * 4 + int(self.cluster.shapes["workers"].max(initial=0)) + 1

    def fresh_cluster(self, room: int) -> Cluster:
        changing = ("nodes", "devices", "scopes", "at_level", "sharing", "level_counts", "limits", "borrowed")
        weights = self.policy.placement.weights
        return self.cluster._replace(
            **{name: getattr(self.cluster, name).copy() for name in changing},
            pieces=blank(Piece, room),
            scores=blank(Score, len(self.cluster.scores)),
            search=single(Search),
            node_view=single(NodeView),
            tally=single(
                Tally, gpu_weight=weights.gpus, cpu_weight=weights.cpus, memory_weight=weights.memory
            ),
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


def _twins(machines: Ints) -> Ints:
    """Each node points to its machine's next form, and the last to the first."""
    order = np.argsort(machines, kind="stable")
    following = np.roll(order, -1)
    is_last = np.append(np.diff(machines[order]) != 0, True)[: len(order)]
    following[is_last] = order[np.roll(is_last, 1)]
    return following[np.argsort(order)]


def _nodes(
    scopes: Scopes, of_node: Ragged, lanes: Ints, has_fractions: bool
) -> tuple[Table[Node], Table[Device]]:
    given = scopes.nodes
    fixed, (_, leaves, spines) = given.gpus - scopes.sizes, domain_codes(given.rack)
    devices = np.cumsum([0, *(fixed if fixed.any() else given.gpus * has_fractions)], dtype=np.int64)
    twins = _twins(given.machine)
    node_lanes = np.zeros(len(given.gpus), np.int64)
    for lane, mask in zip(lanes, scopes.masks, strict=False):
        node_lanes[mask] = lane
    nodes = table(
        Node,
        len(given.gpus),
        gpus=given.gpus,
        size=scopes.sizes,
        whole=scopes.sizes,
        shared_free=fixed * GPU,
        cpus=given.cpus,
        free_cpus=given.cpus,
        memory=given.memory,
        free_memory=given.memory,
        gpu_type=scopes.node_types,
        word=np.arange(len(twins)) // WORD,
        bit=1 << np.arange(len(twins)) % WORD,
        twin=twins,
        is_current=twins <= np.arange(len(twins)),
        lane=node_lanes,
        leaf=leaves,
        spine=spines,
        first_scope=of_node.first[:-1],
        last_scope=of_node.first[1:],
        first_device=devices[:-1],
        last_device=devices[1:],
    )
    return nodes, table(Device, devices[-1], fixed=fixed.any())


def _popular(kinds: Kinds, shapes: Table[Shape], groups: Table[Group], largest: list[int]) -> Table[Popular]:
    workers: Counter[tuple[int, int, int]] = Counter()
    for kind, jobs in zip(*np.unique(kinds.of_job, return_counts=True), strict=True):
        shape = shapes[int(kinds.table[kind].first_shape)]
        for group in (groups[g] for g in range(shape.first_group, shape.last_group)):
            pods = -(-group.gpus // max(1, largest[group.scope])) or 1
            workers[min(group.gpus, largest[group.scope]), group.cpus // pods, group.scope] += (
                jobs * group.workers
            )
    ranked = workers.most_common()
    counts = np.array([count for _, count in ranked], np.int64)
    kept = min(len(ranked), int(np.searchsorted(np.cumsum(counts), POPULAR_SHARE * counts.sum())) + 1)
    gpus, cpus, scope = np.array([worker for worker, _ in ranked[:kept]], np.int64).reshape(-1, 3).T
    return table(Popular, kept, gpus=gpus, cpus=cpus, scope=scope, share=counts[:kept] / counts[:kept].sum())


def _scores(rows: Table[Scope], scopes: Scopes, cells: Ragged, policy: Policy) -> Table[Score]:
    """Give room for its scores to each scope whose nodes the rule can tell apart only by free GPUs."""
    nodes, size = scopes.nodes, 0
    if RULE_NAMES.index(policy.placement.rule) in BY_RESOURCES:
        unstated = (nodes.cpus >= PLENTY) & (nodes.memory >= PLENTY)
        for scope in np.flatnonzero(np.diff(cells.first) == 1):
            gpus = np.unique(nodes.gpus[scopes.masks[scope]])
            if len(gpus) == 1 and gpus[0] < TOP_LEVEL and unstated[scopes.masks[scope]].all():
                rows["first_score"][scope], size = size, size + (gpus[0] + 1) ** 2
    return blank(Score, size)


def _accounts(accounts: Ragged, limits: Table[Limit]) -> Table[Account]:
    first, last = accounts.first[:-1], accounts.first[1:]
    limit = accounts.items[first]
    is_sole = (last - first == 1) & (limits["parent"][limit] == NONE) & (limits["gpu_type"][limit] == NONE)
    return table(Account, len(first), first=first, last=last, sole=np.where(is_sole, limit, NONE))


def _surveyed(problem: Problem) -> Problem:
    """Fill in until when each kind could run, and each shape's parts."""
    shared = problem.cluster

    def attempt(factor: int) -> Table[Part]:
        shared.shapes["last_part"] = 0
        cluster = problem.fresh_cluster(problem.widest_gang)
        cluster = cluster._replace(parts=blank(Part, factor * (4 * len(shared.shapes) + len(shared.nodes))))
        kinds = np.arange(len(shared.kinds))
        loaded(survey, cluster, kinds)(cluster, kinds)
        return cluster.parts[: cluster.tally.parts]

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
    scopes = Scopes(workload.nodes, sizes, policy.sharing.pools == "merge")
    quotas, planner = Quotas(workload, policy, scopes.gpu_types), Shapes(scopes, policy)
    kinds = sort_into_kinds(workload, policy, planner, quotas, admits or policy.admits)
    demands = essentials(workload, policy, quotas) if held else []
    held_shapes = {d: (planner.stages(demands[d], False)[0][0], planner.loosest(demands[d])) for d in held}
    if policy.allocates:
        planner.add_spare()
        for gpu_type in range(len(scopes.gpu_types)):  # so that cells serve as zones
            scopes.number(scopes.node_types == gpu_type)
    shapes, groups = planner.tables()

    # Two lines for each scope (jobs with GPUs, and without), then one for each tenant.
    usable = len(scopes.masks)
    kinds.table["line"] = 2 * kinds.table["scope"] + ~kinds.table["has_gpus"]
    kinds.table["tenant_line"] = 2 * usable + kinds.tenants[kinds.table["owner"]]
    limits, overlaps = quotas.table(), scopes.overlaps()
    scope_lanes = assign_lanes(kinds, limits, overlaps, policy, len(set(workload.nodes.machine)) < len(sizes))
    kinds.table["blocks_lane"][:] = blocks_lane(kinds.table, overlaps)
    cells = scopes.add_cells()
    domains = scopes.add_domains(bool(shapes["seeks_domain"].any()))
    scope_table, members, of_node = scopes.tables()
    nodes, devices = _nodes(
        scopes,
        of_node,
        scope_lanes,
        shares_gpus or policy.shared_gpus.pack or bool((groups["gpus"] % GPU).any()),
    )
    by_fragments = policy.placement.rule == "least_fragmentation"
    accounts = kinds.accounts
    cluster = Cluster(
        nodes=nodes,
        devices=devices,
        scopes=scope_table,
        members=members,
        at_level=np.zeros((TOP_LEVEL + 1, members.shape[1]), np.int64),
        sharing=np.zeros(members.shape[1], np.int64),
        level_counts=np.zeros((len(scope_table), TOP_LEVEL + 1), np.int64),
        node_scopes=of_node.items,
        domains=domains,
        groups=groups,
        shapes=shapes,
        parts=blank(Part, 0),
        popular=_popular(kinds, shapes, groups, scopes.largest) if by_fragments else blank(Popular, 0),
        scores=_scores(scope_table, scopes, cells, policy) if not len(devices) else blank(Score, 0),
        limits=limits,
        accounts=_accounts(accounts, limits),
        account_limits=accounts.items,
        borrowed=np.zeros(1 + max(scope_lanes.max(initial=0), limits["lane"].max(initial=0)), np.int64),
        kinds=kinds.table,
        changes=dated_changes(workload, quotas, scopes.node_types),
        pieces=blank(Piece, 0),
        search=single(Search),
        node_view=single(NodeView),
        tally=single(Tally),
    )
    lines = 2 * usable + len(kinds.tenants)
    return _surveyed(
        Problem(
            workload,
            policy,
            cluster,
            quotas,
            kinds.of_job,
            kinds.tenants,
            scopes.masks,
            overlaps,
            cells,
            lines,
            held_shapes,
        )
    )
