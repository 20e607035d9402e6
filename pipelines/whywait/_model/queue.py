"""The jobs that are pending at the last moment of a trace, and what holds each."""

from dataclasses import replace

import polars as pl

from whywait._model.tables import conform
from whywait._model.trace import DEPENDENCIES, JOBS, Text, Trace, Whole

PENDING = pl.Schema(
    {name: JOBS[name] for name in ("job_id", "user", "tenant", "gpus")}
    | {"hold": Text, "hold_reason": Text, "not_before_s": Whole}
)
STUCK = ("held", "stopped", "never")  # the holds that last until somebody acts

_ID, _HOLD = pl.col("job_id"), pl.col("hold")
_IS_STUCK = _HOLD.is_in(STUCK).fill_null(False)
_HOLDS = pl.Schema({"job_id": Text, "hold": Text, "hold_reason": Text})
_INACTIVE = {
    "Deactivated": "Its Workload is deactivated: setting its `spec.active` to true lets it go.",
    "OnHold": "Its Workload is on hold, and Kueue does not queue it until its owner resumes it.",
}
_GATED = "It has a scheduling gate, and waits for whoever set the gate to lift it."
BACKING_OFF = "It was evicted, and Kueue waits for a while before it queues it again."


def with_the_queue(trace: Trace) -> tuple[Trace, pl.DataFrame]:
    """The trace with every pending job that can start unaided as one that runs, and all pending jobs.

    A job with a hold in `STUCK` has no `assumed_s`, and is in `jobs` only if it was there before.
    """
    now, is_job = trace.observed_until_s, _ID.is_in(trace.jobs["job_id"].implode())
    # A window leaves jobs out, and only `jobs` had their requests.
    stated = trace.pending_jobs.filter(is_job | pl.col("submit_s").is_not_null())
    trace = _requeued(trace, stated["job_id"])
    added = _as_jobs(stated.filter(~is_job), trace)
    is_pending = _ID.is_in(pl.concat([_waiting(trace), stated["job_id"]]).implode())
    waiting = pl.concat([trace.jobs.filter(is_pending), added])
    links = pl.concat([trace.dependencies, _links(stated)]).unique(maintain_order=True)

    # Of several holds, the first counts.
    holds = pl.concat(
        conform(each, _HOLDS)
        for each in (
            stated.filter(_IS_STUCK),
            _too_large(waiting, trace),
            _said(waiting, trace),
            stated,
            _not_yet_eligible(waiting, trace),
        )
    ).unique("job_id", keep="first")
    later = stated.filter(pl.col("released_s") > now).select("job_id", not_before_s="released_s")
    pending = waiting.join(holds, "job_id", "left", maintain_order="left")
    pending = conform(pending.join(later, "job_id", "left", maintain_order="left"), PENDING)
    pending = _behind_the_stuck(pending, links)

    is_stuck = _ID.is_in(pending.filter(_IS_STUCK)["job_id"].implode())
    jobs = pl.concat([trace.jobs, added.filter(~is_stuck)])
    jobs = jobs.update(stated.select("job_id", "array", "array_limit"), on="job_id")
    # The tasks of an array that have started count against the limit that it has now.
    limits = stated.select("array", "array_limit").drop_nulls().unique("array", keep="last")
    jobs = jobs.update(limits, on="array")
    first_waits = stated.join(waiting.filter(pl.col("start_s").is_null()), "job_id", "semi")
    jobs = jobs.update(first_waits.drop_nulls("hold").select("job_id", "released_s"), on="job_id")
    run_time = pl.coalesce("assumed_s", pl.when(is_pending).then(pl.coalesce("time_limit_s", 1).clip(1)))
    jobs = jobs.with_columns(assumed_s=pl.when(~is_stuck).then(run_time))
    links = links.filter(pl.all_horizontal(pl.col("job_id", "predecessor").is_in(jobs["job_id"].implode())))
    return replace(trace, jobs=jobs, dependencies=links), pending


def _waiting(trace: Trace) -> pl.Series:
    """A job that has a run time but no start comes from a source without history, and has run."""
    unstarted = trace.jobs.filter(pl.all_horizontal(pl.col("start_s", "end_s", "duration_s").is_null()))
    open_waits = trace.attempts.filter(pl.col("start_s").is_null(), pl.col("end_s").is_null())
    return pl.concat([unstarted["job_id"], open_waits["job_id"]])


def _requeued(trace: Trace, pending: pl.Series) -> Trace:
    """Accounting lags, so its last word on a job that waits again may be that it runs, or has ended."""
    now = trace.observed_until_s
    last = trace.attempts.filter(_ID.is_in(pending.implode())).unique("job_id", keep="last")
    ran = last.drop_nulls("start_s").with_columns(pl.col("end_s").fill_null(now), lost=True)
    if ran.is_empty():
        return trace
    again = ran.select("job_id", pl.col("attempt") + 1, eligible_s="end_s", preempted=False, lost=False)
    attempts = pl.concat([trace.attempts.update(ran, on=["job_id", "attempt"]), again], how="diagonal")
    rows = trace.jobs.select("job_id").with_row_index("row")
    attempts = attempts.join(rows, "job_id").sort("row", "attempt").drop("row")
    is_back = _ID.is_in(ran["job_id"].implode())
    jobs = trace.jobs.with_columns(
        end_s=pl.when(~is_back).then("end_s"), duration_s=pl.when(is_back).then(0).otherwise("duration_s")
    )
    return replace(trace, jobs=jobs, attempts=attempts)


def _as_jobs(stated: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """As for any job, a choice among nodes is dropped if no node says what it has."""
    traits = {"pool": "pool", "gpu_type": "gpu_type", "constraint": "features"}
    eligible = pl.when(_HOLD.is_null()).then("released_s").otherwise(trace.observed_until_s)
    jobs = stated.with_columns(
        *(pl.when(trace.nodes[has].count() > 0).then(asks).alias(asks) for asks, has in traits.items()),
        eligible_s=eligible.clip("submit_s", trace.observed_until_s),
        state=pl.lit("PENDING"),
    )
    return conform(jobs, JOBS)


def _links(stated: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(
        stated.drop_nulls(column)
        .select("job_id", predecessor=pl.col(column).str.split("|"), on_end=on_end)
        .explode("predecessor")
        .cast(DEPENDENCIES)
        for column, on_end in (("after_start", False), ("after_end", True))
    )


def _said(waiting: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """What Kubernetes' objects state, and still did at the last moment."""
    inactive = waiting.filter(pl.col("state").is_in(list(_INACTIVE))).select(
        "job_id", hold=pl.lit("held"), hold_reason=pl.col("state").replace(_INACTIVE)
    )
    standing = trace.statements.filter(pl.col("until_s") >= trace.observed_until_s)
    quotes = standing.drop_nulls("message").sort("from_s", maintain_order=True).unique("job_id", keep="last")
    causes = standing.filter(pl.col("holds").is_in(["stopped", "no_node"])).select("job_id", "holds")
    is_stopped = pl.col("holds") == "stopped"
    quote = pl.format(" ({})", pl.col("message").str.strip_chars_end(". ")).fill_null("")
    stopped = causes.join(quotes.select("job_id", "message"), "job_id", "left").select(
        "job_id",
        hold=pl.when(is_stopped).then(pl.lit("stopped")).otherwise(pl.lit("never")),
        hold_reason=pl.when(is_stopped)
        .then(pl.format("Its queue is stopped or missing, and admits nothing until that changes{}.", quote))
        .otherwise(pl.lit("It can never start: no node meets its selectors and tolerations; correct those.")),
    )
    return pl.concat([inactive, stopped])


def _not_yet_eligible(waiting: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """A wait that has not begun is dated at the last moment, later than whatever came before it."""
    if trace.format != "kubernetes":
        return _HOLDS.to_frame()
    attempts = trace.attempts.join(waiting.select("job_id", "submit_s"), "job_id", maintain_order="left")
    before = pl.coalesce(pl.col("end_s").shift().over("job_id"), "submit_s")
    now, is_first = trace.observed_until_s, pl.col("attempt") == 0
    return attempts.filter(pl.col("eligible_s") == now, before < now, pl.col("admitted_s").is_null()).select(
        "job_id",
        hold=pl.when(is_first).then(pl.lit("held")).otherwise(pl.lit("begin_time")),
        hold_reason=pl.when(is_first).then(pl.lit(_GATED)).otherwise(pl.lit(BACKING_OFF)),
    )


def _too_large(waiting: pl.DataFrame, trace: Trace) -> pl.DataFrame:
    """Jobs that want more GPUs than their nodes have, even counting the nodes that are out of service."""
    if trace.assumptions["text"].str.starts_with("There is no node list").any():
        return _HOLDS.to_frame()
    workers = trace.groups.join(waiting, "job_id", "semi").group_by("job_id").agg(worker=pl.col("gpus").max())
    jobs = waiting.filter(pl.col("gpus") > 0).join(workers, "job_id", "left")
    on_one = pl.when(pl.col("domain") == "node").then("gpus")
    jobs = jobs.with_columns(each=pl.coalesce(on_one, "worker", pl.col("gpus") / pl.col("nodes"), 0).ceil())
    nodes = trace.nodes.unique("node", keep="last")
    kinds = nodes.group_by("pool", "gpu_type").agg(most=pl.col("gpus").max(), total=pl.col("gpus").sum())

    def shared(column: str) -> pl.Expr:
        asked, offered = (pl.col(name).str.split("|") for name in (column, f"{column}_right"))
        return pl.col(column).is_null() | (asked.list.set_intersection(offered).list.len() > 0)

    choices = ["pool", "gpu_type"]
    usable = jobs.select(choices).unique().join(kinds, how="cross").filter(*map(shared, choices))
    room = usable.group_by(choices).agg(pl.col("most").max(), pl.col("total").sum())
    jobs = jobs.join(room, choices, "left", nulls_equal=True).with_columns(
        pl.col("gpus", "each").ceil().cast(Whole), pl.col("most", "total").fill_null(0)
    )
    why = (
        pl.when(pl.col("total") == 0)
        .then(pl.lit("no node of its pool has GPUs of the type that it asks for; ask for another"))
        .when(pl.col("each") > pl.col("most"))
        .then(
            pl.format(
                "it asks for {} GPUs on one node, and the largest that it may use has {}; ask for fewer, "
                "or spread them over more nodes",
                "each",
                "most",
            )
        )
        .when(pl.col("gpus") > pl.col("total"))
        .then(pl.format("it asks for {} GPUs, and all its nodes have {}; ask for fewer", "gpus", "total"))
    )
    return jobs.select(
        "job_id", hold=pl.lit("never"), hold_reason=pl.format("It can never start: {}.", why)
    ).drop_nulls()


def _behind_the_stuck(pending: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """A job that waits for one that is stuck is as stuck as that one."""
    followers: dict[str, list[str]] = {}
    dependent = links.join(pending.filter(hold="dependency"), "job_id", "semi", maintain_order="left")
    for job_id, predecessor, _ in dependent.iter_rows():
        followers.setdefault(predecessor, []).append(job_id)
    words = {"held": "is held", "stopped": "is in a stopped queue", "never": "can never start"}
    stuck = [(job, job, hold) for job, hold in pending.filter(_IS_STUCK).select("job_id", "hold").rows()]
    found: dict[str, tuple[str, str, str]] = {}
    for job_id, first, hold in stuck:  # It grows.
        for follower in followers.pop(job_id, []):
            if follower not in found:
                found[follower] = follower, hold, f"It depends on job {first}, which {words[hold]}."
                stuck.append((follower, first, hold))
    return pending.update(pl.DataFrame(list(found.values()), _HOLDS, orient="row"), on="job_id")
