"""The page of the live queue, and the questions that it takes."""

import time

from whywait._store.manifest import read_manifest
from whywait._web.tasks import Task
from whywait._web.visit import Shown, Visit
from whywait_analytics.queries import Row

COLUMNS = ("job_id", "user", "tenant", "gpus", "waited_s", "cause", "start_p50_s")


def now(visit: Visit) -> Shown:
    site = visit.site
    trace = site.cluster if site.cluster and visit.get("trace") == site.cluster else visit.trace
    stored, is_collected = read_manifest(site.workspace).traces.get(trace), trace == site.cluster
    listing, task, done, asked = visit.listing(COLUMNS, "start_p50_s"), None, None, None
    if (stored and stored.has_history) or site.export_of(trace):
        task, done = site.queue(trace)
        if request := visit.get("try"):
            asked = site.ask(trace, trial=request, user=visit.get("user"))
        elif job := visit.get("job"):
            asked = site.ask(trace, job=job)
    queue = done and done.result | {"notes": done.result["notes"] + site.collector_notes * is_collected}
    jobs, total = listing.picked(queue["jobs"], ("job_id", "user", "tenant")) if queue else ([], 0)
    error = site.collector_error if is_collected else None
    data = {"trace": trace, "collector_error": error, "total": total, **state_of(task), "asked": None}
    data |= {key: queue and queue[key] for key in ("at_s", "calendar", "gpus", "notes")} | {"jobs": jobs}
    if asked:
        data["asked"] = state_of(asked) | {
            key: asked.result and asked.result[key] for key in ("jobs", "sooner", "notes")
        }
    return visit.show(
        "now",
        data,
        trace=trace,
        task=task,
        queue=queue,
        asked=asked,
        jobs=jobs,
        total=total,
        listing=listing,
        age_s=queue and queue["calendar"] and max(time.time() - queue["at_s"], 1),
        collector=site.settings.collector if is_collected else None,
        collector_error=error,
    )


def state_of(task: Task | None) -> Row:
    return {"state": task and task.state, "error": task and task.error}
