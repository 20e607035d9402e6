"""How the kernel's cost grows with jobs, nodes and the queue, and what it is at its least."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import loads
from benchmarks.rows import Target, row
from benchmarks.timing import in_own_process, time_kernel
from whywait import load_policy
from whywait._engine import compute_run

MILLION = 1_000_000
TENFOLD_TIME, TENFOLD_MEMORY, LONGER_QUEUE = Target(13, 10), Target(11, 10), Target(3, 1)


def _memory(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def _cost_of_run(jobs: int, width: int) -> tuple[float, int]:
    """The kernel's seconds, and the KiB that a whole run adds to the process's memory at its peak."""
    trace, policy = loads.philly(jobs, width), load_policy("fifo")
    compute_run(loads.philly(100), policy)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = _memory("VmRSS")
    compute_run(trace, policy)
    grown = _memory("VmHWM") - before
    return time_kernel(trace, "fifo").seconds, grown


def jobs() -> Iterator[list[str]]:
    few, many = (
        time_kernel(loads.campus(size), loads.campus_policy(), counted="cpus") for size in ("20000", "200000")
    )
    work = "The campus under its `slurm.conf`, from 20,000 jobs to 200,000"
    yield row(work, many.seconds / few.seconds, "times the time")
    seconds, memory = in_own_process(_cost_of_run, MILLION // 5, 1)
    for work, width in (
        ("`fifo`, from 200,000 Philly jobs to 2 million", 1),
        ("And ten times the nodes", 10),
    ):
        more_seconds, more_memory = in_own_process(_cost_of_run, 2 * MILLION, width)
        yield row(work, more_seconds / seconds, "times the time", TENFOLD_TIME)
        yield row("", more_memory / memory, "times the memory", TENFOLD_MEMORY)
    yield row("What that run adds to its process", more_memory * 1024 / 2e9, "GB a million jobs")


def queue() -> Iterator[list[str]]:
    for traces, policies in (
        ([loads.steady(count, 1.5) for count in (3_000, 30_000)], ("fifo", "easy", "slurm", "conservative")),
        ([loads.steady(300_000, load) for load in (0.5, 3)], ("fifo", "greedy")),
    ):
        for policy in policies:
            short, long = (time_kernel(trace, policy) for trace in traces)
            work = f"`{policy}`, from a queue of {short.longest_queue:,} to {long.longest_queue:,}"
            yield row(work, long.per_job / short.per_job, "times the cost of a job", LONGER_QUEUE)


def plain() -> Iterator[list[str]]:
    timing = time_kernel(loads.philly(MILLION), "fifo")
    yield row("The floor, on a million Philly jobs", 1 / timing.floor, "million jobs/s")
    yield row("`fifo` with placement and causes, on the same", timing.floors, "floors", Target(8, 4))
    choosy, pai = loads.choosy(trace := loads.steady(50_000, 0.9), 1000), loads.pai_shaped(MILLION // 5)
    for policy in ("fifo", "greedy"):
        work = f"`{policy}` on 50,000 jobs that each use one of 1,000 sets of nodes"
        ratio = time_kernel(choosy, policy).seconds / time_kernel(trace, policy).seconds
        yield row(work, ratio, "times the cost with one set")
        yield row(f"`{policy}` on 200,000 PAI-shaped jobs", time_kernel(pai, policy).seconds, "s")
