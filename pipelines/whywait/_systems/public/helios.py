"""SenseTime's Helios trace: a job log, and each virtual cluster's size by day."""

import math
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.delimited import column_key
from whywait._files.file import SourceFile
from whywait._files.limits import MOST_GPUS
from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet, has_columns
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._systems.common.draft import Draft
from whywait._systems.common.run_times import estimate_run_times
from whywait._systems.common.system import System, any_file
from whywait._systems.public.catalog import CREDITS

LOG_COLUMNS = ("job_id", "vc", "gpu_num", "submit_time", "duration")
SIZE_COLUMNS = ("date", "total")
NODE_GPUS = 8
IS_OVER = ~pl.col("state").str.to_uppercase().is_in(["RUNNING", "PENDING", "SUSPENDED"])


def _is_log(file: SourceFile) -> bool:
    return has_columns(file, ("gpu_num",) if file.name == "cluster_log.csv" else ("vc", "gpu_num"))


def read(source: Source, options: ReadOptions) -> Draft:
    log = source.job_log(
        "cluster_log.csv", _is_log, lambda file: PurePosixPath(file.folder).name, options.cluster
    )
    clock = Clock(options)
    draft = Draft(_jobs(Sheet.read(log, LOG_COLUMNS, options), clock), credit=CREDITS["helios"])
    draft.calendar = bool(clock.calendar)
    if not options.timezone:
        draft.assume(
            "times", "The trace names no time zone, so its times are read as UTC and keep their hour of day."
        )
    instant = (pl.col("state") == "CANCELLED") & (pl.col("duration_s") == 0)
    draft.assume_where(instant, "run times", "Cancelled jobs of zero length, taken to have started")
    began = pl.col("start_s")
    estimate_run_times(draft, IS_OVER & began.is_not_null() & pl.col("end_s").is_null(), began)
    sizes = source.find("cluster_gpu_number.csv", lambda file: has_columns(file, SIZE_COLUMNS), beside=log)
    if sizes is not None:
        _add_cluster(draft, _sizes(Sheet.read(sizes, SIZE_COLUMNS, options), clock, draft.jobs["tenant"]))
    return draft


def requests(sheet: Sheet) -> pl.DataFrame:
    """The columns that Acme, from the same authors, has too."""
    return pl.select(
        job_id=sheet.text("job_id"),
        user=sheet.text("user"),
        gpus=sheet.number("gpu_num"),
        cpus=sheet.number("cpu_num"),
        node_count=sheet.whole("node_num").replace(0, None),
        state=sheet.text("state"),
    )


def _jobs(sheet: Sheet, clock: Clock) -> pl.DataFrame:
    sheet.require(*LOG_COLUMNS)
    submit = sheet.time("submit_time", clock)
    start = sheet.time("start_time", clock).fill_null(submit + sheet.duration("queue"))
    end = sheet.time("end_time", clock)
    duration = sheet.duration("duration").fill_null(end - start)
    end, tenant = (start + duration).fill_null(end), sheet.text("vc")
    jobs = requests(sheet).with_columns(
        tenant=tenant, pool=tenant, submit_s=submit, start_s=start, end_s=end, duration_s=duration
    )
    # Many jobs share a second, and ids follow the order of submission.
    numbers = jobs["job_id"].cast(pl.Int64, strict=False)
    return jobs if numbers.has_nulls() or numbers.is_sorted() else jobs.sort(numbers, maintain_order=True)


def _sizes(sheet: Sheet, clock: Clock, tenants: pl.Series) -> pl.DataFrame:
    """One row for each virtual cluster and day on which its size changed."""
    sheet.require("date")
    days = sheet.distinct(sheet.time("date", clock))
    # Two virtual clusters may differ only in case, so a header's case is overlooked only where none has it.
    respelt = {
        column_key(name): name for name in tenants.drop_nulls().unique().sort() if name not in sheet.names
    }
    in_log = set(tenants.unique())
    frames = []
    for name in sheet.names:
        if column_key(name) not in SIZE_COLUMNS:
            gpus = sheet.whole(name, MOST_GPUS).fill_null(0)
            tenant = name if name in in_log else respelt.get(column_key(name), name)
            daily = pl.DataFrame({"tenant": tenant, "gpus": gpus, "from_s": days}).sort("from_s")
            frames.append(daily.filter(pl.col("gpus").ne_missing(pl.col("gpus").shift(1))))
    if not frames or not sheet.height:
        raise WhywaitError(
            f"{sheet.label} gives no virtual cluster a size. Use the file as it was published."
        )
    # Each node gets a row for each of its spells of service.
    if sum(daily["gpus"].diff().fill_null(daily["gpus"]).clip(0).sum() for daily in frames) > MOST_GPUS:
        raise WhywaitError(
            f"{sheet.label} adds more than {MOST_GPUS:,} GPUs over its days. Correct the sizes."
        )
    return pl.concat(frames).sort("tenant", "from_s")


def _add_cluster(draft: Draft, sizes: pl.DataFrame) -> None:
    first_day = sizes["from_s"].min()
    unlisted = draft.jobs.select(pl.col("tenant").drop_nulls().unique().sort()).join(
        sizes, on="tenant", how="anti", maintain_order="left"
    )
    sizes = pl.concat([sizes, unlisted.with_columns(gpus=0, from_s=first_day)], how="vertical_relaxed")
    draft.quotas = sizes
    draft.nodes = _nodes(sizes)
    draft.assume(
        "nodes",
        "Helios lists no nodes. "
        f"Each virtual cluster is estimated as a pool of {NODE_GPUS}-GPU nodes that follows "
        "its daily size, with CPUs and memory to spare. Give your own with --nodes.",
    )
    draft.assume("quotas", "Each virtual cluster's quota is its daily size, taken to change at midnight.")
    text = "Jobs submitted before the first daily sizes, which are taken to hold then too"
    draft.assume_where(pl.col("submit_s") < first_day, "quotas", text)
    text = (
        "GPU jobs larger than their virtual cluster on the day of submission, "
        "kept to wait until it grows, if it does"
    )
    draft.assume_for(_count_oversized(draft.jobs, sizes), "quotas", text)


def _nodes(sizes: pl.DataFrame) -> pl.DataFrame:
    """A pool's k-th node is in service whenever the pool has more than k nodes."""
    rows = []
    for (tenant,), changes in sizes.group_by("tenant", maintain_order=True):
        spells: list[list[Any]] = []
        serving: list[list[Any]] = []
        for date, gpus in zip([None, *changes["from_s"][1:]], changes["gpus"], strict=True):
            count = math.ceil(gpus / NODE_GPUS)
            for spell in serving[count:]:
                spell[-1] = date
            added = [[index, date, None] for index in range(len(serving), count)]
            spells += added
            serving = serving[:count] + added
        spells.sort(key=lambda spell: spell[0])
        rows += [(f"{tenant}-{index:02}", NODE_GPUS, tenant, *span) for index, *span in spells]
    schema = {"node": pl.String, "gpus": pl.Int64, "pool": pl.String, "from_s": pl.Int64, "until_s": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")


def _count_oversized(jobs: pl.DataFrame, sizes: pl.DataFrame) -> int:
    count = 0
    for (tenant,), changes in sizes.group_by("tenant"):
        own = jobs.select("gpus", "submit_s").filter(jobs["tenant"] == tenant)
        day = changes["from_s"][1:].search_sorted(own["submit_s"], side="right")
        count += int((own["gpus"] > changes["gpus"].gather(day)).sum())
    return count


SYSTEM = System(any_file(_is_log), read)
