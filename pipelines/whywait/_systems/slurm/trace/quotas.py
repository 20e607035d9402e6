"""The rows of `sacctmgr show assoc` and `sacctmgr show qos`."""

from collections.abc import Sequence
from typing import Any

from whywait._files.file import SourceFile
from whywait._files.limits import LARGEST_AMOUNT
from whywait._files.numbers import parse_numbers, refuse
from whywait._files.options import ReadOptions
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.trace.layout import Layout, find_header
from whywait._systems.slurm.trace.table import failure, read_listing, ungrouped
from whywait._systems.slurm.trace.tres import read_tres

Row = dict[str, Any]

_SPELLINGS = {
    "parname": "parentname",
    "fairshare": "share",
    "shares": "share",
    "maxtresperuser": "maxtrespu",
    "maxjobsperuser": "maxjobspu",
    "maxtresperaccount": "maxtrespa",
    "maxjobsperaccount": "maxjobspa",
    "maxtresrunminsperuser": "maxtresrunminspu",
    "maxtresrunminsperaccount": "maxtresrunminspa",
}
_LABELS = ("cluster", "account", "user", "partition", "parentname", "name")
_WORDS = ("flags", "preempt", "preemptmode", "gracetime", "grpwall", "usagefactor", "limitfactor")
_COUNTS = ("share", "priority", "grpjobs", "maxjobs", "maxjobspu", "maxjobspa")
_LISTS = (
    "grptres",
    "maxtrespu",
    "maxtrespa",
    "grptresmins",
    "grptresrunmins",
    "maxtresrunminspu",
    "maxtresrunminspa",
)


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
    return list(latest.values())


def _read_rows(file: SourceFile, options: ReadOptions, draft: Draft) -> list[Row]:
    """The rows of either table."""
    layout = limits_layout(file, "account") or limits_layout(file, "name")
    rows = read_listing(file, layout, (*_LABELS, *_WORDS, *_COUNTS, *_LISTS))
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
    for name in _LISTS:
        read_tres(rows[name], failure(file, rows, name))  # which refuses what is no list
    factors = [
        parse_numbers(rows[n], options, failure(file, rows, n)) for n in ("usagefactor", "limitfactor")
    ]
    return rows.with_columns(*counts, *factors).to_dicts()
