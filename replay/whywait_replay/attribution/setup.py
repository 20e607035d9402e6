"""The state with which attribution begins."""

import numpy as np

from whywait_replay.attribution.state import (
    COUNTERS,
    FLOWS,
    WAITING,
    Band,
    Flow,
    Front,
    Mark,
    Pass,
    Progress,
    Region,
    Stretch,
    Verdict,
    Wait,
    Waiter,
    Watch,
)
from whywait_replay.cluster.state import Cluster, Kind
from whywait_replay.compiled.chains import new_chains
from whywait_replay.compiled.records import NEVER, NONE, Ints, Table, blank, single, table
from whywait_replay.problem.build import Problem
from whywait_replay.problem.scopes import codes, components, ragged
from whywait_replay.schedule import BLOCKS, WAITS, WAITS_ASIDE, Schedule


def _with_shared_kinds(kinds: Table[Kind]) -> tuple[Table[Kind], Ints]:
    """Add a pair of kinds without limits for each shape that several have, and say which is each kind's."""
    simple = np.flatnonzero(kinds["last_shape"] - kinds["first_shape"] == 1)
    _, first, number, count = np.unique(
        kinds["first_shape"][simple], return_index=True, return_inverse=True, return_counts=True
    )
    shared = np.full(len(kinds), NONE)
    shared[simple] = np.where(count > 1, len(kinds) + 2 * (np.cumsum(count > 1) - 1), NONE)[number]
    more = kinds[np.append(np.arange(len(kinds)), np.repeat(simple[first[count > 1]], 2))]
    more["admitted"][len(kinds) :] = True
    return more, shared


def _watches(kinds: int, shared: Ints, holders: int) -> Table[Watch]:
    rows = np.arange(kinds + holders)
    watches = table(Watch, len(rows), kind=np.minimum(rows, kinds - 1), next_spare=rows + 1)
    watches["shared"][: len(shared)] = shared
    watches["guaranteed"][len(shared) + 1 : kinds : 2] = True
    return watches


def _families(cluster: Cluster) -> tuple[Ints, Ints]:
    """Each limit's family and each account's, after one for jobs that have no account."""
    limits = cluster.account_limits.tolist()
    links = [(i, parent) for i, parent in enumerate(cluster.limits["parent"].tolist()) if parent != NONE]
    for first, last in zip(
        cluster.accounts["first"].tolist(), cluster.accounts["last"].tolist(), strict=True
    ):
        links += [(limits[first], limit) for limit in limits[first:last]]
    families = components(len(cluster.limits), links)
    return families, np.append(len(families), families[cluster.account_limits[cluster.accounts["first"]]])


def _regions(cluster: Cluster, problem: Problem) -> tuple[Ints, Ints]:
    """The region of each scope that jobs use, and of each node. One that no job uses is in the first."""
    overlaps = problem.overlaps
    scopes = len(overlaps.first) - 1
    links = zip(
        np.repeat(np.arange(scopes), np.diff(overlaps.first)).tolist(), overlaps.items.tolist(), strict=True
    )
    has_twins = (cluster.nodes["twin"] != np.arange(len(cluster.nodes))).any()
    of_scope = np.zeros(scopes, np.int64) if has_twins else components(scopes, list(links))
    of_node = np.zeros(len(cluster.nodes), np.int64)
    for region, mask in zip(of_scope, problem.scope_nodes, strict=False):
        of_node[mask] = region
    return of_scope, of_node


def new_pass(problem: Problem, schedule: Schedule, edges: Ints, stretch_room: int) -> Pass:
    kinds, shared = _with_shared_kinds(problem.cluster.kinds)
    cluster, jobs = problem.fresh_cluster(problem.widest_gang)._replace(kinds=kinds), problem.workload.jobs
    whats = schedule.events["what"].copy()
    waits = int(np.count_nonzero(whats <= WAITS_ASIDE))
    set_aside = waits - int(np.count_nonzero(whats == WAITS))
    watches = _watches(len(kinds), shared, min(set_aside, len(jobs.eligible)))
    limit_families, account_families = _families(cluster)
    scope_regions, node_regions = _regions(cluster, problem)
    regions, used = scope_regions.max(initial=0) + 1, np.unique(kinds["scope"])
    ever_blocked = np.isin(kinds["tenant_line"], schedule.events["subject"][whats == BLOCKS])
    tenant_lines = np.where(ever_blocked & ~kinds["admitted"], kinds["tenant_line"], NONE)
    bands = codes(list(zip(kinds["line"].tolist(), tenant_lines.tolist(), strict=True)))
    fronts = table(Front, problem.lines)
    for line in ("line", "tenant_line"):
        fronts["lane"][kinds[line]] = kinds["lane"]
    progress = single(
        Progress,
        now=schedule.start,
        bucket_end=edges[1],
        rest_of_bucket=edges[1] - schedule.start,
        spare_watch=len(kinds),
        stretch_room=stretch_room,
        lends=problem.policy.sharing.mode in ("borrow", "shares"),
    )
    return Pass(
        cluster=cluster,
        events=schedule.events,
        pieces=schedule.pieces,
        held_with=np.zeros(len(schedule.pieces), np.int64),
        overlaps=problem.overlaps,
        cells=problem.cells,
        waiters=table(Waiter, len(jobs.eligible), eligible=jobs.eligible),
        watches=watches,
        verdicts=table(Verdict, len(cluster.shapes), region=scope_regions[cluster.shapes["scope"]]),
        fronts=fronts,
        bands=table(Band, bands.max(initial=0) + 1),
        regions=table(Region, regions),
        marks=table(Mark, len(node_regions), region=node_regions),
        kind_bands=bands,
        scope_regions=scope_regions,
        region_scopes=ragged([used[scope_regions[used] == region] for region in range(regions)]),
        limit_families=limit_families,
        account_families=account_families,
        family_marked=np.full(len(limit_families) + 1, -NEVER),
        by_lane=new_chains(problem.lanes, len(watches)),
        by_family=new_chains(len(limit_families) + 1, len(watches)),
        by_tenant=new_chains(problem.lines, len(watches)),
        by_shape=new_chains(len(cluster.shapes) + regions, len(watches)),
        by_band=new_chains(len(kinds), len(watches)),
        region_shapes=new_chains(regions, len(cluster.shapes)),
        lane_bands=new_chains(problem.lanes, len(kinds)),
        stale=np.zeros(len(watches), np.int64),
        dirty_regions=np.zeros(regions, np.int64),
        dirty=np.zeros(problem.lanes, np.int64),
        dirty_lanes=np.zeros(problem.lanes, np.int64),
        demands=np.zeros((len(cluster.scopes), WAITING), np.int64),
        in_line=np.full((len(cluster.scopes), 2), NONE),
        clocks=np.zeros((len(watches), COUNTERS), np.int64),
        seconds=np.zeros((min(waits, len(jobs.eligible)) + 1, COUNTERS), np.int64),
        waits=blank(Wait, waits),
        stretches=blank(Stretch, stretch_room),
        unclaimed=np.zeros(len(cluster.scopes), np.int64),
        matched=np.zeros((regions, WAITING), np.int64),
        flows=blank(Flow, len(FLOWS)),
        bucket_edges=edges,
        timeline=np.zeros((len(edges) - 1, len(FLOWS))),
        progress=progress,
    )
