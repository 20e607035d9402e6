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
    """Each association or QOS as the last file that has it states it, column by column."""
    latest: dict[tuple[str, ...], Row] = {}
    for file in files:
        layout = limits_layout(file, "account") or limits_layout(file, "name")
        assert layout
        for row in _read_rows(file, layout, options):
            if cluster is None or row["cluster"] in (None, cluster):
                known = latest.setdefault((row["account"], row["user"], row["partition"], row["name"]), row)
                known |= {name: value for name, value in row.items() if name in layout.columns}
    layouts = [limits_layout(file, "account") for file in files]
    if any(layouts) and not any(layout and "parentname" in layout.columns for layout in layouts):
        text = f"{files[-1].name} has no ParentName column, so an account's limit covers no sub-accounts."
        draft.assume("quotas", text)
    return list(latest.values())


def _read_rows(file: SourceFile, layout: Layout, options: ReadOptions) -> list[Row]:
    """The rows of either table."""
    rows = read_listing(file, layout, (*_LABELS, *_WORDS, *_COUNTS, *_LISTS))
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
