"""Which nodes a job may use, from --constraint, --nodelist, --exclude and --exclusive; and its licences."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import polars as pl

from whywait._systems.common.draft import Draft
from whywait._systems.slurm.hostlist import expand_hosts

RESTRICTIONS = ("constraint", "only_nodes", "without_nodes")
MOST_ALTERNATIVES = 256
Alternatives = set[frozenset[str]]


def mapped(column: pl.Series, convert: Callable[[str], str | None]) -> pl.Series:
    """Each distinct value is converted once. One that cannot be is null."""
    converted: dict[str, str | None] = {}
    for text in column.drop_nulls().unique():
        with suppress(ValueError, RecursionError):
            converted[text] = convert(text)
    return column.cast(pl.String).replace_strict(converted, default=None, return_dtype=pl.String)


def _alternatives(tokens: Iterator[str]) -> Alternatives:
    """Slurm goes from left to right, and neither operator binds more tightly."""
    found: Alternatives = {frozenset()}
    operator = "&"
    for token in tokens:
        if token in ")]":
            break
        if token in "&,|":
            operator = token
            continue
        operand = _alternatives(tokens) if token in "([" else {frozenset([token])}
        found = found | operand if operator == "|" else {a | b for a in found for b in operand}
        if len(found) > MOST_ALTERNATIVES:
            raise ValueError(token)
    return found


def _constraint(text: str) -> str | None:
    """A count, as in `big*2`, binds only some of a job's nodes."""
    if re.search(r"[*!]", text):
        return None
    found = _alternatives(iter(re.findall(r"[][()&|,]|[^][()&|,\s]+", text)))
    return None if frozenset() in found else "|".join(sorted("&".join(sorted(names)) for names in found))


def _hosts(text: str) -> str | None:
    """With a slash it names a file."""
    return None if "/" in text else "|".join(sorted(set(expand_hosts(text)))) or None


def _licences(text: str) -> str | None:
    """From `license/a=2|license/b=1` or `a:2,b`. Slurm's resources have lower-case names."""
    entries = (
        re.fullmatch(r"(?:license/)?([\w@.-]+)(?:[=:*](\d{1,9}))?", e) for e in re.split("[|,;]", text)
    )
    return "|".join(f"{entry[1].lower()}:{entry[2] or 1}" for entry in entries if entry) or None


def with_requests(runs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    only = mapped(runs["--nodelist"], _hosts)
    # A job with more nodes than it lists takes the others from anywhere.
    is_whole = only.str.count_matches("|", literal=True) + 1 >= runs["node_count"].fill_null(
        runs["asked_nodes"]
    ).fill_null(1)
    licences = runs["licences"].cast(pl.String).fill_null(runs["--licenses"].cast(pl.String))
    runs = runs.with_columns(
        constraint=mapped(runs["--constraint"], _constraint),
        only_nodes=pl.when(is_whole).then(only),
        without_nodes=mapped(runs["--exclude"], _hosts),
        exclusive=pl.col("--exclusive").cast(pl.String).is_in(["", "exclusive"]).fill_null(False),
        licences=mapped(licences, _licences),
    )
    given = zip(("--constraint", "--nodelist", "--exclude"), RESTRICTIONS, strict=True)
    unread = pl.any_horizontal(
        pl.col(option).is_not_null() & pl.col(name).is_null() for option, name in given
    )
    draft.assume_for(
        runs.filter(unread | (pl.col("--exclusive").is_not_null() & ~pl.col("exclusive")))["id"].n_unique(),
        "requests",
        "Jobs whose choice of nodes is left out, as it binds only some of their nodes, or cannot be read",
    )
    return runs


def _names(text: str | None) -> set[str]:
    return set(text.split("|")) if text else set()


def _allows(
    constraint: str | None, only: str | None, without: str | None, node: str, features: str | None
) -> bool:
    has_features = not constraint or any(
        set(names.split("&")) <= _names(features) for names in _names(constraint)
    )
    return has_features and (not only or node in _names(only)) and node not in _names(without)


def drop_contradicted(draft: Draft) -> None:
    """Where a job ran shows what it was allowed. Nodes' features change, and so do jobs' options."""
    if "features" not in draft.nodes or not draft.nodes["features"].count():
        text = "Jobs whose --constraint is left out, as no node list has the nodes' features"
        draft.assume_where(pl.col("constraint").is_not_null(), "requests", text)
        draft.jobs = draft.jobs.with_columns(constraint=pl.lit(None, pl.String))
    features = dict(draft.nodes.select("node", "features").iter_rows()) if "features" in draft.nodes else {}
    restricted = draft.jobs.select("job_id", *RESTRICTIONS).filter(
        pl.any_horizontal(pl.col(RESTRICTIONS).is_not_null())
    )
    ran, columns = restricted.join(draft.placements, "job_id"), [*RESTRICTIONS, "node"]
    cases = ran.select(columns).unique()
    allowed = pl.Series([_allows(*row, features.get(row[-1])) for row in cases.iter_rows()], dtype=pl.Boolean)  # type: ignore[call-arg]
    wrong = pl.col("job_id").is_in(
        ran.join(cases.filter(~allowed), columns, nulls_equal=True)["job_id"].implode()
    )
    draft.assume_where(wrong, "requests", "Jobs whose choice of nodes is left out, as they ran on others")
    draft.jobs = draft.jobs.with_columns(pl.when(~wrong).then(name).alias(name) for name in RESTRICTIONS)
