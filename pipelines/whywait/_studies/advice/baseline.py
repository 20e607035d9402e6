"""The policy that advice starts from, and how well it stands for history."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._policies import Policy, load_policy
from whywait._readers.slurm.conf import is_conf
from whywait._studies.figures import mean
from whywait._studies.replaying import Waits, replay_draw, require_replayable
from whywait._studies.runners import Runner
from whywait_replay.problem.build import prepare
from whywait_replay.workload import Workload

CANDIDATES = ("fifo", "greedy", "easy", "borrow", "spread")
BY_FORMAT = {"slurm": ("slurm",), "kubernetes": ("kueue", "kubernetes"), "philly": ("philly",)}
WHY = {
    "given": "as you chose",
    "site": "the site's own configuration",
    "closest": "the preset whose replay of the earlier jobs is closest to history",
    "default": "since the trace has neither a configuration nor recorded starts",
}


@dataclass(frozen=True)
class Baseline:
    policy: Policy
    source: str  # a key of WHY
    slurm_conf: Path | None = None
    spec: str | None = None  # what `-p` takes for it, if not its name

    @property
    def is_kueue(self) -> bool:
        return self.policy.name == "kueue" or self.policy.summary.startswith("Kueue, as configured")


def given_baseline(policy: Policy, spec: str | None = None, source: str = "given") -> Baseline:
    require_replayable(policy)
    if policy.oracle:
        raise WhywaitError(f"{policy.name} reads true run times, so no cluster can run it. Name another.")
    files = [Path(spec), Path(spec, "slurm.conf")] if spec else []
    confs = [file for file in files if file.is_file() and is_conf(file.read_text("utf-8-sig"))]
    is_slurm = confs and policy.summary.startswith("Slurm, as configured")
    return Baseline(policy, source, confs[0] if is_slurm else None, spec)


class Fidelity(NamedTuple):
    """As in the view `fidelity`."""

    mean_ratio: float | None
    correlation: float | None
    is_close: bool
    distance: float


def fidelity(trace: Trace, replayed: Waits) -> Fidelity | None:
    waited = trace.attempts.group_by("job_id").agg(wait=(pl.col("start_s") - pl.col("eligible_s")).sum())
    jobs = trace.jobs.join(waited, "job_id", "left", maintain_order="left")
    both = replayed.finished & (jobs["start_s"].is_not_null() & jobs["end_s"].is_not_null()).to_numpy()
    if not both.any():
        return None
    ours, theirs = replayed.wait[both], jobs["wait"].fill_null(0).to_numpy()[both].astype(float)
    ratio = mean(ours) / mean(theirs) if theirs.any() else None
    correlation = float(np.corrcoef(ours, theirs)[0, 1]) if np.ptp(ours) and np.ptp(theirs) else None
    is_close = bool((ours == theirs).all()) or (abs((ratio or 0) - 1) <= 0.25 and (correlation or 0) >= 0.7)
    distance = abs(math.log((1 + mean(ours)) / (1 + mean(theirs)))) + 1 - (correlation or 0)
    return Fidelity(ratio, correlation, is_close, distance)


def closest_baseline(trace: Trace, workload: Workload, runner: Runner) -> Baseline:
    if not trace.has_history:
        return Baseline(load_policy("fifo"), "default")
    policies = [load_policy(name) for name in (*BY_FORMAT.get(trace.format, ()), *CANDIDATES)]
    replays = runner.map(partial(_waits, workload), policies)
    fits = (None if waits.stuck else fidelity(trace, waits) for waits in replays)
    distances = [fit.distance if fit else math.inf for fit in fits]
    return Baseline(policies[distances.index(min(distances))], "closest")


def _waits(workload: Workload, policy: Policy) -> Waits:
    return replay_draw(prepare(workload, policy))


def described(baseline: Baseline, found: Fidelity | None) -> str:
    text = f"The baseline is {baseline.policy.name}, {WHY[baseline.source]}. "
    if found is None:
        return text + "There is no history to check it against."
    ratio = "No job waited in history" if found.mean_ratio is None else (
        f"Its mean wait is {found.mean_ratio:.2f} times history's"
    )  # fmt: skip
    match = "" if found.correlation is None else f", with a correlation of {found.correlation:.2f} job by job"
    trust = "so it is close" if found.is_close else "so it is not close, and the gains may not carry over"
    return f"{text}{ratio}{match}, {trust}."
