"""What a job asks for and where it runs, in the spellings of PBS Pro (`select`) and of Torque (`nodes`)."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

import polars as pl

from whywait._files import limits
from whywait._systems.common.batch.runs import RUNS, Label
from whywait._systems.common.batch.values import (
    DISTINCT,
    gigabytes,
    number_of,
    per_distinct,
    seconds_of,
    whole,
)

RESOURCES = ("select", "nodes", "place", "ngpus", "gpus", "gpu", "ncpus", "mem", "walltime")
_ASKED = {
    name: RUNS[name] for name in ("gpus", "cpus", "memory_gb", "nodes", "exclusive", "constraint", "limit")
}
_MODES = ("exclusive_process", "exclusive_thread", "exclusive", "shared", "default", "reseterr", "prohibited")


def trait(name: str, value: str) -> str | None:
    """Numbers are amounts, and anything else is a trait of a node."""
    if gigabytes(value) is not None or value.lower() == "false" or re.search(r"[&|]", name + value):
        return None
    return name if value.lower() in ("true", "") else f"{name}={value.lower()}"


def _chunks(spec: str) -> list[tuple[int, dict[str, str]]]:
    """From `2:ncpus=4:ngpus=1+ncpus=8`. Torque may name a host in place of the count."""
    chunks = []
    for chunk in filter(None, spec.partition("#")[0].split("+")):
        first, *rest = chunk.split(":")
        pairs = (part.partition("=") for part in ([first, *rest] if "=" in first else rest))
        count = number_of(first)
        chunks.append(
            (
                1 if count is None else min(int(count), 10 * limits.MOST_NODES),
                {name: value for name, _, value in pairs},
            )
        )
    return chunks


@lru_cache(DISTINCT)
def _asked(*values: str | None) -> dict[str, Any]:
    given = dict(zip(RESOURCES, values, strict=True))
    chunks, place = _chunks(given["select"] or given["nodes"] or ""), (given["place"] or "").split(":")

    def total(*names: str) -> float:
        return sum(count * (number_of(each.get(name)) or 0) for count, each in chunks for name in names)

    stated = next(filter(None, (number_of(given[name]) for name in ("ngpus", "gpus", "gpu"))), 0)
    gpus, count = total("ngpus", "gpus", "gpu") or stated, sum(count for count, _ in chunks)
    # Chunks may share a host unless they are scattered. Torque's nodes are hosts.
    apart = "scatter" in place or not given["select"]
    traits = [
        {trait(name, value) for name, value in each.items() if name not in _MODES} for _, each in chunks
    ]
    return {
        "gpus": gpus,
        "cpus": total("ppn") or number_of(given["ncpus"]) or total("ncpus") or None,
        "memory_gb": gigabytes(given["mem"])
        or sum(n * (gigabytes(each.get("mem")) or 0) for n, each in chunks)
        or None,
        "nodes": count if apart and count > 1 and len(chunks) == 1 and gpus % count == 0 else None,
        "exclusive": "excl" in place or "exclhost" in place,
        "constraint": "&".join(sorted(filter(None, set.intersection(*traits) if traits else ()))) or None,
        "limit": seconds_of(given["walltime"]),
    }


@lru_cache(DISTINCT)
def _hosts(hosts: str | None, vnodes: str | None) -> dict[str, str | None]:
    """`exec_host` has an entry for each chunk or core, and `exec_vnode` a bracket for each chunk."""
    names = [entry.partition("/")[0] for entry in (hosts or "").split("+") if entry]
    chunks = re.findall(r"\(([^()]*)\)", vnodes or "")
    if len(chunks) != len(names):
        return {"hosts": "|".join(dict.fromkeys(names)) or None}
    held = defaultdict[str, int](int)
    for name, chunk in zip(names, chunks, strict=True):
        held[name] += sum(map(int, re.findall(r":ngpus=([0-9]{1,6})\b", chunk)))
    return {
        "hosts": "|".join(f"{name}={gpus}" if any(held.values()) else name for name, gpus in held.items())
        or None
    }


def described(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` has RESOURCES, `exec_host`, `exec_vnode`, `id`, and who submitted it where."""
    project = pl.col("project").replace("_pbs_project_default", None)
    # Torque numbers the cores, which differ from job to job.
    hosts = rows.select(pl.col("exec_host").str.replace_all(r"/[^+]*", ""), "exec_vnode")
    return pl.concat(
        [
            rows.select(
                *(pl.col(name).cast(Label) for name in ("user", "group", "project")),
                job_id=job_id(pl.col("id")),
                name=pl.col("jobname").cast(Label),
                tenant=pl.coalesce(project, "account", "group").cast(Label),
                qos=pl.col("queue").cast(Label),
                pool=pl.col("queue").cast(Label),
                exit=whole(pl.col("Exit_status").str.strip_prefix("-")),
            ),
            per_distinct(rows.select(RESOURCES), _asked, _ASKED),
            per_distinct(hosts, _hosts, {"hosts": Label}),
        ],
        how="horizontal",
    )


def job_id(written: pl.Expr) -> pl.Expr:
    """`12[3].server` is `12[3]`."""
    return written.str.splitn(".", 2).struct[0]


def outcome(ended: pl.Expr) -> pl.Expr:
    return pl.when(ended).then(
        pl.when(pl.col("exit") == 0).then(pl.lit("completed")).otherwise(pl.lit("failed"))
    )
