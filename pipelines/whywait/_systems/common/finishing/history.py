"""Attempts that agree with their jobs: eligible <= admitted <= start <= end, never overlapping."""

import polars as pl

from whywait._model.tables import conform
from whywait._model.trace import ATTEMPTS, PLACEMENTS
from whywait._systems.common.draft import Draft

START, END, ELIGIBLE, DURATION = (pl.col(name) for name in ("start_s", "end_s", "eligible_s", "duration_s"))
ADMITTED = pl.col("admitted_s")
# Within this module a job is known by its `row` among the jobs, which joins and sorts faster than its id.
ROW = pl.col("row")
KEY = ["row", "attempt"]


def finish_history(draft: Draft, ends_are_stated: bool) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """Complete the draft's jobs, and give attempts, placements and the last moment observed."""
    stated = conform(draft.attempts, ATTEMPTS)
    placements = conform(draft.placements, PLACEMENTS).with_columns(pl.col("attempt").fill_null(0))
    if not ends_are_stated:
        draft.jobs = draft.jobs.with_columns(end_s=START + DURATION)
    observed = _last_moment(draft, stated)
    stated, placements = (_with_rows(frame, draft.jobs) for frame in (stated, placements))
    if not stated.is_empty():
        stated = stated.with_columns(ELIGIBLE.clip(upper_bound=observed))
        stated, placements = _order_attempts(draft, stated, placements)
        _summarise_attempts(draft, stated, observed)
    _complete_jobs(draft, observed)
    attempts = _all_attempts(draft, stated, observed)
    return attempts.drop("row"), _complete_placements(placements, attempts, draft.jobs), observed


def _with_rows(frame: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    rows = jobs.select("job_id").with_row_index("row")
    return frame.join(rows if len(frame) else rows.clear(), on="job_id", maintain_order="left")


def _last_moment(draft: Draft, attempts: pl.DataFrame) -> int:
    ran = DURATION.is_not_null() & START.is_null()
    moments = [pl.col("submit_s"), START, END, START + DURATION, pl.when(ran).then(ELIGIBLE)]
    latest = [
        draft.jobs.select(pl.max_horizontal(moment.max() for moment in moments)).item(),
        attempts.select(pl.max_horizontal(pl.col("admitted_s", "start_s", "end_s").max())).item(),
        draft.observed_until_s,
    ]
    return max(moment for moment in latest if moment is not None)


def _order_attempts(
    draft: Draft, attempts: pl.DataFrame, placements: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if attempts["attempt"].has_nulls():
        attempts = attempts.with_columns(pl.col("attempt").fill_null(pl.int_range(pl.len()).over("row")))
    attempts = attempts.hstack(draft.jobs.select("submit_s", job_eligible_s=ELIGIBLE)[attempts["row"]])
    # Sources may list attempts out of order, so their own numbers only break ties.
    began = pl.coalesce(START, ADMITTED)
    attempts = attempts.sort("row", began, "attempt", nulls_last=True)
    followed = (ROW.shift(-1) == ROW).fill_null(False)
    # The wait of an attempt that held neither quota nor nodes runs on into the next one.
    attempts = attempts.filter(began.is_not_null() | ~followed)

    next_start = pl.when(followed).then(pl.coalesce(began, pl.max_horizontal(ELIGIBLE, END)).shift(-1))
    overlaps = followed & (END.is_null() | (began.shift(-1) < END))
    impossible = overlaps | (END < START) | (pl.col("submit_s") > START)
    draft.assume_for(
        attempts.select(impossible.sum()).item(),
        "attempts",
        "Attempts shortened to lie between submission, their own start and the next attempt",
    )
    attempts = attempts.with_columns(start_s=START.clip(pl.col("submit_s")))
    cut = pl.when(overlaps).then(pl.coalesce(next_start, began)).otherwise(END)
    attempts = attempts.with_columns(end_s=cut.clip(pl.coalesce(START, "submit_s")))

    follows = (ROW.shift(1) == ROW).fill_null(False)
    position = pl.int_range(pl.len())
    earliest = pl.when(follows).then(END.shift(1)).otherwise("submit_s")
    usual = pl.when(follows).then(END.shift(1)).otherwise("job_eligible_s")
    attempts = attempts.with_columns(
        eligible_s=pl.min_horizontal(ELIGIBLE.fill_null(usual), "admitted_s", START, END).clip(earliest),
        end_s=END.clip(earliest),
        number=position - pl.when(~follows).then(position).forward_fill(),
    )
    renumbered = placements.join(attempts.select(*KEY, "number"), on=KEY, maintain_order="left")
    return (
        attempts.with_columns(attempt="number").select(*ATTEMPTS, "row"),
        renumbered.with_columns(attempt="number").drop("number"),
    )


def _summarise_attempts(draft: Draft, attempts: pl.DataFrame, observed: int) -> None:
    summary = attempts.group_by("row").agg(
        first_eligible=ELIGIBLE.first(),
        first_start=START.first(ignore_nulls=True),
        last_end=END.last(),
        total=((END.fill_null(observed) - START) * ~pl.col("lost").fill_null(False)).sum(),
    )
    jobs = draft.jobs.with_row_index("row").join(summary, on="row", how="left", maintain_order="left")
    has_attempts = pl.col("first_eligible").is_not_null()
    total = pl.when(pl.col("first_start").is_not_null()).then(pl.coalesce(DURATION, "total"))
    draft.jobs = jobs.with_columns(
        eligible_s=pl.coalesce("first_eligible", ELIGIBLE),
        start_s=pl.when(has_attempts).then("first_start").otherwise(START),
        end_s=pl.when(has_attempts).then("last_end").otherwise(END),
        duration_s=pl.when(has_attempts).then(total).otherwise(DURATION),
    ).select(draft.jobs.columns)


def _complete_jobs(draft: Draft, observed: int) -> None:
    draft.assume_where(
        START < ELIGIBLE,
        "eligibility",
        "Jobs that started before they were eligible, counted from their start",
    )
    end = END.clip(pl.col("submit_s"))
    draft.jobs = draft.jobs.with_columns(
        eligible_s=pl.min_horizontal(ELIGIBLE, START, end, observed),
        end_s=end,
        duration_s=DURATION.fill_null(END.fill_null(observed) - START),
    )
    as_observed = pl.col("assumed_s").is_null()
    text = "Jobs that had not ended when the trace did, replayed for their run time so far"
    draft.assume_where(START.is_not_null() & END.is_null() & as_observed, "run times", text)
    text = "Jobs that never started, which have no run time and use nothing in replays"
    draft.assume_where(DURATION.is_null() & as_observed, "run times", text)
    if draft.count(START.is_not_null()):
        text = "Jobs that ran but have no recorded start, so that history lacks them"
        draft.assume_where(START.is_null() & DURATION.is_not_null(), "run times", text)


def _all_attempts(draft: Draft, stated: pl.DataFrame, observed: int) -> pl.DataFrame:
    """Add one attempt for each job that has none stated, if the source has any history."""
    if stated.is_empty() and not draft.count(START.is_not_null()):
        return stated
    rest = draft.jobs.select("job_id", ELIGIBLE, START, END, DURATION, "node_count").with_row_index("row")
    rest = rest.filter(START.is_not_null() | DURATION.is_null(), ~ROW.is_in(stated["row"].implode()))
    attempts = conform(rest.with_columns(attempt=0), stated.schema)
    if not stated.is_empty():
        attempts = pl.concat([stated, attempts]).sort(KEY) if len(attempts) else stated
    return attempts.with_columns(
        ELIGIBLE.clip(upper_bound=observed),
        pl.col("admitted_s").clip(ELIGIBLE, pl.coalesce(START, END, observed)),
        pl.col("preempted", "lost").fill_null(False),
    )


def _complete_placements(
    placements: pl.DataFrame, attempts: pl.DataFrame, jobs: pl.DataFrame
) -> pl.DataFrame:
    if placements.is_empty():
        return placements.drop("row")
    held = attempts.select(*KEY, START, held="gpus", asked=jobs["gpus"].gather(attempts["row"]))
    placed = placements.drop_nulls("node").join(held, on=KEY, maintain_order="left")
    placed = placed.filter(pl.coalesce("from_s", START).is_not_null())
    if placed["gpus"].has_nulls():
        total, width, rank = (
            pl.coalesce("held", "asked"),
            pl.len().over(KEY),
            pl.int_range(pl.len()).over(KEY),
        )
        share = pl.when(total % 1 == 0).then(total // width + (rank < total % width)).otherwise(total / width)
        placed = placed.with_columns(pl.col("gpus").fill_null(share))
    return conform(placed, PLACEMENTS)
