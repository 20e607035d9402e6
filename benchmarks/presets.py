"""Every preset's speed on `philly-pools`, beside the floor: `python -m benchmarks.presets [POLICY]...`."""

import sys
from functools import cache

from benchmarks.loads import real_folder
from benchmarks.timing import Timing, time_kernel
from whywait import Trace, load_trace
from whywait._policies.presets import presets


@cache
def philly_pools() -> Trace:
    return load_trace(real_folder("philly-pools"))


@cache
def time_preset(name: str) -> Timing:
    return time_kernel(philly_pools(), name)


def table(names: list[str] | None = None) -> str:
    """The solvers run in Python, and are timed with the research schedulers."""
    jobs = len(philly_pools().jobs)
    lines = ["| Policy | Times the floor | Jobs a second | Events a job |", "|---|--:|--:|--:|"]
    for name in sorted(
        names or [p.name for p in presets() if not p.allocates], key=lambda name: time_preset(name).floors
    ):
        timing = time_preset(name)
        rate = round(jobs / timing.seconds, -3)
        lines.append(f"| `{name}` | {timing.floors:,.1f} | {rate:,.0f} | {timing.events / jobs:,.1f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table(sys.argv[1:]))
