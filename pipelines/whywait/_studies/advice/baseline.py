"""The policy that advice starts from, and how well it stands for history."""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._policies import Policy
from whywait._policies.presets import preset
from whywait._studies.figures import mean
from whywait._studies.replays import Waits, replay_draw, require_replayable
from whywait._studies.runners import Runner
from whywait._systems import system_of
from whywait._systems.site import site_policy
from whywait_analytics.baseline import Candidate, Fit, choose_baseline
from whywait_replay.problem.build import prepare
from whywait_replay.workload import Workload

log = logging.getLogger("whywait")

PRESETS = ("fifo", "greedy", "easy", "borrow", "spread")
WHY = {
    "given": "as you chose",
    "site": "the site's own configuration",
    "closest": "the preset whose replay of the earlier jobs is closest to history",
    "default": "since the trace has neither a configuration nor recorded starts",
}


class Baseline(NamedTuple):
    policy: Policy
    source: str  # a key of WHY


def require_runnable(policy: Policy) -> None:
    require_replayable(policy)
    if policy.oracle:
        raise WhywaitError(f"{policy.name} reads true run times, so no cluster can run it. Name another.")


def fidelity(trace: Trace, replayed: Waits) -> Fit | None:
    waited = trace.attempts.group_by("job_id").agg(wait=(pl.col("start_s") - pl.col("eligible_s")).sum())
    jobs = trace.jobs.join(waited, "job_id", "left", maintain_order="left")
    both = replayed.finished & (jobs["start_s"].is_not_null() & jobs["end_s"].is_not_null()).to_numpy()
    if not both.any():
        return None
    ours, theirs = replayed.wait[both], jobs["wait"].fill_null(0).to_numpy()[both].astype(float)
    ratio = mean(ours) / mean(theirs) if theirs.any() else None
    correlation = float(np.corrcoef(ours, theirs)[0, 1]) if np.ptp(ours) and np.ptp(theirs) else None
    is_close = bool((ours == theirs).all()) or (abs((ratio or 0) - 1) <= 0.25 and (correlation or 0) >= 0.7)
    return Fit(mean(ours), mean(theirs), correlation, is_close)


def default_baseline(trace: Trace, workload: Workload, runner: Runner) -> Baseline:
    for problem in trace.site["problem"].drop_nulls():
        log.warning("The site's own configuration is not the baseline. %s", problem)
    site = site_policy(trace.site)
    names = (*system_of(trace.format).presets, *PRESETS) if trace.has_history else PRESETS[:1]
    policies = {policy.name: policy for policy in (*filter(None, [site]), *map(preset, names))}
    replays = zip(policies.values(), runner.map(partial(_waits, workload), policies.values()), strict=True)
    chosen = choose_baseline(
        [
            Candidate(policy.name, policy is site, fit=fidelity(trace, waits))
            for policy, waits in replays
            if not waits.stuck
        ]
    ) or Candidate(PRESETS[0])
    if site and not chosen.is_site:
        log.warning("The site's own configuration is not the baseline, since its replay leaves jobs stuck.")
    return Baseline(
        policies[chosen.name], "site" if chosen.is_site else "closest" if chosen.fit else "default"
    )


def _waits(workload: Workload, policy: Policy) -> Waits:
    return replay_draw(prepare(workload, policy))


def described(baseline: Baseline, found: Fit | None) -> str:
    text = f"The baseline is {baseline.policy.name}, {WHY[baseline.source]}. "
    if found is None:
        return text + "There is no history to check it against."
    ratio = "No job waited in history" if found.mean_ratio is None else (
        f"Its mean wait is {found.mean_ratio:.2f} times history's"
    )  # fmt: skip
    match = "" if found.correlation is None else f", with a correlation of {found.correlation:.2f} job by job"
    trust = "so it is close" if found.is_close else "so it is not close, and the gains may not carry over"
    return f"{text}{ratio}{match}, {trust}."
