"""Each kind's waiting jobs, in order: a treap that also knows the least estimate in each subtree."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.lists import insert, remove, set_linked
from whywait_replay.compiled.prefetch import prefetch
from whywait_replay.compiled.records import NONE
from whywait_replay.scheduler.state import Queue, Replay


@compiled
def goes_before(replay: Replay, a: int, b: int) -> bool:
    x, y = replay.jobs[a], replay.jobs[b]
    if x.tier != y.tier or x.key != y.key:
        key_decides = x.key != y.key and (x.tier == y.tier or replay.rules.tiers_second)
        return x.key < y.key if key_decides else x.tier < y.tier
    if x.eligible != y.eligible:
        return x.eligible < y.eligible
    return x.placed < y.placed if x.placed != y.placed else a < b


@compiled
def heap_priority(job: int) -> int:
    """A fixed, well-mixed number, which keeps the tree balanced."""
    mixed = (int(job) * 0x5BD1E995) & 0xFFFFFFFF
    return ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF


@compiled
def _refresh(replay: Replay, j: int) -> bool:
    job = replay.jobs[j]
    was, job.shortest = job.shortest, job.estimate
    if job.left != NONE:
        job.shortest = min(job.shortest, replay.jobs[job.left].shortest)
    if job.right != NONE:
        job.shortest = min(job.shortest, replay.jobs[job.right].shortest)
    return job.shortest != was


@compiled
def _refresh_upwards(replay: Replay, j: int) -> None:
    while replay.rules.plans and j != NONE and _refresh(replay, j):
        j = replay.jobs[j].up


@compiled
def _replace(replay: Replay, queue: Queue, parent: int, old: int, new: int) -> None:
    if parent == NONE:
        queue.root = new
    elif replay.jobs[parent].left == old:
        replay.jobs[parent].left = new
    else:
        replay.jobs[parent].right = new
    if new != NONE:
        replay.jobs[new].up = parent


@compiled
def _rotate_up(replay: Replay, queue: Queue, j: int) -> None:
    job = replay.jobs[j]
    p = job.up
    parent = replay.jobs[p]
    _replace(replay, queue, parent.up, p, j)
    if parent.left == j:
        moved, parent.left, job.right = job.right, job.right, p
    else:
        moved, parent.right, job.left = job.left, job.left, p
    if moved != NONE:
        replay.jobs[moved].up = p
    parent.up, job.shortest = j, parent.shortest
    if replay.rules.plans:  # nothing else reads estimates
        _refresh(replay, p)


@compiled
def _insert_in_order(replay: Replay, shard: int, q: int, before: int, after: int) -> None:
    """Put a queue among its shard's, in order of their first jobs, searching from between these two."""
    queues, links, first = replay.queues, replay.shard_queues.links, replay.queues[q].first
    while before != NONE and goes_before(replay, first, queues[before].first):
        before, after = links[before].before, before
    while after != NONE and goes_before(replay, queues[after].first, first):
        before, after = after, links[after].after
    insert(replay.shard_queues, shard, q, before, after)


@compiled
def _first_changed(replay: Replay, shard: int, q: int) -> None:
    queue, link = replay.queues[q], replay.shard_queues.links[q]
    if queue.root == NONE or replay.rules.keeps_order:
        remove(replay.shard_queues, shard, q)
        if queue.root != NONE:
            _insert_in_order(replay, shard, q, link.before, link.after)


@compiled
def _attach(replay: Replay, queue: Queue, j: int) -> None:
    at = queue.last if goes_before(replay, queue.last, j) else queue.root
    while True:
        parent, to_left = replay.jobs[at], goes_before(replay, j, at)
        below = parent.left if to_left else parent.right
        if below == NONE:
            break
        at = below
    replay.jobs[j].up = at
    if to_left:
        parent.left = j
        queue.first = j if at == queue.first else queue.first
    else:
        parent.right = j
        queue.last = j if at == queue.last else queue.last


@compiled
def enqueue(replay: Replay, j: int) -> None:
    job = replay.jobs[j]
    q, shard = replay.queues[job.kind].used, replay.cluster.kinds[job.kind].shard
    queue = replay.queues[q]
    job.left, job.right, job.up, job.shortest = NONE, NONE, NONE, job.estimate
    queue.holders += job.placed > 0
    if queue.root == NONE:
        queue.root, queue.first, queue.last = j, j, j
        if replay.rules.keeps_order:
            _insert_in_order(replay, shard, q, replay.shard_queues.last[shard], NONE)
        else:
            set_linked(replay.shard_queues, shard, q, True)
        return
    _attach(replay, queue, j)
    _refresh_upwards(replay, job.up)
    while job.up != NONE and heap_priority(j) > heap_priority(job.up):
        _rotate_up(replay, queue, j)
    if queue.first == j:
        _first_changed(replay, shard, q)


@compiled
def next_shorter(replay: Replay, j: int, than: int) -> int:
    """The first job after `j` in its queue whose estimate is less than `than`, or NONE."""
    jobs = replay.jobs
    while jobs[j].right == NONE or jobs[jobs[j].right].shortest >= than:
        while jobs[j].up != NONE and jobs[jobs[j].up].right == j:
            j = jobs[j].up
        j = jobs[j].up
        if j == NONE or jobs[j].estimate < than:
            return j
    j = jobs[j].right
    while True:
        if jobs[j].left != NONE and jobs[jobs[j].left].shortest < than:
            j = jobs[j].left
        elif jobs[j].estimate < than:
            return j
        else:
            j = jobs[j].right


@compiled
def dequeue(replay: Replay, j: int) -> None:
    jobs, job = replay.jobs, replay.jobs[j]
    q = replay.queues[job.kind].used
    queue = replay.queues[q]
    queue.holders -= job.placed > 0
    while job.left != NONE and job.right != NONE:
        _rotate_up(
            replay, queue, job.left if heap_priority(job.left) > heap_priority(job.right) else job.right
        )
    child = job.left if job.left != NONE else job.right
    _replace(replay, queue, job.up, j, child)
    _refresh_upwards(replay, job.up)
    if queue.first == j:
        queue.first = job.up if child == NONE else child
        while child != NONE and jobs[queue.first].left != NONE:
            queue.first = jobs[queue.first].left
        if queue.first != NONE:  # in a long queue, the jobs next in line left the cache long ago
            first = jobs[queue.first]
            prefetch(first)
            prefetch(replay.outcomes[queue.first])
            prefetch(jobs[max(0, first.up if first.right == NONE else first.right)])
        _first_changed(replay, replay.cluster.kinds[job.kind].shard, q)
    if queue.last == j:
        queue.last = job.up if child == NONE else child
        while child != NONE and jobs[queue.last].right != NONE:
            queue.last = jobs[queue.last].right
