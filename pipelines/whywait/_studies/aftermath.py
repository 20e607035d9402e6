"""Did a change work? Two periods, each replayed as the site stood in both, part the change from the load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from whywait._engine.encode import encode
from whywait._model.trace import LIMIT, Trace
from whywait._model.window import only_jobs
from whywait._policies import Policy
from whywait._policies.settings import WORDS, differences
from whywait._progress import each
from whywait._studies.advice.baseline import fidelity
from whywait._studies.draws import cost_per_job, draws_at
from whywait._studies.figures import mean
from whywait._studies.replays import Waits, replay_draws, require_unstuck
from whywait._systems import system_of
from whywait._systems.common.translation import SitePolicy
from whywait_analytics.aftermath import Aftermath, Ratio
from whywait_analytics.words import clip, count

DATES = ("from_s", "until_s")


class Period(NamedTuple):
    """The jobs submitted in it count. Earlier ones are replayed too, to load the cluster."""

    trace: Trace
    policy: Policy
    from_s: int
    until_s: int

    @property
    def nodes(self) -> pl.DataFrame:
        """Those that served at some time in it, as they last did."""
        served = (pl.col("from_s") < self.until_s) & (pl.col("until_s") > self.from_s)
        rows = self.trace.nodes.filter(served.fill_null(True)).sort("from_s", maintain_order=True)
        rows = rows.unique("node", keep="last").join(
            self.trace.nodes.select("node").unique(maintain_order=True), "node", maintain_order="right"
        )
        return _undated(rows)

    @property
    def quotas(self) -> pl.DataFrame:
        """As they stood at its end."""
        rows = self.trace.quotas
        renewed = rows.filter(pl.col("minutes").is_in(["used", "committed"]))  # Their dates are no changes.
        stood = rows.filter(
            pl.col("minutes").fill_null("running") == "running",
            pl.col("from_s").fill_null(self.from_s) < self.until_s,
        )
        last = stood.sort("from_s", maintain_order=True).unique(LIMIT, keep="last", maintain_order=True)
        return pl.concat([_undated(last), renewed])


def _undated(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.lit(None, pl.Int64).alias(name) for name in DATES)


def _quotas_for(jobs: Period, site: Period) -> pl.DataFrame:
    """A QOS's limit on each user or tenant also holds those whom only the other period saw."""
    rows, more = site.quotas, []
    for who in ("user", "tenant"):
        of_each = rows.filter(pl.col("qos").is_not_null(), pl.col(who).is_not_null())
        names = jobs.trace.jobs.select(pl.col(who).drop_nulls().unique(maintain_order=True))
        more.append(
            of_each.drop(who).unique(maintain_order=True).join(names, how="cross").select(rows.columns)
        )
    unseen = jobs.quotas.filter(pl.col("qos").is_null()).join(
        rows, ["tenant", "user"], "anti", nulls_equal=True
    )
    return pl.concat([rows, *more, unseen]).unique([*LIMIT, "from_s"], keep="first", maintain_order=True)


def as_in(jobs: Period, site: Period) -> Trace:
    """The jobs of one period on the site of another. Their own downtime and reservations stay."""
    trace, own, nodes = jobs.trace, jobs.nodes, site.nodes
    kept = trace.nodes.join(own, "node", "semi", maintain_order="left").select("node", *DATES)
    kept = kept.join(nodes.drop(DATES), "node", maintain_order="left").select(nodes.columns)
    priorities = dict(site.trace.qos.drop_nulls("priority").select("qos", "priority").iter_rows())
    priority = pl.col("qos").replace_strict(priorities, default=pl.col("priority"), return_dtype=pl.Int64)
    moved = replace(
        trace,
        jobs=trace.jobs.with_columns(priority=priority) if priorities else trace.jobs,
        nodes=pl.concat([kept, nodes.join(own, "node", "anti", maintain_order="left")]),
        quotas=_quotas_for(jobs, site),
        qos=pl.concat([site.trace.qos, trace.qos]).unique("qos", keep="first", maintain_order=True),
    )
    return only_jobs(moved, pl.col("submit_s") < jobs.until_s)


def _caps(period: Period, other: Period) -> set[tuple[object, ...]]:
    """Owners come and go without any change: a QOS's limit counts once, and others only if both know them."""
    rows, is_of_qos = period.quotas.drop(DATES), pl.col("qos").is_not_null()
    each_once = (
        pl.when(pl.col(who).is_not_null()).then(pl.lit("each")).alias(who) for who in ("user", "tenant")
    )
    used = [set(each.trace.jobs["qos"]) | set(each.trace.jobs["pool_qos"]) for each in (period, other)]
    of_qos = rows.filter(pl.col("qos").is_in(sorted(used[0] & used[1] - {None}))).with_columns(each_once)
    shared = rows.filter(~is_of_qos).join(other.quotas, ["tenant", "user"], "semi", nulls_equal=True)
    return {*of_qos.rows(), *shared.rows()}


def _settings_changed(before: Policy, after: Policy) -> list[str]:
    """In the scheduler's own words, where it has them."""
    old, new = (each.model_dump(mode="json", exclude=WORDS) for each in (before, after))
    keys = [".".join(path) for path, _ in differences(old, new)]
    if keys and isinstance(before, SitePolicy) and isinstance(after, SitePolicy):
        return system_of(after.system).changed_keys(before.configuration, after.configuration) or keys
    return keys


def changes_between(before: Period, after: Period) -> Iterator[str]:
    yield from (clip(key, 60) for key in _settings_changed(before.policy, after.policy))
    if _caps(before, after) != _caps(after, before):
        yield "limits or quotas"
    old, new = ({row[0]: row for row in each.trace.qos.drop("relative").rows()} for each in (before, after))
    if any(old[name] != new[name] for name in old.keys() & new.keys()):
        yield "the settings of a QOS"
    had, has = ({row[0]: row for row in each.nodes.rows()} for each in (before, after))
    altered = [name for name in had.keys() & has.keys() if had[name] != has[name]]
    for nodes, what in (
        (has.keys() - had.keys(), "added"),
        (had.keys() - has.keys(), "gone"),
        (altered, "changed"),
    ):
        if nodes:
            yield f"{count(len(nodes), 'node')} {what}"


def _waits(replay: Waits) -> np.ndarray:
    """As history counts them: no further than the export."""
    return replay.wait if replay.wait_by_export is None else replay.wait_by_export


def _ratio(after: Sequence[float], before: Sequence[float]) -> Ratio | None:
    if not all(before):
        return None
    ratios = np.divide(after, before)
    return Ratio(sum(after) / sum(before), float(ratios.min()), float(ratios.max()))


def aftermath(before: Period, after: Period) -> Aftermath | None:
    """None if the site stood the same in both."""
    if not (changes := list(changes_between(before, after))):
        return None
    periods = (before, after)
    draws = min(draws_at(len(each.trace.jobs) * cost_per_job(each.policy)) for each in periods)
    means, is_close, stranded = [], [], 0
    for own, jobs in enumerate(each("Replaying both periods both ways", periods)):
        traces = [as_in(jobs, site) for site in periods]
        sides = [
            replay_draws(encode(t).workload, site.policy, draws)
            for t, site in zip(traces, periods, strict=True)
        ]
        for site, side in zip(periods, sides, strict=True):
            require_unstuck(site.policy, side[0])
        rows = traces[own].jobs
        is_inside = (rows["submit_s"] >= jobs.from_s).to_numpy()
        counted = is_inside & (rows["gpus"] > 0).to_numpy() if rows["gpus"].sum() else is_inside
        stranded += int((counted & (sides[0][0].finished != sides[1][0].finished)).sum())
        both = [counted & a.finished & b.finished for a, b in zip(*sides, strict=True)]
        means.append([[mean(_waits(w)[kept]) for w, kept in zip(side, both, strict=True)] for side in sides])
        inside = replace(
            traces[own], jobs=rows.with_columns(carried=pl.col("carried") | pl.Series(~is_inside))
        )
        fit = fidelity(inside, sides[own])
        is_close.append(fit.is_close if fit else None)
    (old_old, old_new), (new_old, new_new) = means
    return Aftermath(
        changes,
        [[float(np.mean(side)) for side in period] for period in means],
        _ratio(old_new, old_old),
        _ratio(new_new, new_old),
        _ratio(new_old, old_old),
        is_close,
        draws,
        stranded,
    )
