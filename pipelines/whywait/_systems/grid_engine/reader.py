"""Telling Grid Engine's files apart, and putting them together."""

from itertools import groupby

import polars as pl

from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._model.tables import conform
from whywait._systems.common.batch.edges import trim_end, trim_start
from whywait._systems.common.batch.files import sort_files
from whywait._systems.common.batch.history import add_history
from whywait._systems.common.batch.limits import Limits
from whywait._systems.common.batch.nodes import add_nodes, short
from whywait._systems.common.batch.runs import RUNS, as_runs, with_listing
from whywait._systems.common.batch.site import add_site
from whywait._systems.common.batch.values import number_of
from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing.nodes import peak_gpus
from whywait._systems.grid_engine import accounting, queue
from whywait._systems.grid_engine.cluster import Cluster, joined
from whywait._systems.grid_engine.quotas import add_quota_sets
from whywait._systems.grid_engine.requests import with_requests

KINDS = {
    "accounting": r"^[ \t]*[^:\s#]+:(?:[^:\n]*:){4}\d+:[^:\n]*:-?\d+:\d+:\d+:\d+:\d+:",
    "json": r'\A(?=[\s\S]*"job_number"\s*:)(?=[\s\S]*"qname"\s*:)',
    "qacct": r"^qname +\S+ *\nhostname +\S+",
    "qstat": r"\A\s*(?:<\?xml[^>]*>\s*)?<job_info\b",
    "hosts": r"^hostname +\S+ *\nload_scaling ",
    "qhost": r"^HOSTNAME +ARCH +NCPU ",
    "complexes": r"^#name +shortcut +type +relop ",
    "environments": r"^pe_name +\S+ *\nslots ",
    "quotas": r"^ *\{ *\n\s*name +\S+\s+(?:description|enabled) ",
    "scheduler": r"^algorithm +\S+ *\nschedule_interval ",
}
LOGS = ("accounting", "json", "qacct")
OF_JOBS = (*LOGS, "qstat")

_OWN = {
    "category": pl.Categorical(),
    "pe": pl.Categorical(),
    "slots": pl.Int64(),
    "task": pl.Boolean(),
    "has_command": pl.Boolean(),
}
_ASKED = (
    "limit",
    "constraint",
    "exclusive",
    "memory_gb",
    "gpus",
    "cpus",
    "nodes",
    "gpu_type",
    "gpu_memory_gb",
    "priority",
    "pool",
)
_RECORDS = pl.Schema({name: kind for name, kind in RUNS.items() if name not in _ASKED} | _OWN)
NO_HOLDS = (
    "This accounting does not record holds, -hold_jid or -a, so such time counts as waiting. "
    "Neither does it record a limit on an array's tasks."
)


def read(source: Source, options: ReadOptions) -> Draft:
    files, draft = sort_files(source, KINDS, OF_JOBS, "Grid Engine's accounting file"), Draft()
    cluster = Cluster(files)
    logs = (
        rows
        for kind in LOGS
        for file in files[kind]
        for rows in accounting.records(file, kind, options, draft)
    )
    shown = (rows for file in files["qstat"][-1:] for rows in queue.listed(file, options, draft))
    parts = [
        conform(rows, _RECORDS).with_columns(listed=is_listed)
        for is_listed, batches in ((False, logs), (True, shown))
        for rows in batches
    ]
    rows = pl.concat([_RECORDS.to_frame().with_columns(listed=False), *parts])
    if not rows["has_command"].any():
        draft.assume("eligibility", NO_HOLDS)
    rows = with_requests(_with_groups(rows), cluster, draft)
    logged, listed = (as_runs([rows.filter(listed=is_listed)]) for is_listed in (False, True))
    del parts, rows
    since = logged["end"].min()
    runs, is_current = with_listing(logged, listed, draft)
    del logged

    limits = Limits(runs, draft)
    add_quota_sets(joined(files, "quotas"), limits)
    if most := number_of(cluster.scheduler.get("maxujobs")):
        for _, owners in groupby(limits.owners, lambda owner: owner.user):
            limits.add(list(owners), ["user"], {"jobs": most})
    limits.finish()
    add_history(runs, draft, source.path)
    del runs
    trim_start(draft, since)  # type: ignore[arg-type]
    if not (files["qstat"] and is_current):
        trim_end(draft, f"To keep it whole, add the output of `{queue.COMMAND}`.")
    add_nodes(_sized(cluster, draft), draft)
    add_site(cluster.site(), draft)
    if not draft.count(pl.col("gpus") > 0):
        draft.assume("gpus", "No job asks for a resource with a name such as gpu, gpus, ngpus or gpu_card.")
    return draft


def _with_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """qstat does not show a job's Unix group, so it is that of its user's last job."""
    if not rows["listed"].any():
        return rows
    group = pl.col("group").forward_fill().over("user")
    return rows.with_columns(group=group, tenant=pl.coalesce("tenant", group))


def _sized(cluster: Cluster, draft: Draft) -> list[dict[str, object]]:
    nodes = list(cluster.nodes())
    if not cluster.only_free & cluster.values.keys():
        return nodes
    text = "qhost shows only free GPUs, so each host is given at least the most that it held at once."
    draft.warn("nodes", f"{text} Add the output of `qconf -se` for each host.")
    spans = (
        draft.placements.drop("gpus")
        .join(draft.attempts.drop("gpus"), ["job_id", "attempt"])
        .join(draft.jobs.select("job_id", "gpus"), "job_id")
    )
    peaks = peak_gpus(
        spans.with_columns(pl.col("end_s").fill_null(draft.observed_until_s), pl.col("gpus").clip(0, 1e6)),
        ["node"],
    )
    most = {short(node): gpus for node, gpus in peaks.iter_rows()}
    running = {
        short(node): gpus
        for node, gpus in spans.filter(pl.col("end_s").is_null())
        .group_by("node")
        .agg(pl.col("gpus").sum())
        .iter_rows()
    }
    for node in nodes:
        if node["node"] in cluster.only_free:
            name = short(node["node"])
            node["gpus"] = max(node["gpus"] + running.get(name, 0), most.get(name) or 0)
    return nodes
