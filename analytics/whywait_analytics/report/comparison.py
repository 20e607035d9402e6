"""Several traces, or several periods of one, side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from whywait_analytics import findings
from whywait_analytics.aftermath import Aftermath
from whywait_analytics.links import Links
from whywait_analytics.periods import Period
from whywait_analytics.queries import Row, Table
from whywait_analytics.report.page import Page
from whywait_analytics.resources import sql_literal
from whywait_analytics.summary.record import FORMAT
from whywait_analytics.templating import templates
from whywait_analytics.words import (
    causes_for,
    change,
    clip,
    count,
    day,
    duration,
    listing,
    moment,
    number,
    percent,
)

MOST_TENANTS = 12
WAITS = ("Mean wait", "Median wait", "90th percentile")
SHARES = ("Share of jobs that waited", "GPU-hours allocated", "Unallocated while jobs waited")


@dataclass(frozen=True)
class Side:
    name: str  # a trace's, then the period in words; only the period, if every side is of one trace
    period: Period

    @property
    def trace(self) -> str:
        return self.period.facts.trace["trace"]

    @property
    def where(self) -> str:
        return f"in {clip(self.name, 60)}" if self.name.startswith(self.trace) else clip(self.name, 60)

    @property
    def basis(self) -> str:
        """In words, such as `synthetic, replayed under fifo`."""
        facts = self.period.facts
        replayed = f"replayed under {clip(facts.label(str(facts.policy)))}"
        basis = {"recorded": "recorded", "inferred": "recorded, placements inferred", "replayed": replayed}[
            facts.basis
        ]
        return f"synthetic, {basis}" if facts.trace["origin"] == "synthetic" else basis


@dataclass(frozen=True)
class Comparison:
    sides: Sequence[Side]
    request: Row = field(default_factory=dict)  # what was asked for; the page carries it, to be made again
    aftermath: Aftermath | None = None  # if there are two sides, and the site changed between them

    @property
    def recorded_s(self) -> list[float] | None:
        is_recorded = all(side.period.facts.basis != "replayed" for side in self.sides)
        return [side.period.waits["mean_wait_s"] for side in self.sides] if is_recorded else None

    @property
    def did_it_work(self) -> list[str]:
        return list(self.aftermath.sentences(self.recorded_s)) if self.aftermath else []

    @property
    def covers(self) -> list[tuple[str, str]]:
        """Each trace, with the data that it held."""
        return list({side.trace: findings.extent(side.period.facts) for side in self.sides}.items())

    @property
    def title(self) -> str:
        names = listing([clip(side.name, 60) for side in self.sides], 3)
        traces = {side.trace for side in self.sides}
        return f"{clip(traces.pop(), 60)}: {names}" if len(traces) == 1 else names

    def table(self, name: str) -> Table:
        """One of `sql/periods` for every side."""
        tables = [(side, side.period.table(name)) for side in self.sides]
        rows = [
            {"side": side.name, "basis": side.basis} | row for side, table in tables for row in table.rows
        ]
        sql = "UNION ALL\n".join(
            f"SELECT {sql_literal(side.name)} AS side, {sql_literal(side.basis)} AS basis, "
            f"* FROM (\n{table.sql})\n"
            for side, table in tables
        )
        return Table(name, rows, sql)

    @property
    def sizes(self) -> Table:
        """With the sides of each size together."""
        table = self.table("sizes")
        fewest = {row["job_size"]: row["fewest_gpus"] for row in table.rows}
        return Table(table.name, sorted(table.rows, key=lambda row: fewest[row["job_size"]]), table.sql)

    @property
    def shared_tenants(self) -> list[str]:
        """Of those on more than one side, the ones that waited most."""
        rows = self.table("tenants").rows
        sides = Counter(row["tenant"] for row in rows)
        longest = sorted(rows, key=lambda row: -row["wait_job_h"])
        return list(dict.fromkeys(row["tenant"] for row in longest if sides[row["tenant"]] > 1))[
            :MOST_TENANTS
        ]

    @property
    def answer(self) -> str:
        ranked = sorted(self.sides, key=lambda side: -side.period.waits["mean_wait_s"])
        if not ranked[0].period.main_cause:
            return "No job had to wait on any side."
        if len(ranked) > 2:
            waits = f"ranged from {_wait_in(ranked[-1])} to {_wait_in(ranked[0])}"
        else:
            waits = f"was {_wait_in(self.sides[0])}, against {_wait_in(self.sides[1])}"
        names: dict[str, list[str]] = {}
        for side in self.sides:
            if cause := side.period.main_cause:
                names.setdefault(self.causes[cause]["label"], []).append(side.where)
        causes = [
            f"{cause} {'throughout' if len(where) == len(self.sides) else listing(where, 2)}"
            for cause, where in names.items()
        ]
        return f"The mean wait {waits}. The largest cause was {'; '.join(causes)}."

    def figures(self) -> dict[str, list[str]]:
        """The headline figures in words, each with a cell for every side."""
        columns = [_figures(side) for side in self.sides]
        return {name: [column[name] for column in columns] for name in columns[0]}

    def differences(self) -> dict[str, list[str]]:
        """For those figures that are amounts: each later side against the first."""
        first, *others = (_amounts(side) for side in self.sides)
        return {
            name: ["", *(_difference(name, first[name], other[name]) for other in others)] for name in first
        }

    def cautions(self) -> Iterator[str]:
        if len({side.basis for side in self.sides}) > 1:
            alike = len({side.period.facts.policy for side in self.sides}) == 1
            yield (
                "The sides do not share one basis, so part of a difference may come from how they were "
                "obtained."
                + ("" if alike else " `whywait compare -p fifo` compares replays under one policy.")
            )
        for side in self.sides:
            if cut_short := side.period.waits["cut_short_jobs"]:
                yield (
                    f"{side.where[0].upper()}{side.where[1:]}, "
                    f"the wait of {count(cut_short, 'job')} was cut short, "
                    "and counts as far as it went."
                )
        if len({side.trace for side in self.sides}) < len(self.sides):
            yield (
                "A job belongs to the period in which it was submitted, with its whole wait. "
                "A period inherits the queue that the time before it left."
            )
        if any(side.period.facts.basis == "replayed" for side in self.sides):
            yield (
                "A replay starts with an empty cluster, so its earliest jobs wait less than they would have."
            )
        if not self.aftermath:
            yield "The differences have no range, and may come from the jobs as much as from the cluster."

    @property
    def causes(self) -> dict[str, dict[str, str]]:
        return causes_for(*(side.period.facts.trace["format"] for side in self.sides))

    def page(self, links: Links | None = None) -> Page:
        return Page(
            "comparison.html",
            subtitle="; ".join(dict.fromkeys(f"{clip(side.trace, 30)}: {side.basis}" for side in self.sides)),
            links=links,
            comparison=self,
        )

    def markdown(self) -> str:
        return templates().get_template("comparison.md").render(comparison=self)

    def record(self) -> Row:
        sides = [
            {
                "side": side.name,
                "trace": side.trace,
                "origin": side.period.facts.trace["origin"],
            }
            | side.period.record()
            | {"gpu_hours": side.period.gpus}
            for side in self.sides
        ]
        return {
            "format": FORMAT,
            "answer": self.answer,
            "sides": sides,
            "cautions": list(self.cautions()),
            "change": self.aftermath and self.aftermath.record(self.recorded_s),
        }


def _figures(side: Side) -> dict[str, str]:
    period, calendar = side.period, side.period.facts.trace["calendar"]
    waits, gpus = period.waits, period.gpus
    whole_days = period.days >= 2
    first, last = (
        (day if whole_days else moment)(at_s, calendar) for at_s in (period.from_s, period.until_s - 1)
    )
    return {
        "Basis": side.basis,
        "Mean wait": duration(waits["mean_wait_s"]),
        "Main cause": f"{period.facts.causes[period.main_cause]['label']}, {percent(period.main_share)}"
        if period.main_cause
        else "none",
        "Median wait": duration(waits["p50_wait_s"]),
        "90th percentile": duration(waits["p90_wait_s"]),
        "Share of jobs that waited": percent(waits["waited_jobs"] / waits["jobs"]),
        "GPU-hours allocated": percent(gpus["allocated_gpu_h"] / gpus["cluster_gpu_h"] if gpus else None),
        "Unallocated while jobs waited": percent(
            gpus["wanted_gpu_h"] / gpus["cluster_gpu_h"] if gpus else None
        ),
        "Jobs a day": number(waits["jobs"] / period.days),
        "GPUs a job": number(waits["mean_gpus"]),
        "GPUs in the cluster": number(gpus["gpus"] if gpus else None),
        "Covers": f"{count(waits['jobs'], period.facts.noun)}, {first} to {last}",
    }


def _amounts(side: Side) -> dict[str, float | None]:
    waits, gpus = side.period.waits, side.period.gpus
    return {
        "Mean wait": waits["mean_wait_s"],
        "Median wait": waits["p50_wait_s"],
        "90th percentile": waits["p90_wait_s"],
        "Share of jobs that waited": waits["waited_jobs"] / waits["jobs"],
        "GPU-hours allocated": gpus["allocated_gpu_h"] / gpus["cluster_gpu_h"] if gpus else None,
        "Unallocated while jobs waited": gpus["wanted_gpu_h"] / gpus["cluster_gpu_h"] if gpus else None,
        "Jobs a day": waits["jobs"] / side.period.days,
        "GPUs a job": waits["mean_gpus"],
        "GPUs in the cluster": gpus["gpus"] if gpus else None,
    }


def _difference(name: str, before: float | None, after: float | None) -> str:
    if before is None or after is None:
        return ""
    if name in WAITS:
        return change(after - before)
    if name in SHARES:  # between the percentages as they are shown
        points = round(100 * after) - round(100 * before)
        return (
            f"{count(abs(points), 'point')} {'higher' if points > 0 else 'lower'}" if points else "no change"
        )
    if number(after) == number(before):
        return "no change"
    return f"{number(abs(after - before))} {'more' if after > before else 'fewer'}"


def _wait_in(side: Side) -> str:
    return f"{duration(side.period.waits['mean_wait_s'])} {side.where}"
