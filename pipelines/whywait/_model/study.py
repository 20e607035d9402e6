"""Studies: summaries of many replays. They keep no schedules.

In the `stored` schema, RUN_STUDY_TABLES have `trace` and `policy` in front, as a run's own tables do.
ADVICE_TABLES have `trace`, and SWEEP_TABLES have `trace` and `sweep`. `stored.studies(trace, kind, name,
stale)` lists the advice (kind and name `advice`) and the sweeps (kind `sweep`).

A draw is a seeded copy of the trace with run times nudged, and draw 0 is the trace itself. Every policy
meets the same draws, so differences pair up. A `_low` and `_high` are the extremes over all draws, and are
null where there was only draw 0. A `verdict` on a difference is `better` or `worse` if every draw agrees,
`unclear` if not, and null without a range.
"""

from collections.abc import Mapping

import polars as pl

from whywait._model.trace import Flag, Real, Text, Whole

Tables = Mapping[str, pl.DataFrame]

# For a replayed run, a row for each lift. None if that would take too long: the run's `notes` then say so,
# under the subject `counterfactuals`.
COUNTERFACTUALS = pl.Schema(
    {
        "lifted": Text,  # nothing, locality, quotas, pools, quotas_and_pools or all
        "compared_jobs": Whole,  # those that finished in all six replays; the mean is over them
        "mean_wait_s": Real,
        # On three rows, which add up to the mean wait of `nothing`. For locality and quotas_and_pools, the
        # mean of its effect over both orders of lifting, which may be negative. For all, what is left.
        "credit_s": Real,
    }
)

# For a replayed run, a row for each job that it finished and each draw but draw 0. Costly runs have fewer
# draws, or none: see the subject `ranges` in their `notes`. Compare two runs on the draws that both have.
DRAWN_OUTCOMES = pl.Schema(
    {
        "draw": Whole,
        "failed": Flag,  # this draw's replay ended with jobs stuck
        "job_id": Text,
        "wait_s": Whole,  # null: it did not finish in this draw
        "completion_s": Whole,
        "wait_by_export_s": Whole,
    }
)

# What runs stored by 0.1 have in its place: a row for each draw, each of which lacked 1% of the jobs.
PERTURBATIONS = pl.Schema(
    {"draw": Whole, "finished_jobs": Whole}
    | {f"{figure}_s": Real for figure in ("mean_wait", "p50_wait", "p90_wait", "p99_wait", "mean_completion")}
)

RUN_STUDY_TABLES = {
    "counterfactuals": COUNTERFACTUALS,
    "drawn_outcomes": DRAWN_OUTCOMES,
    "perturbations": PERTURBATIONS,
}

# A row for each policy and combination of values. The reference is the sweep's first policy, unvaried.
SWEEP_POINTS = pl.Schema(
    {
        "point": Whole,  # 0 is the reference
        "policy": Text,
        "oracle": Flag,  # it reads true run times
        "varied": Text,  # such as `size=1.5, load=2`; empty if nothing is
        "gpus": Real,  # in service, on average while jobs arrive
        "load": Real,  # jobs arrive this many times as fast as in the trace
        "compared_jobs": Whole,  # finished both here and in the reference; the figures are over these
        "stranded_jobs": Whole,  # finished in the reference only. If any did, the figures flatter this point
        "mean_wait_s": Real,
        "mean_wait_low_s": Real,
        "mean_wait_high_s": Real,
        "change_s": Real,  # in mean wait from the reference; negative is better
        "change_low_s": Real,
        "change_high_s": Real,
        "verdict": Text,  # on that change; `strands_jobs` wherever stranded_jobs > 0
        "p50_wait_s": Real,
        "p90_wait_s": Real,
        "p99_wait_s": Real,
        "worst_tenant": Text,  # the one with the longest mean wait
        "worst_tenant_wait_s": Real,
        "lost_gpu_h": Real,  # to preemption
        "added_cost_per_year": Real,  # of the GPUs beyond the reference's; null without a price
        "losers": Text,  # the tenants and sizes of job that wait longer here, in words; null if none does
        "mean_completion_s": Real,  # from submission to end
        "mean_completion_low_s": Real,
        "mean_completion_high_s": Real,
        "p50_completion_s": Real,
        "p90_completion_s": Real,
        "p99_completion_s": Real,
        "mean_slowdown": Real,  # bounded
        "mean_slowdown_low": Real,
        "mean_slowdown_high": Real,
        "draws": Whole,  # besides draw 0
        "seed": Whole,
    }
)

# A row for each point and draw, with figures as in SWEEP_POINTS. Those of a failed replay are null.
SWEEP_DRAWS = pl.Schema(
    {"point": Whole, "draw": Whole, "failed": Flag, "compared_jobs": Whole, "stranded_jobs": Whole}
    | {f"{of}_{figure}_s": Real for figure in ("wait", "completion") for of in ("mean", "p50", "p90", "p99")}
    | {"mean_slowdown": Real, "change_s": Real}
)

# 95% confidence intervals for means in the long run, from draw 0. An end that it cannot bound is infinite.
SWEEP_INTERVALS = pl.Schema(
    {
        "point": Whole,
        "figure": Text,  # mean_wait, mean_completion or mean_slowdown
        "value": Real,
        "ci_low": Real,
        "ci_high": Real,
        "change": Real,  # from the reference
        "change_ci_low": Real,
        "change_ci_high": Real,
        "withheld": Text,  # why an interval is null
    }
)

# `varied`, as a row for each point and axis.
SWEEP_VALUES = pl.Schema(
    {
        "point": Whole,
        "axis": Text,  # size, load, add_nodes, add_nodes.POOL_OR_TYPE, quota.TENANT, or a policy's key
        "value": Text,
        "number": Real,  # the value, if it is one
    }
)

# Found by scaling nodes and quotas together, from an eighth of the cluster to eight times it.
SWEEP_ANSWERS = pl.Schema(
    {
        # needs: the GPUs with which `policy` meets the user's target.
        # worth: the GPUs with which the sweep's first policy waits as little as `policy` does today.
        "question": Text,
        "policy": Text,
        "target_wait_s": Real,  # a mean wait
        "gpus": Real,  # null: no size in reach meets the target
        "gpus_low": Real,
        "gpus_high": Real,  # null too if some draw never meets it
        "added_gpus": Real,  # beyond today's; negative is fewer. For `worth`, this is the worth
        "added_cost_per_year": Real,  # null without a price
        "text": Text,  # the answer, in a sentence
    }
)

SWEEP_TABLES = {
    "sweep_points": SWEEP_POINTS,
    "sweep_draws": SWEEP_DRAWS,
    "sweep_intervals": SWEEP_INTERVALS,
    "sweep_values": SWEEP_VALUES,
    "sweep_answers": SWEEP_ANSWERS,
}

# One row.
ADVICE = pl.Schema(
    {
        # change: the best recommendation that the later jobs confirm is a change of policy
        # more_gpus: it is more GPUs
        # unconfirmed: what helped the earlier jobs did not clearly help the later ones within the limits
        # nothing: no change clearly helps. healthy: jobs hardly wait. too_few_jobs: nothing was searched
        # not_close: the baseline's replay is not close to history, so no gain is promised
        "verdict": Text,
        "text": Text,  # the verdict, in a sentence or two
        "baseline": Text,  # the policy that changes are made to
        "baseline_source": Text,  # given (by the user), site (its own configuration), closest or default
        "baseline_text": Text,  # which it is and how faithful, in a sentence or two
        "mean_ratio": Real,  # the baseline's mean wait over history's; null without history
        "correlation": Real,  # of its waits with history's, job by job
        "is_close": Flag,  # by the rule of the view `fidelity`
        "objective": Text,  # mean_wait, gpu_weighted_wait, p90_wait or worst_tenant_wait
        "tenant_limit": Real,  # how much worse off a tenant may be, as a share of its time in the system
        "large_job_limit": Real,  # the same, for each size of job above one GPU
        "price": Real,  # of a GPU-hour
        "node_prices": Text,  # a line for each
        "split_s": Whole,  # jobs submitted before this chose the changes, and the rest score them
        "earlier_jobs": Whole,
        "later_jobs": Whole,
        "draws": Whole,  # besides draw 0
    }
)

# Ranked on the earlier jobs alone. All figures are of the later jobs, and waits are the objective's.
RECOMMENDATIONS = pl.Schema(
    {
        "rank": Whole,  # from 1
        "changes": Text,  # short names joined by `+`, such as `backfill+packing`, or `more_gpus`
        "title": Text,  # what to do, in a sentence
        "cause": Text,  # the cause that it aims at; several are joined by `+`
        "confirmed": Flag,  # clearly better on the later jobs too, and within the limits there
        "caveat": Text,  # why not, in a sentence; else null
        # Within a replay of the whole trace.
        "baseline_wait_s": Real,
        "wait_s": Real,
        "gain_s": Real,  # positive is better
        "gain_low_s": Real,
        "gain_high_s": Real,
        "verdict": Text,
        # Without the backlog: behind only the earlier jobs that were running when the later ones began.
        # These are means over the draws.
        "alone_baseline_wait_s": Real,
        "alone_wait_s": Real,
        "alone_gain_s": Real,
        "alone_gain_low_s": Real,
        "alone_gain_high_s": Real,
        "alone_verdict": Text,
        "backlog_share": Real,  # of gain_s, the part that is inherited backlog, from 0 to 1
        # The fall in mean wait by root cause, within the whole replay. These add up to the fall in mean wait.
        "fair_share_gain_s": Real,
        "capacity_gain_s": Real,
        "fragmentation_gain_s": Real,
        "ordering_gain_s": Real,
        "preemptions": Whole,
        "lost_gpu_h": Real,  # work lost to preemption, and restarts
        "added_gpus": Real,  # 0 for a change of policy
        "policy": Text,  # its name, and its file's in the policies folder; null if no setting changes
        "settings": Text,  # that file's content
        "command": Text,  # reproduces it
        "site_lines": Text,  # a shell script for Slurm or Kueue; for others, the keys that differ
        "undo_lines": Text,
        "cost": Real,  # of the nodes, if their prices are given
        "added_cost_per_year": Real,  # of their GPUs, if the price of a GPU-hour is
    }
)

# A purchase as it grows, and one step beyond what is ordered. Waits are those without the backlog.
ORDER_STEPS = pl.Schema(
    {"rank": Whole, "nodes": Whole, "kinds": Text, "added_gpus": Real, "is_ordered": Flag}
    | dict.fromkeys(("baseline_wait_s", "wait_s", "gain_s", "gain_low_s", "gain_high_s"), Real)
    | {"overall_baseline_wait_s": Real, "overall_wait_s": Real}  # of all jobs, backlog and all
    | {"cost": Real, "added_cost_per_year": Real}
)

# What each recommendation does to each tenant and size among the later jobs, within the whole replay.
EFFECTS = pl.Schema(
    {
        "rank": Whole,
        "dimension": Text,  # tenant or size
        "part": Text,  # the tenant, or a size such as `2-4 GPUs`
        "jobs": Whole,
        "baseline_wait_s": Real,  # a mean, which counts time lost to preemption as waiting
        "wait_s": Real,
        "change_s": Real,  # positive is worse
        "change_low_s": Real,
        "change_high_s": Real,
        "verdict": Text,
        "over_limit": Flag,
    }
)

# Everything that the search tried, on the earlier jobs.
TRIALS = pl.Schema(
    {
        "changes": Text,
        "title": Text,
        "cause": Text,
        "gain_share": Real,  # of the baseline's objective; positive is better
        # recommended, outranked, small_gain, unclear, strands_jobs, hurts_tenant, starves_large_jobs
        # or dropped_early; or bound, for what only shows how much a cause could give
        "outcome": Text,
        "detail": Text,  # the tenant or size that it hurts; else null
    }
)

# Warnings that bear on the advice, such as a growing backlog or one tenant that makes the result.
ADVICE_NOTES = pl.Schema({"subject": Text, "text": Text})

ADVICE_TABLES = {
    "advice": ADVICE,
    "recommendations": RECOMMENDATIONS,
    "effects": EFFECTS,
    "order_steps": ORDER_STEPS,
    "trials": TRIALS,
    "advice_notes": ADVICE_NOTES,
}
