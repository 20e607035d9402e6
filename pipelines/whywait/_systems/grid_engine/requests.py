"""From a job's category, slots and parallel environment to what it holds."""

import re
from typing import Any

import polars as pl

from whywait._systems.common.batch.nodes import short
from whywait._systems.common.batch.runs import RUNS
from whywait._systems.common.batch.values import gigabytes, number_of, per_distinct, seconds_of
from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing.nodes import USUAL_NODE_GPUS
from whywait._systems.grid_engine.cluster import Cluster, assignments, feature, gpus_in

_ASKED = {
    **{name: RUNS[name] for name in ("limit", "constraint", "exclusive", "memory_gb")},
    **{"queues": pl.Categorical(), "resource": pl.Categorical(), "each": pl.Float64()},
    **dict.fromkeys(("unread", "once"), pl.Boolean()),
}
_SCOPED = re.compile(r"-scope (\w+) -hard -l (\S+)")
_EXCLUSIVE = ("exclusive", "excl")


def _may_be_gpus(name: str, value: str) -> bool:
    return "gpu" in name.lower() and number_of(value) != 0 and value.lower() != "false"


def _asked(category: str | None, memory: str | None) -> dict[str, Any]:
    hard = re.sub(r"(?:^| )-soft .*?(?= -hard |$)", "", category or "")
    values = assignments(",".join(re.findall(r"(?:^| )-l +((?:[^\s(]|\([^()]*\))+)", hard)))
    queues = ",".join([*re.findall(r"(?:^| )-q +(\S+)", hard), values.pop("qname", "")])
    names = set(re.findall(r"(?:^|,)([\w.-]+)(?=[@,])", f"{queues},"))
    is_exclusive = any(values.pop(name, "").lower() in ("true", "1") for name in _EXCLUSIVE)
    resource, each = gpus_in(values)
    return {
        "limit": seconds_of(values.get("h_rt")) or seconds_of(values.get("s_rt")),
        "constraint": "&".join(filter(None, map(feature, values, values.values()))) or None,
        "exclusive": is_exclusive,
        "memory_gb": gigabytes(values.get(memory or "")),
        "queues": "|".join(sorted(names)) if len(names) > 1 else None,
        "resource": resource,
        "each": each,
        "once": [scope for scope, text in _SCOPED.findall(hard) if gpus_in(assignments(text))[1]]
        == ["master"],
        "unread": not each and any(_may_be_gpus(*pair) for pair in values.items()),
    }


def with_requests(rows: pl.DataFrame, cluster: Cluster, draft: Draft) -> pl.DataFrame:
    asked = per_distinct(rows.select("category"), lambda text: _asked(text, cluster.memory), _ASKED)
    sizes = {
        short(node["node"]): node["gpus"] for node in cluster.nodes() if node["node"] not in cluster.only_free
    }
    room = per_distinct(
        rows.select("hosts"), lambda host: {"room": sizes.get(short(host or ""))}, {"room": pl.Float64}
    )
    rows = rows.hstack(asked).hstack(room)
    slots, each, pe = pl.col("slots").clip(1), pl.col("each"), pl.col("pe").cast(pl.String)
    too_many = each * slots > pl.col("room").replace(0, None).fill_null(
        max([USUAL_NODE_GPUS, *sizes.values()])
    )
    spread = _spread(rows, cluster)
    kinds = _consumables(rows.filter(~pe.is_in(spread), pe.is_not_null(), too_many), rows, cluster, draft)
    kind = pl.col("resource").cast(pl.String).replace_strict(kinds, default="YES", return_dtype=pl.String)
    per_host = {name: count for name, rule in cluster.rules.items() if (count := number_of(rule))}
    hosts = (
        (slots / pe.replace_strict(per_host, default=None, return_dtype=pl.Float64))
        .ceil()
        .cast(pl.Int64, strict=False)
    )
    kind = pl.when("once").then(pl.lit("JOB")).otherwise(kind)  # Only the master task asked.
    times = pl.when(kind == "JOB").then(1).when(kind == "HOST").then(hosts.fill_null(1)).otherwise(slots)
    rows = rows.filter(~pl.col("task").fill_null(False)).with_columns(gpus=(each * times).round(3))
    text = "Runs taken to have no GPUs, as the resource with gpu in its name is not known to count them"
    draft.assume_for(rows["unread"].sum(), "gpus", text)
    is_spread = (pe.is_in(spread) & (slots > 1) & hosts.ne_missing(1)).fill_null(False)
    text = "Runs that may have spanned hosts, of which only the first is recorded, so that all are inferred"
    draft.assume_for(
        rows.select((is_spread & pl.col("start").is_not_null()).sum()).item(), "placements", text
    )
    return rows.with_columns(
        cpus=slots,
        memory_gb=pl.col("memory_gb")
        * (slots if cluster.consumable.get(cluster.memory or "", "YES") == "YES" else 1),
        nodes=pl.when(hosts > 1, pl.col("gpus") % hosts == 0).then(hosts),
        hosts=pl.when(~is_spread).then("hosts"),
        pool=pl.coalesce("queues", "qos"),
    )


def _spread(rows: pl.DataFrame, cluster: Cluster) -> list[str]:
    """The parallel environments whose jobs may span hosts: by their rule, or else by their name or tasks."""
    with_tasks = set(rows.filter("task")["pe"].unique())
    return [
        name
        for name in rows["pe"].drop_nulls().unique()
        if (
            cluster.rules[name] != "$pe_slots"
            if name in cluster.rules
            else name in with_tasks or re.search("(?i)mpi|orte", name)
        )
    ]


def _consumables(
    overfull: pl.DataFrame, rows: pl.DataFrame, cluster: Cluster, draft: Draft
) -> dict[str, str]:
    """`overfull` are the jobs on one host that it could not have held if GPUs counted for each slot."""
    kinds = dict(cluster.consumable)
    for name in sorted(
        set(rows.filter(pl.col("slots") > 1, pl.col("each") > 0)["resource"].unique()) - set(kinds)
    ):
        kinds[name] = "JOB" if name in overfull["resource"] else "YES"
        unit = "job, as no host could hold it for each slot" if kinds[name] == "JOB" else "slot"
        draft.warn(
            "gpus",
            f"A request for GPUs is taken to count for each {unit}. Add the output of `qconf -sc`.",
        )
    return kinds
