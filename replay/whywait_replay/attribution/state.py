"""The records of attribution."""

from typing import NamedTuple

from whywait_replay.cluster.state import Alloc, Cluster
from whywait_replay.compiled.heap import Heap
from whywait_replay.compiled.lists import Lists
from whywait_replay.compiled.records import NEVER, NONE, Code, Floats, Index, Ints, Table
from whywait_replay.compiled.worklist import Worklist
from whywait_replay.priority.state import Consumer, PriorityRules
from whywait_replay.priority.terms import TERMS
from whywait_replay.problem.nodesets import Ragged
from whywait_replay.schedule import Event

CAUSES = ("fair_share", "capacity", "fragmentation", "ordering")
FAIR_SHARE, CAPACITY, FRAGMENTATION, ORDERING = range(len(CAUSES))

# A job's seconds are counted in these columns: causes, root causes, then details.
DETAILS = (
    "fair_share_gpus_free",
    "fair_share_pool_full",
    "capacity_lent",
    "fragmentation_scattered",
    "fragmentation_within_gpus",
    "fragmentation_cpu_memory",
    "fragmentation_topology",
    "capacity_reserved",
    "capacity_downtime",
    "ordering_behind",
    "ordering_cycle",
    "ordering_check",
    "ordering_binding",
    "fair_share_stopped",
    "fragmentation_no_node",
    "over_quota",
)
ROOT, FIRST_DETAIL, COUNTERS = len(CAUSES), 2 * len(CAUSES), 2 * len(CAUSES) + len(DETAILS)
GPUS_FREE, POOL_FULL, LENT, SCATTERED, WITHIN_GPUS, CPU_MEMORY, TOPOLOGY = range(
    FIRST_DETAIL, FIRST_DETAIL + 7
)
RESERVED, DOWNTIME, BEHIND, CYCLE, CHECK, BINDING, STOPPED, NO_NODE, OVER_QUOTA = range(
    TOPOLOGY + 1, COUNTERS
)
# What put one job ahead of another.
FACTORS = (*TERMS, "fair_share", "age", "tier", "arrival")
BY_FAIR_SHARE, BY_AGE, BY_TIER, BY_ARRIVAL = range(len(TERMS), len(FACTORS))

# The timeline's columns. A free GPU goes to the first of the seven demands that wants it.
GAUGES = (
    *("ordering", "unexplained", "cpu_memory", "scattered", "quota", "reserved", "too_few"),
    *("waiting", *(f"waiting_{cause}" for cause in CAUSES), "waiting_unexplained"),
    *("in_service", "allocated", "out_of_service", "draining", "over_inventory"),
    "wanted",  # free GPUs that waiting jobs would fill if they could use any node
)
HELD_BY_ORDER, UNEXPLAINED, NO_CPU_BESIDE, STRANDED, HELD_BY_QUOTA, KEPT, TOO_FEW, WAITING, WAITING_JOBS = (
    range(9)
)
IN_SERVICE, ALLOCATED, OUT_OF_SERVICE, DRAINING, OVER_INVENTORY, WANTED = range(
    WAITING_JOBS + len(CAUSES) + 1, len(GAUGES)
)


class Stretch:
    """A time during which a kind's cause, and the evidence for it, stay the same."""

    kind: Index
    follows: Index  # a shared tracker whose stretches stand for this one, or NONE
    start: int
    end: int
    cause: Code
    root: Code
    counters: Index  # a bit for each column that it counts towards
    limit: Index
    rule: Code
    line: Index
    blocker: Index
    factor: Code
    reach: Index
    free_gpus: int
    limit_size: float
    limit_used: float


class Tracker:
    """Tracks why a kind's jobs wait. A job that holds nodes, or is out of the queue, has one of its own.

    Kinds of one shape that no limit and no tenant's line holds back all have the same cause. Their trackers
    then follow one shared tracker, and only that leader is classified.
    """

    kind: Index
    leader: Index = NONE  # the tracker that is classified for it: itself, or a shared one
    shared: Index = NONE  # the shared tracker that it may follow; guaranteed kinds follow the next one
    followers: Index  # itself included
    follower_jobs: Index
    guaranteed: bool
    needs_root: bool  # its jobs could start, so it is listed in its root group
    job: Index = NONE  # set if it tracks a single job
    unqueued: bool  # it stands in no line
    stated: Code  # the reason that history gives for its job
    jobs: Index
    next_spare: Index
    # As last classified.
    cause: Code
    counters: Index
    limit: Index = NONE
    rule: Code
    held_gpus: int
    # As last ranked.
    priority: float
    able_since: int = NEVER  # from when it could start, and stood behind nobody
    reason: Code = NONE  # for not starting: BEHIND or CYCLE
    blocker: Index = NONE  # a job
    factor: Code = NONE
    # What its clocks run for, and what it adds to the timeline.
    counting: Index
    counted_to: int
    counted_limit: Index
    counted_rule: Code
    counted_line: Index
    counted_blocker: Index
    counted_factor: Code
    root: Code
    demand: Code
    counted_gpus: int  # that it held
    stretch: Index = NONE  # the open one, if it is being recorded


class RootGroup:
    """Kinds that stand in the same lines, and so share a root cause while they could start."""

    root: Code = ORDERING
    line: Index = NONE


class Waiter:
    eligible: int
    row: Index  # of `seconds`; 0 until it first waits
    tracker: Index = NONE
    wait: Index  # its open row of `waits`
    held: Index = NONE  # allocations, linked through `Attribution.held_with`
    listed: Index = NONE  # the reach among whose `candidates` it is
    overtaken_at: int = NEVER
    overtaken: int


class Wait:
    job: Index
    kind: Index
    start: int
    end: int


class Blocker:
    """The job that holds back a line."""

    job: Index = NONE
    rank: float
    shard: Index


class Region:
    """Nodes that are in no node set with any node outside."""

    trackers: Index
    allocations: int  # so many nodes may have lost room so far
    unindexed: Index = NONE  # the first of its nodes whose entry in the index is out of date


class IndexEntry:
    region: Index
    unindexed: bool
    next: Index


class Gauge:
    level: int
    area: float  # in this bucket, if nothing more changes


class Fit:
    """Whether a shape fits."""

    region: Index
    checked: int = NONE
    fits_until: int = NONE  # it will while its region's `allocations` have not passed this
    detail: Code
    family: Index
    watched: bool  # it has trackers, which are told when its room changes
    room: Code  # if so


class Family:
    """Shapes of one worker that differ only in memory. Any other shape is a family by itself."""

    nodeset: Index
    first: Index  # a range of `family_members`: those that are watched, in order of memory
    end: Index
    has_new: bool


class Progress:
    now: int
    bucket: int
    bucket_end: int
    rest_of_bucket: float
    waiters: int  # jobs that have waited so far
    waits: int
    stretches: int
    stretch_room: int  # a shared tracker's stretch takes room for each of its followers
    epoch: int
    held_is_free: bool  # a waiting job's allocations are off their nodes for the moment
    has_blockers: bool
    recorded_until: int = NEVER  # when the table of stretches filled up
    spare_tracker: Index
    lends: bool
    is_history: bool
    cycle_s: int  # NONE: priorities are not followed
    backfills: bool
    has_claims: bool  # a waiting job keeps later ones off the nodes that it wants
    resolution_s: int
    rank_again: int = NEVER


class Ranking(NamedTuple):
    """For following a site's priorities. All are empty otherwise."""

    rules: PriorityRules
    consumers: Table[Consumer]
    sorter: Heap
    kind_consumers: Ints
    billing_rates: Floats  # [kind]
    terms: Floats  # [kind, term]
    kinds: Ints  # [job]
    tiers: Floats  # [job]
    time_limits: Ints  # [job]
    queued: Lists  # each tracker's jobs, the longest waiting first
    ends: Heap  # allocations, by when their time limit ends
    claiming: Worklist  # groups in which some kind waits for nodes
    first_claimant: Ints  # [group]: a tracker
    groups: Ints  # [kind]: those of one group may use the same nodes at every moment


class Attribution(NamedTuple):
    cluster: Cluster
    events: Table[Event]
    allocs: Table[Alloc]
    held_with: Ints
    overlaps: Ragged
    cells: Ragged
    node_reaches: Ragged
    ranking: Ranking
    waiters: Table[Waiter]
    trackers: Table[Tracker]
    fits: Table[Fit]
    families: Table[Family]
    family_members: Ints
    changed_at: Ints  # [node set]: when a node of it last changed, if anyone was waiting for its region
    blockers: Table[Blocker]
    root_groups: Table[RootGroup]
    regions: Table[Region]
    index_entries: Table[IndexEntry]  # [node]
    kind_groups: Ints
    nodeset_regions: Ints
    region_nodesets: Ragged
    limit_groups: Ints  # limits that one job's start can change together
    account_groups: Ints  # [1 + account]
    group_marked: Ints
    by_shard: Lists  # of trackers
    by_limit_group: Lists
    by_tenant: Lists
    by_shape: Lists
    by_root_group: Lists
    region_families: Lists  # of those with watched shapes
    shard_groups: Lists
    stale: Worklist  # trackers to classify again
    dirty_regions: Worklist  # whose free GPUs, or the demand for them, have changed
    dirty_shards: Worklist  # whose root causes may have changed
    demands: Ints  # [node set, demand]: GPUs wanted
    candidates: Lists  # each reach's waiting jobs not yet overtaken, in order of arrival
    clocks: Ints  # [tracker, counter]; a follower's count on from its leader's
    seconds: Ints  # [waiter's row, counter]
    limit_seconds: Ints  # [limit * rules + rule, whether the jobs have GPUs]
    waits: Table[Wait]
    stretches: Table[Stretch]
    unclaimed: Ints  # [node set]: a cell's free GPUs that no demand has yet been matched with
    matched: Ints  # [region, demand]
    gauges: Table[Gauge]
    bucket_edges: Ints
    timeline: Floats  # [bucket, gauge]
    progress: Progress
