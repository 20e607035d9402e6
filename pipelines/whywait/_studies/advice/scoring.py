"""Scoring the chosen changes on the later jobs, which the search has not seen."""

import hashlib
import shlex
from dataclasses import dataclass

import numpy as np

from whywait._policies import Policy
from whywait._policies.changes import Variant
from whywait._studies.advice.judging import Comparison, Judge
from whywait._studies.advice.trials import Trial
from whywait._studies.hardware import gpus_in_service
from whywait._studies.replays import Waits, replay_draws, replayed
from whywait._studies.runners import Runner
from whywait._studies.sweep import Row
from whywait_analytics.losers import name_of
from whywait_replay.attribution.run import attribute
from whywait_replay.attribution.state import CAUSES, ROOT
from whywait_replay.compiled.records import Ints
from whywait_replay.problem.build import prepare


@dataclass(frozen=True, eq=False)
class Score:
    trial: Trial
    waits: Waits  # within the whole replay, on draw 0
    whole: Comparison
    alone: Comparison

    @property
    def caveat(self) -> str | None:
        if self.whole.stranded:
            return f"It leaves {self.whole.stranded:,} of the later jobs unfinished."
        # The wait that is shown must fall, and so must the wait with the time lost to preemption.
        verdicts = {self.whole.gain.as_gain, self.whole.net_gain.as_gain}
        if "worse" in verdicts:
            return "The later jobs are worse off."
        if "worse" in (self.alone.gain.as_gain, self.alone.net_gain.as_gain):
            return "Without the earlier jobs' backlog, the later jobs are worse off."
        if verdicts != {"better"}:
            counting = ", once time lost to preemption counts" * (self.whole.gain.as_gain == "better")
            return f"The later jobs show no clear difference{counting}."
        if harm := self.whole.worst_harm:
            return f"Among the later jobs, the cost to {name_of(harm)} is over the limit."
        return None


def score(trial: Trial, whole: Judge, alone: Judge, runner: Runner) -> Score:
    within, apart = (replay_draws(*trial.on(judge.workload), judge.draws, runner) for judge in (whole, alone))
    return Score(trial, within[0], whole.compare(within), alone.compare(apart))


def root_seconds(variant: Variant) -> Ints:
    """By job and cause."""
    problem = prepare(*variant)
    return attribute(problem, replayed(problem).schedule).seconds[:, ROOT : ROOT + len(CAUSES)].copy()


def recommendation(found: Score, whole: Judge, root_falls: Ints) -> Row:
    """`root_falls` is the baseline's `root_seconds` less the trial's."""
    trial, gain, alone_gain = found.trial, found.whole.gain, found.alone.mean_gain
    workload, _ = trial.on(whole.workload)
    jobs = whole.judged & whole.baseline[0].finished & found.waits.finished
    falls = root_falls[jobs & whole.counted].sum(axis=0) / max(1, (jobs & whole.counted).sum())
    return {
        "changes": trial.name,
        "title": trial.title,
        "cause": trial.cause,
        "confirmed": found.caveat is None,
        "caveat": found.caveat,
        "baseline_wait_s": found.whole.baseline_s,
        "wait_s": found.whole.baseline_s - gain.value,
        **gain.columns("gain"),
        "verdict": gain.as_gain,
        "alone_baseline_wait_s": found.alone.mean_baseline_s,
        "alone_wait_s": found.alone.mean_baseline_s - alone_gain.value,
        **alone_gain.columns("alone_gain"),
        "alone_verdict": alone_gain.as_gain,
        "backlog_share": float(np.clip(1 - alone_gain.value / gain.value, 0, 1))
        if gain.as_gain == "better"
        else None,
        **{f"{cause}_gain_s": float(fall) for cause, fall in zip(CAUSES, falls, strict=True)},
        "preemptions": int(found.waits.preemptions[jobs].sum()),
        "lost_gpu_h": float(found.waits.lost_gpu_s[jobs].sum()) / 3600,
        "added_gpus": gpus_in_service(workload) - gpus_in_service(whole.workload),
    }


def reproduction(trial: Trial, baseline: Policy, trace: str, spec: str | None) -> Row:
    """A file's name holds a hash of its content, so that later advice never overwrites it."""
    row: Row = {}
    if trial.policy != baseline:
        words = {"summary": f"`{trial.policy.name}`, changed as advised. {trial.title}", "models": ()}
        settings = trial.policy.model_copy(update=words).to_toml()
        name = f"advice-{trial.name}-{hashlib.sha256(settings.encode()).hexdigest()[:4]}"
        row = {"policy": name, "settings": settings}
    policies = [word for name in (spec, row.get("policy")) if name for word in ("-p", name)]
    axes = [word for axis, amount in trial.amounts.items() for word in ("--vary", f"{axis}={amount:.12g}")]
    return row | {
        "command": spec and shlex.join(["whywait", "sweep" if axes else "run", trace, *policies, *axes])
    }
