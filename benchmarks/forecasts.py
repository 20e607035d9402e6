"""How close `whywait now` comes to the real starts, on snapshots of a real Slurm, beside `squeue --start`.

Each FOLDER holds one recording: `export/` from its end, and `snapshots/TIME/` with the exports made on the
way. Each of those has Slurm's own estimates in `squeue-start.txt`, which whywait does not read.
"""

import argparse
from pathlib import Path

import polars as pl

from whywait._model.forecast import STARTS
from whywait._model.trace import Trace
from whywait._services.forecast.answer import Question, answer, cycle_of
from whywait._studies.forecast.live import forecasting_policy
from whywait._systems.reading import read_trace

START, OURS, SLURMS = pl.col("start_s"), pl.col("start_p50_s"), pl.col("slurm_s")


def compared(snapshot: Path, whole: Trace) -> pl.DataFrame:
    """The jobs that were pending in it, and that started before the recording ended."""
    trace = read_trace(snapshot)
    policy, now = forecasting_policy(trace), trace.observed_until_s
    ours = answer(trace, policy, Question()).jobs.select("job_id", "cause", "at_s", *STARTS)
    starts = whole.attempts.filter(now <= START).group_by("job_id").agg(START.min())
    slurms = pl.read_csv(snapshot / "squeue-start.txt", separator="|", infer_schema=False).select(
        job_id="JOBID", slurm_s=pl.col("START_TIME").cast(pl.Int64, strict=False)
    )
    return ours.join(starts, "job_id").join(slurms, "job_id", "left").with_columns(cycle_s=cycle_of(policy))


def cells(jobs: pl.DataFrame) -> list[str]:
    both = jobs.drop_nulls(["start_p50_s", "slurm_s"])
    ours, slurms = (both.select((guess - START).abs().median()).item() for guess in (OURS, SLURMS))
    low, high = (pl.col(name) for name in STARTS[::2])
    within = (low - pl.col("cycle_s") <= START) & (high + pl.col("cycle_s") >= START).fill_null(True)
    return [
        str(jobs["at_s"].n_unique()),
        str(len(jobs)),
        *(f"{jobs[name].count() / len(jobs):.0%}" for name in ("start_p50_s", "slurm_s")),
        *(f"{ours:.0f} s", f"{slurms:.0f} s", f"{ours / slurms:.2f}"),
        f"{jobs.filter(pl.col('start_p50_s') > pl.col('at_s')).select(within.mean()).item():.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    print("| Recording | Snapshots | Jobs | Forecast | By Slurm | Miss | Slurm's miss | Ratio | In range |")
    for folder in parser.parse_args().folders:
        whole = read_trace(folder / "export")
        jobs = pl.concat(compared(each, whole) for each in sorted((folder / "snapshots").iterdir()))
        print("|", " | ".join([f"`{folder.name}`", *cells(jobs)]), "|")


if __name__ == "__main__":
    main()
