"""The changes to a site's configuration that stand beside it when nobody names a policy."""

from itertools import combinations

from whywait._engine.encode import encode
from whywait._model.trace import Trace
from whywait._policies import Policy
from whywait._policies.changes import CHANGED
from whywait._studies.advice.advising import relative_qos
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.menu import menu
from whywait._studies.advice.sample import sample_of
from whywait._studies.advice.trials import Trials
from whywait._studies.replays import Draws
from whywait._studies.runners.cores import Cores

MOST, MOST_WHEN_COSTLY = 3, 2


def alternatives(trace: Trace, site: Policy) -> list[Policy] | None:
    """Single changes of different kinds that do most for jobs with GPUs. None if the site's replay fails."""
    baseline = Draws(encode(trace).workload, site)
    full = Trials(baseline, Goal(), Cores(baseline.workload))
    if baseline(0).stuck:
        return None
    trials = sample_of(full) or full
    changes = [each for each in menu(baseline, relative_qos(trace)).changes if not each.amounts]
    found: dict[str, Policy] = {}
    tried = trials.of("Trying changes", combinations(changes, 1))
    for trial in sorted(tried, key=lambda trial: -trial.merit):
        name = f"{site.name}+{trial.name}"
        words = {"name": name, "summary": f"{trial.title} {CHANGED}", "models": ()}
        if not trial.comparison.stranded and name not in (each.name for each in found.values()):
            found.setdefault(trial.changes[0].kind, trial.policy.model_copy(update=words))
    return list(found.values())[: MOST if trials is full else MOST_WHEN_COSTLY]
