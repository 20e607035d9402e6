"""The records of a replay."""

from enum import IntEnum
from typing import NamedTuple

from whywait_replay.cluster.state import Alloc, Cluster
from whywait_replay.compiled.heap import Heap
from whywait_replay.compiled.lists import Lists
from whywait_replay.compiled.records import NEVER, NONE, Code, Floats, Index, Ints, Table
from whywait_replay.compiled.worklist import Worklist
from whywait_replay.plugins import JobView
from whywait_replay.priority.state import Consumer, PriorityRules
from whywait_replay.problem.nodesets import Ragged
from whywait_replay.schedule import Journal, Outcome
from whywait_replay.scheduler.timers import Timers
from whywait_replay.workload import Held

# A job's states. It waits in the three between the first and RUNNING. It is DEPENDENT on other jobs before
# it is first eligible, and HELD after an eviction.
FUTURE, QUEUED, BACKING_OFF, CLAIMING, RUNNING, TERMINATING, DEPENDENT, HELD, DONE = range(9)
PREEMPT_MODES = ("requeue", "cancel", "off")
REQUEUE, CANCEL, SHELTERED = range(len(PREEMPT_MODES))
# What came of trying a job. After REORDERED the walk starts afresh.
STARTED, REORDERED, OVER_LIMIT, NO_ROOM = range(4)
BLOCKING_NAMES = ("strict", "per_tenant", "skip", "easy", "conservative")
STRICT, PER_TENANT, SKIP, EASY, CONSERVATIVE = range(len(BLOCKING_NAMES))
VICTIM_RULES = ("never", "lower", "lower_or_newer", "any")
NOBODY, LOWER, LOWER_OR_NEWER, ANYBODY = range(len(VICTIM_RULES))
AS_ASKED, PACKED, GROWN = range(3)


class By(IntEnum):
    """The choices of `order.by`."""

    ARRIVAL = 0
    SIZE = 1
    TRUE_RUN_TIME = 2
    PREDICTED_RUN_TIME = 3
    MULTIFACTOR = 4
    DOMINANT_SHARE = 5
    DECAYED_USAGE = 6
    USER_PRIORITY = 7
    QUOTA_USE = 8
    BORROWING = 9
    BORROWED_SHARE = 10
    SHARE_USE = 11
    PREDICTED_GPU_TIME = 12
    REMAINING_TIME = 13
    REMAINING_GPU_TIME = 14
    ATTAINED_SERVICE = 15
    TURNS = 16
    FUNCTION = 17


class Job:
    eligible: int
    work: float  # seconds still to run at full speed, as of its last checkpoint
    estimate: int  # of its run time
    stated_limit: bool
    has_started: bool  # in history, at `eligible`
    is_asked: bool  # its start is what the replay is for
    gpus: int  # asked for
    served: int  # seconds run since it arrived or was last promoted
    sizing: Code
    owner: Index
    first_kind: Index
    kind: Index
    shape: Index  # the one it runs with
    state: Code
    timer: int = NEVER
    logged: Index = NONE  # how the journal has it waiting

    # Its place in line: tier, key, eligible time, pods placed, row.
    tier: float
    key: float
    placed: Index
    # Its place in its queue's tree.
    left: Index
    right: Index
    up: Index
    shortest: int  # least estimate in its subtree

    since: int  # when it last began to wait, or to run
    demoted: int = -NEVER
    relaxes: int  # when it will next settle for less locality
    ready: int  # when it has restored its state
    finish: int
    speed: float
    allocs: Index = NONE
    claimant: Index = NONE  # for whom it is terminating
    kept_quota: Index  # the allocation that keeps its quota while it claims
    awaited: Index  # victims that it waits for
    parked: int = NONE  # `Clock.freed` when admission last passed over it
    left_out_of: int  # the plan in which it counts as gone already
    kept_nodes: Index = NONE  # nodes kept for it, linked through `NodePlan.next_kept`


class Queue:
    """A kind's waiting jobs. Kinds that a strict order stops together all use the first one's queue."""

    used: Index
    root: Index = NONE
    first: Index = NONE
    last: Index = NONE
    cursor: Index  # the next job that this walk will try
    holders: Index  # jobs that hold some of their nodes
    unseen_holders: Index
    too_long: int  # in this walk, no job with such an estimate can be backfilled
    stuck_in: int  # the last stretch in which it was within its limits, and found no room
    hopeful_at: int  # the plan's edits when its shortest job last had room
    key: float  # what it was last ranked with
    nodeset: Index  # none of its jobs fits unless this node set has so many GPUs free
    least_gpus: int
    consumer: Index
    billing_rate: float
    tenant_limit: Index
    next_in_tenant: Index  # the kind that admission comes to after this one
    # Its jobs as victims.
    qos: Index
    preempt_mode: Code
    grace_s: int


class Shard:
    """Kinds that share no node and no limit with any others."""

    lines: Index = NONE  # that have a blocker
    wake: int = -NEVER


class Line:
    """Where jobs stand behind a blocker."""

    job: Index = NONE  # the blocker
    next: Index  # in its shard's list
    renewed: int  # the last walk in which it had a blocker
    blocked: int  # the last walk in which it was held back


class Settled:
    """Of a shard's or a tenant's running jobs, those that have run for long enough to be evicted."""

    as_of: int = -NEVER  # a second; any start or stop undoes it
    jobs: int
    gpus: int  # at most
    next_at: int  # when the next of the others will have


class Tenant:
    """How admission treats a tenant, as in `parts.Queue`, and its first job in this cycle."""

    strict: bool
    within: Code
    reclaim: Code
    evicts_to_borrow_up_to: float
    stops_to_borrow: bool
    stops_to_evict: bool
    prefers_evicting: bool
    head: Index = NONE  # a kind
    tail: Index
    shape: Index  # the flavor that its first job would take
    mode: Code
    borrows: Index
    held_by: Index  # the job for which quota that it needs is kept, or NONE


class Share:
    """A limit's claim on the cluster, and its budget."""

    weight: float
    wanted: int
    deserved: float
    satisfied: bool
    head: Index  # its tenant's first waiting job, as of this walk
    head_walk: int
    budget: float  # thousandths of a GPU-second
    spent: float


class Step:
    """A planned change in what a node has free."""

    time: int
    gpus: int
    cpus: int
    memory: int
    next: Index


class NodePlan:
    """What planning and preemption keep about a node."""

    steps: Index
    planned: int  # `steps` belongs to this plan
    reserved: int  # the last plan that reserved it
    booked_from: int  # if so, when its first reservation begins
    gap_rows: int  # a bit for each that may have its gaps listed
    opened: int  # the last look at `open_nodes` that listed it
    whole: Index  # withheld while a job is tried
    cpus: int
    memory: int
    closed: Index
    kept_for: Index = NONE
    next_kept: Index
    first_closure: Index  # a range of `closures`, less those that are over
    last_closure: Index


class Closure:
    """A time for which one of the site's reservations has a node."""

    known: int
    start: int
    end: int


class Pick:
    node: Index
    part: Index


class Gaps:
    """The times for which a node has room for some needs."""

    count: int  # of those that end
    longest: int
    last_end: int
    for_good: int  # when the one begins that never ends


class Gap:
    start: int
    end: int


class GapRow:
    """The needs that a row of `gaps` is about."""

    gpus: int
    cpus: int
    memory: int
    exclusive: bool
    since: int  # an edit of the plan


class Bound:
    """No job of its shape that is at least so long can start earlier."""

    length: int
    start: int
    next: Index


class ShapePlan:
    """What this plan has shown of a shape."""

    bounds: Index
    as_of: int  # `bounds` holds unless the plan has been eased since this edit
    harmless: int  # a job of this length or more cannot take any of the open nodes in time
    harmless_in: int  # the look at `open_nodes` for which that holds


class Deferred:
    """A reservation that is owed, and a shape that it may have. A job's rows follow one another."""

    job: Index
    shape: Index
    length: int  # 0: it drains nodes


class Plan:
    """The counters of the backfill plan."""

    number: int
    is_begun: bool  # in this walk
    planned_for: Index = NONE  # the job whose possible victims it leaves out
    edits: int
    eased: int  # the last edit that may have made room, or that no node was told of
    stretch: int  # a part of a walk in which no job starts and no tenant is blocked
    hope: Index  # the kind that last made planning worth while
    looks: int
    booked: int  # rows of `deferred` that have been dealt with
    # How many rows of these tables are in use.
    steps: int
    bounds: int
    deferred: int
    reserved_nodes: int
    open_nodes: int
    picks: int


class RecentRuns:
    """An owner's last two run times."""

    last: int = NONE
    before_last: int = NONE


class PastRuns:
    jobs: int
    seconds: float


class JobColumns(NamedTuple):
    """Columns of the workload that only some orders, and a user's functions, read."""

    duration: Ints
    time_limit: Ints
    priority: Ints
    owner_tenants: Ints
    owner_users: Ints
    peers: Ints  # a row of `past_runs`, shared by an owner's jobs of one size


class SpeedTables(NamedTuple):
    row: Ints
    rates: Floats
    reach: Floats
    shared: Floats
    doubled: Floats


class Rules:
    """The policy's settings, as compiled code reads them. Times that are unset are NEVER."""

    order: Code
    tiers_second: bool
    shifting_order: bool  # a kind's rank depends on what is running, or has run
    tracks_consumers: bool
    remembers_usage: bool
    period_s: int
    by_arrival_alone: bool
    predicts: bool  # something is learnt from finished jobs
    rekeys: bool  # a job's key depends on its progress
    ages: bool  # and on the time or a user's state, even while it waits
    promote_after: float

    computes_shares: bool
    caps_at_share: bool
    quota_first: bool
    admission: bool
    admits_in_cycles: bool
    budget_period_s: int

    blocking: Code
    starts_on_arrival: bool  # a job that finds nobody waiting can be tried at once
    keeps_order: bool  # only a queue's first job is ever tried, so a shard's queues are kept in that order
    lists_running: bool
    plans: bool
    defers: bool  # a reservation is worked out only once it could matter
    quota_blocks: bool
    round_s: int
    reserve_after_s: int
    backfill_every_s: int
    depth: int
    horizon_s: int
    resolution_s: int
    whole_nodes: bool
    learns_estimates: bool

    rule: Code
    gangs: bool
    relax_after_s: int
    timeout_s: int
    backoff_s: int
    recut_s: int
    models_speed: bool
    allocates: bool
    resizes: bool
    pack: bool
    grow_while_free: float

    preempts: bool
    for_priority: bool
    for_qos: bool
    youngest_first: bool
    for_limits: bool
    to_reclaim: bool
    only_reclaims: bool  # and does so at once
    to_defragment: bool
    for_order: bool
    within_tenant: bool
    priority_gap: int
    lowest_tier: float
    protected_from: float
    reclaim_to_share: bool
    above_use: float
    after_s: int
    min_run_s: int
    max_moves: int
    grace_s: int
    checkpoint_every_s: int
    checkpoint_takes_s: int
    restart_s: int
    requeue_s: int
    hold_s: int


class Clock:
    """The time, and the counters that move with it."""

    now: int
    takes_over: int = -NEVER  # a snapshot's moment, before which nothing is decided
    horizon: int = NEVER
    asked: int = NONE  # such jobs that have yet to start or leave
    arrived: int
    next_arrival: int
    entered: int  # jobs that have been eligible
    present: int  # jobs that have arrived and are not done
    running: int
    packed: int  # running jobs
    grown: int
    allocated_at: int = -NEVER
    walk: int
    epoch: int  # a shape that failed in this epoch would fail again
    budgets_at: int
    shares_stale: bool
    stalls: int  # evictions and timeouts since anything was achieved
    stalled_since: int
    timeouts: int  # in this second
    freed: int  # counts what could let in a job that admission has passed over
    gpus: int  # in service
    cpus: int
    memory: int


class Dependents(NamedTuple):
    """What makes jobs eligible. All are empty if no job depends on another."""

    unmet: Ints  # [job]: events that it still needs, a place in its array included
    successors: Ragged  # [2 * job + whether on its end]
    array: Ints  # [job]
    tasks: Ragged  # [array]: its jobs, in order
    admitted: Ints  # [array]: the position in `tasks` of the first that has no place yet
    has_place: Ints  # [job]


class Replay(NamedTuple):
    cluster: Cluster
    rules: Rules
    clock: Clock
    jobs: Table[Job]
    outcomes: Table[Outcome]
    arrivals: Ints
    entered: Ints  # jobs, in the order in which they became eligible; kept for allocators only
    first_eligible: Ints  # [job]
    leaves: Ints  # [job], or empty
    dependents: Dependents
    held: Held
    may_preempt: Ints  # [QOS, 1 + the victim's], and first whether it may evict any
    journal: Journal
    timers: Timers
    to_log: Worklist  # jobs whose waiting may have changed in this second
    queues: Table[Queue]
    turns: Heap  # queues, by the rank of their cursor
    shards: Table[Shard]
    dirty_shards: Worklist  # whose queues the next decision walks
    shard_queues: Lists  # those that are not empty
    shard_running: Lists  # of jobs, newest first
    tenant_running: Lists  # the same, by tenant's line
    settled: Table[Settled]  # by tenant's line, and then by shard
    packable: Lists  # each shard's running jobs that have one GPU to themselves, newest first
    claims: Lists  # each shard's jobs whose victims have left
    lines: Table[Line]
    tenants: Table[Tenant]  # by line
    admitting: Worklist  # tenants' lines
    kept_quotas: Table[Alloc]  # by line
    overlaps: Ragged
    failed: Ints  # [shape]: an epoch
    columns: JobColumns
    speeds: SpeedTables
    thresholds: Floats
    gittins: Floats
    job_view: JobView
    recent_runs: Table[RecentRuns]
    past_runs: Table[PastRuns]  # everyone's, then each owner's, then each set of peers'
    priority: PriorityRules
    consumers: Table[Consumer]
    shares: Table[Share]
    siblings: Ragged  # tenants' limits with one parent, parents first
    budgets: Ints
    sorter: Heap
    plan: Plan
    node_plans: Table[NodePlan]
    shape_plans: Table[ShapePlan]
    closures: Table[Closure]  # by node, and then by start
    steps: Table[Step]
    gap_rows: Table[GapRow]
    gaps: Table[Gaps]  # by row, and then by node
    gap_times: Table[Gap]  # the first of each of `gaps`, then the second, and so on
    listed_gaps: Ints  # [word, row]: the nodes whose gaps are up to date
    timely_gaps: Ints  # [word, row]: of those, the ones with a gap that begins within the horizon
    bounds: Table[Bound]
    deferred: Table[Deferred]
    reserved_nodes: Ints
    open_nodes: Ints  # those on which the job being tried has room until its end
    costs: Ints  # [0, i] is the cost of node [1, i], for the part that is being picked
    picks: Table[Pick]
    victims: Ints
    to_rekey: Ints
