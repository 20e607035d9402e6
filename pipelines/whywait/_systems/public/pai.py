"""Alibaba's PAI trace of 2020: jobs made of tasks, whose instances may share GPUs."""

import polars as pl

from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._systems.common.draft import Draft
from whywait._systems.common.run_times import ALIKE, estimate_run_times
from whywait._systems.common.system import System
from whywait._systems.public.catalog import CREDITS
from whywait._systems.public.pai_tables import INSTANCES, JOBS, MACHINES, TAGS, TASKS

START, END, STATE = pl.col("start_s"), pl.col("end_s"), pl.col("state")
# A group is work that recurs, with the same script and data.
RECURRING = {"with the same group and state": ("group", "state")}


def recognises(source: Source) -> bool:
    named = any(file.name == f"{table.name}.csv" for file in source for table in (JOBS, TASKS, INSTANCES))
    return named or any(map(TASKS.matches, source))


def read(source: Source, options: ReadOptions) -> Draft:
    draft = Draft(_jobs(JOBS.require(source, options)), credit=CREDITS["pai"], calendar=False)
    draft.exclude_repeated_ids()
    _add_tasks(draft, _tasks(TASKS.require(source, options)))
    _add_tags(draft, TAGS.find(source, options))
    instances = _instances(sheet) if (sheet := INSTANCES.find(source, options)) else None
    del sheet  # It is by far the largest.
    _add_run_times(draft, instances)
    if instances is not None:
        _add_placements(draft, instances)
    if machines := MACHINES.find(source, options):
        draft.nodes = _nodes(machines)
    draft.assume("tenants", "The trace has no teams or quotas, so each user is a tenant without a limit.")
    return draft


def _moment(sheet: Sheet, name: str) -> pl.Series:
    return sheet.time(name, Clock(sheet.options)).replace(0, None)


def _jobs(sheet: Sheet) -> pl.DataFrame:
    user = sheet.text("user")
    return pl.DataFrame(
        {
            "job_id": sheet.text("job_name"),
            "inst_id": sheet.text("inst_id"),
            "tenant": user,
            "user": user,
            "state": sheet.text("status").str.to_titlecase(),
            "submit_s": _moment(sheet, "start_time"),  # despite its name
            "end_s": _moment(sheet, "end_time"),
        }
    )


def _tasks(sheet: Sheet) -> pl.DataFrame:
    # GPUs and CPUs are in percent. `gpu_type` is what the task got, not what it asked for.
    return pl.DataFrame(
        {
            "job_id": sheet.text("job_name"),
            "name": sheet.text("task_name"),
            "workers": sheet.whole("inst_num"),
            "gpus": sheet.amount("plan_gpu").fill_null(0) / 100,
            "cpus": sheet.amount("plan_cpu") / 100,
            "memory_gb": sheet.amount("plan_mem"),
            "start_s": _moment(sheet, "start_time"),
            "end_s": _moment(sheet, "end_time"),
        }
    )


def _add_tasks(draft: Draft, listed: pl.DataFrame) -> None:
    workers, gpus = pl.col("workers"), pl.col("gpus")
    tasks = listed.filter(workers > 0).unique(["job_id", "name"], maintain_order=True)
    tasks = tasks.join(draft.jobs, on="job_id", how="semi", maintain_order="left")
    draft.assume_for(
        len(listed) - len(tasks), "tasks", "Tasks left out for being repeated, empty or of no listed job"
    )
    uneven = (gpus > 1) & (gpus % 1 != 0)
    draft.assume_for(
        len(tasks.filter(uneven)), "gpus", "Tasks above one GPU a worker that were rounded up to whole GPUs"
    )
    tasks = tasks.with_columns(gpus=pl.when(uneven).then(gpus.ceil()).otherwise(gpus))
    draft.groups = tasks
    totals = tasks.group_by("job_id").agg(
        *(
            pl.when(pl.col(name).count() > 0).then((workers * pl.col(name)).sum().round(6)).alias(name)
            for name in ("gpus", "cpus", "memory_gb")
        ),
        task_start=START.min(),
        task_end=END.max(),
    )
    draft.jobs = draft.jobs.join(totals, on="job_id", how="left", maintain_order="left")
    draft.exclude(gpus.is_null(), "it has no task, so its size is unknown")


def _add_tags(draft: Draft, sheet: Sheet | None) -> None:
    if sheet is None:
        draft.assume("GPU types", "Without pai_group_tag_table, no job is known to demand a type of GPU.")
        draft.jobs = draft.jobs.with_columns(group=pl.lit(None, pl.String))
        return
    tags = pl.DataFrame(
        {
            "inst_id": sheet.text("inst_id"),
            "gpu_type": sheet.text("gpu_type_spec"),
            "group": sheet.text("group"),
            "model": sheet.text("workload"),
        }
    )
    jobs = draft.jobs.join(
        tags.unique("inst_id", keep="first"), on="inst_id", how="left", maintain_order="left"
    )
    draft.jobs = jobs.with_columns(gpu_type=pl.when(pl.col("gpus") > 0).then("gpu_type"))


def _instances(sheet: Sheet) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "job_id": sheet.text("job_name"),
            "name": sheet.text("task_name"),
            "worker": sheet.text("worker_name").hash(),
            "node": sheet.text("machine"),
            "start_s": _moment(sheet, "start_time"),
            "end_s": _moment(sheet, "end_time"),
        }
    )


def _add_run_times(draft: Draft, instances: pl.DataFrame | None) -> None:
    """Tasks start when their job is submitted, so only instances show a wait."""
    if instances is None:
        unknown = pl.lit(None, pl.Int64)
        draft.jobs = draft.jobs.with_columns(
            listed=False, start_s=unknown, last_start=unknown, last_end=unknown
        )
        draft.assume(
            "run times",
            "Without pai_instance_table there are no recorded starts, "
            "and run times include the recorded wait.",
        )
    else:
        spans = instances.group_by("job_id").agg(START.min(), last_start=START.max(), last_end=END.max())
        draft.jobs = draft.jobs.join(
            spans.with_columns(listed=True), on="job_id", how="left", maintain_order="left"
        )
        draft.assume(
            "run times",
            "A job holds all its workers from its first instance's start to its last one's end. "
            "Waits include launching.",
        )
    unlaunched = START.is_null() & (pl.col("listed").fill_null(False) | (STATE == "Waiting"))
    began = pl.when(~unlaunched).then(pl.coalesce(START, "task_start", "submit_s"))
    # An instance that was given up before the job began says nothing of its end.
    ends = (
        pl.when((began <= end).fill_null(True)).then(end) for end in map(pl.col, ("last_end", "task_end"))
    )
    end = pl.when(STATE.ne_missing("Running") | END.is_not_null()).then(pl.coalesce(*ends, END))
    draft.jobs = draft.jobs.with_columns(end_s=end, duration_s=end - began)
    # Far more jobs lack an end than can have been running when the trace ended.
    last_seen = pl.max_horizontal("last_start", "last_end", "task_end")
    estimate_run_times(draft, END.is_null() & began.is_not_null(), began, last_seen, RECURRING | ALIKE)
    waiting = (STATE == "Waiting") & START.is_null()
    draft.exclude(END.is_null() & ~waiting, "it never started, and when it left is not recorded")


def _add_placements(draft: Draft, instances: pl.DataFrame) -> None:
    """Retries add rows, so each task keeps only as many workers as it asked for: the last to end."""
    task = ["job_id", "name"]
    placed = (
        instances.lazy()
        .drop_nulls(["node", "start_s"])
        .sort("end_s", "start_s", descending=True, nulls_last=True, maintain_order=True)
        .unique([*task, "worker"], keep="first", maintain_order=True)
        .join(draft.groups.lazy().select(*task, "workers", "gpus"), on=task, maintain_order="left")
        .filter(pl.int_range(pl.len()).over(task) < pl.col("workers"))
        .group_by("job_id", "node")
        .agg(pl.col("gpus").sum().round(6))
        .sort("job_id", "node")
        .collect()
    )
    held = placed.group_by("job_id").agg(held=pl.col("gpus").sum().round(6))
    attempts = (
        draft.jobs.select("job_id", START, END, "gpus")
        .filter(START <= END)
        .join(held, on="job_id", maintain_order="left")
    )
    draft.attempts = attempts.with_columns(gpus=pl.when(pl.col("held") != pl.col("gpus")).then("held"))
    draft.placements = placed
    text = (
        "Jobs that history shows with only some of their GPU workers, as the others have no machine or start"
    )
    draft.assume_for(draft.attempts["gpus"].count(), "placements", text)


def _nodes(sheet: Sheet) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "node": sheet.distinct(sheet.text("machine")),
            "gpus": sheet.filled(sheet.whole("cap_gpu")),
            "gpu_type": sheet.text("gpu_type").replace("CPU", None),
            "cpus": sheet.amount("cap_cpu"),
            "memory_gb": sheet.amount("cap_mem"),
        }
    )


SYSTEM = System(recognises, read)
