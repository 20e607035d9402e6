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
from pathlib import Path

import polars as pl

from whywait._engine.encode import encode
from whywait._studies.advice.advising import advise
from whywait._studies.draws import draws_for
from whywait._studies.figures import mean
from whywait._studies.ranges import Range
from whywait._studies.replays import replay_draws
from whywait._studies.runners.cores import Cores
from whywait._studies.sweep import Sweep, sweep_points
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace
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


def gain(before: Path, after: Path) -> None:
    trace, words = read_trace(before), {"summary", "models", "leaves_out"}
    old, new = (load_policy(str(folder / "slurm.conf")) for folder in (before, after))
    advice = advise(trace, old)
    with tempfile.TemporaryDirectory() as folder:
        for rank, title, settings in (
            advice["recommendations"].select("rank", "title", "settings").drop_nulls().rows()
        ):
            Path(folder, "advised.toml").write_text(settings)
            if load_policy(f"{folder}/advised.toml").model_dump(exclude=words) == new.model_dump(
                exclude=words
            ):
                print(f"AFTER's slurm.conf reads back as recommendation {rank}: {title}")
                break
        else:
            sys.exit("AFTER's slurm.conf is none of the recommendations")

    workload = encode(trace).workload
    draws = list(
        zip(*(replay_draws(workload, policy, draws_for(workload)) for policy in (old, new)), strict=True)
    )
    later = (trace.jobs["submit_s"] >= advice["advice"]["split_s"].item()).to_numpy()
    recorded = [
        jobs.select(pl.col("start_s") - pl.col("eligible_s")).to_series()
        for jobs in (trace.jobs, read_trace(after).jobs)
    ]
    for label, jobs in (("all jobs", later | ~later), ("later jobs", later)):
        means = [[mean(side.wait[jobs & a.finished & b.finished]) for side in (a, b)] for a, b in draws]
        gained = Range.of(a - b for a, b in means)
        was, became = (waits.filter(jobs).mean() for waits in recorded)
        print(
            f"{label} ({jobs.sum()}): predicted {means[0][0]:.1f} -> {means[0][1]:.1f} s, "
            f"a gain of {gained.value:.1f} s ({gained.low:.1f} to {gained.high:.1f}); "
            f"real {was:.1f} -> {became:.1f} s, {was - became:.1f} s"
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
