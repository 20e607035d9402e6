"""Time and peak memory from a generated sacct export of a million jobs to its report."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.ingest import measure

JOBS, BATCH = 1_000_000, 50_000
LIMIT_S, LIMIT_BYTES = 60, 2 * 10**9
FIRST_S = 1_767_225_600
ACCOUNTS, USERS, QUOTA_GPUS = 40, 600, 96

# Job size in GPUs -> the nodes given to jobs of that size. Each node is cut into lanes of that size,
# whose jobs follow one another, so that history never overfills a node.
NODES_BY_SIZE = {1: 64, 2: 48, 4: 48, 8: 64, 16: 32}
NODES = sum(NODES_BY_SIZE.values())


def lanes() -> pl.DataFrame:
    rows, first = [], 0
    for gpus, count in NODES_BY_SIZE.items():
        if gpus <= 8:
            rows += [(gpus, 1, f"gpu{first + n:03}") for n in range(count) for _ in range(8 // gpus)]
        else:
            rows += [(gpus, 2, f"gpu[{n:03}-{n + 1:03}]") for n in range(first, first + count, 2)]
        first += count
    return pl.DataFrame(rows, schema=["gpus", "nodes", "NodeList"], orient="row")


def history(random: np.random.Generator) -> pl.DataFrame:
    """About three months at 75% load. A third of the jobs waited."""
    count = lanes().height
    shape = (count, -(-JOBS // count))
    run = np.minimum(random.lognormal(7.2, 1.5, shape), 172_800).astype(np.int64) + 1
    end = FIRST_S + np.cumsum(run + random.exponential(1_300, shape).astype(np.int64), axis=1)
    wait = (random.random(shape) < 1 / 3) * random.lognormal(6.5, 1.5, shape).astype(np.int64)
    columns = {"lane": np.arange(count).repeat(shape[1]), "run": run, "End": end, "Submit": end - run - wait}
    return pl.DataFrame({name: values.ravel() for name, values in columns.items()}).sort("Submit").head(JOBS)


def sacct_rows(jobs: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """The columns that the manual exports, and a job name, which now and then holds the separator."""
    jobs = jobs.hstack(lanes()[jobs["lane"]]).with_columns(
        user=random.integers(0, USERS, jobs.height),
        cpus=pl.col("gpus") * random.choice([2, 4, 8], jobs.height),
        memory=pl.col("gpus") * random.choice([8_000, 16_000, 32_000, 60_000], jobs.height),
        state=random.choice(["COMPLETED", "FAILED", "CANCELLED by 1001"], jobs.height, p=[0.7, 0.2, 0.1]),
    )
    tres = "billing={},cpu={},{}gres/gpu={},mem={}M,node={}"
    typed = pl.format("gres/gpu:a100={},", "gpus")
    return jobs.select(
        JobID="id",
        JobName=pl.format(
            "train{}{}", pl.when(pl.col("id") % 50 == 0).then(pl.lit("|")).otherwise(pl.lit("-")), "id"
        ),
        Cluster=pl.lit("generated"),
        User=pl.format("user{}", "user"),
        Account=pl.format("team{}", pl.col("user") % ACCOUNTS),
        Partition=pl.lit("gpu"),
        QOS=pl.lit("normal"),
        State="state",
        Reservation=pl.lit(""),
        Submit="Submit",
        Eligible="Submit",
        Start=pl.col("End") - pl.col("run"),
        End="End",
        ElapsedRaw="run",
        Suspended=pl.lit("00:00:00"),
        TimelimitRaw=(pl.col("run") // 3_600 + 1) * 120,
        ReqTRES=pl.format(tres, "cpus", "cpus", pl.lit(""), "gpus", "memory", "nodes"),
        AllocTRES=pl.format(tres, "cpus", "cpus", typed, "gpus", "memory", "nodes"),
        NodeList="NodeList",
    )


def write_exports(folder: Path) -> None:
    random = np.random.default_rng(0)
    with (folder / "sacct.txt").open("wb") as file:
        for index, jobs in enumerate(history(random).with_row_index("id", 1).iter_slices(BATCH)):
            rows = sacct_rows(jobs, random)
            rows.write_csv(file, separator="|", quote_style="never", include_header=index == 0)
    (folder / "sinfo.txt").write_text(
        "".join(f"gpu{n:03}|gpu*|64|512000|gpu:a100:8|idle\n" for n in range(NODES))
    )
    limits = "".join(f"team{n}|root||gres/gpu={QUOTA_GPUS}\n" for n in range(ACCOUNTS))
    (folder / "associations.txt").write_text(f"Account|ParentName|User|GrpTRES\n{limits}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "generated"
        source.mkdir()
        write_exports(source)
        print(f"{JOBS:,} jobs on {NODES} nodes, {(source / 'sacct.txt').stat().st_size / 1e6:.0f} MB")
        measure("run", "-w", Path(scratch) / "demo")  # compiling the kernel happens once, so it is left out
        for number, command in enumerate(("ingest", "run -p fifo", "run")):
            seconds, _, peak = measure(*command.split(), source, "-w", Path(scratch) / str(number))
            print(f"whywait {command}: {seconds:.1f} s, {peak / 1e9:.2f} GB", flush=True)
    if seconds > LIMIT_S or peak > LIMIT_BYTES:
        raise SystemExit(f"The report took more than {LIMIT_S} s or {LIMIT_BYTES / 1e9:.0f} GB.")


if __name__ == "__main__":
    main()
