"""One what-if on a stored trace: some of the changes that the advisor knows, and more nodes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from whywait._engine.encode import encode
from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._policies.changes import Change, Menu
from whywait._services.study_reuse import digest
from whywait._store.entries import get_trace
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._studies import hardware
from whywait._studies.advice.advising import relative_qos
from whywait._studies.advice.baseline import default_baseline, fidelity
from whywait._studies.advice.edits import edit_of
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.judging import Judge
from whywait._studies.advice.menu import menu
from whywait._studies.advice.purchase import Shop
from whywait._studies.advice.trials import amounts_of, applied
from whywait._studies.axes import varied
from whywait._studies.draws import cost_per_job, draws_at
from whywait._studies.replays import Draws, replay_draws, require_unstuck
from whywait._studies.runners.cores import Cores
from whywait_analytics.queries import Row
from whywait_analytics.words import clip

MOST_NODES = 10_000


class Offer(NamedTuple):
    key: str
    title: str


class _Site(NamedTuple):
    trace: Trace
    baseline: Draws
    menu: Menu

    @property
    def changes(self) -> dict[str, Change]:
        found = (each for each in self.menu.changes if applied(self.baseline.policy, [each]))
        return {f"{change.name}-{digest(change.title)[:6]}": change for change in found}


def _site(workspace: Workspace, trace: str) -> _Site:
    return _loaded(workspace, trace, read_manifest(workspace).trace(trace).folder)


@lru_cache(1)
def _loaded(workspace: Workspace, name: str, version: str) -> _Site:
    trace = get_trace(workspace, read_manifest(workspace).trace(name))
    workload = encode(trace).workload
    _, baseline = default_baseline(trace, workload, Cores(workload))
    require_unstuck(baseline.policy, baseline(0))
    return _Site(trace, baseline, menu(baseline, relative_qos(trace)))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}"


def offers(workspace: Workspace, trace: str) -> list[Offer]:
    """This replays the baseline once, to find the limits that hold jobs."""
    return [Offer(key, _sentence(change.title)) for key, change in _site(workspace, trace).changes.items()]


def node_kinds(workspace: Workspace, trace: str) -> list[Offer]:
    workload = _site(workspace, trace).baseline.workload
    kinds = hardware.node_kinds(workload)
    return [Offer(kind.name, hardware.kind_in_words(workload.nodes, kind.node)) for kind in kinds]


def what_if(
    workspace: Workspace, trace: str, keys: Sequence[str] = (), nodes: Mapping[str, int] | None = None
) -> Row:
    """`keys` are of `offers`, and `nodes` has a number for keys of `node_kinds`."""
    site = _site(workspace, trace)
    baseline, known, bought = site.baseline, site.changes, {k: n for k, n in (nodes or {}).items() if n}
    kinds = {kind.name: kind.node for kind in hardware.node_kinds(baseline.workload)}
    if unknown := [*(key for key in keys if key not in known), *(key for key in bought if key not in kinds)]:
        raise WhywaitError(f"{clip(unknown[0])!r} is not on offer for this trace, which may have changed.")
    if not all(0 < number <= MOST_NODES for number in bought.values()):
        raise WhywaitError(f"Give a number of nodes from 1 to {MOST_NODES:,}.")
    changes = [change for key, change in known.items() if key in keys]
    changes += [Shop(baseline).change({kinds[key]: n for key, n in bought.items()})] if bought else []
    if not changes:
        raise WhywaitError("Choose a change, or add some nodes.")
    if not (policy := applied(baseline.policy, changes)):
        raise WhywaitError("Those changes do not go together. Choose fewer.")
    draws = draws_at(len(site.trace.jobs) * cost_per_job(policy))
    before, variant = baseline.up_to(draws), varied(baseline.workload, policy, amounts_of(changes))
    judge, after = Judge(baseline.workload, before, Goal()), replay_draws(*variant, draws)
    found = judge.compare(after)
    fit = fidelity(site.trace, before)
    doubt = (
        f"The replay under {policy.name} is not close to history, so the figures hold for the replay alone."
    )
    return {
        "title": _sentence("; ".join(change.title for change in changes)) + ".",
        "baseline": policy.name,
        "jobs": int((judge.counted & before[0].finished & after[0].finished).sum()),
        "noun": judge.noun,
        "draws": draws,
        "baseline_wait_s": found.baseline_s,
        "wait_s": found.baseline_s - found.gain.value,
        **found.gain.columns("gain"),
        "verdict": "strands_jobs" if found.stranded else found.net_gain.as_gain,
        "stranded": found.stranded,
        "effects": found.effects,
        "doubt": doubt if fit and not fit.is_close else None,
        **edit_of(site.menu, (baseline.workload, baseline.policy), variant),
    }
