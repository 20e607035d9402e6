"""What accounting states although it was not so: runs that never end, and GPU types that nobody asked for."""

from collections.abc import Sequence

import polars as pl

from whywait._systems.common.draft import Draft, listed
from whywait._systems.common.finishing.nodes import peak_gpus
from whywait._systems.slurm.conf import SlurmConf
from whywait._systems.slurm.conf_values import unsigned
from whywait._systems.slurm.hostlist import expand_hosts
from whywait._systems.slurm.trace.inventory import Node

MARGIN_S = 3600  # for KillWait, epilogs and a database that lags

_IS_OPEN = pl.col("start").is_not_null() & pl.col("end").is_null()
_NOT_SUSPENDED = ~(pl.col("suspended") | (pl.col("state") == "SUSPENDED")).fill_null(False)


def drop_runaways(
    runs: pl.DataFrame, nodes: Sequence[Node], conf: SlurmConf, running: list[str], draft: Draft
) -> pl.DataFrame:
    """A run stays open for ever if the database missed its end. Nothing tells how long it really ran."""
    is_stale = _IS_OPEN & _NOT_SUSPENDED & (_is_overdue(conf) | pl.col("id").is_in(_displaced(runs, nodes)))
    is_stale &= ~pl.col("id").is_in(running)
    stale = runs.select(is_stale.fill_null(False)).to_series()
    if not stale.any():
        return runs
    named = pl.when(pl.col("attempt") == 0).then("id").otherwise(pl.format("{}, last run", "id"))
    draft.add_excluded(
        runs.filter(stale).select(named).to_series(),
        "it is a runaway: recorded as running far beyond its time limit, or on GPUs that later jobs held",
    )
    ids = listed((f"'{name}'" for name in runs["id"].filter(stale)), 8)
    remedy = "`sacctmgr show runawayjobs` corrects their records."
    draft.warn("runaway jobs", f"Runs that cannot still be running are left out: {ids}. {remedy}")
    return runs.filter(~stale)


def _is_overdue(conf: SlurmConf) -> pl.Expr:
    """Jobs that completed after their limit also show how far OverTimeLimit lets them go."""
    allowed = (
        unsigned(keys.get("overtimelimit", "")) or 0 for keys in (conf.settings, *conf.partitions.values())
    )
    start, limit, seen = pl.col("start"), pl.col("limit"), pl.col("seen")
    completed = (pl.col("state") == "COMPLETED") & _NOT_SUSPENDED & (limit > 0)
    tolerated = (pl.col("end") - start - limit).filter(completed).max().fill_null(0).clip(0)
    last_seen = pl.when(seen > start).then(seen).otherwise(pl.coalesce("gone", seen.max()))
    return (limit > 0) & (last_seen - start > limit + (2 * tolerated).clip(60 * max(allowed)) + MARGIN_S)


def _displaced(runs: pl.DataFrame, nodes: Sequence[Node]) -> list[str]:
    """Open runs beside which later ones overfill a node. Only a run on one node has a known share of it."""
    sizes = {node.name: node.gpus for node in nodes}
    size = pl.col("node").replace_strict(sizes, default=None, return_dtype=pl.Int64)
    placed = runs.lazy().filter(pl.col("gpus") > 0, pl.col("start").is_not_null(), _NOT_SUSPENDED)
    placed = placed.select("id", "start", "end", "gone", "gpus", node=pl.col("nodelist").cast(pl.String))
    still = placed.filter(_IS_OPEN, pl.col("gone").is_null())
    still = still.select("id", "node", since="start", held="gpus", size=size).drop_nulls("size")
    later = placed.select("node", "gpus", start_s="start", end_s="end").drop_nulls("end_s")
    beside = still.join(later, on="node").filter(pl.col("start_s") > pl.col("since") + MARGIN_S).collect()
    peaks = peak_gpus(beside, ["id", "held", "size"])
    gpus, most = pl.col("gpus"), pl.col("size")
    # If the later runs overfill it by themselves, then it is the node that has changed.
    return peaks.filter(gpus <= most, gpus + pl.col("held").floor() > most)["id"].to_list()


def drop_filled_in_types(runs: pl.DataFrame, nodes: Sequence[Node], draft: Draft) -> pl.DataFrame:
    """Where AccountingStorageTRES has types but no plain gres/gpu, a request for any GPU is put down to one.

    That type is known by a run that is said to ask for it, and got another.
    """
    has = {node.name: set(node.gpu_types) for node in nodes}
    doubtful = runs.filter("typed_only", pl.col("start").is_not_null())
    filled_in = set()
    for asked, held, hosts in doubtful.select("gpu_type", "held_type", "nodelist").unique().iter_rows():
        offered = [has.get(host, {asked}) for host in expand_hosts(hosts)] if hosts else [{asked}]
        if "|" not in asked and (held not in (None, asked) or not any(asked in each for each in offered)):
            filled_in.add(asked)
    is_any = pl.col("typed_only") & pl.col("gpu_type").is_in(sorted(filled_in))
    draft.assume_for(
        runs.select(is_any.sum()).item(),
        "GPU types",
        "Runs taken to ask for any GPU, since Slurm fills in a type if AccountingStorageTRES lacks gres/gpu",
    )
    kept = pl.when(~is_any.fill_null(False)).then("gpu_type")
    return runs.with_columns(gpu_type=kept).drop("typed_only")
