"""Questions about the present: a job that is not yet submitted, a job's other choices, and a live cluster."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._systems.common.choices import Asked, best_of
from whywait._systems.common.live import Live
from whywait._systems.common.trial import TRIAL, RequestForm

__all__ = ["TRIAL", "Live", "choices", "export_days", "live_export", "request_form", "with_trial"]

_SCHEDULERS = ("slurm", "kubernetes")  # The first also speaks for formats that have no scheduler.


def _part(system: str, name: str) -> ModuleType:
    return import_module(f"{__package__}.{system if system in _SCHEDULERS else _SCHEDULERS[0]}.{name}")


def with_trial(trace: Trace, request: str, user: str | None) -> Trace:
    """With the job `TRIAL`, submitted at the last moment. `request` is sbatch options, or a manifest."""
    if TRIAL in trace.jobs["job_id"]:
        raise WhywaitError(f"{trace.name} already has a job with the id '{TRIAL}'. Give that one another id.")
    tried: Trace = _part(trace.format, "submission").with_trial(trace, request, user)
    return tried


def request_form(system: str) -> RequestForm:
    form: RequestForm = _part(system, "submission").FORM
    return form


def choices(trace: Trace, job_id: str) -> list[tuple[str, Trace]]:
    """What a pending job's user may change that might start it sooner, each with the trace after that."""
    jobs = trace.jobs.filter(job_id=job_id).to_dicts()
    if not jobs:
        raise WhywaitError(f"{trace.name} has no job '{job_id}'. Give the id of a pending job.")
    asked = Asked(jobs[0], trace.groups.filter(job_id=job_id).to_dicts())
    return best_of(trace, asked, _part(trace.format, "choices").kinds(trace, asked))


def export_days(system: str, folder: Path, days: int) -> Live:
    """Of a scheduler that keeps its own history."""
    exported: Live = _part(system, "live").export(folder, days)
    return exported


def live_export(folder: Path) -> Live:
    """Of the scheduler that the shell can reach. It only reads."""
    for system in _SCHEDULERS:
        if (live := _part(system, "live")).is_here():
            exported: Live = live.export(folder / system)
            return exported
    raise WhywaitError(
        "There is no scheduler to ask: scontrol is missing or has no slurm.conf, and there is no kubeconfig. "
        "Run this on a login node, set KUBECONFIG, or name an export or a stored trace."
    )
