"""Replaying a trace, and looking at what came of it."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import polars as pl

from whywait._api.policies import PolicyLike, load_policy
from whywait._engine.user_functions import FunctionError
from whywait._errors import WhywaitError
from whywait._model.trace import Trace
from whywait._policies import Policy
from whywait._policies.presets import DEFAULT_POLICIES
from whywait._pseudonyms.policies import axes_for, policy_for
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.policies import by_name
from whywait._store.atomic import write_whole
from whywait._store.memory import catalog, list_study, store
from whywait._store.own_files import is_page
from whywait._studies.advice.goal import Goal
from whywait._studies.grid import MOST_POINTS
from whywait._studies.runs import Runs
from whywait._systems.site import site_policy
from whywait_analytics.explain import explain_job
from whywait_analytics.facts import Facts
from whywait_analytics.resources import read_toml
from whywait_analytics.summary import summary_of

if TYPE_CHECKING:
    import altair

IN_STORED_ORDER = ("jobs", "nodes", "outcomes", "allocations", "timeline")


class Results:
    """A trace and its schedules, held in memory. Printing it gives the short summary."""

    def __init__(
        self, con: duckdb.DuckDBPyConnection, trace: Trace, policies: list[Policy], seed: int = 0
    ) -> None:
        self._con, self._trace, self._facts = con, trace, Facts(con, trace.name)
        self._replayed = [policy for policy in policies if not policy.recorded]
        self._names, self._seed = pseudonyms_in(trace), seed
        self._last_sweep: str | None = None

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

    def chart(
        self, name: str = "policies", policy: str | None = None, *, figure: str = "wait"
    ) -> "altair.TopLevelMixin":
        """One of the report's charts. Those of one schedule show history, or `fifo`, unless told which.

        After a sweep there are also `tradeoff`, and a curve named after each of its numeric axes. A curve's
        `figure` is `wait`, `completion` or `slowdown`.
        """
        import altair

        from whywait_analytics.gallery import chart

        with _unknown_names_refused():
            (name,) = axes_for(self._names, {name: []}, self._trace.nodes)
            spec = chart(self._facts, name, self._known(policy), self._last_sweep, figure)
        kind = altair.LayerChart if "layer" in spec else altair.Chart
        return kind.from_dict(spec, validate=False)

    def explain(self, job_id: str | int, policy: str | None = None) -> str:
        """Why one job waited, in words."""
        job = self._names.of_typed("job_id", str(job_id)) if self._names else str(job_id)
        with _unknown_names_refused():
            return explain_job(self._con, self._trace.name, job, self._known(policy))

    def sweep(
        self,
        vary: Mapping[str, Iterable[object]] | None = None,
        *,
        target_wait_s: float | None = None,
        worth: bool = False,
        price: float | None = None,
        draws: int | None = None,
        seed: int | None = None,
        name: str = "sweep",
        dask: str | None = None,
    ) -> pl.DataFrame:
        """Replay these policies on a grid, such as `{"size": [1, 1.5, 2]}`, and return its `sweep_points`.

        `target_wait_s` asks how many GPUs each policy needs for that mean wait, and `worth` how many each is
        worth over the first. `price` is that of a GPU-hour. The answers go to the view `sweep_answers`.
        `draws` and `seed` choose the draws, whose figures go to `sweep_draws`; the seed is by default that of
        `replay`. Confidence intervals go to `sweep_intervals`.
        `dask` is the address of a Dask scheduler, whose workers then do the replays.
        """
        from whywait._services.sweep import sweep_in_memory
        from whywait._studies.sweep import Sweep

        if not self._replayed:
            raise WhywaitError("History cannot be varied. Replay some policy, and sweep those results.")
        axes = {axis: _as_texts(axis, values) for axis, values in (vary or {}).items()}
        with _raising_their_errors():
            sweep = Sweep(
                self._replayed, axes, target_wait_s, worth, price, draws, self._seed if seed is None else seed
            )
            tables = sweep_in_memory(self._trace, sweep, self._facts.has_history, dask)
        store(self._con, tables, trace=self._trace.name, sweep=name)
        self._last_sweep = name
        self._stored("sweep", name)
        return tables["sweep_points"]

    def advise(
        self,
        baseline: PolicyLike | None = None,
        *,
        objective: str = Goal.objective,
        tenant_limit: float = Goal.tenant_limit,
        large_job_limit: float = Goal.large_job_limit,
        price: float | None = None,
        node_prices: Mapping[str, float] | None = None,
        dask: str | None = None,
    ) -> pl.DataFrame:
        """Search for changes to a baseline, and return the `recommendations`; the verdict is in `advice`.

        The baseline is by default the site's own configuration, else the preset closest to history.
        `node_prices` are by GPU type, pool or node. `price` and `dask` are as for `sweep`.
        """
        from whywait._services.advise import advise_in_memory

        given = None if baseline is None else _policy_of(self._trace, baseline)
        with _raising_their_errors():
            prices = [f"{label}={amount}" for label, amount in (node_prices or {}).items()]
            goal = Goal(objective, tenant_limit, large_job_limit, price, prices)
            tables = advise_in_memory(self._trace, given, goal, dask)
        store(self._con, tables, trace=self._trace.name)
        self._stored("advice", "advice")
        return tables["recommendations"]

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the report: one HTML file that needs no network. It replaces only a page of whywait's."""
        from whywait_analytics.report import report_of

        file = Path(path).expanduser().resolve()
        if file.exists() and not (file.is_file() and (is_page(file) or not file.stat().st_size)):
            raise WhywaitError(f"{file} was not written by whywait. Move it away, or name another file.")
        write_whole(file, report_of(self._facts).encode(), locked=False)

    def save_figures(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write charts as PDF and tables as LaTeX, for a paper. It replaces only files of whywait's."""
        from whywait_analytics.paper.files import paper_files
        from whywait_analytics.paper.seal import is_paper_file

        files = {
            Path(folder).expanduser().resolve() / name: content for name, content in paper_files(self._facts)
        }
        for file in files:
            if file.exists() and not (file.is_file() and is_paper_file(file.read_bytes())):
                raise WhywaitError(
                    f"{file} was not written by whywait, or was edited. Move it away, or name another folder."
                )
        for file, content in files.items():
            write_whole(file, content, locked=False)
        return list(files)

    def __repr__(self) -> str:
        return summary_of(self._facts)

    def _stored(self, kind: str, name: str) -> None:
        list_study(self._con, self._trace, kind, name)
        self._facts = Facts(self._con, self._trace.name)

    def _known(self, policy: str | None) -> str | None:
        if policy is not None and policy not in self._facts.runs:
            raise WhywaitError(
                f"There is no policy {policy!r} here. There are: {', '.join(self._facts.runs)}."
            )
        return policy


def replay(
    trace: Trace,
    policies: PolicyLike | Iterable[PolicyLike] = DEFAULT_POLICIES,
    *,
    seed: int = 0,
    ranges: bool = True,
) -> Results:
    """Replay a trace under each policy, and find the causes of every wait.

    The policy `recorded` is the trace's own history, and `site-slurm` or `site-kueue` its own configuration.
    `ranges=False` skips the further replays behind the views `comparisons` and `counterfactuals`.
    The first call after installing compiles the kernel.
    """
    if not isinstance(trace, Trace):
        raise WhywaitError(f"Give a trace from load_trace or make_trace, not a {type(trace).__name__}.")
    given = [policies] if isinstance(policies, str | os.PathLike | Policy) else policies
    chosen = list(
        by_name(policy_for(pseudonyms_in(trace), _policy_of(trace, each)) for each in given).values()
    )
    runs = Runs(lambda: trace, seed, ranges)
    with _raising_their_errors():
        studied = [runs.compute(policy) for policy in chosen]
    con = catalog([trace], [run for run, _ in studied], seed)
    for run, tables in studied:
        store(con, tables, trace=trace.name, policy=run.policy)
    return Results(con, trace, chosen, seed)


def _policy_of(trace: Trace, given: PolicyLike) -> Policy:
    site = site_policy(trace.site)
    return site if site and given == site.name else load_policy(given)


def _as_texts(axis: str, values: Iterable[object]) -> list[str]:
    """Values as they would be typed after --vary."""
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(islice(values, MOST_POINTS + 1)) if is_list else []  # enough for the grid to refuse
    if not listed:
        raise WhywaitError(f"Give the values of {axis} as a list, such as [1, 1.5, 2].")
    return list(dict.fromkeys(map(_as_text, listed)))


def _as_text(value: object) -> str:
    if isinstance(value, bool | list | tuple):
        return json.dumps(value)
    return "none" if value is None else str(value)


@contextmanager
def _raising_their_errors() -> Iterator[None]:
    """What a user's function raised reaches them as it was, with its own traceback."""
    try:
        yield
    except FunctionError as error:
        error.original.add_note(f"{error.culprit} raised this during a replay.")
        raise error.original from None


@contextmanager
def _unknown_names_refused() -> Iterator[None]:
    try:
        yield
    except LookupError as error:
        raise WhywaitError(str(error)) from None
