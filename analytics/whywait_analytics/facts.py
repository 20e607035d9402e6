"""The figures about one trace that pages and summaries draw on, each queried once and only if asked for."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from whywait_analytics.queries import Row, Table, query


@dataclass(frozen=True)
class Change:
    """Two rows of `by_policy`: a replay, and another with a shorter mean wait."""

    baseline: Row
    best: Row

    @property
    def saving(self) -> float:
        return 1 - self.best["mean_wait_s"] / self.baseline["mean_wait_s"]


class Facts:
    def __init__(self, con: DuckDBPyConnection, trace: str) -> None:
        found = query(con, "report/trace", trace=trace).rows
        if not found:
            raise LookupError(f"There is no trace named {trace!r}. `whywait traces` lists them.")
        self.con = con
        self.trace = found[0]
        self.runs = {run["policy"]: run for run in query(con, "report/runs", trace=trace).rows}
        # The schedule that the headline is about; None for a trace that was only ingested.
        self.policy: str | None = next(iter(self.runs), None)
        self.replays = [name for name, run in self.runs.items() if run["basis"] == "replayed"]
        self.has_history = len(self.replays) < len(self.runs)
        self._tables: dict[tuple[object, ...], Table] = {}

    def table(self, name: str, **parameters: object) -> Table:
        """The rows of `sql/report/NAME.sql`, for the headline's schedule unless told otherwise."""
        given = {"policy": self.policy, "gpu_jobs_only": self.trace["gpu_jobs"] > 0} | parameters
        key = (name, *given.items())
        if key not in self._tables:
            self._tables[key] = query(self.con, f"report/{name}", **self.trace | given)
        return self._tables[key]

    def label(self, policy: str) -> str:
        """A policy's name, with the warning that must follow it everywhere."""
        return f"{policy} (oracle)" if self.runs[policy]["oracle"] else policy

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
    def fidelity(self) -> list[Row]:
        """Replays beside history, the closest first."""
        return self.table("fidelity").rows if self.has_history and self.replays else []

    @property
    def baseline(self) -> str | None:
        """The replay that others are measured against.

        Against history itself, a replay's own error would pass for a gain.
        """
        close = [row["policy"] for row in self.fidelity if row["is_close"]]
        return min([*close, *self.replays], key=lambda name: self.runs[name]["oracle"], default=None)

    @property
    def advice(self) -> Row | None:
        return next(iter(self.table("advice").rows), None)

    @property
    def counterfactuals(self) -> Table:
        """Of the headline's schedule. History cannot be run again, so the baseline stands in for it."""
        return self.table("counterfactuals", policy=self.baseline if self.has_history else self.policy)

    @property
    def comparisons(self) -> Table:
        return self.table("comparisons", baseline=self.baseline)

    def range_of(self, policy: str) -> Row | None:
        """How a replay's mean wait differs from the baseline's, over the draws."""
        return next(iter(self.comparisons.where(policy=policy, figure="mean_wait")), None)

    def tenant_changes(self, change: Change) -> Table:
        return self.table("tenant_changes", baseline=change.baseline["policy"], best=change.best["policy"])

    def tenants_worse_off(self, change: Change) -> int:
        return next((row["tenants_worse_off"] for row in self.tenant_changes(change).rows), 0)

    def change(self, oracle: bool = False, clear: bool = True) -> Change | None:
        """The replay with the shortest mean wait that beats the baseline and finishes as many jobs.

        If `clear`, one that has a range must beat it in every draw.
        """
        if len(self.replays) < 2:
            return None
        policies = self.table("policies")
        for baseline in policies.where(policy=self.baseline):
            for row in policies.where(basis="replayed", oracle=oracle):
                ranged = self.range_of(row["policy"])
                if (
                    row["compared_jobs"]
                    and not (clear and ranged and ranged["verdict"] != "better")
                    and row["mean_wait_s"] < baseline["mean_wait_s"]
                    and row["unfinished_jobs"] <= baseline["unfinished_jobs"]
                ):
                    return Change(baseline, row)
        return None
