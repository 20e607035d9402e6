"""From any reader's draft to a trace that keeps every promise of the stored model."""

import logging

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.tables import conform
from whywait._model.trace import (
    ASSUMPTIONS,
    DEFAULT_TENANT,
    DEPENDENCIES,
    GROUPS,
    JOBS,
    PENDING_JOBS,
    QOS,
    RESERVATIONS,
    SITE,
    STATEMENTS,
    Trace,
)
from whywait._progress import doing
from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing.history import finish_history
from whywait._systems.common.finishing.nodes import finish_nodes
from whywait._systems.common.finishing.quotas import finish_quotas
from whywait._systems.common.finishing.sizes import check_cluster, check_history, exclude_oversized

log = logging.getLogger("whywait")

SMALLEST_FRACTION = 0.001


@doing("checking the jobs")
def finish(draft: Draft, name: str, format_name: str, where: str) -> Trace:
    """Fill in defaults, repair or exclude what is impossible, and say so. `where` is for messages."""
    for warning in draft.warnings:
        log.warning("%s", warning)
    ends_are_stated = "end_s" in draft.jobs.columns
    draft.jobs = conform(draft.jobs, pl.Schema({**JOBS, "node_count": pl.Int64()}))
    draft.groups = conform(draft.groups, GROUPS)
    _exclude_impossible(draft)
    exclude_oversized(draft)
    if draft.jobs.is_empty():
        reasons = "; ".join(draft.excluded["reason"].unique(maintain_order=True))
        raise WhywaitError(
            f"{where} holds no job that can be used{f' ({reasons})' if reasons else ''}. "
            "Export a period in which jobs ran."
        )
    if not draft.groups.is_empty():
        draft.groups = draft.groups.join(draft.jobs, on="job_id", how="semi", maintain_order="left")
    _fill_defaults(draft)
    attempts, placements, observed_until_s = finish_history(draft, ends_are_stated)
    check_history(draft.jobs, attempts, observed_until_s, where)
    nodes = finish_nodes(draft, attempts, placements, observed_until_s)
    check_cluster(nodes, draft.jobs, where)
    quotas = finish_quotas(draft, where)
    notes = [
        (subject, text if count is None else f"{text}: {count:,}.")
        for (subject, text), count in draft.notes.items()
        if count != 0
    ]
    return Trace(
        name=name,
        format=format_name,
        origin="recorded",
        credit=draft.credit,
        calendar=draft.calendar,
        observed_until_s=observed_until_s,
        jobs=draft.jobs.drop("node_count"),
        groups=draft.groups,
        site=pl.DataFrame([draft.site] if draft.site else [], SITE),
        attempts=attempts,
        placements=placements,
        nodes=nodes,
        quotas=quotas,
        dependencies=conform(draft.dependencies, DEPENDENCIES).filter(
            pl.all_horizontal(pl.col("job_id", "predecessor").is_in(draft.jobs["job_id"].implode()))
        ),
        reservations=conform(draft.reservations, RESERVATIONS),
        qos=conform(draft.qos, QOS),
        statements=conform(draft.statements, STATEMENTS),
        pending_jobs=conform(draft.pending_jobs, PENDING_JOBS),
        excluded=draft.excluded,
        assumptions=pl.DataFrame(notes, schema=ASSUMPTIONS, orient="row"),
    )


def _exclude_impossible(draft: Draft) -> None:
    column = pl.col
    draft.exclude(column("job_id").is_null(), "it has no id")
    draft.exclude(column("submit_s").is_null(), "it has no submission time")
    draft.exclude(column("gpus").is_null(), "its size is unknown")
    for resource in ("gpus", "cpus", "memory_gb"):
        draft.exclude(column(resource) < 0, "it asks for a negative amount")
    draft.exclude(column("duration_s") < 0, "its run time is negative")
    draft.exclude(column("end_s") < column("start_s"), "it ends before it starts")
    draft.exclude(column("start_s") < column("submit_s"), "it starts before its submission")
    draft.exclude_repeated_ids()


def _fill_defaults(draft: Draft) -> None:
    gpus = pl.col("gpus")
    uneven = (gpus > 1) & (gpus % 1 != 0) & ~pl.col("job_id").is_in(draft.groups["job_id"].implode())
    tiny = (gpus > 0) & (gpus < SMALLEST_FRACTION)
    draft.assume_where(uneven, "gpus", "Requests above one GPU that were rounded up to whole GPUs")
    draft.assume_where(tiny, "gpus", "Requests that were raised to a thousandth of a GPU")
    early = pl.col("eligible_s") < pl.col("submit_s")
    draft.assume_where(
        early, "eligibility", "Jobs marked eligible before submission, counted from submission"
    )
    draft.jobs = draft.jobs.with_columns(
        pl.col("tenant").fill_null(DEFAULT_TENANT),
        pl.col("exclusive").fill_null(False),
        gpus=pl.when(uneven).then(gpus.ceil()).when(tiny).then(SMALLEST_FRACTION).otherwise(gpus),
        eligible_s=pl.max_horizontal("eligible_s", "submit_s"),
    )
