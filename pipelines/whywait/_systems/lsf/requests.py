"""From a resource requirement, a count of tasks and a list of hosts to what a job holds."""

import math
import re
from collections import Counter
from functools import lru_cache
from typing import Any

import polars as pl

from whywait._systems.common.batch.runs import RUNS, Label
from whywait._systems.common.batch.values import DISTINCT, per_distinct

_HELD = {name: RUNS[name] for name in ("gpus", "cpus", "nodes", "hosts")}
_GPUS = re.compile(
    r"\b(ngpus_physical|ngpus_excl_[pt]|ngpus_shared|n?gpus?)=(?=[0.]*[1-9])([0-9]{1,6}(?:\.[0-9]{0,6})?)(?:/(host|task|job))?"
)
_PER_TASK = ("ngpus_excl", "ngpus_shared")
_ON_AN_END = r"(?:(?:done|ended|exit|post_done) *\( *[0-9]+ *\)|[0-9]+)"


@lru_cache(DISTINCT)
def _held(requirement: str | None, tasks: int | None, hosts: str | None) -> dict[str, Any]:
    """GPUs count for each host unless they are asked for each task. Of alternatives, the first counts."""
    slots = Counter[str]()
    for count, host in re.findall(r"(?:([0-9]{1,6})\*)?([^\s|=]+)", hosts or ""):
        slots[host] += int(count or 1)
    text, tasks = requirement or "", max(1, tasks or 1)
    tile = re.search(r"\bptile=([1-9][0-9]{0,5})", text)
    planned = math.ceil(tasks / int(tile[1])) if tile else 1
    found = _GPUS.search(" ".join(re.findall(r"rusage\[([^\]]*)", text)))
    each, unit = (
        (float(found[2]), found[3] or ("task" if found[1].startswith(_PER_TASK) else "host"))
        if found
        else (0, "job")
    )
    if unit == "job":
        gpus, spelled = each, "|".join(slots)
    else:
        times = {host: count if unit == "task" else 1 for host, count in slots.items()}
        gpus = each * (sum(times.values()) or (tasks if unit == "task" else planned))
        spelled = "|".join(f"{host}={each * count}" for host, count in times.items())
    return {
        "gpus": round(gpus, 3),
        "cpus": float(slots.total() or tasks),
        "nodes": planned if planned > 1 and len(slots) in (0, planned) and gpus % planned == 0 else None,
        "hosts": spelled or None,
    }


def with_requests(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` has `requirement`, `tasks`, `hosts` with blanks between them, `dependency` and `ineligible`."""
    # The rest of a requirement differs from job to job, in its memory above all.
    telling = pl.col("requirement").str.replace_all(
        r"select\[[^\]]*\]|order\[[^\]]*\]|\b(?:mem|swp|tmp)=[0-9.]+", ""
    )
    held = per_distinct(rows.select(telling, "tasks", "hosts"), _held, _HELD)
    is_tracked, dependency = pl.col("ineligible").is_not_null(), pl.col("dependency")
    is_plain = dependency.str.contains(rf"^[ (]*{_ON_AN_END}(?:[ )]*&&[ (]*{_ON_AN_END})*[ )]*$")
    return rows.with_columns(held).with_columns(
        *(pl.col(name).cast(Label) for name in ("name", "user", "qos", "state")),
        job_id=pl.when(pl.col("index") > 0).then(pl.format("{}[{}]", "number", "index")).otherwise("number"),
        tenant=pl.col("project").cast(Label),
        pool=pl.col("qos").cast(Label),
        eligible=pl.max_horizontal("begin", pl.col("submit") + pl.col("ineligible")),
        after=pl.when(~is_tracked, is_plain)
        .then(dependency.str.extract_all("[0-9]+").list.join("|"))
        .cast(Label),
        held=pl.col("held") | (~is_tracked & ~is_plain).fill_null(False),
    )
