"""One record for each run, where overlapping exports have several."""

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.ids import repeats
from whywait._systems.common.draft import Draft
from whywait._systems.common.overlaps import MERGED, VANISHED, last_moments
from whywait._systems.slurm.trace.options import OPTIONS

# What an export may lack only because its column was not asked for.
_FACTS = (
    *("name", "user", "account", "partition", "qos", "limit", "nodelist", "gpus", "shards", "mps"),
    *("cpus", "memory_gb", "gpu_type", "held_type", "asked_nodes", "node_count", "reservation", "suspended"),
    *("billing", "licences", *(f"--{name}" for name in OPTIONS)),
)
_ZONE_STEP_S, _WIDEST_OFFSET_S = 900, 14 * 3600


def same(column: str, offset: int) -> pl.Expr:
    return pl.col(column).eq_missing(pl.col(column).shift(offset))


def is_repeated(ids: pl.Series) -> pl.Series:
    return ids.is_in(ids.filter(repeats(ids)).implode())


def merge_repeats(records: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """Adds `gone`: when an open run was last seen, if later exports lack it."""
    exports = records["export"].n_unique()
    if exports > 1:
        draft.assume("files", f"{exports:,} exports of sacct were read as one history.")
        _check_raw_ids(records)
        moments = last_moments(records.select("export", "id", "submit", "seen"))
        records = records.join(moments, on="export", maintain_order="left")
    else:
        records = records.with_columns(until=pl.col("seen").max(), superseded=False)
    repeated = is_repeated(records["id"])
    if repeated.any():
        merged = _merged(records.filter(repeated))
        _check_zones(merged)
        draft.assume_for(repeated.sum() - merged.height, "rows", MERGED)
        records = pl.concat([records.filter(~repeated), merged])
    if not records["has_eligible"].all():
        draft.assume(
            "eligibility", "The export has no Eligible column, so holds and dependencies count as waiting."
        )
    return records.with_columns(
        pl.col("gpus").fill_null(0),
        eligible=pl.when("has_eligible").then("eligible").otherwise("submit"),
        gone=pl.when("superseded").then("until"),
    ).drop("export", "until", "superseded", "has_eligible", "raw_id")


def end_vanished(runs: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    vanished = pl.col("end").is_null() & pl.col("gone").is_not_null()
    draft.assume_for(runs.select(vanished.sum()).item(), "run times", VANISHED)
    return runs.with_columns(end=pl.coalesce("end", "gone")).drop("gone")


def _merged(records: pl.DataFrame) -> pl.DataFrame:
    """The row that knows most is kept, and the others fill in the columns that its export lacks."""
    knowledge = ("start", pl.col("end").is_not_null(), "seen", "until", "eligible")
    ordered = records.reverse().sort("id", "submit", *knowledge, maintain_order=True)
    outdated = same("id", -1) & same("submit", -1) & (pl.col("start").is_null() | same("start", -1))
    ordered = ordered.with_columns(kept=~outdated, run=(~outdated).shift(fill_value=True).cum_sum())
    # A null is copied from a row above only while that row is of the same run.
    source = {name: pl.col(name).is_not_null() for name in (*_FACTS, "state")}
    source |= dict.fromkeys(("eligible", "has_eligible"), pl.col("has_eligible"))
    source["state"] &= pl.col("end").is_not_null() | pl.col("kept")
    row = pl.int_range(pl.len())
    filled = ordered.with_columns(
        pl.when(pl.when(knows).then("run").forward_fill() == pl.col("run"))
        .then(pl.col(name).gather(pl.when(knows).then(row).forward_fill()))
        .otherwise(name)
        .alias(name)
        for name, knows in source.items()
    )
    return filled.filter("kept").drop("kept", "run")


def _check_zones(runs: pl.DataFrame) -> None:
    """The same run at two times that differ as zones do would be counted twice."""
    submit, start = pl.col("submit"), pl.col("start")
    offset = submit - submit.shift()
    shifted = runs.with_columns(offset=offset).filter(
        same("id", 1) & ~same("export", 1),
        offset.is_between(1, _WIDEST_OFFSET_S) & (offset % _ZONE_STEP_S == 0),
        start - start.shift() == offset,
        pl.col("end") - pl.col("end").shift() == offset,
    )
    # One such pair may be a job that requeues itself on the hour.
    if shifted["id"].n_unique() > 1:
        raise WhywaitError(
            f"Two exports of sacct date job {shifted['id'][0]} and others {shifted['offset'][0] / 3600:g} h "
            "apart, so their time zones differ. Name the zone of the local times with --timezone, "
            "or export again with SLURM_TIME_FORMAT=%s."
        )


def _check_raw_ids(records: pl.DataFrame) -> None:
    if not records["raw_id"].any():
        return
    parts = records.filter(pl.col("id").str.contains("[_+]"))
    twice = parts.join(records.filter("raw_id"), on="submit", how="semi", maintain_order="left")
    if twice.height:
        raise WhywaitError(
            f"One export of sacct has job {twice['id'][0]}, and another of the same time has only JobIDRaw, "
            "which numbers array tasks and components differently. Export that one again with JobID."
        )
