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
    UNSEEN_ADMISSION = (
        "evictions",
        "Admissions that fell between snapshots and left no events, dated as late as Kueue's total of past "
        "execution time allows. They ran from when a node had room, unless their Pods never came up",
    )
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
    QUOTA_CHANGED = ("quotas", "Changes of quota, each dated at the first snapshot that shows it")
    SEVERAL_FLAVORS = (
        "quotas",
        "Workloads admitted with several GPU flavors, charged to the first. Replays misjudge their use",
    )
    SAME_GPU = (
        "requests",
        "Jobs whose Pods ask for parts of several GPUs, where two parts may be put on one",
    )
    ELASTIC = ("requests", "Gangs that grew after they started. In replays they wait for their largest size")
    LATE_PODS = (
        "starts",
        "Gangs whose earliest Pods are much younger than their PodGroup, taken to have waited in between. "
        "They may instead have run, and been restarted",
    )
    PARTIAL_ADMISSION = ("requests", "Workloads admitted with another number of Pods, read at that number")
    TOPOLOGY = (
        "locality",
        "Jobs that require several topology domains, or one at a level that is not known. That is not read",
    )
    MISSED = (
        "jobs",
        "Workloads that only events show, having been deleted before a dump could. They are missing",
    )
    NO_POD_GROUP = (
        "jobs",
        "Gangs whose PodGroup is not in the dumps, taken to need all the Pods that they began with",
    )
    LONE_PODS = (
        "jobs",
        "Pods with no Workload or PodGroup, each read as a job, with its queue or namespace as tenant",
    )
    NODE_CHANGED = (
        "nodes",
        "Changes to nodes that carry no time of their own, dated from the snapshots and the Pods around them",
    )
    SHARED_GPUS = (
        "nodes",
        "Nodes that offer each GPU several times (time-slicing or MPS), where every replica counts as a GPU",
    )
    MIG_NODES = ("nodes", "Nodes with MIG slices, each of which counts as its part of a GPU")
