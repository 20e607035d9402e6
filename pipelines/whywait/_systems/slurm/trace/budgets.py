"""Limits on minutes used. Slurm does not record when one was raised or reset, but starts show it."""

import math
from collections.abc import Iterator

import polars as pl

from whywait._model.trace import LIMIT, QUOTAS
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.trace.quotas import Row

RESET, CHECK, CHANGE = range(3)


def add_resets(draft: Draft, period_s: int) -> None:
    """A job that started beyond a budget shows that the count began afresh by then."""
    budgets = draft.quotas.filter(pl.col("minutes").is_in(["used", "committed"]))
    if budgets.is_empty():
        return
    jobs = draft.jobs.with_columns(pl.col(pl.Categorical).cast(pl.String))
    runs = draft.attempts.drop_nulls("start_s").select("job_id", "start_s", "end_s").join(jobs, "job_id")
    runs = runs.join(draft.qos.select("qos", "usage_factor"), "qos", "left")
    parents = dict(draft.quotas.select("tenant", "parent").drop_nulls().iter_rows())
    added = [
        rows.row(0, named=True) | {"from_s": time}
        for rows in budgets.partition_by(LIMIT)
        for time in _resets(rows, runs.filter(_covered(rows.row(0, named=True), parents)), period_s)
    ]
    text = (
        "Times that a job started beyond a limit on minutes used, whose count is taken to begin afresh then"
    )
    draft.assume_for(len(added), "quotas", text)
    draft.quotas = pl.concat([draft.quotas, pl.DataFrame(added, QUOTAS)])


def _covered(budget: Row, parents: dict[str, str]) -> pl.Expr:
    tenants = {budget["tenant"]}
    while not budget["user"] and (
        below := {c for c, parent in parents.items() if parent in tenants} - tenants
    ):
        tenants |= below
    conditions = {
        "tenant": pl.col("tenant").is_in(list(filter(None, tenants))),
        "qos": (pl.col("qos") == pl.lit(budget["qos"])) | (pl.col("pool_qos") == pl.lit(budget["qos"])),
        **{name: pl.col(name) == pl.lit(budget[name]) for name in ("user", "pool", "gpu_type")},
    }
    return pl.all_horizontal(True, *(condition for name, condition in conditions.items() if budget[name]))


def _rate(resource: str) -> pl.Expr:
    """What a second of a job counts, in minutes."""
    licence = pl.col("licences").str.extract(rf"(?:^|\|){resource.partition(':')[2]}:(\d+)").cast(pl.Float64)
    special = {"jobs": pl.lit(1), "nodes": pl.col("nodes").fill_null(1)}
    amount = licence if ":" in resource else special.get(resource, pl.col(resource))
    return amount.fill_null(0) * pl.col("usage_factor").fill_null(1) / 60


def _resets(rows: pl.DataFrame, runs: pl.DataFrame, period_s: int) -> Iterator[int]:
    budget = rows.row(0, named=True)
    dated = rows["from_s"].drop_nulls().to_list()
    events = [(time, RESET, 0.0, 0) for time in dated]
    columns = runs.select("start_s", "end_s", "time_limit_s", rate=_rate(budget["resource"]))
    for start, end, limit, rate in columns.filter(pl.col("rate") > 0).iter_rows():
        promised = rate * (limit or 0) * (budget["minutes"] == "committed")
        # Slurm may have gone by a count that was a period old.
        events += [(start - period_s, CHECK, promised, start), (start, CHANGE, rate, 0)]
        events += [(end, CHANGE, -rate, 0)] * (end is not None)
    fading = math.log(2) / budget["half_life_s"] if budget["half_life_s"] else 0.0
    used, rate, now, afresh = 0.0, 0.0, min(events, default=[0])[0], list[int]()
    for time, what, amount, start in sorted(events):
        if afresh and afresh[0] <= time:
            used, now = 0.0, afresh.pop()
        kept = math.exp(-fading * (time - now))
        used, now = used * kept + rate * ((1 - kept) / fading if fading else time - now), time
        if what == RESET:
            used = 0.0
        elif what == CHANGE:
            rate += amount
        elif not afresh and not any(time <= date <= start for date in dated):
            faded = used * math.exp(-fading * period_s)
            if amount <= budget["amount"] < faded + amount:
                afresh.append(start)
                yield start
