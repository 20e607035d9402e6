"""Puts the parts together: files, snapshots, jobs, and the tables of a draft."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._model.trace import ATTEMPTS, EXCLUDED, GROUPS, JOBS, NODES, PLACEMENTS, QUOTAS
from whywait._systems.common.draft import Draft
from whywait._systems.common.translation import site_row
from whywait._systems.kubernetes.api.hardware import Hardware
from whywait._systems.kubernetes.api.objects import (
    Flavor,
    LocalQueue,
    Node,
    Pod,
    QuotaHolder,
    Topology,
    Workload,
)
from whywait._systems.kubernetes.api.parsing import Document, Parser
from whywait._systems.kubernetes.api.quotas import are_summed, gpu_flavors, quota_rows
from whywait._systems.kubernetes.api.resources import amounts
from whywait._systems.kubernetes.policy import translate_dumps
from whywait._systems.kubernetes.trace.jobs import Cluster, Job, pod_job, workload_job
from whywait._systems.kubernetes.trace.nodes import node_rows
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pods import assign_pods, pod_run
from whywait._systems.kubernetes.trace.snapshots import History, Snapshot, histories, snapshots_of, states

Row = dict[str, Any]

_API_VERSION = re.compile(r"""(^[ -]*|[{,]\s*)["']?apiVersion["']?\s*:""", re.MULTILINE)


def recognises(source: Source) -> bool:
    # Queue manifests may lie beside a jobs table, as its site's policy.
    return any(map(_is_dump, source)) and all(_is_dump(file) for file in source if file.stem == "jobs")


def read(source: Source, options: ReadOptions) -> Draft:
    parser = Parser()
    # Going by the name too, a dump that failed is reported and not passed over.
    files = [
        file for file in source if _is_dump(file) or file.name.lower().endswith((".json", ".yaml", ".yml"))
    ]
    snapshots = snapshots_of([(f.label, each) for f in files for each in _documents(f, parser)])
    workloads, pods = (
        histories(snapshots, Workload),
        [pod_run(history) for history in histories(snapshots, Pod)],
    )
    if not workloads and not pods:
        raise WhywaitError(
            f"{source.path} holds no Workloads and no Pods. Put the output of "
            "`kubectl get workloads.kueue.x-k8s.io,pods -A -o json` beside it, and give the folder."
        )
    notes = Counter({Note.UNSTAMPED: sum(not each.stamped for each in snapshots)})
    cluster = _cluster(snapshots, workloads)
    owned, lone = assign_pods(pods, [history.last for history in workloads])
    jobs = [workload_job(history, owned[history.last.key], cluster, notes) for history in workloads]
    queues = {job.columns["tenant"] for job in jobs if not job.excluded}
    notes[Note.NO_QUOTA] = sum("/" not in queue for queue in queues - cluster.gpu_flavors.keys())
    jobs += [pod_job(run, cluster, notes) for run in lone]
    jobs.sort(key=lambda job: job.source.created)

    draft = _draft(jobs)
    draft.observed_until_s = cluster.now
    draft.site = site_row(source, lambda: translate_dumps(source, parser.settings.values()))
    first_submit = min((job.source.created for job in jobs if not job.excluded), default=0)
    nodes = node_rows(snapshots, pods, cluster.hardware, _rack_labels(snapshots), first_submit, notes)
    draft.nodes = _frame(nodes, NODES)
    draft.quotas = _frame(_dated_quotas(snapshots, cluster, notes), QUOTAS)
    if len(snapshots) > 1:
        draft.assume("files", f"{len(snapshots):,} snapshots were read as one history.")
    for note in Note:
        draft.assume_for(notes[note], *note.value)
    for kind, count in sorted(parser.skipped.items()):
        draft.assume_for(count, "files", f"Objects of kind {kind}, which is not read")
    return draft


def _is_dump(file: SourceFile) -> bool:
    return "apiVersion" in file.head and _API_VERSION.search(file.head) is not None


def _documents(file: SourceFile, parser: Parser) -> list[Document]:
    """Queues are often typed, without a last line break. What only a cluster writes always has one."""
    documents = list(parser.parse(file.text(), file.label))
    unlisted = (each for last in documents[-1:] if not last.is_list for each in last.objects)
    if any(isinstance(each, Workload | Pod | Node) for each in unlisted):
        file.require_whole()
    file.is_whole = True
    return documents


def _cluster(snapshots: Sequence[Snapshot], workloads: Sequence[History[Workload]]) -> Cluster:
    # An admission shows where its LocalQueue leads, should the LocalQueues not have been dumped.
    seen = (each.state for history in workloads for each in history.versions)
    routes = {
        (each.namespace, each.local_queue): each.admission.cluster_queue for each in seen if each.admission
    }
    routes |= {
        (q.last.namespace, q.last.name): q.last.cluster_queue for q in histories(snapshots, LocalQueue)
    }
    holders = (history.last for history in histories(snapshots, QuotaHolder))
    # A node whose GPUs have dropped out is still a GPU node.
    nodes = [
        max(
            (each.state for each in reversed(history.versions)),
            key=lambda n: amounts(n.allocatable)["gpus"] > 0,
        )
        for history in histories(snapshots, Node)
    ]
    return Cluster(
        hardware=Hardware(nodes, [history.last for history in histories(snapshots, Flavor)]),
        cluster_queues=routes,
        gpu_flavors={each.name: gpu_flavors(each) for each in holders if each.kind == "ClusterQueue"},
        now=snapshots[-1].time,
    )


def _rack_labels(snapshots: Sequence[Snapshot]) -> list[str]:
    """The levels above the node, in the deepest Topology."""
    levels = max((history.last.levels for history in histories(snapshots, Topology)), key=len, default=())
    return [level.node_label for level in levels if level.node_label != "kubernetes.io/hostname"]


def _dated_quotas(snapshots: Sequence[Snapshot], cluster: Cluster, notes: Counter[Note]) -> list[Row]:
    types = cluster.hardware.flavor_types
    notes[Note.FLAVORS_SUMMED] = sum(are_summed(flavors, types) for flavors in cluster.gpu_flavors.values())
    rows: list[Row] = []
    standing: dict[tuple[Any, ...], Row] = {}
    for time, holders in states(snapshots, QuotaHolder):
        current = {tuple(row.items()): row for row in quota_rows(holders, types)}
        first = not rows
        notes[Note.QUOTA_CHANGED] += not first and current.keys() != standing.keys()
        for key in standing.keys() - current.keys():
            standing.pop(key)["until_s"] = time
        for key, row in current.items():
            if key not in standing:
                standing[key] = row | {"from_s": None if first else time}
                rows.append(standing[key])
    return rows


def _draft(jobs: Sequence[Job]) -> Draft:
    rows, groups, attempts, placements, excluded = [], [], [], [], []
    uses: Counter[str] = Counter()
    for job in jobs:
        name = f"{job.source.namespace}/{job.source.name}"
        uses[name] += 1
        key: Row = {"job_id": name if uses[name] == 1 else f"{name}#{uses[name]}"}
        if job.excluded:
            excluded.append(key | {"reason": job.excluded})
            continue
        times = {"submit_s": job.source.created, "eligible_s": job.attempts[0].eligible_s}
        rows.append(key | job.columns | times | {"end_s": job.attempts[-1].end_s})
        groups += [key | group for group in job.groups]
        for number, attempt in enumerate(job.attempts):
            step = key | {"attempt": number}
            attempts.append(step | vars(attempt))
            placements += [step | {"node": node, "gpus": gpus} for node, gpus in attempt.nodes.items()]
    return Draft(
        jobs=_frame(rows, JOBS),
        groups=_frame(groups, GROUPS),
        attempts=_frame(attempts, ATTEMPTS),
        placements=_frame(placements, PLACEMENTS),
        excluded=_frame(excluded, EXCLUDED),
    )


def _frame(rows: Sequence[Mapping[str, Any]], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame({name: [row.get(name) for row in rows] for name in schema}, schema, strict=False)
