"""Listed nodes, and which of them each job may use."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from whywait._files import limits
from whywait._model.tables import conform
from whywait._model.trace import NODES
from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing.nodes import union_of

_POOL, _CONSTRAINT = pl.col("pool"), pl.col("constraint")


def short(host: str) -> str:
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()


def add_nodes(listed: Iterable[Mapping[str, Any]], draft: Draft) -> None:
    """A job's `pool` is its queue. A node serves the queues that it is listed with, or that used it."""
    rows = [{**node, "gpus": int(min(node["gpus"] or 0, limits.LARGEST_AMOUNT))} for node in listed]
    nodes = (
        conform(pl.DataFrame(rows, NODES), NODES)
        .drop_nulls("node")
        .unique("node", keep="last", maintain_order=True)
    )
    draft.jobs = draft.jobs.with_columns(pl.col("pool", "constraint", "gpu_type").cast(pl.String))
    names = {short(name): name for name in nodes["node"]}
    strangers = set(draft.placements["node"].unique()) - set(nodes["node"])
    respelled = {name: names[short(name)] for name in strangers if short(name) in names}
    if respelled and len(names) == len(nodes):
        draft.placements = draft.placements.with_columns(pl.col("node").replace(respelled))
    asks = draft.jobs.select("job_id", "pool", "constraint", "gpu_type")
    used = draft.placements.select("job_id", "node").join(asks, "job_id").drop("job_id").unique()
    if len(nodes):
        draft.assume("nodes", "The nodes are as listed, and are taken to have been in service throughout.")
        draft.nodes = nodes = _with_pools(nodes, used, draft)
    offered = {
        name for names in (*nodes["pool"], *used["pool"].unique()) if names for name in names.split("|")
    }
    unknown = [names for names in asks["pool"].drop_nulls().unique() if offered.isdisjoint(names.split("|"))]
    draft.assume_where(
        _POOL.is_in(unknown), "pools", "Jobs whose queue has no known nodes, which may use any"
    )
    draft.jobs = draft.jobs.with_columns(pl.when(~_POOL.is_in(unknown)).then(_POOL))
    _settle_constraints(nodes, used, draft)


def _with_pools(nodes: pl.DataFrame, used: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    alone = used.filter(~_POOL.str.contains("|", literal=True))
    seen = (
        pl.concat([nodes.select("node", "pool"), alone.select("node", "pool")])
        .group_by("node")
        .agg(union_of("pool"))
    )
    every = draft.jobs.select(union_of("pool")).item()
    if every and nodes["pool"].has_nulls():
        text = "Each queue is taken to have the nodes on which it ran jobs, and those that no queue used."
        draft.assume("pools", f"{text} Give the real ones with --nodes.")
    pools = nodes.select("node").join(seen, "node", "left", maintain_order="left")["pool"]
    return nodes.with_columns(pools.fill_null(every) if every else pools)


def _settle_constraints(nodes: pl.DataFrame, used: pl.DataFrame, draft: Draft) -> None:
    """Of `a&b=c`, only what some node has is kept. Where a job ran shows what it was allowed."""
    features = {
        node: set((names or "").split("|")) for node, names in nodes.select("node", "features").iter_rows()
    }
    known = set().union(*features.values())
    wanted = {text: set(text.split("&")) for text in draft.jobs["constraint"].drop_nulls().unique()}
    wrong = {
        term
        for text, node in used.select("constraint", "node").drop_nulls().iter_rows()
        for term in wanted[text] - features.get(node, known)
    }
    kept = {text: terms & known - wrong for text, terms in wanted.items()}
    partial = [text for text in wanted if kept[text] != wanted[text]]
    text = (
        "Jobs with a demand on their nodes that is left out, as no listed node has it or they ran on others"
    )
    draft.assume_where(_CONSTRAINT.is_in(partial), "requests", text)
    spelled = {text: "&".join(sorted(terms)) or None for text, terms in kept.items()}
    draft.jobs = draft.jobs.with_columns(
        _CONSTRAINT.replace_strict(spelled, default=None, return_dtype=pl.String)
    )
