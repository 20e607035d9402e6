"""The research presets against their authors' simulators, and their speed on a month of Venus.

Needs WHYWAIT_PROFILES for the first and WHYWAIT_TRACES for the second. See docs/research.md.
"""

import math
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.fit_speeds import steps_measured
from whywait._engine import compute_run
from whywait._model.run import Run
from whywait._model.trace import Trace
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace

TOLERANCE = 0.15
WORKLOAD_LIMIT_S, ALLOCATOR_LIMIT_S, QUEUE_LIMIT_S = 10, 60, 5

GAVEL_SERVERS = {"v100": [4] * 2, "p100": [4] * 4, "k80": [8] * 3}
GAVEL_SETTINGS = ["speed.recorded_on=v100", "allocation.solve_every_s=1920", "preemption.restart_s=0"]
POLLUX_NODES, POLLUX_NODE_GPUS = 16, 4
TIRESIAS_SETTINGS = [
    "order.thresholds=[57600]",
    "blocking.round_s=60",
    "preemption.restart_s=30",
    "speed.mode=model",
]

ON_VENUS = ["srtf", "srsf", "tiresias", "gandiva", "gpu-time-ledger", "qssf", "themis", "gavel", "pollux"]


def trace_of(jobs: pl.DataFrame, nodes: pl.DataFrame) -> Trace:
    with tempfile.TemporaryDirectory() as folder:
        jobs.write_csv(Path(folder) / "jobs.csv")
        nodes.with_row_index("node").write_csv(Path(folder) / "nodes.csv")
        return read_trace(Path(folder))


def gavel_trace(folder: Path) -> Trace:
    """Each job lasts as long as it was measured to on V100s. It is kept off types where it cannot run."""
    measured = pl.read_csv(folder / "throughputs.csv").filter("consolidated", pl.col("steps_per_second") > 0)
    per_job = measured.group_by("model", "gpus").agg(
        pl.col("gpu_type").sort().str.join("|"),
        on_v100=pl.col("steps_per_second").filter(pl.col("gpu_type") == "v100").first(),
    )
    jobs = pl.read_csv(folder / "workload.csv").join(per_job, ["model", "gpus"], maintain_order="left")
    duration = (pl.col("steps") / pl.col("on_v100")).round()
    nodes = [{"gpu_type": name, "gpus": gpus} for name, servers in GAVEL_SERVERS.items() for gpus in servers]
    return trace_of(
        jobs.select("job_id", "submit_time", "gpus", "model", "gpu_type", duration=duration),
        pl.DataFrame(nodes),
    )


def steps_to_finish(folder: Path, batch: int) -> float:
    """As the authors' simulator counts them: each epoch's progress, over the gain that its noise allows."""
    scale = batch / min(int(path.stem.split("-")[1]) for path in folder.glob("validation-*.csv"))
    epochs = pl.read_csv(folder / f"validation-{batch}.csv")
    gain = (epochs["grad_var"] + epochs["grad_sqr"]) / (epochs["grad_var"] / scale + epochs["grad_sqr"])
    return (np.diff(epochs["progress"], prepend=0) / gain.to_numpy()).sum()


def measured_seconds(folder: Path, gpus: int, batch: int) -> int:
    """A whole training on the fewest nodes, from the measurements and not from our fit."""
    rows = steps_measured(folder)
    passes = math.ceil(batch / gpus / rows["batch"].max())
    rows = rows.filter(gpus=gpus, nodes=math.ceil(gpus / POLLUX_NODE_GPUS))
    rows = rows.group_by("batch").agg(pl.col("seconds", "sync_time").mean()).sort("batch")
    step, sync = (
        np.interp(batch / gpus / passes, rows["batch"], rows[key]) for key in ("seconds", "sync_time")
    )
    return round(steps_to_finish(folder, batch) * (step + (passes - 1) * (step - sync)))


def pollux_traces(folder: Path) -> list[Trace]:
    workloads = [pl.read_csv(path) for path in sorted((folder / "workloads").glob("*.csv"))]
    keys = ["application", "num_replicas", "batch_size"]
    kinds = pl.concat(workloads).select(keys).unique()
    kinds = kinds.with_columns(
        duration=pl.Series(
            [measured_seconds(folder / name, gpus, batch) for name, gpus, batch in kinds.rows()]
        ),
        model=pl.format("{} (batch size {})", "application", pl.col("batch_size") // pl.col("num_replicas")),
    )
    columns = {"job_id": "name", "submit_time": "time", "gpus": "num_replicas"}
    nodes = pl.DataFrame({"gpus": [POLLUX_NODE_GPUS] * POLLUX_NODES})
    return [
        trace_of(jobs.join(kinds, keys, maintain_order="left").select("duration", "model", **columns), nodes)
        for jobs in workloads
    ]


def timed(trace: Trace, preset: str, settings: Sequence[str] = ()) -> tuple[Run, float]:
    """Seconds are of this process's CPU time, so that a busy machine does not count."""
    policy, began = load_policy(preset, settings), time.process_time()
    run = compute_run(trace, policy)
    return run, time.process_time() - began


def mean_completion_s(run: Run) -> float:
    if (run.outcomes["status"] != "finished").any():
        raise SystemExit(f"{run.policy} left jobs unfinished.")
    return run.outcomes.select((pl.col("end_s") - pl.col("submit_s")).mean()).item()


def authors_cases(profiles: Path) -> list[tuple[str, list[Trace], str, list[str], int]]:
    """A label, the workloads, a preset and its settings, and the authors' mean completion time."""
    gavel, pollux = [gavel_trace(profiles / "gavel")], pollux_traces(profiles / "pollux")
    return [
        (
            "`gavel`, blind to GPU types",
            gavel,
            "gavel",
            [*GAVEL_SETTINGS, "allocation.type_aware=false"],
            19_989,
        ),
        ("`gavel`, aware of them", gavel, "gavel", GAVEL_SETTINGS, 14_623),
        ("`pollux`, eight workloads", pollux, "pollux", ["speed.mode=model"], 2_751),
        ("`tiresias`, eight workloads", pollux, "tiresias", TIRESIAS_SETTINGS, 4_038),
        ("`pollux`, workload 6", pollux[5:6], "pollux", ["speed.mode=model"], 2_446),
        ("`tiresias`, workload 6", pollux[5:6], "tiresias", TIRESIAS_SETTINGS, 3_470),
    ]


def against_authors(profiles: Path) -> list[str]:
    print("| Mean completion time | Ours, s | Authors', s | Difference | Slowest, s |\n|---|--:|--:|--:|--:|")
    missed = []
    for label, traces, preset, settings, theirs in authors_cases(profiles):
        timed(traces[0], preset, settings)  # compiles the kernel
        runs, seconds = zip(*(timed(trace, preset, settings) for trace in traces), strict=True)
        ours = np.mean([mean_completion_s(run) for run in runs])
        print(f"| {label} | {ours:,.0f} | {theirs:,} | {ours / theirs - 1:+.1%} | {max(seconds):.1f} |")
        if abs(ours / theirs - 1) > TOLERANCE or max(seconds) > WORKLOAD_LIMIT_S:
            missed.append(label)
    return missed


def on_venus(folder: Path) -> list[str]:
    trace, missed = read_trace(folder), []
    small = read_trace(folder.parent / "helios-venus-first-100")
    print("\n| Policy | Mean completion, s | Mean wait, s | Preemptions | Replay, s |\n|---|--:|--:|--:|--:|")
    baselines = [
        [],
        ["sharing.mode=none"],
        ["sharing.mode=none", "speed.leaf_sync=1.5", "speed.spine_sync=2"],
    ]
    for preset, settings in [
        *(("fifo", settings) for settings in baselines),
        *((name, []) for name in ON_VENUS),
    ]:
        timed(small, preset, settings)  # compiles the kernel
        run, seconds = timed(trace, preset, settings)
        wait, preemptions = run.outcomes["wait_s"].mean(), run.outcomes["preemptions"].sum()
        print(
            f"| `{run.policy}` | {mean_completion_s(run):,.0f} | {wait:,.0f} | {preemptions:,} "
            f"| {seconds:.1f} |"
        )
        if seconds > (ALLOCATOR_LIMIT_S if load_policy(preset).allocates else QUEUE_LIMIT_S):
            missed.append(f"`{preset}` on Venus")
    return missed


def main() -> None:
    profiles, traces = os.environ.get("WHYWAIT_PROFILES"), os.environ.get("WHYWAIT_TRACES")
    if not (profiles and traces):
        print("Set WHYWAIT_PROFILES to compare with the authors, and WHYWAIT_TRACES to replay Venus.")
    missed = against_authors(Path(profiles)) if profiles else []
    missed += on_venus(Path(traces) / "venus-shared") if traces else []
    if missed:
        raise SystemExit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
