"""The state with which attribution begins."""

import numpy as np

from whywait_replay.attribution.state import (
    COUNTERS,
    GAUGES,
    WAITING,
    Attribution,
    Blocker,
    Family,
    Fit,
    Gauge,
    IndexEntry,
    Progress,
    Ranking,
    Region,
    RootGroup,
    Stretch,
    Tracker,
    Wait,
    Waiter,
)
from whywait_replay.cluster.limits import RULES
from whywait_replay.cluster.state import ANY_DOMAIN, Cluster, Kind
from whywait_replay.compiled.heap import new_heap
from whywait_replay.compiled.lists import new_lists
from whywait_replay.compiled.records import NEVER, NONE, Ints, Table, blank, single, table
from whywait_replay.compiled.worklist import new_worklist
from whywait_replay.priority.terms import TERMS, fixed_terms, job_tiers
from whywait_replay.priority.tree import billing_rates, consumers, priority_rules
from whywait_replay.problem.build import Problem
from whywait_replay.problem.nodesets import Ragged, codes, components, pairs, ragged
from whywait_replay.schedule import BLOCKS, WAITS, WAITS_UNQUEUED, Schedule


def _ranks(problem: Problem) -> bool:
    """Whether priorities are followed, which takes a tracker for each kind."""
    policy = problem.policy
    return policy.blocking.cycle_s is not None and policy.order.by in ("arrival", "multifactor")


def _with_shared_kinds(problem: Problem) -> tuple[Table[Kind], Ints]:
    """Add a pair of kinds without limits for each shape that several have, and say which is each kind's."""
    kinds = problem.cluster.kinds
    apart = np.append(problem.cluster.accounts["counts_nodes"], False)[kinds["account"]] | _ranks(problem)
    simple = np.flatnonzero((kinds["last_shape"] - kinds["first_shape"] == 1) & ~apart)
    _, first, number, count = np.unique(
        kinds["first_shape"][simple], return_index=True, return_inverse=True, return_counts=True
    )
    shared = np.full(len(kinds), NONE)
    shared[simple] = np.where(count > 1, len(kinds) + 2 * (np.cumsum(count > 1) - 1), NONE)[number]
    more = kinds[np.append(np.arange(len(kinds)), np.repeat(simple[first[count > 1]], 2))]
    more["admitted"][len(kinds) :] = True
    return more, shared


def _trackers(kinds: int, shared: Ints, holders: int) -> Table[Tracker]:
    rows = np.arange(kinds + holders)
    trackers = table(Tracker, len(rows), kind=np.minimum(rows, kinds - 1), next_spare=rows + 1)
    trackers["shared"][: len(shared)] = shared
    trackers["guaranteed"][len(shared) + 1 : kinds : 2] = True
    return trackers


def _limit_groups(cluster: Cluster) -> tuple[Ints, Ints]:
    """Each limit's group and each account's, after one for jobs that have no account."""
    limits = cluster.charges["limit"].tolist()
    links = [(i, parent) for i, parent in enumerate(cluster.limits["parent"].tolist()) if parent != NONE]
    for first, last in zip(
        cluster.accounts["first"].tolist(), cluster.accounts["last"].tolist(), strict=True
    ):
        links += [(limits[first], limit) for limit in limits[first:last]]
    groups = components(len(cluster.limits), links)
    return groups, np.append(len(groups), groups[cluster.charges["limit"][cluster.accounts["first"]]])


def _regions(cluster: Cluster, problem: Problem) -> tuple[Ints, Ints]:
    """The region of each node set that jobs use, and of each node. One that no job uses is in the first."""
    nodesets, links = len(problem.overlaps.first) - 1, pairs(problem.overlaps)
    nodes_change = (cluster.nodes["next_version"] != np.arange(len(cluster.nodes))).any()
    of_nodeset = np.zeros(nodesets, np.int64) if nodes_change else components(nodesets, links)
    of_node = np.zeros(len(cluster.nodes), np.int64)
    for region, mask in zip(of_nodeset, problem.nodeset_nodes, strict=False):
        of_node[mask] = region
    return of_nodeset, of_node


def _families(cluster: Cluster) -> tuple[Ints, Table[Family]]:
    """Each shape's family, and the families."""
    shapes = cluster.shapes
    groups = cluster.groups[shapes["first_group"]]
    is_plain = (shapes["workers"] == 1) & (groups["gpus"] <= groups["largest"])
    is_plain &= ~shapes["loose"] & (shapes["domain"] == ANY_DOMAIN)
    traits = ("gpus", "cpus", "nodeset", "mask", "window", "exclusive", "countable")
    columns = [np.where(is_plain, NONE, np.arange(len(shapes))), groups["mig_slots"], groups["mig_starts"]]
    family = codes(list(zip(*(c.tolist() for c in (*columns, *(shapes[t] for t in traits))), strict=True)))
    _, example, sizes = np.unique(family, return_index=True, return_counts=True)
    first = np.cumsum(sizes) - sizes
    return family, table(Family, len(sizes), nodeset=shapes["nodeset"][example], first=first, end=first)


def _node_reaches(problem: Problem) -> Ragged:
    nodes = len(problem.cluster.nodes)
    node, reach = np.nonzero(np.array(problem.reach_nodes, bool).reshape(len(problem.reach_nodes), nodes).T)
    return Ragged(np.searchsorted(node, np.arange(nodes + 1)), np.ascontiguousarray(reach))


def _ranking(problem: Problem, schedule: Schedule, trackers: int) -> Ranking:
    order, kinds, needed = problem.policy.order, problem.cluster.kinds, _ranks(problem)
    jobs, (tree, leaves) = slice(None if needed else 0), consumers(problem)
    terms = (
        fixed_terms(problem) if needed and order.by == "multifactor" else np.zeros((len(kinds), len(TERMS)))
    )
    rules, shapes = priority_rules(order), problem.cluster.shapes[kinds["first_shape"]]
    rules.age_weight *= order.by == "multifactor"
    return Ranking(
        rules=rules,
        consumers=tree,
        sorter=new_heap(len(tree)),
        kind_consumers=leaves[kinds["owner"]],
        billing_rates=billing_rates(problem),
        terms=terms,
        kinds=problem.job_kinds[jobs],
        tiers=job_tiers(problem) if needed else np.zeros(0),
        time_limits=problem.workload.jobs.time_limit[jobs],
        queued=new_lists(trackers, len(problem.job_kinds[jobs])),
        ends=new_heap(len(schedule.allocs) * needed),
        claiming=new_worklist(len(kinds)),
        first_claimant=np.zeros(len(kinds), np.int64),
        groups=codes(
            list(
                zip(
                    kinds["reach"].tolist(), shapes["window"].tolist(), shapes["claims"].tolist(), strict=True
                )
            )
        ),
    )


def new_attribution(problem: Problem, schedule: Schedule, edges: Ints, stretch_room: int) -> Attribution:
    kinds, shared = _with_shared_kinds(problem)
    cluster, jobs = problem.fresh_cluster(problem.widest_gang)._replace(kinds=kinds), problem.workload.jobs
    whats = schedule.events["what"].copy()
    waits = int(np.count_nonzero(whats <= WAITS_UNQUEUED))
    on_their_own = waits - int(np.count_nonzero(whats == WAITS))
    trackers = _trackers(len(kinds), shared, min(on_their_own, len(jobs.eligible)))
    limit_groups, account_groups = _limit_groups(cluster)
    nodeset_regions, node_regions = _regions(cluster, problem)
    regions, used = nodeset_regions.max(initial=0) + 1, np.unique(kinds["nodeset"])
    ever_blocked = np.isin(kinds["tenant_line"], schedule.events["subject"][whats == BLOCKS])
    tenant_lines = np.where(ever_blocked & ~kinds["admitted"], kinds["tenant_line"], NONE)
    root_groups = codes(list(zip(kinds["line"].tolist(), tenant_lines.tolist(), strict=True)))
    family, families = _families(cluster)
    blockers = table(Blocker, problem.lines)
    for line in ("line", "tenant_line"):
        blockers["shard"][kinds[line]] = kinds["shard"]
    progress = single(
        Progress,
        now=schedule.start,
        bucket_end=edges[1],
        rest_of_bucket=edges[1] - schedule.start,
        spare_tracker=len(kinds),
        stretch_room=stretch_room,
        lends=problem.policy.sharing.mode in ("borrow", "shares"),
        is_history=problem.policy.recorded,
        cycle_s=problem.policy.blocking.cycle_s if _ranks(problem) else NONE,
        has_claims=not problem.policy.sharing.admission,
        backfills=problem.policy.plans,
        resolution_s=problem.policy.blocking.resolution_s,
    )
    return Attribution(
        cluster=cluster,
        events=schedule.events,
        allocs=schedule.allocs,
        held_with=np.zeros(len(schedule.allocs), np.int64),
        overlaps=problem.overlaps,
        cells=problem.cells,
        node_reaches=_node_reaches(problem),
        ranking=_ranking(problem, schedule, len(trackers)),
        waiters=table(Waiter, len(jobs.eligible), eligible=schedule.eligible),
        trackers=trackers,
        fits=table(
            Fit, len(cluster.shapes), region=nodeset_regions[cluster.shapes["nodeset"]], family=family
        ),
        families=families,
        family_members=np.zeros(len(cluster.shapes), np.int64),
        changed_at=np.full(len(cluster.nodesets), -NEVER),
        blockers=blockers,
        root_groups=table(RootGroup, root_groups.max(initial=0) + 1),
        regions=table(Region, regions),
        index_entries=table(IndexEntry, len(node_regions), region=node_regions),
        kind_groups=root_groups,
        nodeset_regions=nodeset_regions,
        region_nodesets=ragged([used[nodeset_regions[used] == region] for region in range(regions)]),
        limit_groups=limit_groups,
        account_groups=account_groups,
        group_marked=np.full(len(limit_groups) + 1, -NEVER),
        by_shard=new_lists(problem.shards, len(trackers)),
        by_limit_group=new_lists(len(limit_groups) + 1, len(trackers)),
        by_tenant=new_lists(problem.lines, len(trackers)),
        by_shape=new_lists(len(cluster.shapes) + regions, len(trackers)),
        by_root_group=new_lists(len(kinds), len(trackers)),
        region_families=new_lists(regions, len(families)),
        shard_groups=new_lists(problem.shards, len(kinds)),
        stale=new_worklist(len(trackers)),
        dirty_regions=new_worklist(regions),
        dirty_shards=new_worklist(problem.shards),
        demands=np.zeros((len(cluster.nodesets), WAITING), np.int64),
        candidates=new_lists(len(problem.reach_nodes), len(jobs.eligible)),
        clocks=np.zeros((len(trackers), COUNTERS), np.int64),
        seconds=np.zeros((min(waits, len(jobs.eligible)) + 1, COUNTERS), np.int64),
        limit_seconds=np.zeros((len(cluster.limits) * len(RULES), 2), np.int64),
        waits=blank(Wait, waits),
        stretches=blank(Stretch, stretch_room),
        unclaimed=np.zeros(len(cluster.nodesets), np.int64),
        matched=np.zeros((regions, WAITING), np.int64),
        gauges=blank(Gauge, len(GAUGES)),
        bucket_edges=edges,
        timeline=np.zeros((len(edges) - 1, len(GAUGES))),
        progress=progress,
    )
