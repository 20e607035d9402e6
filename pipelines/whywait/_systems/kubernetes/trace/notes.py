"""What this reader may have to assume. Each note is stored with a count of the cases."""

from enum import Enum


class Note(Enum):
    UNSTAMPED = (
        "snapshots",
        "Snapshots with no UTC time in their file or folder name, dated by the latest time inside them",
    )
    ENDED_WHEN_LAST_SEEN = (
        "run times",
        "Jobs whose end no snapshot shows, taken to have ended when last seen. They may have lasted until "
        "the next snapshot",
    )
    START_FROM_PODS_READY = (
        "starts",
        "Starts whose Pods are not all in the dumps, taken from the PodsReady condition, which includes "
        "the time to pull images",
    )
    START_AT_ADMISSION = (
        "starts",
        "Starts whose Pods are not all in the dumps, taken to be the admission or the last sign of a Pod "
        "waiting. This hides fragmentation: export Pods too, and more often",
    )
    PARTIAL_GANG = (
        "starts",
        "Admissions in which some Pods held GPUs for over a minute while the rest waited. Those GPUs "
        "count as free until the last Pod is scheduled",
    )
    UNSEEN_ADMISSION = (
        "evictions",
        "Admissions that fell between snapshots, dated from Kueue's total of past execution time and taken "
        "to have run throughout, unless they ended because the Pods never came up",
    )
    MERGED_EVICTIONS = ("evictions", "Times when several evictions between two snapshots were taken as one")
    UNDATED_EVICTION = (
        "evictions",
        "Admissions that left no times behind before eviction, counted as waiting",
    )
    EVICTED_WHEN_LAST_SEEN = (
        "evictions",
        "Evictions whose time no snapshot shows, dated when the Workload was last seen admitted",
    )
    INACTIVE = (
        "holds",
        "Workloads seen inactive or backing off, which count as held rather than waiting for that time",
    )
    UNKNOWN_QUEUE = (
        "tenants",
        "Workloads whose LocalQueue is not in the dumps, given its namespace/name as a tenant with no quota",
    )
    MOVED_QUEUE = ("tenants", "Workloads admitted by more than one ClusterQueue, counted under the last")
    NO_QUOTA = (
        "quotas",
        "ClusterQueues that are not in the dumps, so that no wait in them is put down to quota",
    )
    FLAVORS_SUMMED = (
        "quotas",
        "ClusterQueues with several GPU flavors of one type, or of no single type, whose quotas are summed",
    )
    QUOTA_CHANGED = ("quotas", "Changes of quota, each dated at the first snapshot that shows it")
    FLAVOR_KEPT = (
        "GPU types",
        "Workloads that could have taken several flavors, held to the nodes of the one they got, "
        "in replays too",
    )
    PARTIAL_ADMISSION = ("requests", "Workloads admitted with another number of Pods, read at that number")
    TOPOLOGY = (
        "locality",
        "Workloads that require one topology domain. That is not read, so their wait for one may show as "
        "unexplained",
    )
    UNCOUNTED_GPUS = (
        "requests",
        "Jobs with resource claims or other GPU resources beside whole GPUs, of which only the whole GPUs "
        "are counted",
    )
    LONE_PODS = (
        "jobs",
        "Pods with no Workload in the dumps, each read as a job of its own with its namespace as tenant",
    )
    NODE_CHANGED = (
        "nodes",
        "Changes to nodes that carry no time of their own, dated from the snapshots and the Pods around them",
    )
    SHARED_GPUS = (
        "nodes",
        "Nodes that offer each GPU several times (time-slicing or MPS), where every replica counts as a GPU",
    )
    MIG_NODES = ("nodes", "Nodes with MIG slices or other GPU resources that are not counted")
