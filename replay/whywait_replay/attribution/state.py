"""The records of attribution."""

from typing import NamedTuple

from whywait_replay.cluster.state import Cluster, Piece
from whywait_replay.compiled.chains import Chains
from whywait_replay.compiled.records import NEVER, NONE, Code, Flags, Floats, Index, Ints, Table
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
    """A kind with waiting jobs. A job that holds nodes, or is out of the queue, is watched on its own."""

    kind: Index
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
    wanted: int
    stretch: Index = NONE  # the open one, if it is being recorded


class Band:
    """Kinds that stand in the same lines, and so share a root cause while they could start."""

    root: Code = ORDERING
    line: Index = NONE


class Waiter:
    eligible: int
    watch: Index = NONE
    wait: Index  # its open row of `waits`
    held: Index = NONE  # pieces, linked through `Pass.held_with`
    before: Index  # neighbours among its scope's jobs not yet overtaken, in order of arrival
    after: Index
    listed: bool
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


class Verdict:
    """Whether a shape fits, kept for as long as its lane does not change."""

    judged: int = NONE
    detail: Code
    reviewed: Code  # what its watches were last judged by


class Progress:
    now: int
    bucket: int
    bucket_end: int
    waits: int
    stretches: int
    judgement: int
    dirty_lanes: int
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
    kind_bands: Ints
    limit_families: Ints  # limits that one job's start can change together
    account_families: Ints
    family_marked: Ints
    by_shape: Chains  # of watches
    by_family: Chains
    by_band: Chains
    lane_shapes: Chains  # of shapes with watches
    lane_bands: Chains
    lane_scopes: Ragged
    stale: Ints
    demands: Ints  # [scope, demand]: GPUs wanted
    dirty: Flags
    dirty_lanes: Ints
    in_line: Ints  # [scope, 0 or 1]: the first and last job not yet overtaken
    clocks: Ints  # [watch, counter]
    seconds: Ints  # [job, counter]
    waits: Table[Wait]
    stretches: Table[Stretch]
    unclaimed: Ints  # [scope]: a cell's free GPUs that no demand has yet been matched with
    lane_flows: Ints  # [lane, flow]
    flows: Ints
    bucket_edges: Ints
    timeline: Floats  # [bucket, flow]
    progress: Progress
