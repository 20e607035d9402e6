"""Puts the parts together: files, snapshots, jobs, and the tables of a draft."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._model.trace import NODES, QUOTAS
from whywait._systems.common.draft import Draft, listed
from whywait._systems.common.translation import site_row
from whywait._systems.kubernetes.api.core import Claim, Event, Node, Pod, ResourceSlice
from whywait._systems.kubernetes.api.gangs import PodGroup, Queue
from whywait._systems.kubernetes.api.hardware import Hardware
from whywait._systems.kubernetes.api.kueue import Flavor, QuotaHolder, Topology, Workload
from whywait._systems.kubernetes.api.objects import Submitted
from whywait._systems.kubernetes.api.parsing import Document, Parser
from whywait._systems.kubernetes.api.quotas import quota_rows
from whywait._systems.kubernetes.api.resources import uncounted
from whywait._systems.kubernetes.policy import translate_dumps
from whywait._systems.kubernetes.trace.events import Events
from whywait._systems.kubernetes.trace.grace import usual_stop_s
from whywait._systems.kubernetes.trace.jobs import HOSTNAME, Cluster, Job, pod_job
from whywait._systems.kubernetes.trace.lost_pods import place_lost_pods
from whywait._systems.kubernetes.trace.nodes import as_hardware, node_rows, scarce_devices, with_devices
from whywait._systems.kubernetes.trace.notes import Note
from whywait._systems.kubernetes.trace.pod_groups import gang_job, gangs
from whywait._systems.kubernetes.trace.pods import PodRun, assign_pods, pod_run
from whywait._systems.kubernetes.trace.requests import Requests
from whywait._systems.kubernetes.trace.snapshots import History, Snapshot, histories, snapshots_of, states
from whywait._systems.kubernetes.trace.statements import closures
from whywait._systems.kubernetes.trace.survivors import carry, complete_from
from whywait._systems.kubernetes.trace.tables import draft_of, frame
from whywait._systems.kubernetes.trace.workloads import Queues, workload_job
from whywait_analytics.words import moment

Row = dict[str, Any]
_API_VERSION = re.compile(r"""(^[ -]*|[{,]\s*)["']?apiVersion["']?\s*:""", re.MULTILINE)
JOB_KINDS = re.compile(r"""\bkind["']?\s*:\s*["']?(Pod|Workload|PodGroup)(List)?\b""")
_FAILED_DUMP = re.compile(r"(?i)\A\s*(\Z|error|the connection|unable to|[EW]\d{4} )")


def recognises(source: Source) -> bool:
    # Queue manifests may lie beside a jobs table, as its site's policy.
    dumps = list(filter(_is_dump, source))
    has_table = any(file.stem == "jobs" and not _is_dump(file) for file in source)
    return bool(dumps) and (not has_table or any(JOB_KINDS.search(file.text()) for file in dumps))


def read(source: Source, options: ReadOptions) -> Draft:
    parser = Parser()
    snapshots, events = _snapshots(source, parser)
    workloads, groups = histories(snapshots, Workload), histories(snapshots, PodGroup)
    pods = histories(snapshots, Pod)
    if not (workloads or pods or groups):
        raise WhywaitError(
            f"{source.path} holds no Workloads and no Pods. Put the output of "
            "`kubectl get workloads.kueue.x-k8s.io,pods -A -o json` beside it, and give the folder."
        )
    cluster, queues = _cluster(snapshots, pods, events), Queues(snapshots, workloads)
    runs = [pod_run(history, cluster.requests.of_pod(history.last)) for history in pods]
    jobs = _jobs(workloads, groups, runs, cluster, queues)
    _add_closures(jobs, snapshots, cluster.now)
    stop_s = usual_stop_s(jobs, runs, cluster.hardware)
    place_lost_pods(jobs, cluster.hardware, cluster.now)
    since = _complete_from(jobs, snapshots, cluster, queues)
    for job in (job for job in jobs if not job.excluded):
        job.columns["grace_s"] = min(
            job.columns["grace_s"], job.columns["grace_s"] if stop_s is None else stop_s
        )
        if since is not None and job.source.created < since:
            carry(job, since)
    draft = draft_of(jobs, cluster.now)
    kueues = (
        (time, quota_rows(each, cluster.hardware.flavor_types))
        for time, each in states(snapshots, QuotaHolder)
    )
    quotas = _dated(_add_site(draft, source, parser, workloads, snapshots), cluster) or _dated(
        kueues, cluster
    )
    stock = scarce_devices(cluster.hardware.nodes.values())
    quotas += [{"resource": f"licence:{name}", "amount": count} for name, count in stock.items()]
    first = min(
        (job.columns.get("submit_s", job.source.created) for job in jobs if not job.excluded), default=0
    )
    nodes = node_rows(snapshots, runs, cluster.hardware, cluster.levels, first, cluster.notes)
    draft.nodes, draft.quotas = frame(nodes, NODES), frame(quotas, QUOTAS)
    if since is not None:
        draft.warn(
            "window",
            _SURVIVORS.format(
                moment(since, True), sum(j.source.created < since for j in jobs if not j.excluded)
            ),
        )
    if stop_s is not None:
        draft.assume(
            "evictions", f"Evicted Pods usually stopped within {stop_s:,} s, so in replays none takes longer."
        )
    _add_notes(draft, snapshots, cluster, parser)
    return draft


_SURVIVORS = (
    "Finished jobs had been deleted before the first dump, so history is known only from {}. The {:,} jobs "
    "that were there already are the longest to wait or run: only what befell them since is counted, and "
    "no mean includes them. `whywait collect kubernetes` misses no job."
)


def _is_dump(file: SourceFile) -> bool:
    return "apiVersion" in file.head and _API_VERSION.search(file.head) is not None


def _is_read(file: SourceFile) -> bool:
    """A dump that failed is reported, and not passed over. Notes and scripts may quote manifests."""
    name = file.name.lower()
    if name.endswith((".json", ".yaml", ".yml")) and (file.problem or _FAILED_DUMP.match(file.head)):
        return True
    return _is_dump(file) and not name.endswith((".md", ".sh", ".py", ".rst"))


def _snapshots(source: Source, parser: Parser) -> tuple[list[Snapshot], list[Event]]:
    """Events are history themselves, so they say nothing of when a dump was taken."""
    documents = [(file.label, each) for file in source if _is_read(file) for each in _documents(file, parser)]
    events = [each for _, document in documents for each in document.objects if isinstance(each, Event)]
    rest = [
        (label, replace(document, objects=[each for each in document.objects if not isinstance(each, Event)]))
        for label, document in documents
        if document.only != "Event"
    ]
    snapshots, slices = snapshots_of(rest), defaultdict(list)
    for history in histories(snapshots, ResourceSlice):
        slices[history.last.node].append(history.last)
    for snapshot in snapshots if slices else ():
        snapshot.objects[:] = [
            with_devices(o, slices[o.name]) if isinstance(o, Node) else o for o in snapshot.objects
        ]
    return snapshots, events


def _documents(file: SourceFile, parser: Parser) -> list[Document]:
    """Queues are often typed, without a last line break. What only a cluster writes always has one."""
    documents = list(parser.parse(file.text(), file.label))
    unlisted = (each for last in documents[-1:] if not last.is_list for each in last.objects)
    if any(isinstance(each, Submitted | Node) for each in unlisted):
        file.require_whole()
    file.is_whole = True
    return documents


def _cluster(snapshots: Sequence[Snapshot], pods: Sequence[History[Pod]], events: Sequence[Event]) -> Cluster:
    nodes, now = [as_hardware(history) for history in histories(snapshots, Node)], snapshots[-1].time
    hardware = Hardware(nodes, [history.last for history in histories(snapshots, Flavor)])
    claims = [history.last for history in histories(snapshots, Claim)]
    deepest = max((history.last.levels for history in histories(snapshots, Topology)), key=len, default=())
    return Cluster(
        hardware,
        Requests(hardware, claims, [history.last for history in pods]),
        Events(events, now),
        [level.node_label for level in deepest if level.node_label != HOSTNAME],
        now,
        Counter({Note.UNSTAMPED: sum(not each.stamped for each in snapshots if _has_jobs(each))}),
        {name for node in nodes for name in uncounted(node.allocatable)},
        frozenset(scarce_devices(nodes)),
    )


def _has_jobs(snapshot: Snapshot) -> bool:
    return any(isinstance(each, Submitted) for each in snapshot.objects) or "Pod" in snapshot.listed


def _jobs(
    workloads: Sequence[History[Workload]],
    groups: Sequence[History[PodGroup]],
    runs: Sequence[PodRun],
    cluster: Cluster,
    queues: Queues,
) -> list[Job]:
    owned, rest = assign_pods(runs, [history.last for history in workloads])
    jobs = [workload_job(history, owned[history.last.key], cluster, queues) for history in workloads]
    tenants = {job.columns["tenant"] for job in jobs if not job.excluded}
    cluster.notes[Note.NO_QUOTA] = sum("/" not in queue for queue in tenants - queues.flavors.keys())
    kueues = {owner.uid for history in workloads for owner in history.last.owners}
    own = [each for each in groups if kueues.isdisjoint(owner.uid for owner in each.last.owners)]
    found, lone = gangs(own, rest, [run for pods in owned.values() for run in pods], cluster.notes)
    jobs += [gang_job(*gang, cluster) for gang in found] + [pod_job(run, cluster) for run in lone]
    return sorted(jobs, key=lambda job: job.source.created)


def _add_closures(jobs: Sequence[Job], snapshots: Sequence[Snapshot], now: int) -> None:
    listings, queued = list(states(snapshots, Queue)), defaultdict(list)
    for job in jobs:
        if isinstance(job.source, PodGroup) and job.source.queue and not job.excluded:
            queued[job.source.queue].append(job)
    for name, gangs_of_it in queued.items():
        starts = [each.start_s for job in gangs_of_it for each in job.attempts if each.start_s]
        said = list(closures(name, listings, starts, now))
        for job in gangs_of_it:
            job.statements += said


def _complete_from(
    jobs: Sequence[Job], snapshots: Sequence[Snapshot], cluster: Cluster, queues: Queues
) -> int | None:
    nodes, known = cluster.hardware.nodes.values(), {job.source.uid for job in jobs}
    openings = [time for node in nodes for time in (node.created, node.since("Ready")) if time]
    openings += [each.until_s for stops in queues.stops.values() for each in stops]
    lost = [heard for uid, heard in cluster.events.workloads().items() if uid not in known]
    first_dump = next(each.time for each in snapshots if _has_jobs(each))
    kept = [job for job in jobs if not job.excluded]
    since = complete_from(kept, first_dump, openings, [time for time, ran in lost if ran])
    cluster.notes[Note.MISSED] = sum(time > (since or 0) for time, _ in lost)
    return since


def _add_site(
    draft: Draft,
    source: Source,
    parser: Parser,
    workloads: Sequence[History[Workload]],
    snapshots: Sequence[Snapshot],
) -> list[tuple[int, list[Row]]]:
    """Gives the quotas of Volcano's or KAI's queues at each change, which their configuration interprets."""
    # Kueue keeps the condition PodsReady only while it waits for Pods.
    admitted = [history.last for history in workloads if history.last.admission]
    waits = any(each.condition("PodsReady") for each in admitted) if admitted else None
    others = [each for each in parser.settings.values() if each[1]["kind"] != "Queue"]
    quotas: list[tuple[int, list[Row]]] = []

    def translate() -> Any:
        site = translate_dumps(source, parser.settings.values(), waits)
        if site and site.base in ("volcano", "kai"):
            dated = (
                (time, [each.manifest() for each in queues]) for time, queues in states(snapshots, Queue)
            )
            for manifests, alike in groupby(dated, key=itemgetter(1)):
                then = translate_dumps(
                    source, [*others, *((str(source.path), each) for each in manifests)], waits
                )
                quotas.append(
                    (next(alike)[0], then.settings.get("sharing", {}).get("quotas", []) if then else [])
                )
        return site

    draft.site = site_row(source, translate)
    return quotas


def _dated(quotas: Iterable[tuple[int, Iterable[Row]]], cluster: Cluster) -> list[Row]:
    rows: list[Row] = []
    standing: dict[tuple[Any, ...], Row] = {}
    for time, stated in quotas:
        current = {tuple(row.items()): row for row in stated}
        first = not rows
        cluster.notes[Note.QUOTA_CHANGED] += not first and current.keys() != standing.keys()
        for key in standing.keys() - current.keys():
            standing.pop(key)["until_s"] = time
        for key, row in current.items():
            if key not in standing:
                standing[key] = row | {"from_s": None if first else time}
                rows.append(standing[key])
    return rows


def _add_notes(draft: Draft, snapshots: Sequence[Snapshot], cluster: Cluster, parser: Parser) -> None:
    if (dumps := sum(not each.watched and _has_jobs(each) for each in snapshots)) > 1:
        draft.assume("files", f"{dumps:,} snapshots were read as one history.")
    if cluster.uncounted:
        draft.assume("requests", f"These resources are not counted ({listed(sorted(cluster.uncounted), 8)}).")
    for note in Note:
        draft.assume_for(cluster.notes[note], *note.value)
    for kind, count in sorted(parser.skipped.items()):
        draft.assume_for(count, "files", f"Objects of kind {kind}, which is not read")
