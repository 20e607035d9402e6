"""The pages about the workspace: its traces, its written reports, comparisons, and adding a trace."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import BinaryIO

from whywait._errors import WhywaitError
from whywait._services.report.comparisons import WHOLE, side_of
from whywait._services.report.pages import index_entries
from whywait._services.sources import DEMO
from whywait._services.uploads import keep_upload
from whywait._web.now import state_of
from whywait._web.tasks import Task
from whywait._web.visit import Shown, Visit
from whywait_analytics.report.comparison import Comparison

MOST_SIDES = 6


def traces(visit: Visit) -> Shown:
    """It is also where a trace is added, and where that is watched."""
    site = visit.site
    cards = {entry.title: entry.card for entry in index_entries(site.workspace)[0]}
    listed = [{"trace": name, "card": cards.get(name)} for name in visit.traces]
    tasks = [task for task in site.work.tasks.copy().values() if task.kind != "what_if" and visit.is_owner]
    tasks = sorted(tasks, key=lambda task: -task.asked_at)
    tasks = [task for task in tasks if not task.is_over or task.id == visit.get("task")]
    data = {"traces": listed, "tasks": [{"trace": task.trace} | state_of(task) for task in tasks]}
    return visit.show("traces", data, listed=listed, tasks=tasks, cluster=site.cluster)


def start_demo(visit: Visit) -> Task:
    return visit.site.work.start(Task("run", {}, DEMO), again=True)


def start_advice(visit: Visit) -> Task:
    return visit.site.work.start(Task("advise", {"trace": visit.trace}, visit.trace), again=True)


def start_upload(visit: Visit, files: Sequence[tuple[str, BinaryIO]]) -> Task:
    workspace, name = visit.site.workspace, (visit.get("name") or "").strip()
    stated = {"timezone": (visit.get("timezone") or "").strip(), "pseudonyms": bool(visit.get("pseudonyms"))}
    options = {key: value for key, value in stated.items() if value}
    folder = keep_upload(workspace, name, files, options).relative_to(workspace.root).as_posix()
    task = Task("upload", {"folder": folder, "name": name, **options}, name)
    return visit.site.work.start(task, most_waiting=float("inf"))


def reports(visit: Visit) -> Shown:
    entries, comparisons = index_entries(visit.site.workspace)
    own = next((entry for entry in entries if entry.title == visit.trace), None)
    data = {
        "trace": visit.trace,
        "report": own and f"reports/{own.link}",
        "dated": [{"date": date, "address": f"reports/{link}"} for date, link in (own.dated if own else ())],
        "comparisons": [
            {"title": each.title, "address": f"reports/{each.link}", "outdated": each.outdated}
            for each in comparisons
        ],
    }
    with visit.version.facts() as facts:
        return visit.show("reports", data, facts=facts, **data)


def compare(visit: Visit) -> Shown:
    """`at` cuts the trace in two periods, and `with` names another trace."""
    names, periods = [visit.trace, *visit.all("with")], visit.all("period")
    periods += [f"..{at}", f"{at}.."] if (at := visit.get("at")) else []
    names, periods = list(dict.fromkeys(names)), list(dict.fromkeys(periods))
    if not 2 <= len(names) * max(len(periods), 1) <= MOST_SIDES:
        raise WhywaitError(
            f"A comparison has 2 to {MOST_SIDES} sides. Choose a time to cut at, or another trace."
        )
    if unknown := set(names) - set(visit.traces):
        raise LookupError(f"There is no trace named {min(unknown)!r} with anything to show.")
    with ExitStack() as stack:
        opened = [
            stack.enter_context(visit.site.shelf.version(name).facts(visit.get("policy"))) for name in names
        ]
        sides = [side_of(facts, period, len(names) > 1) for facts in opened for period in periods or [WHOLE]]
        comparison = Comparison(sides)
        return Shown.of(comparison.page(visit.links), **comparison.record())
