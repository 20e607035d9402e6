"""The speed targets, a function for each. Each gives its rows of the table."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import loads
from benchmarks.advice import sweep_seconds
from benchmarks.floor import floor_seconds
from benchmarks.presets import time_preset
from benchmarks.timing import in_own_process, time_command, time_kernel
from tests.reference.scheduler import schedule
from whywait import Trace, load_policy, load_trace, make_trace
from whywait._engine import compute_run
from whywait._engine.encode import encode
from whywait._policies.presets import presets

MILLION = 1_000_000


class Row(NamedTuple):
    work: str
    measured: float
    unit: str
    must: float | None = None
    aim: float | None = None
    more_is_better: bool = False

    def reaches(self, target: float | None) -> bool:
        return target is None or (self.measured >= target if self.more_is_better else self.measured <= target)

    def cells(self) -> list[str]:
        verdict = "aim" if self.reaches(self.aim) else "must" if self.reaches(self.must) else "**missed**"
        targets = [f"{self.must:g}", f"{self.aim:g}", verdict] if self.must else ["", "", ""]
        return [self.work, f"{float(f'{self.measured:.3g}'):,.10g} {self.unit}", *targets]


def fifo() -> Iterator[Row]:
    timing = time_kernel(loads.philly(MILLION), "fifo")
    yield Row("The floor, on `philly-pools` repeated to a million jobs", 1 / timing.floor, "million jobs/s")
    yield Row("`fifo` with placement and causes, on the same", timing.floors, "floors", 8, 4)


def plain_python() -> Iterator[Row]:
    """It steps through every second, so it gets few jobs, on a clock whose second is an hour."""
    tables = loads.philly_tables(1000)
    tables["jobs"] = tables["jobs"].with_columns(pl.col("submit_time", "duration") // 3600)
    trace, began = make_trace(**tables), time.perf_counter()
    schedule(trace, load_policy("fifo"))
    floors = (time.perf_counter() - began) / floor_seconds(trace)
    yield Row("The tests' plain Python scheduler, on its first 1,000 jobs in whole hours", floors, "floors")


def all_presets() -> Iterator[Row]:
    """Each one that misses has a row, and the slowest of the rest stands for them."""
    for what, plain, must, aim in (("neither backfill nor", True, 40, 15), ("backfill or", False, 200, 50)):
        names = [p.name for p in presets() if not p.allocates and (p.plans or p.preempts) != plain]
        floors = {name: time_preset(name).floors for name in names}
        within = [name for name in names if floors[name] <= must]
        if within:
            slowest = max(within, key=floors.__getitem__)
            work = (
                f"{len(within)} of the {len(names)} presets that {what} preempt; the slowest is `{slowest}`"
            )
            yield Row(work, floors[slowest], "floors", must, aim)
        yield from (
            Row(f"`{name}`", floors[name], "floors", must, aim) for name in names if name not in within
        )


def cost_of_run(jobs: int, width: int) -> tuple[float, int]:
    """The kernel's seconds, and how much a whole run adds to the process's memory at its peak."""
    trace, policy = loads.philly(jobs, width), load_policy("fifo")
    compute_run(loads.philly(100), policy)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = _memory("VmRSS")
    compute_run(trace, policy)
    grown = _memory("VmHWM") - before
    return time_kernel(trace, "fifo", with_floor=False).seconds, grown


def _memory(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def scaling() -> Iterator[Row]:
    seconds, memory = in_own_process(cost_of_run, MILLION // 5, 1)
    for what, width in (("Ten times the jobs, from 200,000", 1), ("Ten times the nodes and jobs", 10)):
        more_seconds, more_memory = in_own_process(cost_of_run, 2 * MILLION, width)
        yield Row(what, more_seconds / seconds, "times the time", 13, 10)
        yield Row("", more_memory / memory, "times the memory", 11, 10)


def _longest_queue(trace: Trace, policy: str) -> int:
    waits = compute_run(trace, load_policy(policy)).waits
    joined, left = np.sort(waits["from_s"]), np.sort(waits["until_s"])
    return int((np.arange(1, len(joined) + 1) - np.searchsorted(left, joined, "right")).max())


def growing_queue() -> Iterator[Row]:
    light, heavy = (loads.steady(300_000, load) for load in (0.5, 3))
    for policy in ("fifo", "greedy"):
        light_s, heavy_s = (time_kernel(trace, policy, with_floor=False).seconds for trace in (light, heavy))
        work = f"`{policy}` on a queue that grows to {round(_longest_queue(heavy, policy), -3):,} jobs"
        yield Row(work, heavy_s / light_s, "times a light load's cost", 3, 1)


def node_sets() -> Iterator[Row]:
    choosy = loads.choosy(trace := loads.steady(50_000, 0.9), 1000)
    for policy in ("fifo", "greedy"):
        plain, many = (time_kernel(each, policy, with_floor=False).seconds for each in (trace, choosy))
        work = f"`{policy}` on 50,000 jobs that each use one of 1,000 sets of nodes"
        yield Row(work, many / plain, "times the cost with one set")


def pai_shaped() -> Iterator[Row]:
    trace = loads.pai_shaped(MILLION)
    for policy in ("fifo", "greedy"):
        seconds = time_kernel(trace, policy, with_floor=False).seconds
        yield Row(f"`{policy}` on a million PAI-shaped jobs", seconds, "s")


def sweep() -> Iterator[Row]:
    one, two = sweep_seconds(encode(load_trace(loads.real_folder("venus-pools"))).workload)
    yield Row("A sweep of 1,000 replays of `venus-pools`, on two cores", two, "s")
    yield Row("", one / two, "times one core's speed", 1.7, 1.95, more_is_better=True)


def _write_largest(folder: Path) -> None:
    for name, table in loads.philly_tables(10 * MILLION, width=72).items():
        table.write_csv(folder / f"{name}.csv")


def largest() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as workspace:
        in_own_process(_write_largest, Path(source))
        seconds, gigabytes = time_command("run", source, "-p", "fifo", "-w", workspace)
    yield Row("10 million jobs on 101,376 GPUs, from CSV to report, under `fifo`", seconds, "s", 180, 60)
    yield Row("", gigabytes, "GB", 8, 4)


def commands() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(workspace: str, *arguments: str) -> float:
            caches = {"XDG_CACHE_HOME": f"{folder}/cache", "NUMBA_CACHE_DIR": f"{folder}/cache"}
            return time_command("-w", Path(folder, workspace), *arguments, **caches)[0]

        query = "SELECT policy, avg(wait_s) FROM outcomes GROUP BY policy"
        yield Row("The demo, cold: no cache, so the kernel compiles", seconds("cold", "run"), "s", 60, 30)
        yield Row("The demo, warm, in a new workspace", min(seconds(new, "run") for new in "ab"), "s", 10, 5)
        yield Row("`whywait sql`", min(seconds("a", "sql", query) for _ in range(3)), "s", 1, 0.3)
        yield Row("`whywait --help`", min(seconds("a", "--help") for _ in range(3)), "s", 1, 0.3)


TARGETS: tuple[Callable[[], Iterator[Row]], ...] = (
    fifo,
    plain_python,
    all_presets,
    scaling,
    growing_queue,
    node_sets,
    pai_shaped,
    sweep,
    largest,
    commands,
)
