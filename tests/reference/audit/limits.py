"""Whether any start passed a limit that the policy enforces. A limit that shrinks evicts nobody."""

import numpy as np
import polars as pl
from polars import col

from tests.reference.audit.loads import (
    AMOUNTS,
    SLACK,
    gpu_seconds_until,
    gpus_held,
    with_loads,
    with_takes,
)
from tests.reference.audit.nodes import on_nodes
from tests.reference.quotas import OWNER, Limits


def _charges(trace, run):
    """What counts against quota: an admission until the gang launches, and its nodes from then on."""
    columns = ["job_id", "state", "start_s", "end_s", *AMOUNTS]
    launched = on_nodes(trace, run).filter(col("state") != "held").select(*columns, gpu_type="node_gpu_type")
    admitted = run.allocations.filter(col("state") == "admitted").select(columns)
    rows = with_takes(pl.concat([launched, admitted], how="diagonal"), ["job_id"])
    return rows.join(trace.jobs.select("job_id", *OWNER), "job_id").with_columns(
        jobs=pl.struct("job_id", "start_s", "end_s").is_first_distinct() * 1
    )


def caps(trace, run, policy):
    limits = Limits(trace, policy)
    if not limits.dated:
        return
    number = {holder: i for i, holder in enumerate(limits.dated)}
    covered = pl.DataFrame(
        [
            (*owner, number[holder], holder.gpu_type)
            for owner in trace.jobs.select(OWNER).unique().iter_rows()
            for holder in limits.covering(*owner)
        ],
        dict.fromkeys(OWNER, pl.String) | {"limit": pl.Int64, "limit_type": pl.String},
        orient="row",
    )
    terms = pl.DataFrame(
        [
            (number[holder], since, str(holder), terms.cap, terms.cpus, terms.memory_gb, terms.jobs)
            for holder, dated in limits.dated.items()
            for since, terms in dated
        ],
        {"limit": pl.Int64, "since": pl.Int64, "whose": pl.String} | {f"most_{a}": pl.Float64 for a in SLACK},
        orient="row",
    )
    rows = _charges(trace, run).join(covered, OWNER, nulls_equal=True)
    of_type = (col("limit_type") == col("gpu_type")) & (col("gpus") > 0)
    rows = with_loads(rows.filter(col("limit_type").is_null() | of_type), ["limit"], list(SLACK))
    rows = rows.filter("takes").join_asof(
        terms.sort("since"), left_on="start_s", right_on="since", by="limit", check_sortedness=False
    )
    for amount, slack in SLACK.items():
        over = col(f"{amount}_load") > col(f"most_{amount}") + slack
        yield f"a start passed a limit on {amount}", rows.filter(col(amount) > 0, over)


def lending(trace, run, policy):
    """No start may eat into what a tenant keeps for itself."""
    limits = Limits(trace, policy)
    if not limits.keeps:
        return
    rows = _charges(trace, run)
    at = np.unique(rows.filter("takes")["start_s"].to_numpy())

    def term(holder, name):
        times, terms = zip(*limits.dated[holder], strict=True)
        return np.array([getattr(t, name) for t in terms])[np.searchsorted(times, at, "right") - 1]

    def load(holder, with_new):
        tenants = [t for t in rows["tenant"].unique() if limits.nearest(t, holder.gpu_type) == holder]
        own = rows.filter(col("tenant").is_in(tenants))
        own = own.filter(col("gpu_type") == holder.gpu_type) if holder.gpu_type else own
        below = [np.maximum(term(c, "kept"), load(c, with_new)) for c in limits.children(holder)]
        return gpus_held(own, at, with_new) + sum(below)

    for holder in limits.lenders:
        cap = term(holder, "cap") if holder in limits.dated else [limits.pool_size(holder, t) for t in at]
        after = load(holder, True)
        passed = (after > np.array(cap) + 1e-6) & (after > load(holder, False) + 1e-6)
        yield f"a start took GPUs that are not lent, under {holder}", pl.DataFrame({"start_s": at[passed]})


def budgets(trace, run, policy):
    sharing = policy.sharing
    if sharing.gpu_hours is None or sharing.mode == "none":
        return
    own = {row.tenant for row in sharing.quotas if row.gpu_hours is not None}
    late = [pl.DataFrame(schema={"job_id": pl.String, "start_s": pl.Int64})]
    for (tenant,), rows in _charges(trace, run).filter(col("gpus") > 0).group_by("tenant"):
        starts = rows.filter("takes", tenant not in own)
        at = starts["start_s"].to_numpy()
        ran = rows.filter(col("state") != "admitted")
        spent = gpu_seconds_until(ran, at) - gpu_seconds_until(ran, at - at % sharing.budget_period_s)
        late.append(starts.filter(spent > sharing.gpu_hours * 3600 + 1e-3).select("job_id", "start_s"))
    yield "a start after the budget was spent", pl.concat(late)
