"""Time and peak memory of `whywait ingest` on generated sources.

`helios` is a log as large as all four real ones. `table` is ten million jobs on 12,500 nodes, and `history`
the same with users, states and three timestamps each. Name those to run; the default is all.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

ROWS = 3_400_000
BATCH = 100_000
TABLE_JOBS, TABLE_NODES = 10_000_000, 12_500
FIRST_DAY_S, DAYS = 1_585_699_200, 181
TENANTS = [f"vc{index:03}" for index in range(25)]


def log_batch(first: int, random: np.random.Generator) -> pl.DataFrame:
    ids = np.arange(first, first + BATCH)
    submit = FIRST_DAY_S + ids * (DAYS * 86_400) // ROWS
    queue = (random.random(BATCH) < 0.2) * random.integers(0, 5_000, BATCH)
    duration = random.lognormal(5, 2.3, BATCH).astype(np.int64)
    gpus = random.choice([0, 1, 2, 4, 8, 16, 64], BATCH, p=[0.53, 0.3, 0.05, 0.04, 0.05, 0.02, 0.01])
    return pl.DataFrame(
        {
            "job_id": ids,
            "user": random.choice([f"u{index:04}" for index in range(800)], BATCH),
            "vc": random.choice(TENANTS, BATCH),
            "gpu_num": gpus,
            "cpu_num": np.maximum(1, 4 * gpus),
            "node_num": np.maximum(1, gpus // 8),
            "state": random.choice(["COMPLETED", "CANCELLED", "FAILED"], BATCH),
            "submit_time": submit,
            "start_time": submit + queue,
            "end_time": submit + queue + duration,
            "duration": duration,
            "queue": queue,
        }
    ).with_columns(pl.from_epoch(pl.col("submit_time", "start_time", "end_time")))


def write_helios(folder: Path) -> None:
    random = np.random.default_rng(0)
    with (folder / "cluster_log.csv").open("wb") as file:
        for first in range(0, ROWS, BATCH):
            log_batch(first, random).write_csv(
                file, include_header=first == 0, datetime_format="%Y-%m-%d %H:%M:%S"
            )
    sizes = pl.DataFrame(
        {tenant: 8 * random.integers(8, 12, DAYS // 30 + 1).repeat(30)[:DAYS] for tenant in TENANTS}
    )
    days = pl.from_epoch(FIRST_DAY_S + 86_400 * pl.int_range(DAYS)).dt.date()
    sizes.select(days.alias("date"), pl.all(), total=pl.sum_horizontal(pl.all())).write_csv(
        folder / "cluster_gpu_number.csv"
    )


def table_batch(first: int, random: np.random.Generator) -> pl.DataFrame:
    ids = np.arange(first, first + BATCH)
    user, submit = random.integers(0, 1_000, BATCH), FIRST_DAY_S + ids // 5
    start = submit + (random.random(BATCH) < 0.2) * random.integers(0, 5_000, BATCH)
    duration = random.lognormal(7, 1.5, BATCH).astype(np.int64)
    columns = {"job_id": ids, "user": user, "submit_time": submit, "duration": duration}
    return pl.DataFrame(columns).with_columns(
        job_id=pl.format("job-{}", "job_id"),
        tenant=pl.format("team{}", pl.col("user") % 200),
        user=pl.format("user{}", "user"),
        gpus=random.choice([1, 2, 4, 8, 16], BATCH, p=[0.4, 0.15, 0.15, 0.2, 0.1]),
        state=pl.lit("COMPLETED"),
        start_time=start,
        end_time=start + duration,
    )


def write_table(folder: Path, with_history: bool) -> None:
    random = np.random.default_rng(0)
    with (folder / "jobs.csv").open("wb") as file:
        for first in range(0, TABLE_JOBS, BATCH):
            jobs = table_batch(first, random)
            if with_history:
                jobs = jobs.with_columns(pl.from_epoch(pl.col("submit_time", "start_time", "end_time")))
            else:
                jobs = jobs.drop("user", "state", "start_time", "end_time")
            jobs.write_csv(file, include_header=first == 0, datetime_format="%Y-%m-%d %H:%M:%S")
    (folder / "nodes.csv").write_text("node,gpus\n" + "".join(f"n{n},8\n" for n in range(TABLE_NODES)))


# What writes each source, and the GB of memory above which it fails.
SOURCES = {
    "helios": (write_helios, 2),
    "table": (partial(write_table, with_history=False), 3),
    "history": (partial(write_table, with_history=True), 4),
}


def measure(*arguments: str | Path) -> tuple[float, float, int]:
    """Seconds, processor seconds and peak bytes of one command."""
    began = time.perf_counter()
    command = [Path(sys.executable).with_name("whywait"), *arguments]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"whywait {arguments[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    for name in sys.argv[1:] or SOURCES:
        write, limit_gb = SOURCES[name]
        with tempfile.TemporaryDirectory() as scratch:
            (source := Path(scratch) / "generated").mkdir()
            write(source)
            megabytes = sum(file.stat().st_size for file in source.iterdir()) / 1e6
            seconds, processor_s, peak = measure("ingest", source, "-w", scratch)
        print(
            f"{name} ({megabytes:.0f} MB): {seconds:.1f} s, {processor_s:.1f} s of processor time, "
            f"peak memory {peak / 1e9:.2f} GB",
            flush=True,
        )
        if peak > limit_gb * 1e9:
            raise SystemExit(f"That is over the limit of {limit_gb} GB.")


if __name__ == "__main__":
    main()
