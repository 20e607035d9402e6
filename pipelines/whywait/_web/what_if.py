"""The page on which a change is picked, replayed and shown."""

from collections.abc import Sequence
from urllib.parse import urlencode

from whywait._errors import WhywaitError
from whywait._web.history import show
from whywait._web.now import state_of
from whywait._web.tasks import Task
from whywait._web.visit import Shown, Visit

NODES = "nodes."


def what_if(visit: Visit) -> Shown:
    trace, site = visit.trace, visit.site
    kept, wanted, offering = site.work.kept(), _asked(visit), site.offers(trace)
    task = kept.get(wanted.id)
    tried = [
        each for each in kept.values() if (each.kind, each.trace, each.state) == ("what_if", trace, "done")
    ]
    data = state_of(task) | {
        "result": task and task.result,
        "outdated": bool(task and task.made_on != wanted.made_on),
        **(offering.result or {"changes": [], "node_kinds": []}),
    }

    def address_of(task: Task) -> str:
        query = [("trace", trace), *(("change", key) for key in task.arguments["keys"])]
        query += [(NODES + kind, count) for kind, count in task.arguments["nodes"].items()]
        return f"what-if?{urlencode(query)}"

    with visit.version.facts() as facts:
        tried.sort(key=lambda each: -each.asked_at)
        return show(
            visit,
            "what_if",
            facts,
            data,
            ("sweeps",),
            task=task,
            wanted=wanted,
            tried=tried,
            offering=offering,
            address_of=address_of,
            **data,
        )


def start_what_if(visit: Visit) -> Sequence[tuple[str, str]]:
    """Gives the query of its page."""
    task = _asked(visit)  # The service takes only the keys that it offers.
    if not (task.arguments["keys"] or task.arguments["nodes"]):
        raise WhywaitError("Tick a change, or give a number of nodes to add.")
    known = visit.site.work.kept().get(task.id)
    visit.site.work.start(task, again=not known or known.state == "failed")
    return visit.query


def _asked(visit: Visit) -> Task:
    counts = {key.removeprefix(NODES): visit.count(key) for key, _ in visit.query if key.startswith(NODES)}
    nodes = {kind: count for kind, count in counts.items() if count}
    arguments = {"trace": visit.trace, "keys": sorted(set(visit.all("change"))), "nodes": nodes}
    return Task("what_if", arguments, visit.trace, visit.site.version(visit.trace))
