"""PAI's pai_sensor_table: each worker's mean utilisation. Its times and machine are in pai_instance_table."""

from collections.abc import Iterator

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet, has_columns
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._services.monitoring.readers.importing import Importer
from whywait._services.sources import source_files
from whywait._systems.public.pai_tables import INSTANCES, Table

COLUMNS = (
    *("job_name", "task_name", "worker_name", "inst_id", "machine", "gpu_name", "cpu_usage", "gpu_wrk_util"),
    *(
        "avg_mem",
        "max_mem",
        "avg_gpu_wrk_mem",
        "max_gpu_wrk_mem",
        "read",
        "write",
        "read_count",
        "write_count",
    ),
)
NEEDED = ("job_name", "worker_name", "gpu_wrk_util")
SENSORS = Table(
    "pai_sensor_table",
    COLUMNS,
    r"(\w*,){5}(/dev/nvidia\d+)?(,[0-9.eE+-]*){10}",
    unused=[name for name in COLUMNS if name not in NEEDED],
)
WORKER = ["job_id", "worker"]


def recognises(file: SourceFile) -> bool:
    is_named = file.stem == SENSORS.name or has_columns(file, NEEDED)
    return not file.name.endswith(".header") and (is_named or SENSORS.matches(file))


def readings(file: SourceFile, source: Source, importer: Importer) -> Iterator[pl.DataFrame]:
    means = _means(SENSORS.read(file, ReadOptions()))
    asked = importer.table("groups", "job_id", "name", "gpus").filter(pl.col("gpus") > 0)
    workers = _workers(_instances(source, importer))
    keys = {
        column: pl.col(column).replace(
            {name: importer.as_stored(column, name) for name in workers[column].unique()}
        )
        for column in ("job_id", "name")
    }
    workers = workers.with_columns(stored_id=keys["job_id"], name=keys["name"]).join(
        asked.rename({"job_id": "stored_id"}), on=["stored_id", "name"]
    )
    found = workers.join(means, on=WORKER)
    unmatched = len(means) - len(found)
    importer.counts["Workers left out, as the trace has no GPU request or no lifetime for them"] += unmatched
    # The table is in percent of one GPU, whatever the request.
    found = found.with_columns(utilisation=pl.col("percent") / 100 / pl.col("gpus"))
    importer.counts["Workers that used more than they asked for, counted as fully busy"] += int(
        (found["utilisation"] > 1).sum()
    )
    importer.remarks.append(
        "PAI gives one mean for each worker's whole life. A worker counts as idle only if that mean is, "
        "so the idle time is a lower bound."
    )
    yield found.with_columns(pl.col("utilisation").clip(upper_bound=1), device="worker", label="job_id")


def _means(sheet: Sheet) -> pl.DataFrame:
    sheet.require(*NEEDED)
    columns = {"job_id": sheet.text("job_name"), "worker": sheet.text("worker_name")}
    means = pl.DataFrame(columns | {"percent": sheet.amount("gpu_wrk_util")}).drop_nulls()
    return means.group_by(WORKER).agg(pl.max("percent"))


def _instances(source: Source, importer: Importer) -> Sheet:
    """From beside the sensor table, or else from the trace's own files."""
    if sheet := INSTANCES.find(source, ReadOptions()):
        return sheet
    own = source_files(importer.workspace, importer.trace.source)
    if paths := [path for path in own if path.name.startswith(INSTANCES.name)] or own:
        with Source(*paths) as original:
            if sheet := INSTANCES.find(original, ReadOptions()):
                return sheet
    raise WhywaitError(
        f"{importer.source} has no times of its own, and {INSTANCES.name}.csv is neither with it nor among "
        "the trace's files. Put both tables in one folder, and give that."
    )


def _workers(sheet: Sheet) -> pl.DataFrame:
    """A retried worker has several rows. As in the trace, the last to end counts."""
    start, end = (
        sheet.time(name, Clock(sheet.options)).replace(0, None) for name in ("start_time", "end_time")
    )
    names = {"job_id": "job_name", "name": "task_name", "worker": "worker_name", "node": "machine"}
    rows = pl.DataFrame(
        {ours: sheet.text(theirs) for ours, theirs in names.items()} | {"from_s": start, "until_s": end}
    )
    lived = rows.drop_nulls().filter(pl.col("from_s") < pl.col("until_s"))
    return lived.sort("until_s", "from_s", "node").unique(WORKER, keep="last")
