"""How Slurm's exports add up to a history."""

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._systems.common.system import ExportKind
from whywait._systems.slurm.trace.file_kinds import HISTORY, check_usable, clusters_named, kind_of


def export_kind(file: SourceFile) -> ExportKind | None:
    kind = kind_of(file)
    if kind == "other" and not file.name.endswith(".conf"):
        return None
    if kind != "other":
        check_usable(file, kind, ReadOptions())  # or it would be kept, and passed over in every reading
    clusters = clusters_named(file)
    cluster = min(clusters) if len(clusters) == 1 else None
    if kind in ("conf", "other"):  # An included file keeps the name that it is included by.
        return ExportKind("conf", "configures", cluster, "slurm.conf" if clusters else file.name)
    if kind in HISTORY:
        return ExportKind("sacct", "jobs", cluster)
    return ExportKind(
        kind, "adds" if kind in ("events", "reservations", "reserved", "jobs") else "replaces", cluster
    )


def lost_jobs(missing: pl.DataFrame, before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """Tasks that had not started share a row of their array, which a later export may list otherwise."""
    array = pl.col("job_id").str.extract(r"^(\d+)")
    listed_anew = (
        after.join(before, ["job_id", "start_s"], "anti", nulls_equal=True).select(array).to_series()
    )
    return missing.filter(
        ~(pl.col("start_s").is_null() & array.is_in(listed_anew.implode())).fill_null(False)
    )
