"""Time and peak memory of a report on a large trace: by default, a million jobs under six policies.

The runs are generated in SQL, not replayed: they are consistent in shape, which is all that the queries' cost
depends on.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import duckdb

from whywait._model.columns import sql_columns
from whywait_analytics.facts import Facts
from whywait_analytics.report import report_of
from whywait_analytics.summary import summary_of
from whywait_analytics.views import create_views

POLICIES = ("recorded", "fifo", "sjf", "greedy", "borrow", "spread")


def write_tables(folder: Path, jobs: int, policies: int) -> None:
    con = duckdb.connect()
    con.execute("SET enable_progress_bar = false")
    con.execute("SET VARIABLE jobs = ?", [jobs])
    con.execute("SET VARIABLE policies = ?", [POLICIES[:policies]])
    con.execute(Path(__file__).with_suffix(".sql").read_text())
    generated = {name for (name,) in con.execute("SHOW TABLES").fetchall()}
    for name, columns in sql_columns().items():
        typed = ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
        con.execute(f"CREATE OR REPLACE TABLE typed ({typed})")
        rows = f'FROM typed UNION ALL BY NAME FROM "{name}"' if name in generated else "FROM typed"
        con.sql(rows).write_parquet(str(folder / name))
    for name in ("traces", "runs", "studies"):
        con.table(name).write_parquet(str(folder / name))


def measure(folder: Path) -> str:
    con = duckdb.connect()
    con.execute("SET enable_progress_bar = false; CREATE SCHEMA stored")
    for file in folder.iterdir():
        con.execute(f"""CREATE VIEW stored."{file.name}" AS FROM read_parquet('{file}')""")
    create_views(con)
    start = time.process_time()
    facts = Facts(con, "large")
    page = report_of(facts)
    rendered = time.process_time()
    summary_of(facts)
    return (
        f"report of {facts.trace['jobs']:,} jobs under {len(facts.runs)} policies: "
        f"{rendered - start:.1f} CPU-s, "
        f"{len(page.encode()) / 1e6:.1f} MB; short summary {time.process_time() - rendered:.1f} s; "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--policies", type=int, default=len(POLICIES), choices=range(1, len(POLICIES) + 1))
    size = parser.parse_args()
    # A process for each step, so that generating the tables does not count towards the peak.
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        pool.submit(write_tables, Path(folder), size.jobs, size.policies).result()
        print(pool.submit(measure, Path(folder)).result())


if __name__ == "__main__":
    main()
