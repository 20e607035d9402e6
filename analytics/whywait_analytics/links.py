"""Where a page links to. All pages lie side by side, so links are relative and suit any path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

TABS = {
    "overview": "Overview",
    "now": "Now",
    "causes": "Causes",
    "jobs": "Jobs",
    "tenants": "Who",
    "gpus": "GPUs",
    "what-if": "What if",
    "advice": "Advice",
    "policies": "Policies",
    "checks": "Checks",
    "reports": "Reports",
}
# The tab of a page that has none of its own.
UNDER = dict.fromkeys(("tenant", "user", "partition", "users", "partitions"), "tenants")
UNDER |= {"job": "jobs", "compare": "reports"}
_ELSEWHERE = {
    "gpus": ("idle", "quotas", "measured_use"),
    "what-if": ("sweeps",),
    "advice": ("advice",),
    "policies": ("policies", "distributions", "counterfactuals", "measures"),
    "checks": ("objectives", "trust", "checks", "philly"),
    "reports": ("changes",),
}
_PAGES = {name: page for page, names in _ELSEWHERE.items() for name in names}
# Each page of a slice, with its column. `?name=` says whose.
SLICES = {"tenant": "tenant", "user": "user", "partition": "pool"}
CARRIED = ("trace", "policy", "from", "until")


def page_of(section: str) -> str:
    return _PAGES.get(section, "causes")


@dataclass(frozen=True)
class Links:
    page: str
    query: Sequence[tuple[str, str]]
    traces: Sequence[str]
    is_owner: bool
    dagster: str  # its first page
    assets: str  # changes with the scripts, so that a browser may keep them
    is_behind: bool  # the trace has changed since the page's figures

    tabs = TABS

    @property
    def tab(self) -> str:
        return UNDER.get(self.page, self.page)

    def get(self, key: str, default: str = "") -> str:
        return dict(self.query).get(key, default)

    def carried(self, *but: str) -> dict[str, str]:
        """The choices that follow a reader from page to page."""
        return {key: self.get(key) for key in CARRIED if self.get(key) and key not in but}

    def to(self, page: str, **query: object) -> str:
        return _address(page, self.carried() | query)

    def here(self, **changes: object) -> str:
        return _address(self.page, dict(self.query) | changes)

    def section(self, name: str) -> str:
        return f"{self.to(page_of(name))}#{name}"

    def of(self, column: str, name: str) -> str | None:
        """The page of a job, a tenant, a user or a pool."""
        if column == "job_id":
            return self.to("job", id=name)
        return next((self.to(page, name=name) for page, own in SLICES.items() if own == column), None)

    @property
    def json(self) -> str:
        return f"api/{self.page}?{urlencode(self.query)}".removesuffix("?")


def _address(page: str, query: Mapping[str, object]) -> str:
    return (
        f"{page}?{urlencode({key: value for key, value in query.items() if value is not None})}".removesuffix(
            "?"
        )
    )
