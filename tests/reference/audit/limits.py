"""Whether any start passed a limit that the policy enforces. A limit that shrinks evicts nobody."""

import numpy as np
import polars as pl
from polars import col

from tests.reference.audit.loads import (
    AMOUNTS,
    LENGTH,
    SLACK,
    gpu_seconds_until,
    gpus_held,
    with_loads,
    with_takes,
)
from tests.reference.audit.nodes import on_nodes
from tests.reference.quotas import CAPS, OWNER, Limits, licences_of


def _charges(trace, run, policy):
    """What counts against quota: an admission until the gang launches, and its nodes from then on."""
    columns = ["job_id", "node", "state", "start_s", "end_s", *AMOUNTS]
    launched = (
        on_nodes(trace, run)
        .filter(col("state") != "held")
        .select(*columns, "node_features", gpu_type="node_gpu_type")
    )
    if policy.admits_in_cycles and policy.preempts:  # A victim gives its quota up before its nodes.
        launched = launched.with_columns((col("end_s") - policy.preemption.grace_s).clip(col("start_s")))
    admitted = run.allocations.filter(col("state") == "admitted").select(columns)
    rows = with_takes(pl.concat([launched, admitted], how="diagonal"), ["job_id"])
    return rows.join(trace.jobs.select("job_id", *OWNER), "job_id").with_columns(
        jobs=pl.struct("job_id", "start_s", "end_s").is_first_distinct() * 1
    )


def _under_limits(trace, run, policy, limits, holders):
    """Each charge once for each limit that counts it, with the terms that bind its job at its start."""
    number = {holder: i for i, holder in enumerate(holders)}
    covered = pl.DataFrame(
        [
            (*owner, number[holder], holder.gpu_type, *(limits.factor(holder, cap, *owner) for cap in CAPS))
            for owner in trace.jobs.select(OWNER).unique().iter_rows()
            for holder in limits.covering(*owner)
            if holder in number
        ],
        dict.fromkeys(OWNER, pl.String)
        | {"limit": pl.Int64, "limit_type": pl.String}
        | {f"factor_{cap}": pl.Float64 for cap in CAPS},
        orient="row",
    )
    terms = pl.DataFrame(
        [
            (number[holder], since, str(holder), terms.cap, *terms[-4:])
            for holder in holders
            for since, terms in limits.dated[holder]
        ],
        {"limit": pl.Int64, "since": pl.Int64, "whose": pl.String}
        | {f"most_{cap}": pl.Float64 for cap in (*CAPS, "amount")},
        orient="row",
    )
    rows = _charges(trace, run, policy).join(covered, OWNER, nulls_equal=True)
    of_flavor = col("node_features").str.split("|").list.contains(col("limit_type"))
    of_type = ((col("limit_type") == col("gpu_type")) | of_flavor) & (col("gpus") > 0)
    return (
        rows.filter(col("limit_type").is_null() | of_type)
        .sort("start_s")
        .join_asof(
            terms.sort("since"), left_on="start_s", right_on="since", by="limit", check_sortedness=False
        )
    )


def _passes(load, most, factor, slack=0):
    return col(factor).is_finite() & (load > col(most) * col(factor) + slack)


def caps(trace, run, policy):
    limits = Limits(trace, policy)
    holders = [holder for holder in limits.dated if not holder.resource]
    if not holders:
        return
    rows = with_loads(_under_limits(trace, run, policy, limits, holders), ["limit"], list(SLACK)).filter(
        "takes"
    )
    if trace.format == "slurm":  # A job that ran, though it alone passes a limit, is let off.
        typed = col("job_id").is_in(trace.jobs.drop_nulls("gpu_type")["job_id"].implode())
        rows = rows.filter(col("limit_type").is_null() | typed)  # Nor does a type's limit hold the rest.
        ran = trace.jobs.drop_nulls("start_s").select("job_id", col(*AMOUNTS).name.suffix("_asked"))
        alone = (_passes(col(f"{a}_asked"), f"most_{a}", f"factor_{a}") for a in AMOUNTS)
        rows = rows.join(rows.join(ran, "job_id").filter(pl.any_horizontal(alone)), "job_id", "anti")
    for amount, slack in SLACK.items():
        over = _passes(col(f"{amount}_load"), f"most_{amount}", f"factor_{amount}", slack)
        yield f"a start passed a limit on {amount}", rows.filter(col(amount) > 0, over)


def meters(trace, run, policy):
    limits = Limits(trace, policy)
    for holder in (holder for holder in limits.dated if holder.resource and not holder.minutes):
        rows = _under_limits(trace, run, policy, limits, [holder])
        if holder.resource == "nodes":  # A node counts once, from when the first of these jobs takes it.
            # A job that names no number of nodes is let in if the fewest that could hold it would be.
            is_counted = col("job_id").is_in(trace.jobs.filter(col("nodes") > 0)["job_id"].implode())
            spans = col("node").n_unique().over("job_id", "start_s")
            fresh = (col("start_s") >= col("end_s").cum_max().shift().over("node")).fill_null(True)
            rows = (
                rows.filter(col("node").is_not_null(), LENGTH > 0)
                .with_columns(spell=fresh, takes=col("takes") & (is_counted | (spans == 1)))
                .group_by("node", col("spell").cum_sum().over("node"))
                .agg(pl.exclude("end_s").first(), col("end_s").max(), amount=1)
            )
        else:
            stated = {
                job: {"billing": billing, **licences_of(licences)}.get(holder.resource) or 0
                for job, billing, licences in trace.jobs.select("job_id", "billing", "licences").iter_rows()
            }
            rows = rows.with_columns(
                amount=col("job_id").replace_strict(stated, return_dtype=pl.Int64) * col("jobs")
            )
        over = _passes(col("amount_load"), "most_amount", "factor_gpus")
        rows = with_loads(rows, ["limit"], ["amount"])
        yield f"a start passed a limit on {holder.resource}", rows.filter("takes", col("amount") > 0, over)


def lending(trace, run, policy):
    """No start may eat into what a tenant keeps for itself."""
    limits = Limits(trace, policy)
    if not limits.keeps or limits.qos:  # A QOS may waive the caps that lending is reckoned from.
        return
    rows = _charges(trace, run, policy)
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

    for holder in (each for each in limits.lenders if each in limits.dated or policy.sharing.cluster_cohort):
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
    for (tenant,), rows in _charges(trace, run, policy).filter(col("gpus") > 0).group_by("tenant"):
        starts = rows.filter("takes", tenant not in own)
        at = starts["start_s"].to_numpy()
        ran = rows.filter(col("state") != "admitted")
        spent = gpu_seconds_until(ran, at) - gpu_seconds_until(ran, at - at % sharing.budget_period_s)
        late.append(starts.filter(spent > sharing.gpu_hours * 3600 + 1e-3).select("job_id", "start_s"))
    yield "a start after the budget was spent", pl.concat(late)
