"""whywait.toml: what a refresh does and when, what collects, and where the web app is."""

import os
import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode, urlsplit
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from whywait._errors import WhywaitError
from whywait._policies import Policy
from whywait._services.policies import resolve_policies
from whywait._services.refresh.inbox import CLUSTER_NAME, is_cluster_name
from whywait._store.layout import Workspace
from whywait._store.user_toml import Table, read_toml, validated

PERIODS = {"daily": "0 6 * * *", "weekly": "0 6 * * 1", "monthly": "0 6 1 * *"}

Text = Annotated[str, Field(min_length=1)]


class Schedule(Table):
    period: str = "weekly"
    timezone: str = "UTC"

    @property
    def cron(self) -> str:
        return PERIODS.get(self.period, self.period)

    @field_validator("period")
    @classmethod
    def _is_a_period(cls, period: str) -> str:
        import dagster as dg

        try:
            dg.ScheduleDefinition(name="any", job_name="any", cron_schedule=PERIODS.get(period, period))
        except dg.DagsterInvalidDefinitionError:
            raise ValueError(
                f'it should be {", ".join(PERIODS)}, or cron text such as "30 7 * * 5"'
            ) from None
        return period

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, zone: str) -> str:
        if zone not in available_timezones():
            raise ValueError('it should name a zone, such as "Europe/Paris"')
        return zone


class RefreshSettings(Table):
    traces: list[Text] = Field([])  # none: every stored trace
    policies: list[Text] = Field([])  # none: those that each trace has runs of
    advise: bool = False
    metrics: Text | None = None


class Inbox(Table):
    cluster: Text | None = None
    settle_s: float = Field(default=30, ge=0, le=86_400)


class Prometheus(Table):
    url: Text
    match: str = ""


class Collector(Table):
    scheduler: Text
    cluster: Text | None = None  # none: as under [inbox], or else the scheduler's name
    every_s: float = Field(default=600, ge=30, le=86_400)
    days: int = Field(default=30, ge=1, le=9999)

    @field_validator("cluster")
    @classmethod
    def _is_a_folder(cls, name: str) -> str:
        if not is_cluster_name(name):
            raise ValueError(f"it should be {CLUSTER_NAME}")
        return name


class Ui(Table):
    url: str | None = None  # behind a proxy

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        if not (found := re.fullmatch(r"(?ai)(https?://[\w.-]+(?::\d+)?)((?:/[\w~-][\w.~-]*)*)/?", url)):
            raise ValueError('it should be an address such as "https://hpc.example.org/whywait"')
        # As a browser writes it in Origin.
        return re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", found[1].lower()) + found[2]

    @property
    def path(self) -> str:
        return urlsplit(self.url or "").path


class Settings(Table):
    schedule: Schedule = Schedule()
    refresh: RefreshSettings = RefreshSettings()
    inbox: Inbox = Inbox()
    prometheus: dict[str, Prometheus] = Field({})  # by trace
    collector: Collector | None = None
    ui: Ui = Ui()


def read_settings(workspace: Workspace) -> Settings:
    path = workspace.settings
    stated = read_toml(path, str(path)) if os.path.lexists(path) else {}
    return validated(Settings, stated, str(path), _no_such_key)


def page_address(workspace: Workspace, page: str, **query: str) -> str:
    """Of a page of the web app. Without a `url` it names no host, and so suits any port."""
    url = None
    with suppress(WhywaitError):  # Then `whywait ui` does without it too.
        url = read_settings(workspace).ui.url
    return f"{url or ''}/{page}?{urlencode(query)}"


def chosen_policies(workspace: Workspace, settings: Settings) -> list[Policy]:
    """A path counts from the workspace, wherever cron starts the command."""
    root = workspace.root
    specs = [str(root / spec) if (root / spec).is_file() else spec for spec in settings.refresh.policies]
    try:
        return list(resolve_policies(workspace, specs, ()).values())
    except WhywaitError as error:
        raise WhywaitError(f"{workspace.settings}: refresh.policies: {error}") from None


def _no_such_key(key: str) -> str:
    tables = Settings().model_dump(exclude={"prometheus"})
    tables |= {"collector": Collector.model_fields, "prometheus.TRACE": Prometheus.model_fields}
    known = "; ".join(f"[{name}] has {', '.join(keys)}" for name, keys in tables.items())
    return f"there is no key {key}. {known}"
