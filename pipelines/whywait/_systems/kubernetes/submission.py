"""The job that a Job's or a Pod's manifest would become."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from whywait._errors import WhywaitError
from whywait._files.file import configuration_text
from whywait._model.trace import Trace
from whywait._systems.common.draft import listed
from whywait._systems.common.trial import RequestForm, Row, added, can_fit, offered, parts, usual
from whywait._systems.kubernetes.api.core import Pod, PodSpec, Requirement
from whywait._systems.kubernetes.api.documents import items_of, load_documents
from whywait._systems.kubernetes.api.hardware import TYPE_LABELS, Hardware
from whywait._systems.kubernetes.api.objects import Count, Part, at
from whywait._systems.kubernetes.api.parsing import typed
from whywait._systems.kubernetes.api.resources import may_be_gpu
from whywait._systems.kubernetes.trace.jobs import HOSTNAME, NAMESPACE
from whywait._systems.kubernetes.trace.requests import CLAIMS, Requests

NAMES_TO_LIST = 12
FORM = RequestForm("A Job's or a Pod's manifest", "apiVersion: batch/v1\nkind: Job\n...", is_file=True)


class _Manifest(Part):
    kind: str
    name: str | None = at("metadata name", "metadata generateName")
    namespace: str = at("metadata namespace", default="default")
    local_queue: str | None = at("metadata labels kueue.x-k8s.io/queue-name")
    priority_class: str | None = at("metadata labels kueue.x-k8s.io/priority-class")
    time_limit: Count | None = at("metadata labels kueue.x-k8s.io/max-exec-time-seconds")
    parallelism: Count = at("spec parallelism", default=1)
    completions: Count | None = at("spec completions")
    pod_metadata: Mapping[str, Any] = at("spec template metadata", "metadata", default={})
    pod_spec: Mapping[str, Any] = at("spec template spec", "spec", default={})
    topology: str | None = at("spec template metadata annotations kueue.x-k8s.io/podset-required-topology")


def with_trial(trace: Trace, request: str, user: str | None) -> Trace:
    """Kubernetes does not know jobs by their users."""
    manifest, pod = _read(Path(request))
    notes = ["A trace keeps no taints and no LimitRanges, so none is taken to bear on the job."]
    asked = Requests(Hardware([], []), [], []).of(manifest.namespace, pod.spec, pod.sharing)
    if unread := [name for name in asked.uncounted if name == CLAIMS or may_be_gpu(name)]:
        raise WhywaitError(f"{request} asks for {unread[0]}, which cannot be counted. Ask for whole GPUs.")
    pods = min(
        manifest.parallelism, manifest.parallelism if manifest.completions is None else manifest.completions
    )
    if not pods:
        raise WhywaitError(f"{request} has no Pods. Raise its parallelism or completions.")
    if manifest.local_queue:
        tenant = _cluster_queue(trace, manifest.namespace, manifest.local_queue, notes)
    else:
        tenant = pod.queue or NAMESPACE + manifest.namespace
        notes += ["It names no LocalQueue, so Kueue is taken to leave it alone."] * (not pod.queue)
        notes += ["Its Pods are taken to start together."] * (pods > 1)
    groups = asked.groups("main", pods)
    qos, stock = manifest.priority_class or pod.spec.priority_class_name, set(trace.quotas["resource"])
    job: Row = {
        name: sum(group["workers"] * group[name] for group in groups)
        for name in ("gpus", "cpus", "memory_gb")
        if groups[0][name] is not None
    }
    job |= _nodes(trace, tenant, pod.spec, bool(asked.gpus), notes) | {
        "name": manifest.name,
        "tenant": tenant,
        "qos": qos,
        "priority": _priority(trace, qos, notes),
        "time_limit_s": manifest.time_limit if manifest.local_queue else pod.spec.active_deadline_seconds,
        "state": "Pending",
        "exclusive": False,
        "domain": _domain(trace, manifest.topology, notes),
        "grace_s": min(pod.spec.termination_grace_period_seconds, usual(trace.jobs["grace_s"]) or 0),
        "licences": "|".join(f"{n}:{pods * count}" for n, count in asked.counts if f"licence:{n}" in stock)
        or None,
    }
    groups = [group | {"gpu_type": job["gpu_type"]} for group in groups]
    if not can_fit(trace, job, groups):
        raise WhywaitError(
            f"The nodes that {request} may use cannot hold its Pods, even when empty. "
            "Ask for less, or select other nodes."
        )
    return added(trace, job, groups, notes)


def _read(path: Path) -> tuple[_Manifest, Pod]:
    if not os.path.exists(path):  # noqa: PTH110
        raise WhywaitError(f"There is no file {path}. On Kubernetes, give the path of a Job's manifest.")
    documents = load_documents(configuration_text(path), str(path))
    items = [item for each in documents for item in items_of(each, str(path))[0]]
    kinds = (("batch/v1", "Job"), ("v1", "Pod"))
    found = [item for item in items if (item["apiVersion"], item["kind"]) in kinds]
    if len(found) != 1:
        raise WhywaitError(f"{path} holds {len(found)} Jobs (batch/v1) or Pods. Give a manifest of just one.")
    manifest = typed(_Manifest, found[0], str(path))
    metadata = {
        **manifest.pod_metadata,
        "name": manifest.name or "",
        "creationTimestamp": "1970-01-01T00:00:00Z",
    }
    return manifest, typed(Pod, {"kind": "Pod", "metadata": metadata, "spec": manifest.pod_spec}, str(path))


def _cluster_queue(trace: Trace, namespace: str, name: str, notes: list[str]) -> str:
    stored = yaml.safe_load_all("".join(trace.site["configuration"].drop_nulls()))
    local = {
        "{}/{}".format(each["metadata"].get("namespace", "default"), each["metadata"]["name"]): each
        for each in stored
        if each.get("kind") == "LocalQueue"
    }
    if local and f"{namespace}/{name}" not in local:
        raise WhywaitError(
            f"There is no LocalQueue {namespace}/{name}. Choose one of: {listed(local, NAMES_TO_LIST)}."
        )
    if stated := local.get(f"{namespace}/{name}", {}).get("spec", {}).get("clusterQueue"):
        return str(stated)
    tenants = trace.jobs.filter(pl.col("job_id").str.starts_with(f"{namespace}/"))["tenant"]
    used = tenants.filter(~tenants.str.starts_with(NAMESPACE) & ~tenants.str.contains("/"))
    named = [each for each in (name, namespace) if each in trace.quotas["tenant"]]
    if not (queue := name if name in used else usual(used) or next(iter(named), None)):
        raise WhywaitError(
            f"The trace does not show where the LocalQueue {namespace}/{name} leads. "
            "Try a queue that has had a job."
        )
    notes.append(f"The LocalQueue {name} is taken to lead to the ClusterQueue {queue}.")
    return str(queue)


def _priority(trace: Trace, name: str | None, notes: list[str]) -> int:
    value = usual(trace.jobs.filter(pl.col("qos").eq_missing(name))["priority"])
    if name and value is None:
        notes.append(f"No job had the priority class {name}, so its value is taken to be 0.")
    return int(value or 0)


def _domain(trace: Trace, label: str | None, notes: list[str]) -> str | None:
    if label in (None, HOSTNAME):
        return label and "node"
    domain: str | None = usual(trace.jobs["domain"].replace("node", None))
    notes.append(f"The topology {label} is {f'taken to be a {domain}' if domain else 'left out'}.")
    return domain


def queue_nodes(trace: Trace, tenant: str) -> pl.DataFrame:
    """The nodes with GPUs that a queue has a flavor for."""
    nodes = trace.nodes.filter(pl.col("gpus") > 0).unique("node", keep="last", maintain_order=True)
    flavors = set(trace.quotas.filter(tenant=tenant)["flavor"].drop_nulls())
    if flavors.isdisjoint(offered(nodes["features"])):
        return nodes
    return nodes.filter(pl.Series([bool(flavors & parts(each)) for each in nodes["features"]]))


def _nodes(trace: Trace, tenant: str, spec: PodSpec, has_gpus: bool, notes: list[str]) -> Row:
    """A trace keeps no labels, but a node's name, GPU type and flavors stand for the usual ones."""
    every = trace.nodes.filter(pl.col("gpus") >= has_gpus)
    words = {*offered(every["gpu_type"]), *offered(every["features"])}

    def meets(node: Row, need: Requirement) -> bool:
        is_name = need.key in (HOSTNAME, "metadata.name")
        if need.operator in ("In", "NotIn") and (
            is_name or need.key in TYPE_LABELS or words & {*need.values}
        ):
            has = {node["node"]} if is_name else parts(node["gpu_type"]) | parts(node["features"])
            return has.isdisjoint(need.values) == (need.operator == "NotIn")
        notes.append(f"The trace does not keep the label {need.key}, so every node is taken to match it.")
        return True

    selector = [Requirement(key=key, operator="In", values=(v,)) for key, v in spec.node_selector.items()]
    terms = [(*term.match_expressions, *term.match_fields) for term in spec.affinity] or [()]
    chosen = [
        node
        for node in (queue_nodes(trace, tenant) if has_gpus else every).to_dicts()
        if any(all(meets(node, need) for need in (*selector, *term)) for term in terms)
    ]
    if not chosen:
        raise WhywaitError(
            f"No node that {tenant} may use matches the manifest's nodeSelector and affinity. Correct them."
        )
    names, types = {node["node"] for node in chosen}, {node["gpu_type"] for node in chosen}
    is_typed = has_gpus and None not in types and types != set(every["gpu_type"])
    of_type = every.filter(pl.col("gpu_type").is_in(types)) if is_typed else every
    return {
        "gpu_type": "|".join(sorted(types)) if is_typed else None,
        "only_nodes": None if names == set(of_type["node"]) else "|".join(sorted(names)),
    }
