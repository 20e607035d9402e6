"""The table of pages, and keeping those that depend on nothing but the stored data."""

from collections.abc import Callable
from functools import lru_cache

from whywait._web import history, library
from whywait._web.now import now
from whywait._web.site import Site
from whywait._web.visit import Shown, Visit
from whywait._web.what_if import what_if

View = Callable[[Visit], Shown]

STORED: dict[str, View] = {
    **dict.fromkeys(("overview", "tenant", "user", "partition"), history.overview),
    **dict.fromkeys(("causes", "gpus", "advice", "policies", "checks"), history.sections),
    **dict.fromkeys(("tenants", "users", "partitions"), history.groups),
    "jobs": history.jobs,
    "job": history.job,
    "compare": library.compare,
}
PAGES = STORED | {"now": now, "what-if": what_if, "traces": library.traces, "reports": library.reports}
MOST_KEPT = 100


class Pages:
    def __init__(self, site: Site) -> None:
        self.site, self._kept = site, lru_cache(MOST_KEPT)(self._render)

    def show(self, visit: Visit) -> Shown:
        if visit.page not in STORED:
            return PAGES[visit.page](visit)
        others = (self.site.shelf.version(name).stamp for name in visit.all("with") if name in visit.traces)
        state = visit.version.stamp, visit.version.is_behind, *visit.traces, *others
        return self._kept(visit.page, tuple(visit.query), visit.is_owner, state)

    def _render(self, page: str, query: tuple[tuple[str, str], ...], is_owner: bool, _state: object) -> Shown:
        return STORED[page](Visit(self.site, page, query, is_owner))
