"""Reservations, from `sacctmgr show reservation` and `scontrol show reservation`."""

from collections.abc import Mapping

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._model.trace import RESERVATIONS
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.hostlist import HostLists
from whywait._systems.slurm.trace.downtime import reservations_layout
from whywait._systems.slurm.trace.file_kinds import Files, readable
from whywait._systems.slurm.trace.queue import blocks, seconds
from whywait._systems.slurm.trace.table import read_listing

_KEYS = {
    "name": "ReservationName",
    "nodename": "Nodes",
    "timestart": "StartTime",
    "timeend": "EndTime",
    "tres": "TRES",
}
_SPELL = ["reservation", "from_s"]


def _listed(file: SourceFile, cluster: str | None, options: ReadOptions) -> pl.DataFrame:
    if layout := reservations_layout(file):
        rows = read_listing(file, layout, ("cluster", *_KEYS))
        rows = rows.filter((pl.col("cluster") == pl.lit(cluster)).fill_null(True))
    else:
        found = [{ours: each.get(key) for ours, key in _KEYS.items()} for each in blocks(file, _KEYS["name"])]
        rows = pl.DataFrame(found, dict.fromkeys(_KEYS, pl.String))
    rows = rows.with_columns(seconds(rows[name], file, options) for name in ("timestart", "timeend"))
    rows = rows.drop_nulls(["name", "nodename", "timestart"])
    nodes = list(HostLists().expand([(hosts, file.label) for hosts in rows["nodename"]]))
    return rows.select(
        reservation="name",
        node=pl.Series(nodes, dtype=pl.List(pl.String)),
        from_s="timestart",
        until_s="timeend",
        cpus=pl.col("tres").str.extract(r"cpu=(\d{1,9})\b").cast(pl.Float64),
    )


def read_reservations(
    files: Files,
    cluster: str | None,
    node_cpus: Mapping[str, float | None],
    options: ReadOptions,
    draft: Draft,
) -> pl.DataFrame:
    """Accounting has the last word, as it knows when one was ended early."""
    listings = readable(
        files["reserved"] + files["reservations"], lambda file: _listed(file, cluster, options)
    )
    if not listings:
        return RESERVATIONS.to_frame()
    spells = pl.concat(listings).unique(_SPELL, keep="last", maintain_order=True)
    rows = spells.filter((pl.col("from_s") < pl.col("until_s")).fill_null(True)).explode("node")
    cpus = pl.col("node").replace_strict(node_cpus, default=None, return_dtype=pl.Float64)
    is_part = (pl.col("cpus") < cpus.sum().over(_SPELL)).fill_null(False)
    text = "Reservations of only some of their nodes' cores, which are left out"
    draft.assume_for(rows.filter(is_part).n_unique(_SPELL), "reservations", text)
    return rows.filter(~is_part).with_columns(known_s=pl.lit(None, pl.Int64)).select(*RESERVATIONS)


def add_reservations(rows: pl.DataFrame, draft: Draft) -> None:
    """Slurm does not record when a reservation was made, or who may stray from it. Starts show both."""
    named = pl.col("reservation").cast(pl.String)
    jobs = draft.jobs.select("job_id", "time_limit_s", own=named)
    starts = draft.placements.select("job_id", "attempt", "node")
    starts = (
        starts.filter(pl.lit(len(rows) > 0)).join(draft.attempts, ["job_id", "attempt"]).join(jobs, "job_id")
    )
    start, is_own = pl.col("start_s"), pl.col("own").eq_missing(pl.col("reservation"))
    met = (
        starts.lazy()
        .join(rows.lazy(), "node")
        .filter(
            (start < pl.col("until_s")).fill_null(True),
            start + pl.col("time_limit_s").fill_null(1) > pl.col("from_s"),
        )
        .collect()
    )
    others, is_early = met.filter(pl.col("own").is_null()), start < pl.col("from_s")
    rows = rows.update(others.filter(is_early).group_by(_SPELL).agg(known_s=start.max() + 1), on=_SPELL)
    released = others.filter(~is_early).group_by(*_SPELL, "node").agg(until_s=start.min())
    text = (
        "Reserved nodes that are taken as released early, as a job from outside the reservation started there"
    )
    draft.assume_for(len(released), "reservations", text)
    draft.reservations = rows.update(released, on=[*_SPELL, "node"]).filter(
        (pl.col("from_s") < pl.col("until_s")).fill_null(True)
    )
    text = (
        "Reservations, each taken as known from the last start that ran into it, or else from the beginning"
    )
    draft.assume_for(draft.reservations.n_unique(_SPELL), "reservations", text)
    inside = met.filter(is_own, start >= pl.col("from_s"))
    strayed = starts.drop_nulls("own").join(inside, ["job_id", "attempt", "node"], "anti")["job_id"]
    is_kept = named.is_in(draft.reservations["reservation"].implode()) & ~pl.col("job_id").is_in(
        strayed.implode()
    )
    text = "Jobs that name a reservation that is not listed, or that ran outside it, taken as ordinary jobs"
    draft.assume_where(named.is_not_null() & ~is_kept, "reservations", text)
    draft.jobs = draft.jobs.with_columns(reservation=pl.when(is_kept).then(named))
