"""How close whywait comes to a real Slurm: in its causes, its priorities and its replay.

Each FOLDER holds one recording: `export/`, and `truth/squeue.csv` with the time, job_id, state, reason and
priority of each job at each poll.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from whywait._engine import compute_run
from whywait._engine.encode import encode
from whywait._engine.history import all_attempts, encode_history
from whywait._model.run import Run
from whywait._model.trace import Trace
from whywait._studies.replays import replay_draws
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace
from whywait._systems.site import for_history, site_policy
from whywait_replay.attribution.loop import run_events
from whywait_replay.attribution.precedence import priority_of
from whywait_replay.attribution.setup import new_attribution
from whywait_replay.compiled.jit import loaded
from whywait_replay.history.run import reconstruct

LIMIT = pl.col("reason").str.contains("^(QOS|Assoc|Max|Licenses)")
NO_ROOM = pl.col("reason").str.contains("^(Resources|Priority|ReqNodeNotAvail|Nodes required)")


class Agreement(NamedTuple):
    unexplained: float  # share of the wait
    kinds: float  # share of polls whose cause is a limit just where Slurm's reason is
    names: float  # of those with a limit in both, the share with Slurm's name for it


def polls(folder: Path) -> pl.DataFrame:
    ids = {"job_id": pl.String, "start": pl.String}
    return pl.read_csv(folder / "truth" / "squeue.csv", schema_overrides=ids).filter(state="PENDING")


def agreement(history: Run, polled: pl.DataFrame) -> Agreement:
    """An `unexplained` second agrees with no reason."""
    during = pl.col("time").is_between("from_s", "until_s", closed="left")
    waiting = polled.filter(LIMIT | NO_ROOM).join(history.waits, "job_id").filter(during)
    judged = waiting.drop("from_s", "until_s").join(history.stretches, "kind").filter(during)
    is_limit = pl.col("cause") == "fair_share"
    kinds, names = judged.select(
        ((is_limit == LIMIT) & (pl.col("cause") != "unexplained")).mean(),
        names=(pl.col("reason") == pl.col("limit_name")).filter(LIMIT, is_limit).mean(),
    ).row(0)
    return Agreement(history.outcomes.select(pl.sum("unexplained_s") / pl.sum("wait_s")).item(), kinds, names)


def priorities(trace: Trace, times: list[int]) -> Iterator[tuple[int, str, float]]:
    """What the classifier takes each waiting job's priority to be at these moments of history."""
    policy = for_history(load_policy("recorded"), trace.format, trace.site)
    workload, *history = encode_history(trace, encode(trace), all_attempts(trace))
    problem, schedule = reconstruct(workload, policy, *history)[:2]
    for time in times:
        so_far = schedule._replace(events=schedule.events[schedule.events["time"] <= time], end=time)
        state = new_attribution(problem, so_far, np.array([schedule.start, time]), 0)
        loaded(run_events, state, time)(state, time)
        for job, waiter in zip(trace.jobs["job_id"], state.waiters, strict=True):
            if waiter.tracker >= 0:
                yield (
                    time,
                    job,
                    priority_of(state, state.trackers[waiter.tracker].kind, state.waits[waiter.wait].start),
                )


def priority_agreement(trace: Trace, slurms: pl.DataFrame) -> tuple[float, float]:
    """The median error as a share of Slurm's priority, and the share of pairs of jobs in Slurm's order."""
    times = slurms["time"].unique().sort().gather_every(15).to_list()
    ours = pl.DataFrame(list(priorities(trace, times)), ["time", "job_id", "ours"], orient="row")
    both = (
        slurms.filter(pl.col("priority") > 0)
        .join(ours, ["time", "job_id"])
        .select("time", "priority", "ours")
    )
    pairs = both.join(both, "time").filter(pl.col("priority") > pl.col("priority_right"))
    return (
        both.select((pl.col("ours") / pl.col("priority") - 1).abs().median()).item(),
        pairs.select((pl.col("ours") > pl.col("ours_right")).mean()).item(),
    )


def ratios(trace: Trace, history: Run, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Replayed over recorded wait in each draw: of all jobs up to the export, and of those that started."""
    replays = replay_draws(encode(trace).workload, site_policy(trace.site), draws)
    recorded, started = history.outcomes["wait_s"].to_numpy(), trace.jobs["start_s"].is_not_null().to_numpy()
    so_far = np.array([each.wait if each.wait_by_export is None else each.wait_by_export for each in replays])
    return so_far.sum(1) / recorded.sum(), so_far[:, started].sum(1) / recorded[started].sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()
    print("| Recording | Unexplained | Kind | Name | Priority | Order | All jobs | Draws | Started |")
    for folder in arguments.folders:
        trace, polled = read_trace(folder / "export"), polls(folder)
        history = compute_run(trace, load_policy("recorded"))
        shares = *agreement(history, polled), *priority_agreement(trace, polled)
        every, started = ratios(trace, history, arguments.draws)
        cells = [
            f"`{folder.name}`",
            *(f"{share:.1%}" if share is not None else "" for share in shares),
            f"{every[0]:.2f}",
        ]
        print(
            "|",
            *(
                f"{cell} |"
                for cell in (*cells, f"{every.min():.2f} to {every.max():.2f}", f"{started[0]:.2f}")
            ),
        )


if __name__ == "__main__":
    main()
