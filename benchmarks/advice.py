"""What studies cost, and how a predicted gain compares with a real one.

speed TRACE         1,000 replays as a sweep, on one core and on two; then `whywait advise`
gain BEFORE AFTER   two recordings of one workload, each a folder with Slurm's exports and slurm.conf
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from whywait._engine.encode import encode
from whywait._engine.history import all_attempts, recorded_fates
from whywait._model.trace import Trace
from whywait._studies.aftermath import Period, as_in, changes_between
from whywait._studies.draws import MOST_DRAWS, drawn, draws_for
from whywait._studies.figures import mean
from whywait._studies.replays import replay_draws, replayed
from whywait._studies.runners.cores import Cores
from whywait._studies.sweep import Sweep, sweep_points
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace
from whywait._systems.site import site_policy
from whywait_analytics.aftermath import Ratio
from whywait_replay.compiled.records import NEVER, Flags, Floats
from whywait_replay.problem.build import prepare
from whywait_replay.schedule import waits_until
from whywait_replay.workload import Workload

REPLAYS = 1000


def sweep_seconds(workload: Workload, replays: int = REPLAYS) -> tuple[float, float]:
    """The wall time of one sweep of about that many replays under `fifo`, on one core and on two."""
    fifo, points = load_policy("fifo"), replays // (1 + draws_for(workload))
    sweep = Sweep([fifo], {"load": [f"{0.5 + point / points:g}" for point in range(points)]})
    replay_draws(workload, fifo, 0)  # compiles

    def seconds(threads: int) -> float:
        cores, began = Cores(workload), time.perf_counter()
        cores.threads = threads
        list(sweep_points(workload, sweep, runner=cores))
        return time.perf_counter() - began

    return seconds(1), seconds(2)


def speed(source: Path) -> None:
    one, two = sweep_seconds(encode(read_trace(source)).workload)
    print(f"{REPLAYS:,} replays: {one:.1f} s on one core, {two:.1f} s on two, {one / two:.2f} times as fast")

    with tempfile.TemporaryDirectory() as folder:
        whywait = [Path(sys.executable).with_name("whywait"), "-w", folder]
        subprocess.run([*whywait, "ingest", source, "--name", "trace"], check=True, capture_output=True)
        wall = time.perf_counter()
        _, status, used = os.wait4(subprocess.Popen([*whywait, "advise", "trace"]).pid, 0)
        if status:
            sys.exit("whywait advise failed")
        wall, cpu = time.perf_counter() - wall, used.ru_utime + used.ru_stime
        print(f"advise: {wall:.1f} s, {cpu:.1f} s of CPU, {used.ru_maxrss / 2**20:.2f} GB")


def _recorded_waits(trace: Trace) -> pl.DataFrame:
    """Of the jobs that started. Of several with one name, the first matches the first."""
    waited = recorded_fates(trace, all_attempts(trace))["waited"]
    jobs = trace.jobs.with_columns(waited=waited).sort("submit_s", maintain_order=True)
    jobs = jobs.with_columns(nth=pl.int_range(pl.len()).over("name", "user"))
    return jobs.filter(pl.col("start_s").is_not_null()).select("name", "user", "nth", "waited")


def _replayed_waits(jobs: Period, site: Period) -> Iterator[tuple[Flags, Floats]]:
    """For each draw: which jobs start before the export, and their waits until then."""
    workload, exported = encode(as_in(jobs, site)).workload, jobs.trace.observed_until_s
    for draw in range(1 + MOST_DRAWS):
        result = replayed(prepare(drawn(workload, draw), site.policy))
        start = result.outcomes["start"]
        yield (start >= 0) & (start <= exported), waits_until(result.schedule, exported)


def gain(before: Path, after: Path) -> None:
    """The prediction has the first recording's jobs. Of the second it has the configuration, and no more."""
    old, new = (Period(t, site_policy(t.site), 0, NEVER) for t in map(read_trace, (before, after)))
    draws = zip(_replayed_waits(old, old), _replayed_waits(old, new), strict=True)
    means = np.array([[mean(side[1][a[0] & b[0]]) for side in (a, b)] for a, b in draws])
    ratios = means[:, 1] / means[:, 0]
    predicted = Ratio(means[:, 1].sum() / means[:, 0].sum(), ratios.min(), ratios.max())
    both = _recorded_waits(old.trace).join(_recorded_waits(new.trace), ["name", "user", "nth"])
    was, became = both["waited"].mean(), both["waited_right"].mean()
    print(
        f"{', '.join(changes_between(old, new)) or 'no change'}: predicted {predicted}; "
        f"real {became / was:.2f} ({was:.1f} s to {became:.1f} s, {len(both)} jobs), "
        f"{became / was / predicted.value - 1:+.0%} off"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "gain"])
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+")
    default = ["speed", str(Path(os.environ.get("WHYWAIT_TRACES", ""), "venus-pools"))]
    arguments = parser.parse_args(sys.argv[1:] or default)
    measure, count = {"speed": (speed, 1), "gain": (gain, 2)}[arguments.what]
    if len(arguments.paths) != count:
        parser.error(f"{arguments.what} takes {count} path(s)")
    measure(*arguments.paths)


if __name__ == "__main__":
    main()
