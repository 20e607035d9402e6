"""Placing a whole gang: its allocations are pushed on `cluster.allocs` and put on their nodes."""

from whywait_replay.cluster.devices import device_for, mig_run
from whywait_replay.cluster.masks import free_for, is_restricted, open_mask
from whywait_replay.cluster.nodes import occupy
from whywait_replay.cluster.scores import (
    BEST_FIT,
    CONSOLIDATE,
    LEAST_FRAGMENTATION,
    SPREAD,
    least_fragmenting,
)
from whywait_replay.cluster.search import (
    choose_node,
    count_nodes,
    gpus_on_offer,
    largest_offer,
    tightest_node,
)
from whywait_replay.cluster.state import ANY_DOMAIN, EVERY, TOP_LEVEL, Alloc, Cluster, Group, Shape
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NONE, OutOfRoomError


@compiled
def new_alloc(cluster: Cluster, node: int, gpus: int, cpus: int, memory: int) -> Alloc:
    if cluster.counts.allocs == len(cluster.allocs):
        raise OutOfRoomError
    alloc = cluster.allocs[cluster.counts.allocs]
    cluster.counts.allocs += 1
    alloc.node, alloc.gpus, alloc.cpus, alloc.memory = node, gpus, cpus, memory
    alloc.gpu_type = NONE if node == NONE else cluster.nodes[node].gpu_type
    alloc.device, alloc.slots, alloc.account = NONE, 0, NONE
    alloc.exclusive, alloc.counts_job, alloc.inferred = False, False, False
    return alloc


@compiled
def quota_alloc(cluster: Cluster, shape: Shape) -> Alloc:
    """An allocation on no node, which holds the shape's quota."""
    alloc = new_alloc(cluster, NONE, shape.gpus, shape.cpus, shape.memory)
    alloc.gpu_type = shape.gpu_type
    return alloc


@compiled
def undo(cluster: Cluster, mark: int) -> None:
    """Take back every allocation placed since there were `mark` of them."""
    while cluster.counts.allocs > mark:
        cluster.counts.allocs -= 1
        occupy(cluster, cluster.allocs[cluster.counts.allocs], -1)


@compiled
def _put(cluster: Cluster, n: int) -> None:
    search, node = cluster.search, cluster.nodes[n]
    alloc = new_alloc(cluster, n, search.gpus, search.cpus, search.memory)
    if search.gpus % GPU:
        by_fragments = search.rule == LEAST_FRAGMENTATION
        alloc.device = least_fragmenting(cluster, n)[1] if by_fragments else device_for(cluster, node)
        alloc.slots = mig_run(cluster.devices[alloc.device].slots, search.mig_slots, search.mig_starts)
    node.mark, node.affinity = search.mark, node.affinity if node.allocs else search.gpus
    occupy(cluster, alloc, 1)


@compiled
def search_for(cluster: Cluster, group: Group) -> None:
    search = cluster.search
    search.gpus, search.cpus, search.memory = group.gpus, group.cpus, group.memory
    search.workers = 1
    search.nodeset, search.mig_slots, search.mig_starts = group.nodeset, group.mig_slots, group.mig_starts


@compiled
def _search_for_part(cluster: Cluster, group: Group, gpus: int) -> None:
    """CPUs and memory split as the GPUs do, rounded down."""
    search, wanted = cluster.search, group.gpus // GPU
    search.gpus = gpus * GPU
    search.cpus, search.memory = group.cpus * gpus // wanted, group.memory * gpus // wanted


@compiled
def place_worker(cluster: Cluster, rule: int) -> bool:
    n = choose_node(cluster, rule)
    if n != NONE:
        _put(cluster, n)
    return n != NONE


@compiled
def _place_divided(cluster: Cluster, group: Group, loose: bool) -> bool:
    """Whole empty nodes, largest first, and the rest on one node; or, if loose, whatever is free."""
    left = group.gpus // GPU
    while left:
        n = largest_offer(cluster, group, not loose)
        gpus = 0 if n == NONE else gpus_on_offer(cluster, cluster.nodes[n], group)
        if n == NONE or (gpus > left and not loose):
            _search_for_part(cluster, group, left)
            return place_worker(
                cluster, SPREAD if cluster.search.rule == CONSOLIDATE else cluster.search.rule
            )
        _search_for_part(cluster, group, min(gpus, left))
        _put(cluster, n)
        left -= min(gpus, left)
    return True


@compiled
def _place_group(cluster: Cluster, group: Group, loose: bool) -> bool:
    search_for(cluster, group)
    if group.divisible and group.gpus > group.largest:
        return _place_divided(cluster, group, loose)
    for worker in range(group.workers):
        cluster.search.workers = group.workers - worker
        if not place_worker(cluster, cluster.search.rule):
            return loose and group.divisible and _place_divided(cluster, group, loose)
    return True


@compiled
def begin_search(cluster: Cluster, shape: Shape, rule: int, domain: int) -> None:
    search = cluster.search
    search.rule, search.domain, search.exclusive, search.apart = rule, domain, shape.exclusive, shape.apart
    search.mask, search.open = shape.mask, open_mask(cluster, shape)
    search.restricted = is_restricted(cluster, shape) or search.confined != EVERY
    search.mark += 1


@compiled
def make_exclusive(cluster: Cluster, mark: int) -> None:
    """Keep other jobs off the nodes of the allocations placed since `mark`."""
    for a in range(mark, cluster.counts.allocs):
        occupy(cluster, cluster.allocs[a], -1)
        cluster.allocs[a].exclusive = True
        occupy(cluster, cluster.allocs[a], 1)


@compiled
def place_within(cluster: Cluster, shape: Shape, rule: int, domain: int) -> bool:
    mark = cluster.counts.allocs
    begin_search(cluster, shape, rule, domain)
    for g in range(shape.first_group, shape.last_group):
        if not _place_group(cluster, cluster.groups[g], shape.loose):
            undo(cluster, mark)
            return False
    if shape.exclusive:
        make_exclusive(cluster, mark)
    return True


@compiled
def _next_domain(cluster: Cluster, level: int, gpus: int, after: int) -> int:
    """Domains with enough free GPUs, tightest first: the one that follows `after`, or NONE."""
    best = NONE
    floor = gpus if after == NONE else cluster.nodesets[after].free_gpus
    for d in range(cluster.domains[level], cluster.domains[level + 1]):
        free = cluster.nodesets[d].free_gpus
        follows = free > floor or (free == floor and d > after)
        if follows and (best == NONE or free < cluster.nodesets[best].free_gpus):
            best = d
    return best


@compiled
def enough_free(cluster: Cluster, shape: Shape) -> bool:
    """Whether the nodes that it may use have enough free in total: GPUs, or CPUs for a job without."""
    totals, wanted = cluster.nodesets[shape.nodeset], shape.gpus or max(1, shape.cpus)
    if (totals.free_gpus if shape.gpus else totals.free_cpus) < wanted:
        return False
    for g in range(shape.first_group, shape.last_group if shape.workers > 1 else 0):
        group = cluster.groups[g]
        if free_for(cluster, shape, group.nodeset, group.workers * group.gpus) < group.workers * group.gpus:
            return False
    return free_for(cluster, shape, shape.nodeset, wanted) >= wanted


@compiled
def _fits_by_count(cluster: Cluster, shape: Shape) -> bool:
    nodeset = cluster.nodesets[shape.nodeset]
    if shape.loose:
        return nodeset.free_whole * GPU >= shape.gpus
    if shape.empty_nodes == 0:
        return nodeset.levels >> shape.level != 0
    size = nodeset.largest // GPU
    spare = cluster.level_counts[shape.nodeset, size] - shape.empty_nodes
    has_rest = shape.level == 0 or (nodeset.levels & ~(1 << size)) >> shape.level != 0
    return spare > 0 or (spare == 0 and has_rest)


@compiled
def may_fit(cluster: Cluster, shape: Shape) -> bool:
    """A quick test: False is certain, and so is True for a countable shape."""
    if shape.countable:
        return _fits_by_count(cluster, shape)
    return shape.gpus == 0 or enough_free(cluster, shape)


@compiled
def place_by_count(cluster: Cluster, shape: Shape, rule: int) -> bool:
    """A short cut for the commonest job: whole GPUs on the fullest node. False leaves the question open."""
    if rule > BEST_FIT or not shape.countable or shape.empty_nodes or shape.loose or shape.seeks_domain:
        return False
    if cluster.search.confined != EVERY:
        return False
    if cluster.nodesets[shape.nodeset].levels >> shape.level == 0:
        return False
    n = tightest_node(cluster, shape.nodeset, shape.level)
    if cluster.nodes[n].shared_free or cluster.nodes[n].level == TOP_LEVEL:
        return False
    occupy(cluster, new_alloc(cluster, n, shape.gpus, shape.cpus, shape.memory), 1)
    return True


@compiled
def place(cluster: Cluster, shape: Shape, rule: int, widest: int) -> bool:
    """Place every worker or none, in the closest domain that holds them, up to `widest`."""
    if not may_fit(cluster, shape):
        return False
    level, domain = 0 if shape.seeks_domain else ANY_DOMAIN, NONE
    while level <= widest:
        domain = NONE if level == ANY_DOMAIN else _next_domain(cluster, level, shape.gpus, domain)
        if (domain != NONE or level == ANY_DOMAIN) and place_within(cluster, shape, rule, domain):
            return True
        level += domain == NONE
    return False


@compiled
def spare_nodes(cluster: Cluster, shape: Shape, widest: int, enough: int) -> int:
    """NONE if the shape does not fit; else how many nodes, up to `enough`, it could surely do without."""
    if shape.countable:
        return 0 if _fits_by_count(cluster, shape) else NONE
    group = cluster.groups[shape.first_group]
    whole_workers = not shape.loose and group.gpus <= group.largest
    if group.workers == shape.workers and whole_workers and widest == ANY_DOMAIN:
        begin_search(cluster, shape, CONSOLIDATE, NONE)
        search_for(cluster, group)
        spare = count_nodes(cluster, shape.workers + enough) - shape.workers
        if spare >= 0 or shape.apart or shape.workers == 1:
            return max(NONE, spare)
    mark = cluster.counts.allocs
    placed = place(cluster, shape, CONSOLIDATE, widest)
    undo(cluster, mark)
    return 0 if placed else NONE
