"""The log of `JobCompType=jobcomp/filetxt`, for a site without a database, in the columns of sacct."""

import re
from collections.abc import Iterator

import polars as pl

from whywait._files.file import SourceFile
from whywait._systems.common.batch.files import Damage, line_batches
from whywait._systems.common.draft import Draft

REMEDY = "To keep it whole, export with sacct, which needs slurmdbd."
# A job's name and its folder may hold blanks and `=`, so the fields on either side are found from the ends.
_AFTER_NAME = r" JobState=\S+ Partition=\S* TimeLimit=\S+ StartTime="
_COLUMNS = {
    "state": "JobState", "partition": "Partition", "timelimitraw": "TimeLimit", "start": "StartTime",
    "end": "EndTime", "nodelist": "NodeList", "nnodes": "NodeCnt", "ncpus": "ProcCnt",
}  # fmt: skip
_AFTER_FOLDER = {
    "reservation": "ReservationName", "reqtres": "Tres", "account": "Account", "qos": "QOS",
    "cluster": "Cluster", "submit": "SubmitTime", "eligible": "EligibleTime", "array": "ArrayJobId",
    "task": "ArrayTaskId", "gang": "HetJobId", "offset": "HetJobOffset", "reqgres": "Gres",
}  # fmt: skip


def recognises(file: SourceFile) -> bool:
    return bool(re.search(rf"(?m)^[ \t]*JobId=\d+ UserId=\S+ GroupId=.*{_AFTER_NAME}", file.head))


def _value(column: str, key: str) -> pl.Expr:
    value = pl.col(column).str.extract(f" {key}=[^ ]*", 0).str.slice(len(key) + 2)
    return pl.when(~value.is_in(["", "(null)"])).then(value)


def batches(file: SourceFile, draft: Draft) -> Iterator[pl.DataFrame]:
    damage, text, rest = Damage(file, "Slurm's jobcomp log", draft), pl.col("text"), pl.col("rest")
    for lines in line_batches(file):
        at = text.str.find(_AFTER_NAME)
        rows = lines.filter(text != "", ~text.str.starts_with("#"))
        rows = rows.select("line", head=" " + text.str.head(at), rest=text.str.slice(at))
        rows = rows.with_columns(
            tail=rest.str.extract(r" ReservationName=[^ ]* (?:Gres=[^ ]* )?(?:Tres=[^ ]* )?Account=.*", 0)
        ).select(
            "line",
            *(_value("rest", key).alias(name) for name, key in _COLUMNS.items()),
            *(_value("tail", key).alias(name) for name, key in _AFTER_FOLDER.items()),
            number=_value("head", "JobId"),
            user=_value("head", "UserId").str.replace(r"\([0-9]*\)$", ""),
            jobname=pl.col("head").str.splitn(" Name=", 2).struct[1],
        )
        gres = pl.col("reqgres")
        is_tres = gres.str.contains("=", literal=True)  # Some versions write TRES under the old name.
        rows = rows.with_columns(
            reqtres=pl.when(is_tres).then(gres).otherwise("reqtres"), reqgres=pl.when(~is_tres).then(gres)
        )
        needed = {"JobId": pl.col("number"), "EndTime": pl.col("end"), "SubmitTime": pl.col("submit")}
        yield (
            damage.sound(rows, needed)
            .with_columns(
                pl.col("state").replace(
                    "PENDING", "REQUEUED"
                ),  # A requeued run is logged once its job waits again.
                pl.col("nodelist").fill_null("None assigned"),
                jobid=pl.coalesce(
                    pl.format("{}_{}", "array", "task"), pl.format("{}+{}", "gang", "offset"), "number"
                ),
            )
            .drop("number", "array", "task", "gang", "offset")
        )
    damage.report()
