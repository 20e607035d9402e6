"""The policy that advice starts from, and how well it stands for history."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from whywait._engine.history import all_attempts, recorded_fates
from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._policies import Policy
from whywait._policies.presets import preset
from whywait._progress import counted
from whywait._studies.figures import mean
from whywait._studies.replays import Draws, Waits, replay_draw, require_replayable
from whywait._studies.runners import Runner
from whywait._systems import system_of
from whywait._systems.site import site_policy
from whywait_analytics.baseline import Candidate, Fit, choose_baseline, is_close
from whywait_replay.problem.build import prepare
from whywait_replay.workload import Workload

log = logging.getLogger("whywait")

PRESETS = ("fifo", "greedy", "easy", "borrow", "spread")
WHY = {
    "given": "as you chose",
    "site": "the model of the site's scheduler",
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


def fidelity(trace: Trace, draws: Sequence[Waits]) -> Fit | None:
    """As the view `fidelity`, for replays that are not stored. The first is of the trace itself."""
    if not trace.has_history:
        return None
    fates = recorded_fates(trace, all_attempts(trace))
    jobs = trace.jobs.select(
        "tenant", "gpus", "submit_s", trace=pl.lit(""), policy=pl.lit(""), recorded_s=fates["waited"]
    )

    def paired(draw: int, waits: Waits) -> pl.DataFrame:
        is_cut_off = waits.wait_by_export is not None
        known = fates["status"] != "unrecorded" if is_cut_off else fates["status"] == "finished"
        rows = jobs.with_columns(draw=draw, wait_s=waits.wait_by_export if is_cut_off else waits.wait)
        known &= ~trace.jobs["carried"].fill_null(False)
        return rows.filter(known.to_numpy() & waits.finished & draws[0].finished)

    pairs = [paired(draw, waits) for draw, waits in enumerate(draws) if not (draw and waits.stuck)]
    if pairs[0].is_empty():
        return None
    ours, theirs = (pairs[0][name].to_numpy().astype(float) for name in ("wait_s", "recorded_s"))
    correlation = float(np.corrcoef(ours, theirs)[0, 1]) if np.ptp(ours) and np.ptp(theirs) else None
    return Fit(mean(ours), mean(theirs), correlation, is_close(pl.concat(pairs)))


def default_baseline(trace: Trace, workload: Workload, runner: Runner) -> tuple[Baseline, Draws]:
    """With its replays of the workload."""
    for problem in trace.site["problem"].drop_nulls():
        log.warning("The site's own configuration is not the baseline. %s", problem)
    if site := site_policy(trace.site):
        if not (draws := Draws(workload, site)).up_to(0, runner)[0].stuck:
            return Baseline(site, "site"), draws  # It would outrank any preset, so none is replayed.
        log.warning("%s is not the baseline, since its replay leaves jobs stuck.", site.name)
    names = dict.fromkeys((*system_of(trace.format).presets, *PRESETS) if trace.has_history else PRESETS[:1])
    replays = counted("presets", runner.map(partial(_waits, workload), map(preset, names)), len(names))
    chosen = choose_baseline(
        [
            Candidate(name, fit=fidelity(trace, [waits]))
            for name, waits in zip(names, replays, strict=True)
            if not waits.stuck
        ]
    ) or Candidate(PRESETS[0])
    policy = preset(chosen.name)
    return Baseline(policy, "closest" if chosen.fit else "default"), Draws(workload, policy)


def _waits(workload: Workload, policy: Policy) -> Waits:
    return replay_draw(prepare(workload, policy))


def described(baseline: Baseline, found: Fit | None) -> str:
    text = f"The baseline is {baseline.policy.name}, {WHY[baseline.source]}. "
    if found is None:
        return text + "There is no history to check it against."
    ratio = "No job waited in history" if found.mean_ratio is None else (
        f"Its mean wait is {found.mean_ratio:.2f} times history's"
    )  # fmt: skip
    trust = (
        "so it is close"
        if found.is_close
        else "so it is not close, and the figures below hold for the replay alone"
    )
    return f"{text}{ratio}, {trust}."
