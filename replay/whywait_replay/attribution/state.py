"""The records of attribution."""

from typing import NamedTuple

from whywait_replay.cluster.state import Cluster, Piece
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
    *("allocated", "free", "out_of_service", "over_inventory", "elsewhere"),
)
HELD_BY_ORDER, NO_CPU_BESIDE, STRANDED, HELD_BY_QUOTA, TOO_FEW, WAITING, WAITING_JOBS = range(7)
ALLOCATED, FREE, OUT_OF_SERVICE, OVER_INVENTORY, ELSEWHERE = range(WAITING_JOBS + len(CAUSES), len(FLOWS))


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
    """A kind with waiting jobs. A job that holds some of its nodes is watched on its own."""

    kind: Index
    holder: Index = NONE
    jobs: Index
    before: Index  # neighbours among its lane's watches
    after: Index
    stretch: Index = NONE  # the open one
    counted_to: int
    cause: Code
    counters: Index
    limit: Index
    rule: Code
    free_gpus: int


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


class Progress:
    now: int
    start: int
    bucket: int
    bucket_seconds: int
    waits: int
    stretches: int
    judgement: int
    dirty_lanes: int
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
    lane_watches: Ints  # [lane]: its first watch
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
    timeline: Floats  # [bucket, flow]
    progress: Progress
