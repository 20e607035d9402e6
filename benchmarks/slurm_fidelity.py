"""How close a replay under a cluster's own slurm.conf comes to what Slurm did.

Each FOLDER holds one recording: sacct's, sinfo's and sacctmgr's exports, and slurm.conf.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from whywait._engine import compute_run
from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._policies import Policy
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace

WAIT = pl.col("start_s") - pl.col("eligible_s")


class Fidelity(NamedTuple):
    jobs: float
    recorded_s: float  # mean wait
    replayed_s: float
    ratio: float
    correlation: float  # Pearson's, of the jobs' waits


def fidelity(trace: Trace, policy: Policy) -> Fidelity:
    """Over the jobs that Slurm started, each waiting from eligibility to its first start."""
    replayed = compute_run(trace, policy).outcomes.select(replayed=WAIT)
    both = trace.jobs.select(recorded=WAIT).hstack(replayed).drop_nulls("recorded")
    if not both["recorded"].sum():
        raise WhywaitError(f"{trace.name}: no job waited, so there is nothing to compare.")
    if missing := both["replayed"].null_count():
        raise WhywaitError(f"{trace.name}: {missing} jobs that Slurm started never start in the replay.")
    recorded_s, replayed_s = both.mean().row(0)
    correlation = both.select(pl.corr("recorded", "replayed")).item()
    return Fidelity(len(both), recorded_s, replayed_s, replayed_s / recorded_s, correlation)


def jittered(trace: Trace, seed: int) -> Trace:
    """sacct gives whole seconds, so each true run time is within a second of the recorded one."""
    error = np.random.default_rng(seed).choice([-1, 0, 1], len(trace.jobs), p=[1 / 8, 3 / 4, 1 / 8])
    return replace(trace, jobs=trace.jobs.with_columns((pl.col("duration_s") + pl.Series(error)).clip(0)))


def line(name: str, result: Fidelity) -> str:
    jobs, recorded_s, replayed_s, ratio, correlation = result
    return f"{name:<16}{jobs:>6.0f}{recorded_s:>9.1f} s{replayed_s:>9.1f} s{ratio:>8.2f}{correlation:>13.3f}"


def spread(trace: Trace, policy: Policy, draws: int) -> str:
    results = np.array([fidelity(jittered(trace, seed), policy)[-2:] for seed in range(draws)])
    low, high = results.min(axis=0), results.max(axis=0)
    return f"   jittered: {low[0]:.2f} to {high[0]:.2f}, and {low[1]:.2f} to {high[1]:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--set", dest="settings", metavar="PART.KEY=VALUE", action="append", default=[])
    parser.add_argument("--jitter", metavar="N", type=int, default=0, help="also replay N jittered copies")
    arguments, results = parser.parse_args(), []
    print(f"{'recording':<16}{'jobs':>6}{'recorded':>11}{'replayed':>11}{'ratio':>8}{'correlation':>13}")
    try:
        for folder in arguments.folders:
            trace, policy = read_trace(folder), load_policy(str(folder / "slurm.conf"), arguments.settings)
            results.append(fidelity(trace, policy))
            jitter = spread(trace, policy, arguments.jitter) if arguments.jitter > 0 else ""
            print(line(trace.name, results[-1]) + jitter)
    except WhywaitError as error:
        parser.exit(1, f"{error}\n")
    if len(results) > 1:
        print(line("median", Fidelity(*np.median(results, axis=0))))


if __name__ == "__main__":
    main()
