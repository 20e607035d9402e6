"""The records of a cluster and of what jobs ask of it."""

from typing import NamedTuple

from whywait_replay.compiled.bits import WORD
from whywait_replay.compiled.records import NEVER, NONE, PLENTY, Code, Index, Ints, Table
from whywait_replay.plugins import Calls, JobView, NodeView

TOP_LEVEL = WORD - 1  # nodes with this many free GPUs or more share one level of the index
EVERY, SCRATCH = 0, 1  # rows of `masks`: all nodes, and one that any search may fill


class Node:
    gpus: Index
    size: Index  # GPUs that can be had whole: all but those in a fixed MIG layout
    cpus: int
    memory: int
    gpu_type: Index
    shard: Index
    word: Index  # its place in a set of nodes
    bit: int
    next_version: (
        Index  # a circle of the same machine's versions, if its size, pool or type changes over time
    )
    is_current: bool  # the version that last entered service
    leaf: Index
    spine: Index
    first_nodeset: Index  # a range of `node_nodesets`
    last_nodeset: Index
    first_device: Index
    last_device: Index

    whole: Index  # GPUs that nobody uses; negative where history overfills the node
    shared_free: int
    free_cpus: int
    free_memory: int
    allocs: Index
    weight: int  # the rule `consecutive` takes the lowest first
    affinity: int  # the size of the worker that last found it empty
    in_service: bool
    closed: Index  # exclusive jobs and claims that keep others off
    mark: int  # equals the search's mark once the job being placed has a worker here

    # What its node sets have last been told.
    level: Index = NONE
    offered_gpus: int
    offered_whole: int
    offered_cpus: int


class Device:
    """A GPU while it is shared."""

    used: Index
    slots: Index  # MIG memory slots in use
    cuts: int  # MIG instances that exist, a byte of slots for each starting slot
    fixed: bool


class NodeSet:
    """A set of nodes: those that some job may use, or a domain of the topology."""

    first_word: Index
    last_word: Index
    largest: int  # most GPUs on one node
    first_score: Index = NONE  # its part of `scores`, if its nodes differ in nothing but free GPUs
    size: int  # GPUs in service
    free_gpus: int
    free_whole: int
    free_cpus: int
    levels: int  # bit n: some open node has n free GPUs


class Group:
    """Like workers, with the resources of each; or, if divisible, totals that may span nodes."""

    workers: Index
    gpus: int
    cpus: int
    memory: int
    nodeset: Index
    largest: int  # most GPUs on one node that it may use
    divisible: bool
    mig_slots: Index  # the size of its MIG instance, and the slots where that may start
    mig_starts: Index


# How closely a shape's workers must lie.
ANY_DOMAIN, NVLINK, LEAF, SPINE = 3, 0, 1, 2


class Shape:
    """Everything that placement reads of a job."""

    first_group: Index
    last_group: Index
    gpus: int
    cpus: int
    memory: int
    workers: Index
    nodeset: Index  # all the nodes that any worker may use
    mask: Index  # a row of `masks`: those of them that its own restriction leaves
    window: Index  # a row of `windows`: those that reservations leave to a job of its length
    claims: Index  # a row of `masks`: what it keeps from later jobs where Slurm does not backfill
    in_reservation: bool
    nodes: Index  # the fewest that it takes
    rule: Code = NONE  # its own choice of node, in place of the policy's
    gpu_type: Index = NONE  # set where typed limits make it choose one. Flavors follow the nodes' types
    admitted_with_room: bool  # it is admitted only while it has a placement
    apart: bool  # no two workers on one node
    loose: bool  # divisible groups take GPUs wherever they are free
    exclusive: bool
    seeks_domain: bool
    domain: Code = ANY_DOMAIN  # the widest that will do
    countable: bool  # whether it fits follows from the counts of free GPUs alone
    empty_nodes: Index  # if so, it needs this many of the largest nodes, and one more of this level or above
    level: Index
    slowdown: float = 1.0
    first_part: Index  # a range of `parts`: what it takes of each node of an empty cluster
    last_part: Index


class Part:
    """So many nodes, and what a shape takes of each."""

    nodes: Index
    nodeset: Index
    gpus: int
    cpus: int
    memory: int


class Limit:
    """A quota, or a node of the quota tree."""

    parent: Index = NONE
    gpu_type: Index = NONE
    shard: Index
    is_tenant: bool  # a leaf of the tree, which can borrow
    is_pool: bool  # it stands for all that can be lent, not for anyone's quota

    guarantee: int = PLENTY
    ceiling: int = PLENTY
    kept: int  # the part of the guarantee that is never lent
    max_cpus: int = PLENTY
    max_memory: int = PLENTY
    max_jobs: int = PLENTY
    guaranteed_cpus: int = PLENTY
    guaranteed_memory: int = PLENTY
    share: int = PLENTY  # a computed cap
    spent_out: bool

    gpus: int
    load: int  # GPUs in use, with what children keep counted as in use
    cpus: int
    memory: int
    jobs: int
    meter: Index = NONE  # if it has one, that is all that it limits


class Meter:
    """A limit on something else than GPUs, CPUs, memory and jobs at once."""

    resource: Code
    span: Code
    is_stock: bool  # of one kind of GPU or slice, which is hardware and nobody's limit
    decay: float  # what is left of past use after a period
    held_nodes: Index  # if it counts nodes at once: its row of `masks`, and of `node_uses`
    uses: Index
    size: float
    rate: float  # held now
    due: float  # each running job's rate times the end of its time limit
    accrued: float  # with the rate times now: the use since the last period
    spent: float  # up to the last period


class Charge:
    """One limit of an account, which leads on to its parents. A factor of infinity waives a cap."""

    limit: Index
    gpus: float  # and a meter's size
    cpus: float
    memory: float
    jobs: float
    amount: int  # of a meter's resource, where allocations do not show that


class Account:
    """The limits that a job starts from, as a range of `charges`."""

    first: Index
    last: Index
    sole: Index = NONE  # its only limit, if that is a plain one without parent or GPU type
    length: int  # the time limit of its jobs, where a meter reads that
    usage_factor: float
    counts_nodes: bool


class Kind:
    """Jobs that no rule can tell apart but by their place in line."""

    first_shape: Index  # a range of `shapes`, tried in turn
    last_shape: Index
    nodeset: Index
    account: Index = NONE
    shard: Index
    line: Index  # where it stands if it finds no nodes: its node set's, for jobs with or without GPUs
    tenant_line: Index
    reach: Index  # kinds with the same node set and mask share it
    owner: Index  # of one of its jobs
    demand: Index  # the same
    has_gpus: bool
    admitted: bool  # it has its quota
    first_admitted: Index = NONE  # the kind that it becomes when admitted with its first shape
    relaxed: Index = NONE  # the kind that it becomes after waiting
    blocks_shard: bool  # under a strict order, no other kind of its shard can pass it
    fits_until: int = NEVER  # no configuration from this time on could hold it


class Change:
    """A node entering or leaving service, a limit's new terms, or a window's new mask."""

    time: int
    previous: Index  # the change that this one overrides
    node: Index = NONE
    limit: Index = NONE
    window: Index = NONE
    mask: Index
    in_service: bool
    is_down: bool  # it has been in service, and will be again
    size: int  # of a meter
    guarantee: int
    ceiling: int
    kept: int
    max_cpus: int
    max_memory: int
    max_jobs: int
    guaranteed_cpus: int
    guaranteed_memory: int


class Alloc:
    """What one job holds on one node, or, with no node, its quota while admitted."""

    job: Index
    node: Index
    device: Index
    slots: Index
    account: Index  # charged to this, unless NONE
    gpu_type: Index
    next: Index  # the job's other allocations
    gpus: int
    cpus: int
    memory: int
    counts_job: bool
    exclusive: bool
    inferred: bool
    start: int
    launch: int  # when the gang was complete
    ready: int  # when it had restored its state
    end: int


class Search:
    """The worker for which a node is being sought, and the rule that chooses."""

    nodeset: Index
    domain: Index  # another node set that the node must be in, or NONE
    restricted: bool  # by any of these three rows of `masks`
    mask: Index
    open: Index
    confined: Index
    ignores_reservations: bool  # asks whether those are what stands in the way
    workers: Index  # still to place, this one included
    gpus: int
    cpus: int
    memory: int
    mig_slots: Index
    mig_starts: Index
    exclusive: bool
    apart: bool
    mark: int
    ignores_cpus: bool  # and memory: asks whether those are what stands in the way
    rule: Code
    gpu_weight: float  # for scored placement
    cpu_weight: float
    memory_weight: float


class Counts:
    """How many rows of these tables are in use."""

    allocs: int
    parts: int
    changes: int  # applied so far
    down: int  # nodes


class MeterClock:
    """Use over time is brought up to date once a period, as in Slurm."""

    period_s: int
    now: int = -NEVER
    tick: int = -NEVER  # the start of this period
    drifts: bool  # the next period may change some meter


class Score:
    """What a placement rule makes of a worker of some size on a node of some level."""

    known: bool
    cost: float


class TypicalWorker:
    """A common worker, by which fragmentation is measured."""

    gpus: int
    cpus: int
    nodeset: Index
    share: float


class Cluster(NamedTuple):
    nodes: Table[Node]
    devices: Table[Device]
    nodesets: Table[NodeSet]
    members: Ints  # [node set, word]: a bit for each node
    masks: Ints  # [mask, word]: sets of nodes that are applied at search time, and have no totals
    windows: Ints  # [window]: its present mask
    down: Ints  # [word]
    at_level: Ints  # [level, word]: open nodes with that many free GPUs
    sharing: Ints  # [word]: nodes with room on a shared GPU
    level_counts: Ints  # [node set, level]
    node_nodesets: Ints
    domains: Ints  # [level]: the first node set that is a domain of that level; they follow one another
    groups: Table[Group]
    shapes: Table[Shape]
    parts: Table[Part]
    typical_workers: Table[TypicalWorker]
    scores: Table[Score]
    limits: Table[Limit]
    accounts: Table[Account]
    charges: Table[Charge]
    meters: Table[Meter]
    meter_clock: MeterClock
    node_uses: Ints  # [a meter's row, node]: its allocations there
    borrowed: Ints  # [shard]: GPUs that tenants hold beyond their guarantees
    kinds: Table[Kind]
    changes: Table[Change]
    allocs: Table[Alloc]  # a stack: trial placements are pushed on top, and popped if not kept
    search: Search
    calls: Calls
    node_view: NodeView
    job_view: JobView  # the job for which nodes or victims are sought
    counts: Counts
