"""A trace's history as the kernel's arrays, and what it says of each job."""

from dataclasses import replace

import numpy as np
import polars as pl

from whywait._engine.encode import Encoded, demand_of, ints, numbered, requests, units
from whywait._model.trace import Trace
from whywait_replay.compiled.records import NEVER, Flags
from whywait_replay.schedule import STATED, UNSTATED
from whywait_replay.workload import Attempts, Placements, Statements, Workload


def all_attempts(trace: Trace) -> pl.DataFrame:
    """The recorded attempts, and one without a start for each job that only ever waited."""
    jobs = trace.jobs.select("job_id", "eligible_s", "duration_s", left_s="end_s").with_row_index("job")
    tried = trace.attempts.join(jobs.select("job_id", "job", "left_s"), "job_id")
    untried = jobs.filter(pl.col("duration_s").is_null()).join(trace.attempts, "job_id", "anti")
    left = pl.when(pl.col("start_s").is_null()).then("left_s")
    return (
        pl.concat(
            [tried, untried.drop("duration_s").with_columns(attempt=pl.lit(0, pl.Int64))], how="diagonal"
        )
        .with_columns(is_open=pl.coalesce("end_s", left).is_null())
        .with_columns(
            end_s=pl.max_horizontal(
                pl.coalesce("end_s", left, trace.observed_until_s), "eligible_s", "admitted_s", "start_s"
            )
        )
        .sort("job", "attempt")
    )


def _held_demands(trace: Trace, attempts: pl.DataFrame) -> pl.DataFrame:
    """What each attempt held: its job's request, but for a recorded count of GPUs or of nodes."""
    asked = requests(trace)[attempts["job"]]
    held = attempts.select(held=units("gpus", -1), spanned="node_count")
    differs = (pl.col("held") >= 0) & (pl.col("held") != pl.col("gpus"))
    return (
        asked.hstack(held)
        .with_columns(
            gpus=pl.when(differs).then("held").otherwise("gpus"),
            groups=pl.when(~differs).then("groups"),
            nodes=pl.coalesce("spanned", "nodes"),
        )
        .drop("held", "spanned")
    )


def recorded_placements(trace: Trace, encoded: Encoded, attempts: pl.DataFrame) -> Placements:
    """A node that changed over time is several to the kernel: take the last to enter service by then."""
    service = encoded.workload.service
    intervals = pl.DataFrame({"node": trace.nodes["node"], "number": service.node, "since": service.start})
    first = pl.col("since") == pl.col("since").min().over("node")
    intervals = intervals.with_columns(since=pl.when(first).then(-NEVER).otherwise("since")).sort(
        "since", "number"
    )
    held = attempts.with_row_index("row").select("job_id", "attempt", "row", "eligible_s", "start_s", "end_s")
    within = pl.col("eligible_s"), pl.col("end_s")
    placed = (
        trace.placements.with_row_index("listed")
        .join(held, ["job_id", "attempt"])
        .with_columns(pl.col("from_s").clip(*within), until_s=pl.coalesce("until_s", "end_s").clip(*within))
        .with_columns(start_s=pl.coalesce("from_s", "start_s"))
        .drop_nulls("start_s")
        .sort("start_s")
        .join_asof(intervals, left_on="start_s", right_on="since", by="node", check_sortedness=False)
        .sort("row", "listed")
    )
    gpus, is_pod = placed.select(units("gpus")).to_series(), placed["from_s"].is_not_null().to_numpy()
    times = ints(placed["from_s"], NEVER), np.where(is_pod, ints(placed["until_s"]), NEVER)
    return Placements(
        ints(placed["row"]),
        ints(placed["number"]),
        ints(gpus),
        *times,
        placed["inferred"].fill_null(False).to_numpy(),
    )


def _statements(trace: Trace, attempts: pl.DataFrame) -> Statements:
    """Where each that holds a job back begins and ends, within each of the job's waits."""
    stated, since, until = trace.statements.drop_nulls("holds"), pl.col("from_s"), pl.col("until_s")
    waits = attempts.head(len(stated) and len(attempts)).with_row_index("row")
    waited_until = pl.min_horizontal("start_s", "end_s")
    spells = (
        waits.join(stated, "job_id")
        .with_columns(since.clip(pl.col("eligible_s")), until.clip(upper_bound=waited_until))
        .filter(since < until)
    )
    ends = spells.filter(until < waited_until).select("row", time=until, reason=UNSTATED)
    codes = {name: code for code, name in enumerate(STATED) if name}
    begins = spells.select("row", time=since, reason=pl.col("holds").replace_strict(codes, default=UNSTATED))
    changes = pl.concat([ends, begins], how="vertical_relaxed").unique(["row", "time"], keep="last")
    return Statements(*map(ints, changes.sort("row", "time")))


def encode_history(
    trace: Trace, encoded: Encoded, attempts: pl.DataFrame
) -> tuple[Workload, Attempts, Placements, Statements]:
    workload, placements = encoded.workload, recorded_placements(trace, encoded, attempts)
    held, demand = numbered(_held_demands(trace, attempts))
    placed = np.zeros(len(attempts), bool)
    placed[placements.attempt] = ~placements.inferred
    arrays = Attempts(
        job=ints(attempts["job"]),
        demand=demand + len(workload.demands),
        eligible=ints(attempts["eligible_s"]),
        admitted=ints(attempts["admitted_s"], NEVER),
        start=ints(attempts["start_s"], NEVER),
        end=ints(attempts["end_s"]),
        placed=placed,
        flavor=attempts["flavor"].to_list() if attempts["flavor"].count() else [],
    )
    demands = workload.demands + [demand_of(request) for request in held.iter_rows(named=True)]
    jobs = workload.jobs._replace(eligible=ints(trace.jobs["eligible_s"]))
    return replace(workload, jobs=jobs, demands=demands), arrays, placements, _statements(trace, attempts)


def recorded_fates(trace: Trace, attempts: pl.DataFrame) -> pl.DataFrame:
    """Each job's status and times. Lost attempts are overhead, and so are holds, when it was not eligible."""
    waited = pl.coalesce("start_s", "end_s") - pl.col("eligible_s")
    ran, lost = pl.col("end_s") - pl.col("start_s"), pl.col("lost").fill_null(False)
    asked = trace.jobs["gpus"].gather(attempts["job"])
    by_job = (
        attempts.with_columns(pl.col("gpus").fill_null(asked))
        .group_by("job")
        .agg(
            start_s=pl.col("start_s").min(),
            end_s=pl.col("end_s").last(),
            run_s=(ran * ~lost).sum(),
            lost_s=(ran * lost).sum(),
            lost_gpu_s=(ran * lost * pl.col("gpus")).sum(),
            waited=waited.sum(),
            preemptions=pl.col("preempted").sum(),
            cut_short=pl.col("start_s").last().is_null(),
            is_open=pl.col("is_open").last(),
            is_lost=lost.last(),
        )
    )
    status = (
        pl.when(pl.col("is_open").is_null())
        .then(pl.lit("unrecorded"))
        .when(pl.col("cut_short") | pl.col("is_lost"))
        .then(pl.when("is_open").then(pl.lit("pending")).otherwise(pl.lit("cancelled")))
        .otherwise(pl.when("is_open").then(pl.lit("running")).otherwise(pl.lit("finished")))
    )
    overhead = pl.col("end_s") - pl.col("eligible_s") - pl.col("waited") - pl.col("run_s")
    jobs = trace.jobs.select("eligible_s").with_row_index("job")
    return jobs.join(by_job, "job", "left", maintain_order="left").select(
        "eligible_s",
        "start_s",
        "waited",
        pl.col("run_s", "preemptions", "lost_gpu_s").fill_null(0),
        pl.col("cut_short").fill_null(False),
        status=status,
        end_s=pl.when(status == "finished").then("end_s"),
        overhead_s=overhead.fill_null(0),
        hold_s=(overhead - pl.col("lost_s")).fill_null(0),
        work_s=pl.col("run_s").fill_null(0),
    )


def finished_in_history(trace: Trace) -> Flags:
    return (recorded_fates(trace, all_attempts(trace))["status"] == "finished").to_numpy()
