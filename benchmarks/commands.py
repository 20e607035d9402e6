"""Whole commands, from the files to the report."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import loads
from benchmarks.advice import sweep_seconds
from benchmarks.rows import Target, row
from benchmarks.timing import in_own_process, time_command
from whywait import load_trace
from whywait._engine.encode import encode

CAMPUS_TARGETS = {
    "20000": {"run": Target(12, 5), "advise": Target(30, 10)},
    "200000": {"run": Target(45, 15), "advise": Target(180, 45)},
}


def _cpu_seconds(command: str, export: str) -> float:
    """In a new workspace. `advise` is given an ingested trace."""
    with tempfile.TemporaryDirectory() as workspace:
        if command == "run":
            return time_command("-w", workspace, "run", loads.campus_folder(export)).cpu_seconds
        time_command("-w", workspace, "ingest", loads.campus_folder(export), "--name", "campus")
        return time_command("-w", workspace, command, "campus").cpu_seconds


def commands() -> Iterator[list[str]]:
    for command in ("run", "advise"):
        _cpu_seconds(command, "2000")  # compiles whatever it needs
        for export, targets in CAMPUS_TARGETS.items():
            seconds = _cpu_seconds(command, export)
            yield row(f"`{command}`, {int(export):,} jobs", seconds, "s of CPU", targets[command])
            if (command, export) == ("run", "20000"):
                ratio = _cpu_seconds(command, "20000-distinct") / seconds
                yield row("The same with 7,000 distinct requests", ratio, "times as long", Target(1.5, 1.1))


def forecasts() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as workspace:
        time_command("-w", workspace, "now", loads.campus_folder("20000"), "--csv")  # compiles
        used = time_command("-w", workspace, "now", loads.campus_folder("200000"), "--csv")
        yield row(
            "`now`, on the campus's 200,000 jobs, of which 5,877 are pending",
            used.seconds,
            "s",
            Target(15, 3),
        )
        yield row("", used.gigabytes, "GB", Target(1, 1))
        time_command("-w", workspace, "ingest", loads.real_folder("swf") / "KTH-SP2.swf", "--name", "kth")
        used = time_command("-w", workspace, "backtest", "kth")
        yield row("`backtest`, on the 28,000 jobs of KTH-SP2", used.seconds, "s", Target(180, 30))


def startup() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(workspace: str, *arguments: str) -> float:
            caches = {"XDG_CACHE_HOME": f"{folder}/cache", "NUMBA_CACHE_DIR": f"{folder}/cache"}
            return time_command("-w", Path(folder, workspace), *arguments, **caches).seconds

        query, quick = "SELECT policy, avg(wait_s) FROM outcomes GROUP BY policy", Target(1, 0.3)
        yield row(
            "The demo, cold: no cache, so the kernel compiles", seconds("cold", "run"), "s", Target(60, 30)
        )
        yield row("The demo, warm, in a new workspace", seconds("warm", "run"), "s", Target(10, 5))
        yield row("`whywait sql`", min(seconds("warm", "sql", query) for _ in range(3)), "s", quick)
        yield row("`whywait --help`", min(seconds("warm", "--help") for _ in range(3)), "s", quick)


def _write_largest(folder: Path) -> None:
    for name, table in loads.philly_tables(10_000_000, width=72).items():
        table.write_csv(folder / f"{name}.csv")


def largest() -> Iterator[list[str]]:
    one, two = sweep_seconds(encode(load_trace(loads.real_folder("venus-pools"))).workload, 300)
    yield row("A sweep of 300 replays of `venus-pools`, on two cores", two, "s")
    yield row("", one / two, "times one core's speed", Target(1.7, 1.95))
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as workspace:
        in_own_process(_write_largest, Path(source))
        used = time_command("run", source, "-p", "fifo", "-w", workspace)
    work = "10 million jobs on 101,376 GPUs, from CSV to report, under `fifo`"
    yield row(work, used.seconds, "s", Target(180, 60))
    yield row("", used.gigabytes, "GB", Target(8, 4))
