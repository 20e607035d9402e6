"""Objects as kubectl prints them, written from the API types. Times are seconds after T0."""

import itertools
import json
from datetime import UTC, datetime

from whywait._files.options import ReadOptions
from whywait._systems.reading import read_trace

T0 = 1_772_323_200  # 2026-03-01T00:00:00Z
GPU = "nvidia.com/gpu"
PRODUCT = "nvidia.com/gpu.product"
SECRET = "hunter2-do-not-store"
VERSIONS = ("v1beta1", "v1beta2")

_revisions = itertools.count(1000)


def at(seconds):
    return datetime.fromtimestamp(T0 + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(kind, time, status="True", reason=None, **more):
    return {"type": kind, "status": status, "reason": reason or kind, "lastTransitionTime": at(time)} | more


def _object(api, kind, name, created, spec, status=None, **metadata):
    metadata = {
        "name": name,
        "uid": f"{kind}-{name}-{created}".encode().hex(),
        "resourceVersion": str(next(_revisions)),
        "creationTimestamp": at(created),
    } | metadata
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec, "status": status or {}}


def pod_spec(gpus, cpu="1", resource=GPU, **more):
    container = {
        "name": "main",
        "image": "trainer",
        "args": ["--token", SECRET],
        "env": [{"name": "TOKEN", "value": SECRET}],
        "resources": {"requests": {"cpu": cpu, "memory": "4Gi"}},
    }
    if gpus:
        container["resources"]["limits"] = {resource: str(gpus)}
    return {"containers": [container], "restartPolicy": "Never"} | more


def node(name, gpus=8, labels=None, created=-9000, conditions=None, offers=None, **spec):
    allocatable = {"cpu": "64", "memory": "536870912Ki", "pods": "110"} | ({GPU: str(gpus)} if gpus else {})
    status = {
        "allocatable": allocatable | (offers or {}),
        "conditions": conditions or [condition("Ready", created)],
    }
    return _object("v1", "Node", name, created, spec, status, labels=labels or {})


def pod(name, job=None, gpus=8, created=0, on=None, scheduled=None, finished=None, spec=None, **metadata):
    spec = spec or pod_spec(gpus)
    status = {
        "phase": "Pending",
        "conditions": [condition("PodScheduled", created, "False", "Unschedulable")],
    }
    if on:
        spec = spec | {"nodeName": on}
        bound = created if scheduled is None else scheduled
        status = {"phase": "Running", "conditions": [condition("PodScheduled", bound)]}
    if finished is not None:
        exit_ = {"terminated": {"exitCode": 0, "finishedAt": at(finished), "message": SECRET}}
        status |= {"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": exit_}]}
    if job:
        metadata["ownerReferences"] = [{"kind": "Job", "name": job, "uid": job.encode().hex()}]
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(spec)}
    return _object(
        "v1", "Pod", name, created, spec, status, **{"namespace": "ml", "annotations": annotations} | metadata
    )


class Kueue:
    """Kueue's objects in one API version."""

    def __init__(self, version="v1beta2"):
        self.api, self.old = f"kueue.x-k8s.io/{version}", version == "v1beta1"

    def flavor(self, name, labels=None):
        return _object(self.api, "ResourceFlavor", name, -9000, {"nodeLabels": labels} if labels else {})

    def topology(self, *levels):
        return _object(self.api, "Topology", "racks", -9000, {"levels": [{"nodeLabel": x} for x in levels]})

    def local_queue(self, name, cluster_queue):
        return _object(self.api, "LocalQueue", name, -9000, {"clusterQueue": cluster_queue}, namespace="ml")

    def cluster_queue(self, name, cohort=None, weight=None, cpu=None, **flavors):
        """Each flavor is a nominal quota, or (nominal, borrowing limit, lending limit)."""
        spec = self._quotas(flavors, weight, cpu) | {"queueingStrategy": "BestEffortFIFO"}
        if cohort:
            spec["cohort" if self.old else "cohortName"] = cohort
        return _object(self.api, "ClusterQueue", name, -9000, spec)

    def cohort(self, name, parent=None, **flavors):
        spec = self._quotas(flavors, None, None) | ({"parentName": parent} if parent else {})
        return _object(self.api, "Cohort", name, -9000, spec)

    def queue(self, name, gpus, cohort=None):
        return [self.cluster_queue(name, cohort, default=gpus), self.local_queue(f"{name}-lq", name)]

    @staticmethod
    def _quotas(flavors, weight, cpu):
        def quota(resource, limits):
            limits = limits if isinstance(limits, tuple) else (limits,)
            named = zip(("nominalQuota", "borrowingLimit", "lendingLimit"), limits, strict=False)
            return {"name": resource} | {key: str(value) for key, value in named if value is not None}

        listed = [
            {"name": name, "resources": [quota(GPU, limits)] + ([quota("cpu", cpu)] if cpu else [])}
            for name, limits in flavors.items()
        ]
        groups = [{"coveredResources": [GPU] + (["cpu"] if cpu else []), "flavors": listed}] if listed else []
        return {"resourceGroups": groups} | ({"fairSharing": {"weight": weight}} if weight else {})

    def workload(
        self, job, gpus=8, count=1, queue="a", created=0, admitted=None, finished=None, flavor="default",
        conditions=(), past=None, evictions=None, pod_sets=None, granted=None, **spec,
    ):  # fmt: skip
        pod_sets = pod_sets or {"main": (count, pod_spec(gpus))}
        spec = {
            "queueName": f"{queue}-lq",
            "priority": 100,
            "active": True,
            "podSets": [{"name": n, "count": c, "template": {"spec": s}} for n, (c, s) in pod_sets.items()],
        } | spec
        if self.old:
            spec["priorityClassName"] = "high"
        else:
            spec["priorityClassRef"] = {
                "group": "kueue.x-k8s.io",
                "kind": "WorkloadPriorityClass",
                "name": "high",
            }
        found, status = [condition("QuotaReserved", created, "False", "Pending")], {}
        if admitted is not None:
            found = [condition("QuotaReserved", admitted), condition("Admitted", admitted)]
            assignments = [self._assignment(n, granted or c, s, flavor) for n, (c, s) in pod_sets.items()]
            status["admission"] = {"clusterQueue": queue, "podSetAssignments": assignments}
        if finished is not None:
            found.append(condition("Finished", finished, reason="Succeeded"))
        status["conditions"] = list({each["type"]: each for each in [*found, *conditions]}.values())
        if past is not None:
            status["accumulatedPast" + ("Exexcution" if self.old else "Execution") + "TimeSeconds"] = past
        if evictions:
            counts = [{"reason": r, "underlyingCause": "", "count": n} for r, n in evictions.items()]
            status["schedulingStats"] = {"evictions": counts}
        uid = job.encode().hex()
        return _object(
            self.api, "Workload", f"job-{job}", created, spec, status, namespace="ml",
            labels={"kueue.x-k8s.io/job-uid": uid},
            ownerReferences=[{"kind": "Job", "name": job, "uid": uid}],
        )  # fmt: skip

    @staticmethod
    def _assignment(name, count, spec, flavor):
        limits = spec["containers"][0]["resources"].get("limits", {})
        usage = {resource: str(int(amount) * count) for resource, amount in limits.items()}
        return {"name": name, "count": count, "flavors": dict.fromkeys(usage, flavor), "resourceUsage": usage}

    def ran(self, job, gpus, on, start, end=None, queue="a", created=None):
        """A Workload of one Pod that was scheduled as soon as it was admitted."""
        created = start if created is None else created
        return [
            self.workload(job, gpus, queue=queue, created=created, admitted=start, finished=end),
            pod(f"{job}-0", job, gpus, start, on, finished=end),
        ]

    def readmitted(self, job, requeued, admitted, past, reason="Preempted", evictions=1, **more):
        """Admission turns Evicted false and overwrites its time; only Requeued keeps its own."""
        conditions = [
            condition("Evicted", admitted, "False", "QuotaReserved"),
            condition("Requeued", requeued, reason=reason),
        ]
        return self.workload(
            job, admitted=admitted, conditions=conditions, past=past, evictions={reason: evictions}, **more
        )


def event(about, time, reason, message=""):
    metadata = about["metadata"]
    subject = {"kind": about["kind"], "name": metadata["name"], "uid": metadata["uid"]}
    name = f"{metadata['name']}.{next(_revisions):016x}"
    fields = {"involvedObject": subject, "reason": reason, "message": message, "eventTime": at(time)}
    return _object("v1", "Event", name, time, {}, namespace="ml") | fields


def listing(objects):
    return {"apiVersion": "v1", "items": list(objects), "kind": "List", "metadata": {"resourceVersion": ""}}


def write(folder, snapshots):
    """Save {time: objects} as the documented loop does."""
    folder.mkdir(exist_ok=True)
    for time, objects in snapshots.items():
        stamp = at(time).replace("-", "").replace(":", "")
        (folder / f"{stamp}.json").write_text(json.dumps(listing(objects), indent=4))
    return folder


def read(folder, snapshots, **options):
    return read_trace(write(folder / "cluster", snapshots), ReadOptions(**options))


def rows(frame, *columns):
    """Rows of these columns, with moments as seconds after T0."""
    return [
        tuple(
            v - T0 if c.endswith("_s") and v is not None and v > T0 / 2 else v
            for c, v in zip(columns, row, strict=True)
        )
        for row in frame.select(columns).rows()
    ]


def assumed(trace):
    return "\n".join(trace.assumptions["text"])
