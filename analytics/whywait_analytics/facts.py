"""The figures about one trace that pages and summaries draw on, each queried once and only if asked for."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

from duckdb import DuckDBPyConnection

from whywait_analytics.baseline import Candidate, Fit, choose_baseline
from whywait_analytics.queries import Row, Table, query, run_sql, written_out
from whywait_analytics.resources import read_text
from whywait_analytics.timegrid import TimeGrid
from whywait_analytics.words import causes_for, clip

MOST_TENANTS = 1000  # that a page may hold figures for
MARKS = {"oracle": "oracle", "ignores_quotas": "ignores quotas", "failed": "failed"}


@dataclass(frozen=True)
class Change:
    """Two rows of `by_policy`: a replay, and another with a shorter mean wait."""

    baseline: Row
    best: Row

    @property
    def saving(self) -> float:
        return 1 - self.best["mean_wait_s"] / self.baseline["mean_wait_s"]


class Facts:
    def __init__(self, con: DuckDBPyConnection, trace: str, policy: str | None = None) -> None:
        found = query(con, "report/trace", trace=trace).rows
        if not found:
            raise LookupError(f"There is no trace named {trace!r}. `whywait traces` lists them.")
        self.con = con
        self.trace = found[0]
        self.causes = causes_for(self.trace["format"])
        self.runs = {run["policy"]: run for run in query(con, "report/runs", trace=trace).rows}
        # The schedule that the headline is about; None for a trace that was only ingested.
        self.policy: str | None = policy or next(iter(self.runs), None)
        self.replays = [name for name, run in self.runs.items() if run["basis"] == "replayed"]
        self.has_history = len(self.replays) < len(self.runs)
        self.compared = [name for name in self.replays if not self.runs[name]["failed"]]
        self._tables: dict[tuple[object, ...], Table] = {}

    @property
    def whole(self) -> "Facts":
        """Those of all the trace's jobs. See `Slice`."""
        return self

    def forked(self, con: DuckDBPyConnection, policy: str | None = None) -> "Facts":
        """For another thread. It has the tables that these have, and keeps those that it adds to itself."""
        own = copy(self)
        own.con, own.policy, own._tables = con, policy or self.policy, dict(self._tables)
        return own

    def table(self, name: str, folder: str = "report", /, **parameters: object) -> Table:
        """The rows of `sql/FOLDER/NAME.sql`, for the headline's schedule unless told otherwise."""
        key = (name, written_out(f"{folder}/{name}", **self._given(parameters)))  # so any policy may share it
        if key not in self._tables:
            self._tables[key] = query(self.con, f"{folder}/{name}", **self._given(parameters))
        return self._tables[key]

    def sql(self, name: str, **parameters: object) -> str:
        """What `table` would run."""
        return written_out(f"report/{name}", **self._given(parameters))

    def prepared(self, path: str, **parameters: object) -> tuple[str, Row]:
        """The text of `sql/PATH.sql`, and its parameters."""
        return read_text(f"sql/{path}.sql"), self._given(parameters)

    def query(self, path: str, **parameters: object) -> Table:
        """For rows that are not worth keeping."""
        return run_sql(self.con, path.rpartition("/")[2], *self.prepared(path, **parameters))

    def _given(self, parameters: Row) -> Row:
        return self.trace | {"policy": self.policy, "gpu_jobs_only": self.trace["gpu_jobs"] > 0} | parameters

    def label(self, policy: str) -> str:
        """A policy's name, with the warnings that must follow it everywhere."""
        marks = [word for flag, word in MARKS.items() if self.runs[policy][flag]]
        return f"{policy} ({', '.join(marks)})" if marks else policy

    @property
    def basis(self) -> str:
        return self.runs[str(self.policy)]["basis"]

    @property
    def schedule(self) -> str:
        """The headline's schedule, as the title of a figure names it."""
        if self.basis != "replayed":
            return "history"
        return f"replay under {clip(self.label(str(self.policy)))}"

    @property
    def noun(self) -> str:
        return "GPU job" if self.trace["gpu_jobs"] else "job"

    @property
    def waits(self) -> Row:
        return self.table("waits").rows[0]

    @property
    def main_cause(self) -> Row | None:
        return self.table("causes").rows[0] if self.waits["waited_jobs"] else None

    @property
    def gpu_hours(self) -> Row | None:
        rows = self.table("gpu_hours").where(policy=self.policy)
        return rows[0] if rows and rows[0]["cluster_gpu_h"] else None

    @property
    def longest_waits(self) -> Table:
        return self.table("longest_waits", most=10)

    def submissions(self, most: int = 120) -> TimeGrid:
        """Over the time during which jobs arrived."""
        return TimeGrid.rounded(self.trace["first_submit_s"], self.trace["last_submit_s"], most)

    def span(self, most: int) -> TimeGrid:
        """Over the schedule. Round steps would take every snapshot at the same times of day."""
        rows = self.table("allocation").rows or [{"from_s": 0, "until_s": 1}]  # a schedule of no length
        return TimeGrid.exact(rows[0]["from_s"], rows[-1]["until_s"], most)

    @property
    def arrivals(self) -> Table:
        return self.table("arrivals", **self.submissions()._asdict())

    @property
    def nodes(self) -> Table:
        return self.table("nodes", **self.span(120)._asdict())

    @property
    def quota_grid(self) -> TimeGrid:
        return self.span(120 if self.trace["tenants"] <= 100 else 40)

    def quotas(self, most: int = MOST_TENANTS) -> Table:
        """The first tenants' allocation against quota. The query is costly, so it runs once, for all."""
        grid = self.quota_grid
        rows = self.table("quotas", most=MOST_TENANTS, **grid._asdict()).rows
        return Table("quotas", rows[: most * grid.steps], self.sql("quotas", most=most, **grid._asdict()))

    @property
    def objectives(self) -> list[Row]:
        return self.table("objectives").rows

    @property
    def utilisation(self) -> Row | None:
        """Measured use, which few traces have."""
        return next((row for row in self.table("measured_use").rows if row["measured_gpu_h"]), None)

    @property
    def fidelity(self) -> list[Row]:
        """Replays beside history, the closest first."""
        return self.table("fidelity").rows if self.has_history and self.replays else []

    @cached_property
    def baseline(self) -> str | None:
        fits = {row["policy"]: Fit(*map(row.__getitem__, Fit._fields)) for row in self.fidelity}
        runs = (self.runs[name] for name in self.compared)
        chosen = choose_baseline(
            [Candidate(run["policy"], run["is_site"], run["oracle"], fits.get(run["policy"])) for run in runs]
        )
        return chosen.name if chosen else None

    @property
    def advice(self) -> Row | None:
        return next(iter(self.table("advice").rows), None)

    @property
    def current_advice(self) -> Row | None:
        return self.advice if self.advice and not self.advice["outdated"] else None

    @property
    def baseline_fidelity(self) -> Row | None:
        return next((row for row in self.fidelity if row["policy"] == self.baseline), None)

    @property
    def counterfactuals(self) -> Table:
        """Of the headline's schedule. History cannot be run again, so the baseline stands in for it."""
        return self.table("counterfactuals", policy=self.baseline if self.has_history else self.policy)

    @property
    def policies(self) -> Table:
        """The rows of `by_policy` that can be compared."""
        table = self.table("policies")
        return Table(table.name, table.where(failed=False), table.sql)

    @property
    def comparisons(self) -> Table:
        return self.table("comparisons", baseline=self.baseline)

    def range_of(self, policy: str) -> Row | None:
        """How a replay's mean wait differs from the baseline's, over the draws."""
        return next(iter(self.comparisons.where(policy=policy, figure="mean_wait")), None)

    def effects(self, change: Change) -> Table:
        return self.table("effects", baseline=change.baseline["policy"], best=change.best["policy"])

    def change(self, oracle: bool = False, clear: bool = True) -> Change | None:
        """The replay with the shortest mean wait that beats the baseline, like for like.

        It finishes as many jobs, under the same model of run times, and does not pay for a shorter wait with
        a longer run. If `clear`, one that has a range must beat the baseline in every draw.
        """
        if len(self.compared) < 2:
            return None
        for baseline in self.policies.where(policy=self.baseline):
            for row in self.policies.where(basis="replayed", oracle=oracle):
                ranged = self.range_of(row["policy"])
                if (
                    row["compared_jobs"]
                    and self.shares_model(row["policy"])
                    and not (clear and ranged and ranged["verdict"] != "better")
                    and row["mean_wait_s"] < baseline["mean_wait_s"]
                    and row["mean_completion_s"] < baseline["mean_completion_s"]
                    and row["unfinished_jobs"] <= baseline["unfinished_jobs"]
                ):
                    return Change(baseline, row)
        return None

    def shares_model(self, policy: str) -> bool:
        """Whether its jobs run as long as the baseline's would in the same place."""
        return self.runs[policy]["speed_model"] == self.runs[self.baseline or policy]["speed_model"]
