"""One request for a page: what its address asks for, and the page with its data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from whywait._dagster.serving import START_PAGE
from whywait._errors import WhywaitError
from whywait._files.limits import LATEST_S
from whywait._model.window import read_moment
from whywait._services.report.shelf import Version
from whywait._web.access import DAGSTER
from whywait._web.files import assets_stamp
from whywait._web.site import Site
from whywait_analytics.app.lists import Listing
from whywait_analytics.facts import Facts
from whywait_analytics.links import Links
from whywait_analytics.queries import Row
from whywait_analytics.report import Page
from whywait_analytics.slices import Scope, within
from whywait_analytics.summary.record import FORMAT

LONGEST_VALUE = 20_000  # a manifest


class Shown(NamedTuple):
    html: str
    data: Row

    @classmethod
    def of(cls, page: Page, **data: Any) -> "Shown":
        """The data are the rows behind each of its charts and tables, and whatever else it states."""
        tables: Row = {}
        for _, table, _ in page.figures:
            name, repeat = table.name, 1
            while tables.setdefault(name, table.rows) != table.rows:
                name = f"{table.name}_{(repeat := repeat + 1)}"
        return cls(page.html, {"format": FORMAT, **data, "tables": tables})


@dataclass
class Visit:
    site: Site
    page: str
    query: Sequence[tuple[str, str]]  # without empty values, which a form sends for what was left blank
    is_owner: bool

    def get(self, key: str) -> str | None:
        value = dict(self.query).get(key)
        if value and ("\0" in value or len(value) > LONGEST_VALUE):
            raise WhywaitError(f"`{key}` is too long, or is not text.")
        return value

    def need(self, key: str) -> str:
        if (value := self.get(key)) is None:
            raise WhywaitError(f"This address lacks `{key}=`.")
        return value

    def all(self, key: str) -> list[str]:
        return [value for name, value in self.query if name == key]

    def count(self, key: str) -> int:
        text = self.get(key) or "0"
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise WhywaitError(f"`{key}` should be a whole number, and not negative.")
        return int(text)

    @cached_property
    def traces(self) -> list[str]:
        return self.site.traces()

    @property
    def trace(self) -> str:
        """It may be left out if there is only one."""
        name = self.get("trace") or (self.traces[0] if len(self.traces) == 1 else self.need("trace"))
        if name not in self.traces:
            raise LookupError(f"There is no trace named {name!r} with anything to show.")
        return name

    @cached_property
    def version(self) -> Version:
        return self.site.shelf.version(self.trace)

    @property
    def is_behind(self) -> bool:
        return "version" in vars(self) and self.version.is_behind

    @property
    def links(self) -> Links:
        # Links name the trace, so that they still lead there when there are more.
        only = [("trace", name) for name in self.traces if len(self.traces) == 1 and not self.all("trace")]
        dagster = DAGSTER.lstrip("/") + START_PAGE
        return Links(
            self.page,
            [*only, *self.query],
            self.traces,
            self.is_owner,
            dagster,
            assets_stamp(),
            self.is_behind,
        )

    @contextmanager
    def facts(self, **whose: str | None) -> Iterator[Facts]:
        """Of the jobs that were submitted in the address's period."""
        with self.version.facts(self.get("policy")) as facts:
            since, until = (
                read_moment(f"`{key}`", text, self.trace, facts.trace["calendar"])
                if (text := self.get(key))
                else None
                for key in ("from", "until")
            )
            if max(abs(since or 0), abs(until or 0)) > LATEST_S:
                raise WhywaitError("That period lies beyond any trace. Choose another.")
            if since is not None and until is not None and since >= until:
                raise WhywaitError("The period ends before it begins. Choose a later end.")
            yield within(
                facts, Scope(whose.get("tenant"), whose.get("user"), whose.get("pool"), since, until)
            )

    def listing(self, columns: Sequence[str], sort: str) -> Listing:
        return Listing(columns, (self.get("q") or "").strip(), self.get("sort") or sort, self.count("start"))

    def show(self, template: str, data: Row, **context: Any) -> Shown:
        """A page that queries nothing."""
        return Shown.of(Page(f"app/{template}.html", "", links=self.links, **context), **data)
