"""Jobs that Slurm would not start, whatever was free. They are no part of the queue, and claim no nodes."""

import polars as pl

from whywait._systems.common.draft import Draft
from whywait._systems.slurm.conf import SlurmConf

# Of the request itself. Accounting keeps a job's last such reason, even after a hold is released.
FOR_GOOD = (
    r"^(\w+Per(Job|Node)(Limit)?|QOSMin\w+|Partition(NodeLimit|TimeLimit|Config)|BadConstraints"
    r"|Invalid(Account|QOS)|(QOS|Account)NotAllowed|MaxMemPerLimit)$"
)
_FOR_NOW = r"^(JobHeld\w+|JobHoldMaxRequeue|Partition(Down|Inactive))$"


def drop_barred(
    runs: pl.DataFrame, conf: SlurmConf, longest: pl.Expr, draft: Draft
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The other runs, and the barred ones with that `reason`. `longest` is the partition's MaxTime."""
    stated, listed = (pl.col(name).cast(pl.String) for name in ("reason", "listed_reason"))
    closed = [
        name
        for name, keys in conf.partitions.items()
        if keys.get("state", "").upper() in ("DOWN", "INACTIVE")
    ]
    started = pl.col("start").is_not_null()
    # A QOS may lift MaxTime, and it may have been longer. A run beyond it shows either.
    is_too_long = (pl.col("limit") > longest).fill_null(False)
    reason = (
        pl.when(listed.str.contains(f"{FOR_GOOD}|{_FOR_NOW}"))
        .then(listed)
        .when(stated.str.contains(FOR_GOOD) & listed.is_null())
        .then(stated)
        .when(is_too_long & ~(is_too_long & started).any().over("partition", "qos"), listed.is_null())
        .then(pl.lit("PartitionTimeLimit"))
        .when(pl.col("partition").cast(pl.String).is_in(closed), pl.col("end").is_null())
        .then(pl.lit("PartitionDown"))
    )
    waited = ~started & (pl.col("attempt") == 0) & pl.col("eligible").is_not_null()
    reasons = runs.select(pl.when(waited).then(reason)).to_series()
    for name in reasons.drop_nulls().unique().sort():
        draft.add_excluded(
            runs["id"].filter(reasons == name), f"Slurm would not start it, whatever was free: {name}"
        )
    barred = runs.with_columns(reason=reasons).filter(reasons.is_not_null())
    return runs.filter(reasons.is_null()) if len(barred) else runs, barred
