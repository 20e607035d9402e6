"""Time and peak memory of `whywait ingest` on a generated Helios log as large as all four real ones."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

ROWS = 3_400_000
BATCH = 100_000
LIMIT_BYTES = 2 * 10**9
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


def write_trace(folder: Path) -> None:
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


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "generated"
        source.mkdir()
        write_trace(source)
        megabytes = (source / "cluster_log.csv").stat().st_size / 1e6
        began = time.perf_counter()
        process = subprocess.Popen(
            [Path(sys.executable).with_name("whywait"), "ingest", source, "-w", scratch]
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        sys.exit("The ingest failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"Helios, {ROWS:,} generated rows ({megabytes:.0f} MB): {seconds:.1f} s, "
        f"peak memory {peak / 1e9:.2f} GB"
    )
    if peak > LIMIT_BYTES:
        sys.exit(f"That is over the limit of {LIMIT_BYTES / 1e9:.0f} GB.")


if __name__ == "__main__":
    main()
