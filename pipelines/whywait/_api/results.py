"""Replaying a trace, and looking at what came of it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import polars as pl

from whywait._api.catalog import catalog
from whywait._api.policies import PolicyLike, load_policy
from whywait._engine import compute_run
from whywait._engine.plugging import FunctionError
from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._policies import DEFAULT_POLICIES, Policy
from whywait_analytics.explain import explain_job
from whywait_analytics.facts import Facts
from whywait_analytics.resources import read_toml
from whywait_analytics.summary import summary_of

if TYPE_CHECKING:
    import altair

IN_STORED_ORDER = ("jobs", "nodes", "outcomes", "allocations", "timeline")


class Results:
    """A trace and its schedules, held in memory. Printing it gives the short summary."""

    def __init__(self, con: duckdb.DuckDBPyConnection, trace: str) -> None:
        self._con, self._facts = con, Facts(con, trace)

    def table(self, view: str, policy: str | None = None) -> pl.DataFrame:
        """A whole view, such as `by_policy`, `measures` or `outcomes`; or one policy's part of it."""
        views = read_toml("sql/comments.toml")["views"]
        if view not in views:
            raise WhywaitError(f"There is no view named {view!r}. There are: {', '.join(views)}.")
        rows = self._con.table(view)
        if policy is not None:
            if "policy" not in rows.columns:
                raise WhywaitError(f"The view {view} is the same under every policy. Leave the policy out.")
            rows = rows.filter(
                duckdb.ColumnExpression("policy") == duckdb.ConstantExpression(self._known(policy))
            )
        # Threads finish a summary's rows in any order.
        return rows.pl() if view in IN_STORED_ORDER else rows.order("ALL").pl()

    def sql(self, query: str) -> pl.DataFrame:
        """Query the views."""
        try:
            rows = self._con.sql(query)
            return pl.DataFrame() if rows is None else rows.pl()
        except duckdb.Error as error:
            raise WhywaitError(str(error)) from None

    def chart(self, name: str = "policies", policy: str | None = None) -> "altair.TopLevelMixin":
        """One of the report's charts. Those of one schedule show history, or `fifo`, unless told which."""
        import altair

        from whywait_analytics.gallery import chart

        with _as_ours():
            spec = chart(self._facts, name, self._known(policy))
        kind = altair.LayerChart if "layer" in spec else altair.Chart
        return kind.from_dict(spec, validate=False)

    def explain(self, job_id: str | int, policy: str | None = None) -> str:
        """Why one job waited, in words."""
        with _as_ours():
            return explain_job(self._con, self._facts.trace["trace"], str(job_id), self._known(policy))

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the report: one HTML file that needs no network."""
        from whywait_analytics.report import report_of

        Path(path).expanduser().write_text(report_of(self._facts), encoding="utf-8")

    def __repr__(self) -> str:
        return summary_of(self._facts)

    def _known(self, policy: str | None) -> str | None:
        if policy is not None and policy not in self._facts.runs:
            raise WhywaitError(
                f"There is no policy {policy!r} here. There are: {', '.join(self._facts.runs)}."
            )
        return policy


def replay(
    trace: Trace, policies: PolicyLike | Iterable[PolicyLike] = DEFAULT_POLICIES, *, seed: int = 0
) -> Results:
    """Replay a trace under each policy, and find the causes of every wait.

    The policy `recorded` is the trace's own history. The first call after installing compiles the kernel.
    """
    require_trace(trace)
    with raising_theirs():
        runs = [compute_run(trace, policy, seed) for policy in distinct_policies(policies)]
    return Results(catalog([trace], runs, seed), trace.name)


def require_trace(trace: object) -> None:
    if not isinstance(trace, Trace):
        raise WhywaitError(f"Give a trace from load_trace or make_trace, not a {type(trace).__name__}.")


def distinct_policies(policies: PolicyLike | Iterable[PolicyLike]) -> list[Policy]:
    chosen: dict[str, Policy] = {}
    for policy in map(
        load_policy, [policies] if isinstance(policies, str | os.PathLike | Policy) else policies
    ):
        if chosen.setdefault(policy.name, policy) != policy:
            raise WhywaitError(f"Two different policies are named {policy.name!r}. Give one a `name`.")
    return list(chosen.values())


@contextmanager
def raising_theirs() -> Iterator[None]:
    """What a user's function raised reaches them as it was, with its own traceback."""
    try:
        yield
    except FunctionError as error:
        error.original.add_note(f"{error.culprit} raised this during a replay.")
        raise error.original from None


@contextmanager
def _as_ours() -> Iterator[None]:
    try:
        yield
    except LookupError as error:
        raise WhywaitError(str(error)) from None
