"""Finding a node for one worker, through the index of free GPUs."""

import math

from whywait_replay.cluster.devices import device_for
from whywait_replay.cluster.nodes import free_gpus
from whywait_replay.cluster.scores import BEST_FIT, CONSECUTIVE, CONSOLIDATE, FIRST_FIT, SPREAD, scored_cost
from whywait_replay.cluster.state import TOP_LEVEL, Cluster, Group, Node
from whywait_replay.compiled.bits import WORD, highest_bit, lowest_bit
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, NEVER, NONE, PLENTY


@compiled
def _is_open(cluster: Cluster, node: Node) -> bool:
    search = cluster.search
    if node.mark == search.mark:
        return not search.apart
    return not (search.exclusive and node.allocs > 0)


@compiled
def has_room(cluster: Cluster, node: Node) -> bool:
    search = cluster.search
    if not search.ignores_cpus and (
        search.cpus > max(0, node.free_cpus) or search.memory > max(0, node.free_memory)
    ):
        return False
    if not _is_open(cluster, node):
        return False
    if search.gpus % GPU:
        return device_for(cluster, node) != NONE
    return max(0, node.whole) * GPU >= search.gpus


@compiled
def _searched(cluster: Cluster, word: int) -> int:
    search, masks = cluster.search, cluster.masks
    nodes = cluster.members[search.nodeset, word]
    if search.domain != NONE:
        nodes &= cluster.members[search.domain, word]
    if search.restricted:
        nodes &= masks[search.mask, word] & masks[search.open, word] & masks[search.confined, word]
    return nodes


@compiled
def _candidates(cluster: Cluster, level: int, word: int) -> int:
    nodes = cluster.at_level[level, word] & _searched(cluster, word)
    return nodes & cluster.sharing[word] if level == 0 and cluster.search.gpus > 0 else nodes


@compiled
def _cost(cluster: Cluster, n: int, rule: int) -> float:
    if rule in (CONSOLIDATE, BEST_FIT):
        return float(free_gpus(cluster.nodes[n]))
    if rule == SPREAD:
        return -float(cluster.nodes[n].whole)
    return 0.0 if rule == FIRST_FIT else scored_cost(cluster, n, rule)


@compiled
def _cost_of_level(cluster: Cluster, n: int, rule: int) -> float:
    """Where nodes differ only in free GPUs, each score is worked out once."""
    search, node = cluster.search, cluster.nodes[n]
    row = cluster.nodesets[search.nodeset].first_score + node.whole * (node.gpus + 1) + search.gpus // GPU
    score = cluster.scores[row]
    if not score.known:
        score.known, score.cost = True, _cost(cluster, n, rule)
    return score.cost


@compiled
def _least_cost(level: int, wanted: int, rule: int) -> float:
    """No node of this level costs less, so one that costs this much ends the search of the level."""
    if rule in (CONSOLIDATE, BEST_FIT):
        return float(max(level * GPU, wanted))
    if rule == SPREAD and level < TOP_LEVEL:
        return -float(level)
    return 0.0 if rule == FIRST_FIT else -math.inf


@compiled
def _best_at_level(cluster: Cluster, level: int, rule: int) -> tuple[int, float]:
    search = cluster.search
    span = cluster.nodesets[search.nodeset if search.domain == NONE else search.domain]
    best, lowest = NONE, math.inf
    for word in range(span.first_word, span.last_word):
        nodes = _candidates(cluster, level, word)
        while nodes:
            n = word * WORD + lowest_bit(nodes)
            nodes &= nodes - 1
            cannot_win = rule <= BEST_FIT and free_gpus(cluster.nodes[n]) >= lowest
            if not cannot_win and has_room(cluster, cluster.nodes[n]):
                if rule > SPREAD and cluster.nodesets[search.nodeset].first_score != NONE:
                    return n, _cost_of_level(cluster, n, rule)
                cost = _cost(cluster, n, rule)
                if cost <= _least_cost(level, search.gpus, rule):
                    return n, cost
                if cost < lowest:
                    best, lowest = n, cost
    return best, lowest


@compiled
def _in_best_run(cluster: Cluster, levels: int) -> int:
    """As Slurm's cons_tres. Of the lightest runs of neighbours with room, take the one with fewest free CPUs
    that holds the job, or else the one with most. Of that, the fullest node for one worker, else the first.
    """
    search, span = cluster.search, cluster.nodesets[cluster.search.nodeset]
    best, lowest, chosen, last, nodes, cpus = NONE, (NEVER, 0, 0), NONE, NONE, 0, 0
    for word in range(span.first_word, span.last_word + 1):
        bits, left = (
            int(word == span.last_word),
            levels if word < span.last_word else 0,
        )  # a bit ends the last run
        while left:
            bits, left = bits | _candidates(cluster, lowest_bit(left), word), left & (left - 1)
        while bits:
            n, bits = word * WORD + lowest_bit(bits) if word < span.last_word else NONE, bits & (bits - 1)
            if n != NONE and not has_room(cluster, cluster.nodes[n]):
                continue
            if nodes and (n != last + 1 or cluster.nodes[n].weight != cluster.nodes[last].weight):
                too_few = int(nodes < search.workers)
                cost = cluster.nodes[last].weight, too_few, -cpus if too_few else cpus
                if cost < lowest:
                    best, lowest = chosen, cost
                nodes, cpus = 0, 0
            if n != NONE:
                if nodes == 0 or (search.workers == 1 and _spare(cluster, n) < _spare(cluster, chosen)):
                    chosen = n
                last, nodes, cpus = n, nodes + 1, cpus + _spare(cluster, n)
    return best


@compiled
def _spare(cluster: Cluster, n: int) -> int:
    """Its free CPUs. GPUs stand in for them where the node list does not state them."""
    node = cluster.nodes[n]
    return node.free_cpus if node.cpus < PLENTY else free_gpus(node)


@compiled
def choose_node(cluster: Cluster, rule: int) -> int:
    """The node that the rule prefers for the searched worker, or NONE. Ties go to the first listed."""
    nodeset = cluster.nodesets[cluster.search.nodeset]
    levels = nodeset.levels & -(1 << min(cluster.search.gpus // GPU, TOP_LEVEL))
    if rule == CONSECUTIVE:
        return _in_best_run(cluster, levels)
    best, lowest = NONE, math.inf
    while levels:
        level = highest_bit(levels) if rule == SPREAD else lowest_bit(levels)
        levels ^= 1 << level
        if _least_cost(level, 0, rule) > lowest:
            break
        n, cost = _best_at_level(cluster, level, rule)
        if cost < lowest or (cost == lowest and NONE < n < best):
            best, lowest = n, cost
    return best


@compiled
def tightest_node(cluster: Cluster, nodeset: int, least: int) -> int:
    """The first node of the lowest level from `least` up. There must be one."""
    level = least + lowest_bit(cluster.nodesets[nodeset].levels >> least)
    word = cluster.nodesets[nodeset].first_word
    while cluster.at_level[level, word] & cluster.members[nodeset, word] == 0:
        word += 1
    return word * WORD + lowest_bit(cluster.at_level[level, word] & cluster.members[nodeset, word])


@compiled
def count_nodes(cluster: Cluster, enough: int) -> int:
    """How many nodes could each take the searched worker, up to `enough`. The emptiest are the likeliest."""
    nodeset, found = cluster.nodesets[cluster.search.nodeset], 0
    levels = nodeset.levels & -(1 << min(cluster.search.gpus // GPU, TOP_LEVEL))
    while levels:
        level = highest_bit(levels)
        levels ^= 1 << level
        for word in range(nodeset.first_word, nodeset.last_word):
            nodes = _candidates(cluster, level, word)
            while nodes:
                found += has_room(cluster, cluster.nodes[word * WORD + lowest_bit(nodes)])
                if found == enough:
                    return found
                nodes &= nodes - 1
    return found


@compiled
def gpus_on_offer(cluster: Cluster, node: Node, group: Group) -> int:
    """How many of a divisible group's GPUs a node can take, with the CPUs and memory that go with them."""
    gpus = node.whole
    if not cluster.search.ignores_cpus:
        wanted = group.gpus // GPU
        if group.cpus > max(0, node.free_cpus):
            gpus = min(gpus, node.free_cpus * wanted // group.cpus)
        if group.memory > max(0, node.free_memory):
            gpus = min(gpus, node.free_memory * wanted // group.memory)
    return gpus


@compiled
def largest_offer(cluster: Cluster, group: Group, empty_only: bool) -> int:
    """The node with most free GPUs that can take some of a divisible group, or all its GPUs' worth."""
    search = cluster.search
    span = cluster.nodesets[search.nodeset if search.domain == NONE else search.domain]
    levels = cluster.nodesets[search.nodeset].levels & ~1
    best, most = NONE, 0
    while levels and best == NONE:
        level = highest_bit(levels)
        levels ^= 1 << level
        for word in range(span.first_word, span.last_word):
            nodes = _candidates(cluster, level, word)
            while nodes:
                n = word * WORD + lowest_bit(nodes)
                nodes &= nodes - 1
                node = cluster.nodes[n]
                least = node.size if empty_only else 1
                if (
                    node.whole > most
                    and gpus_on_offer(cluster, node, group) >= least
                    and _is_open(cluster, node)
                ):
                    if level < TOP_LEVEL:
                        return n
                    best, most = n, node.whole
    return best
