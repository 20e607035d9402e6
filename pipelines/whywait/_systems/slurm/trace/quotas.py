"""Quotas, from `sacctmgr show assoc` and `sacctmgr show qos`."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.limits import LARGEST_AMOUNT
from whywait._files.numbers import parse_numbers, refuse
from whywait._files.options import ReadOptions
from whywait._model.trace import QUOTAS
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.trace.layout import Layout, find_header
from whywait._systems.slurm.trace.table import failure, read_listing, ungrouped
from whywait._systems.slurm.trace.tres import read_tres, typed_gpus

Row = dict[str, Any]

_SPELLINGS = {
    "parname": "parentname",
    "fairshare": "share",
    "shares": "share",
    "maxtresperuser": "maxtrespu",
    "maxjobsperuser": "maxjobspu",
    "maxtresperaccount": "maxtrespa",
    "maxjobsperaccount": "maxjobspa",
}
_LABELS = ("cluster", "account", "user", "partition", "parentname", "name")
_COUNTS = ("share", "priority", "grpjobs", "maxjobs", "maxjobspu", "maxjobspa")
_LISTS = ("grptres", "maxtrespu", "maxtrespa")
_NOT_MODELLED = {"grptresmins": "GrpTRESMins", "grptresrunmins": "GrpTRESRunMins", "grpwall": "GrpWall"}
_SIZES = ("gpus", "cpus", "memory_gb")


def limits_layout(file: SourceFile, key: str) -> Layout | None:
    """`key` is the column that names a row: `account` for associations, and `name` for QOS."""
    limits = {*_LISTS, "grpjobs", "maxjobspu", "maxjobs"}
    return find_header(file.head, lambda names: key in names and bool(names & limits), _SPELLINGS)


def read_limits(
    files: Sequence[SourceFile], cluster: str | None, options: ReadOptions, draft: Draft
) -> list[Row]:
    """Each association or QOS as the last file that has it states it."""
    latest: dict[tuple[str, ...], Row] = {}
    for file in files:
        for row in _read_rows(file, options, draft):
            if cluster is None or row["cluster"] in (None, cluster):
                latest[row["account"], row["user"], row["partition"], row["name"]] = row
    for name, spelled in _NOT_MODELLED.items():
        count = sum(row[name] is not None for row in latest.values())
        draft.assume_for(count, "quotas", f"Limits on {spelled}, which are not modelled")
    count = sum(row[f"{name}_sizes"]["nodes"] is not None for row in latest.values() for name in _LISTS)
    draft.assume_for(count, "quotas", "Limits on a number of nodes, which are not modelled")
    return list(latest.values())


def _read_rows(file: SourceFile, options: ReadOptions, draft: Draft) -> list[Row]:
    """The rows of either table. Each list of resources has its sizes beside it, as `grptres_sizes`."""
    layout = limits_layout(file, "account") or limits_layout(file, "name")
    rows = read_listing(file, layout, (*_LABELS, *_COUNTS, *_LISTS, *_NOT_MODELLED))
    if layout and "account" in layout.columns and "parentname" not in layout.columns:
        text = f"{file.name} has no ParentName column, so an account's limit covers no sub-accounts."
        draft.assume("quotas", text)
    counts = [
        parse_numbers(ungrouped(rows[n].replace("parent", None)), options, failure(file, rows, n))
        for n in _COUNTS
    ]
    for count in counts:
        fail = failure(file, rows, count.name)
        refuse(
            rows[count.name], count.abs() > LARGEST_AMOUNT, fail, f"is over {LARGEST_AMOUNT:,}. Correct it."
        )
    sizes = [read_tres(rows[n], failure(file, rows, n)).to_struct(f"{n}_sizes") for n in _LISTS]
    return rows.with_columns(*counts, *sizes).to_dicts()


def add_quotas(associations: Sequence[Row], qos: Sequence[Row], draft: Draft) -> None:
    rows = [*_association_quotas(associations, draft), *_qos_quotas(qos, draft.jobs)]
    draft.quotas = pl.DataFrame(rows, schema=QUOTAS)


def _association_quotas(associations: Sequence[Row], draft: Draft) -> Iterator[Row]:
    accounts = [row for row in associations if row["account"] and not row["user"]]
    root_limits = any(
        list(_limits(row, "grptres", row["grpjobs"])) for row in accounts if row["account"] == "root"
    )
    for row in accounts:
        if row["account"] != "root" or root_limits:
            parent = row["parentname"] if row["parentname"] != "root" or root_limits else None
            account = {"tenant": row["account"], "parent": parent, "weight": row["share"]}
            limits = list(_limits(row, "grptres", row["grpjobs"]))
            untyped: list[Row] = [] if any("gpu_type" not in limit for limit in limits) else [{}]
            yield from (account | limit for limit in untyped + limits)
    for row in associations:
        if row["user"]:
            # An account's MaxJobs is only the default for its users, whose own rows repeat it.
            jobs = min((n for n in (row["grpjobs"], row["maxjobs"]) if n is not None), default=None)
            limits = list(_limits(row, "grptres", jobs))
            if row["partition"]:
                draft.assume_for(
                    bool(limits), "quotas", "Limits on a user in one partition, which are not modelled"
                )
            else:
                yield from ({"tenant": row["account"], "user": row["user"]} | limit for limit in limits)


def _qos_quotas(qos: Sequence[Row], jobs: pl.DataFrame) -> Iterator[Row]:
    seen = jobs.select("qos", "user", "tenant").unique().cast(pl.String)
    for row in qos:
        name = {"qos": row["name"]}
        yield from (name | limit for limit in _limits(row, "grptres", row["grpjobs"]))
        for holder, suffix in (("user", "pu"), ("tenant", "pa")):
            limits = list(_limits(row, f"maxtres{suffix}", row[f"maxjobs{suffix}"]))
            holders = seen.filter(pl.col("qos") == pl.lit(row["name"]))[holder].drop_nulls().unique().sort()
            yield from (name | {holder: who} | limit for who in holders for limit in limits)


def _limits(row: Row, column: str, jobs: float | None) -> Iterator[Row]:
    tres = (row[column] or "").replace(" ", "")
    sizes = {name: row[f"{column}_sizes"][name] for name in _SIZES}
    if "gres/gpu=" not in tres:
        sizes["gpus"] = None  # a typed limit leaves the other types free
    sizes["jobs"] = None if jobs is None else int(jobs)
    if any(size is not None for size in sizes.values()):
        yield sizes
    yield from ({"gpu_type": gpu_type, "gpus": gpus} for gpu_type, gpus in typed_gpus(tres).items())
