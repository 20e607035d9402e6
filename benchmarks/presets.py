"""Every preset's speed and memory on a trace, beside the floor.

`python -m benchmarks.presets [FOLDER] [POLICY]...`
"""

import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.floor import floor_seconds
from whywait._engine import compute_run
from whywait._policies import load_policy, presets
from whywait._readers import read_trace
from whywait._readers.options import ReadOptions

REPEATS, ENOUGH_S = 7, 2.0


def measure(folder: Path, name: str) -> str:
    """In a process of its own, so that the peak is this policy's."""
    trace, policy = read_trace(folder, ReadOptions()), load_policy(name)
    timings = [compute_run(trace, policy).kernel_seconds]
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    while len(timings) < REPEATS and sum(timings) < ENOUGH_S:
        timings.append(compute_run(trace, policy).kernel_seconds)
    seconds, floor = min(timings), floor_seconds(trace, REPEATS)
    rate = len(trace.jobs) / seconds
    return f"| `{name}` | {seconds:.3f} | {rate:,.0f} | {seconds / floor:,.0f} | {peak_mb:,.0f} |"


def main(arguments: list[str] | None = None) -> None:
    folder, *names = arguments or [str(Path(os.environ["WHYWAIT_TRACES"]) / "philly-pools")]
    print("| Policy | Seconds | Jobs a second | Times the floor | Peak MB |\n|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names or [policy.name for policy in presets()]:
            print(pool.submit(measure, Path(folder), name).result(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
