"""Microsoft's Philly trace: a JSON log of attempts, and a machine list that the log contradicts."""

import polars as pl
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from whywait._errors import WhywaitError
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._systems.common.draft import Draft
from whywait._systems.common.system import System
from whywait._systems.public.catalog import CREDITS
from whywait._systems.public.philly_machines import read_machines

ZONE = "America/Los_Angeles"
START, END = pl.col("start_s"), pl.col("end_s")
KEY = ["job_id", "attempt"]


class Detail(BaseModel):
    ip: str
    gpus: list[str]


class Attempt(BaseModel):
    start_time: str | None = None
    end_time: str | None = None
    detail: list[Detail] = []


class Job(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    jobid: str
    submitted_time: str | None
    attempts: list[Attempt]
    vc: str | None = None
    user: str | None = None
    status: str | None = None


def _is_log(file: SourceFile) -> bool:
    return file.head.lstrip().startswith("[") and '"jobid"' in file.head and '"attempts"' in file.head


def recognises(source: Source) -> bool:
    return source.find("cluster_job_log", _is_log) is not None


def read(source: Source, options: ReadOptions) -> Draft:
    file = source.require("cluster_job_log", _is_log)
    log = _parse(file)
    draft = Draft(credit=CREDITS["philly"])
    submitted, attempts = _times(log, file, options, draft)
    draft.jobs = pl.DataFrame(
        [(job.jobid, job.vc or None, job.user, job.status, bool(job.attempts)) for job in log],
        {**dict.fromkeys(("job_id", "tenant", "user", "state"), pl.String), "tried": pl.Boolean},
        orient="row",
    ).with_columns(submit_s=submitted, row=pl.int_range(pl.len()))
    draft.exclude_repeated_ids()
    draft.exclude(~pl.col("tried"), "it has no attempt, so its size is unknown")
    attempts = attempts.join(draft.jobs.select("row", "job_id", "submit_s"), on="row", maintain_order="left")
    devices = _devices(log).join(attempts.select("row", *KEY), on=["row", "attempt"], maintain_order="left")
    draft.placements = devices.group_by(*KEY, "node", maintain_order=True).agg(
        gpus=pl.len(), devices=pl.col("device").str.strip_prefix("gpu").str.join(",")
    )
    draft.observed_until_s = attempts.select(pl.max_horizontal(START, END, "submit_s").max()).item()
    draft.attempts = attempts = _repair(_size(attempts, devices, draft), devices, draft)
    draft.nodes = read_machines(source, devices, options, draft)
    draft.quotas = _estimate_quotas(attempts, int(draft.nodes["gpus"].sum()), draft)
    return draft


def _parse(file: SourceFile) -> list[Job]:
    try:
        return TypeAdapter(list[Job]).validate_json(file.text())
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(
            f", item {part + 1}" if isinstance(part, int) else f", {part}" for part in first["loc"]
        )
        raise WhywaitError(
            f"{file.label}{place}: {first['msg']}. Use the whole file as it was published."
        ) from None


def _times(
    log: list[Job], file: SourceFile, options: ReadOptions, draft: Draft
) -> tuple[pl.Series, pl.DataFrame]:
    """Submission times, and attempts. In the repeated hour, a job's own order of events decides."""
    rows: list[tuple[int, int, str | None]] = []
    for row, job in enumerate(log):
        texts = (time for tried in job.attempts for time in (tried.start_time, tried.end_time))
        rows += ((row, step, text) for step, text in enumerate([job.submitted_time, *texts]))
    events = pl.DataFrame(rows, {"row": pl.Int64, "step": pl.Int64, "text": pl.String}, orient="row")
    first, second = Clock(options, ZONE).both(
        events["text"],
        lambda at, problem: WhywaitError(f"{file.label}, job {log[events['row'][at]].jobid}: {problem}"),
    )
    went_back = pl.col("first") < pl.col("first").cum_max().over("row")
    events = events.with_columns(first=first, second=second).with_columns(
        at=pl.when(went_back.cum_max().over("row")).then("second").otherwise("first")
    )
    if not options.timezone:
        draft.assume("times", "Times are read as US Pacific time.")
    text = (
        "Times in the hour that daylight saving repeats, "
        "read as the first unless the job's order of events forbids it"
    )
    draft.assume_for((first != second).sum(), "times", text)
    step = pl.col("step")
    attempts = events.select("row", attempt=step // 2, start_s="at", end_s=pl.col("at").shift(-1)).filter(
        events["step"] % 2 == 1
    )
    return events.filter(step == 0)["at"], attempts


def _devices(log: list[Job]) -> pl.DataFrame:
    rows = [
        (row, number, detail.ip, gpu)
        for row, job in enumerate(log)
        for number, attempt in enumerate(job.attempts)
        for detail in attempt.detail
        for gpu in detail.gpus
    ]
    return pl.DataFrame(
        rows, {"row": pl.Int64, "attempt": pl.Int64, "node": pl.String, "device": pl.String}, orient="row"
    )


def _size(attempts: pl.DataFrame, devices: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """The log has no requests: a job asks for what it first held."""
    held = devices.group_by(KEY, maintain_order=True).agg(held=pl.len())
    asked = held.group_by("job_id").agg(gpus=pl.col("held").first())
    draft.jobs = draft.jobs.join(asked, on="job_id", how="left", maintain_order="left")
    draft.exclude(pl.col("gpus").is_null(), "no attempt held a GPU, so its size is unknown")
    draft.assume("gpus", "The log has no requests. A job's size is that of its first attempt that held GPUs.")
    attempts = attempts.join(held, on=KEY, how="left", maintain_order="left").join(
        asked, on="job_id", maintain_order="left"
    )
    return attempts.with_columns(pl.col("held").fill_null(0)).with_columns(
        gpus=pl.when(pl.col("held") != pl.col("gpus")).then("held")
    )


def _repair(attempts: pl.DataFrame, devices: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """A faulty attempt shrinks to its one known moment, so that it invents neither use nor waiting."""
    last = pl.col("attempt") == pl.col("attempt").max().over("job_id")
    attempts = _end_at_reuse(
        attempts.with_columns(open=last & START.is_not_null() & END.is_null()), devices, draft
    )
    attempts = attempts.with_columns(sound=pl.col("open") | (START <= END).fill_null(False))
    text = (
        "Attempts with a missing or reversed time, "
        "which count as neither running nor waiting for the time in doubt"
    )
    draft.assume_for((~attempts["sound"]).sum(), "attempts", text)
    measured = attempts.filter("sound")["job_id"].implode()
    draft.exclude(
        ~pl.col("job_id").is_in(measured),
        "no attempt has both a start and an end, so its run time is unknown",
    )
    moment = pl.coalesce(START, END)
    trusted_end = pl.when(pl.col("sound") | START.is_null()).then(END)
    since = pl.when(pl.col("attempt") == 0).then("submit_s").otherwise(trusted_end.shift(1))
    return attempts.with_columns(
        eligible_s=pl.when(START.is_not_null()).then(since).fill_null(moment),
        start_s=moment,
        end_s=pl.when("sound").then(END).otherwise(moment),
    ).drop_nulls("start_s")


def _end_at_reuse(attempts: pl.DataFrame, devices: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """A last attempt without an end is still running, unless one of its GPUs went to another job."""
    uses = (
        devices.join(attempts.select(*KEY, START, "open"), on=KEY)
        .drop_nulls("start_s")
        .sort("start_s", "row", "attempt")
    )
    reuse = uses.with_columns(reused_s=START.shift(-1).over("node", "device")).filter(
        "open", pl.col("reused_s") > START
    )
    reuse = reuse.group_by(KEY).agg(pl.col("reused_s").min())
    draft.assume_for(
        len(reuse), "attempts", "Last attempts without an end, ended when another job got one of their GPUs"
    )
    basis = pl.lit("the time until another job got one of its GPUs")
    draft.jobs = draft.jobs.with_columns(
        duration_estimate=pl.when(pl.col("job_id").is_in(reuse["job_id"].implode())).then(basis)
    )
    return attempts.join(reuse, on=KEY, how="left", maintain_order="left").with_columns(
        END.fill_null(pl.col("reused_s"))
    )


def _estimate_quotas(attempts: pl.DataFrame, cluster_gpus: int, draft: Draft) -> pl.DataFrame:
    if draft.jobs["tenant"].is_null().all():
        draft.assume(
            "quotas", "The log names no virtual clusters, so all jobs share one tenant, without a quota."
        )
        return pl.DataFrame()
    seconds = END.fill_null(draft.observed_until_s) - START
    used = attempts.group_by("job_id").agg(used=(pl.col("held") * seconds).sum())
    tenants = draft.jobs.drop_nulls("tenant").join(used, on="job_id").group_by("tenant")
    share = (pl.col("used") / pl.col("used").sum().clip(1) * cluster_gpus).round()
    draft.assume(
        "quotas",
        "Philly's quotas were not published. "
        "Each virtual cluster's is estimated as its share of all GPU time, "
        f"times the {cluster_gpus:,} GPUs, and at least its largest job. Give your own with --quotas.",
    )
    totals = tenants.agg(pl.col("used").sum(), largest=pl.col("gpus").max()).sort("tenant")
    return totals.select("tenant", gpus=pl.max_horizontal(share, "largest"))


SYSTEM = System(recognises, read, presets=("philly",))
