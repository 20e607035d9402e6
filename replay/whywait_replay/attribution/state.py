"""The records of attribution."""

from typing import NamedTuple

from whywait_replay.cluster.state import Cluster, Piece
from whywait_replay.compiled.chains import Chains
from whywait_replay.compiled.instructions import ROW_WIDTH
from whywait_replay.compiled.records import NEVER, NONE, Code, Floats, Index, Ints, Table
from whywait_replay.problem.scopes import Ragged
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
    "over_quota",
)
ROOT, FIRST_DETAIL, COUNTERS = len(CAUSES), 2 * len(CAUSES), 2 * len(CAUSES) + len(DETAILS)
GPUS_FREE, POOL_FULL, LENT, SCATTERED, WITHIN_GPUS, CPU_MEMORY, TOPOLOGY, OVER_QUOTA = range(
    FIRST_DETAIL, COUNTERS
)
assert COUNTERS == ROW_WIDTH  # a job's counters are added as one row

# The timeline's columns. A free GPU goes to the first of the five demands that wants it.
FLOWS = (
    *("ordering", "cpu_memory", "scattered", "quota", "too_few"),
    *("waiting", *(f"waiting_{cause}" for cause in CAUSES)),
    *("in_service", "allocated", "out_of_service", "draining", "over_inventory"),
    "wanted",  # free GPUs that waiting jobs would fill if they could use any node
)
HELD_BY_ORDER, NO_CPU_BESIDE, STRANDED, HELD_BY_QUOTA, TOO_FEW, WAITING, WAITING_JOBS = range(7)
IN_SERVICE, ALLOCATED, OUT_OF_SERVICE, DRAINING, OVER_INVENTORY, WANTED = range(
    WAITING_JOBS + len(CAUSES), len(FLOWS)
)


class Stretch:
    """A time during which a kind's cause, and the evidence for it, stay the same."""

    kind: Index
    follows: Index  # a shared watch whose stretches stand for this one, or NONE
    start: int
    end: int
    cause: Code
    root: Code
    counters: Index  # a bit for each column that it counts towards
    limit: Index
    rule: Code
    line: Index
    free_gpus: int
    limit_size: int
    limit_used: int


class Watch:
    """A kind with waiting jobs. A job that holds nodes, or is out of the queue, is watched on its own.

    Kinds of one shape that no limit and no tenant's line holds back all have the same cause. They are
    then the guests of one shared watch, which is judged in their stead.
    """

    kind: Index
    host: Index = NONE  # the watch that is judged for it: itself, or a shared one
    shared: Index = NONE  # the first of the two that it may be a guest of; the second is for guaranteed kinds
    guests: Index  # itself included
    guest_jobs: Index
    guaranteed: bool
    banded: bool  # it is in its band's chain
    holder: Index = NONE
    aside: bool  # it stands in no line
    jobs: Index
    next_spare: Index
    stale: bool
    # As last classified.
    cause: Code
    counters: Index
    limit: Index
    rule: Code
    free_gpus: int
    held_gpus: int
    # What its clocks run for, and what it adds to the timeline.
    counting: Index
    counted_to: int
    counted_limit: Index
    counted_rule: Code
    counted_line: Index
    root: Code
    demand: Code
    counted_gpus: int  # that it held
    stretch: Index = NONE  # the open one, if it is being recorded


class Band:
    """Kinds that stand in the same lines, and so share a root cause while they could start."""

    root: Code = ORDERING
    line: Index = NONE


class Waiter:
    eligible: int
    row: Index  # of `seconds`; 0 until it first waits
    watch: Index = NONE
    wait: Index  # its open row of `waits`
    held: Index = NONE  # pieces, linked through `Pass.held_with`
    before: Index  # neighbours among its scope's jobs not yet overtaken, in order of arrival
    after: Index
    listed: Index = NONE  # that scope
    overtaken_at: int = NEVER
    overtaken: int


class Wait:
    job: Index
    kind: Index
    start: int
    end: int


class Front:
    """The job at the front of a line."""

    job: Index = NONE
    rank: float
    lane: Index


class Region:
    """Nodes that share no scope with any others."""

    dirty: bool
    watches: Index
    takes: int  # so many nodes may have lost room so far
    unindexed: Index = NONE  # nodes that have changed since the index was last told, linked through `Mark`


class Mark:
    region: Index
    unindexed: bool
    next: Index


class Flow:
    level: int
    area: float  # in this bucket, if nothing more changes


class Verdict:
    """Whether a shape fits."""

    region: Index
    judged: int = NONE
    fits_until: int = NONE  # it will while its region's `takes` have not passed this
    detail: Code
    reviewed: Code  # what its watches were last judged by


class Progress:
    now: int
    bucket: int
    bucket_end: int
    rest_of_bucket: float
    waiters: int  # jobs that have waited so far
    waiting: int
    waits: int
    stretches: int
    stretch_room: int  # a shared watch's stretch takes room for each of its guests
    judgement: int
    dirty_regions: int
    dirty_lanes: int
    lifted: bool  # a holder's pieces are off their nodes for the moment
    stale: int
    has_lines: bool
    recorded_until: int = NEVER  # when the table of stretches filled up
    spare_watch: Index
    lends: bool


class Pass(NamedTuple):
    cluster: Cluster
    events: Table[Event]
    pieces: Table[Piece]
    held_with: Ints
    overlaps: Ragged
    cells: Ragged
    waiters: Table[Waiter]
    watches: Table[Watch]
    verdicts: Table[Verdict]
    fronts: Table[Front]
    bands: Table[Band]
    regions: Table[Region]
    marks: Table[Mark]  # [node]
    kind_bands: Ints
    scope_regions: Ints
    region_scopes: Ragged
    limit_families: Ints  # limits that one job's start can change together
    account_families: Ints  # [1 + account]
    family_marked: Ints
    by_lane: Chains  # of watches
    by_family: Chains
    by_tenant: Chains
    by_shape: Chains
    by_band: Chains
    region_shapes: Chains  # of shapes with watches
    lane_bands: Chains
    stale: Ints
    dirty_regions: Ints
    dirty: Ints  # [lane]: whether its bands' roots may have changed
    dirty_lanes: Ints
    demands: Ints  # [scope, demand]: GPUs wanted
    in_line: Ints  # [scope, 0 or 1]: the first and last job not yet overtaken
    clocks: Ints  # [watch, counter]; a guest's count on from its host's
    seconds: Ints  # [waiter's row, counter]
    waits: Table[Wait]
    stretches: Table[Stretch]
    unclaimed: Ints  # [scope]: a cell's free GPUs that no demand has yet been matched with
    matched: Ints  # [region, demand]
    flows: Table[Flow]
    bucket_edges: Ints
    timeline: Floats  # [bucket, flow]
    progress: Progress
