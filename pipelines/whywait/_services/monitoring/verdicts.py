"""Whether the objectives are met, for `whywait check`, Dagster and the scheduled refresh."""

from collections.abc import Collection, Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection

from whywait._errors import WhywaitError
from whywait._pseudonyms.names import PSEUDONYM
from whywait._store.catalog import connect
from whywait._store.database import listed_view, read_sql
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._store.objectives import objectives_file
from whywait._store.objectives_file import (
    EACH_TENANT,
    Objective,
    OfJobs,
    read_objectives,
    rows_of,
    suggestion,
)
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, query
from whywait_analytics.words import clip, duration, listing, moment

VERDICTS = {True: "met", False: "missed", None: "no data"}


def judge(
    workspace: Workspace, traces: Sequence[str] = (), policy: str | None = None, path: Path | None = None
) -> list[Row]:
    """Rows of the view `objectives`, for `policy` or else the schedule that each trace's report is about."""
    manifest, path = read_manifest(workspace), path or objectives_file(workspace)
    objectives = read_objectives(path, str(path), manifest.traces) if path else {}
    named = {objective.trace for objective in objectives.values()} or {None}
    chosen = traces or [name for name in manifest.traces if named & {None, name}]
    if not chosen:
        raise WhywaitError(f"{workspace.root} has no trace to check. Add one with `whywait run`.")
    verdicts = []
    for trace in dict.fromkeys(chosen):
        with connect(workspace, manifest.with_runs(trace)) as con:
            if objectives:
                names = pseudonyms_of(workspace, manifest.trace(trace))
                _require_matches(
                    con, {place: each.renamed(names) for place, each in objectives.items()}, trace
                )
                columns = manifest.current_columns()["objectives"]
                con.execute(listed_view("objectives", columns, rows_of(objectives, trace, names)))
            verdicts += query(
                con, "report/objectives", trace=trace, policy=_schedule(con, trace, policy)
            ).rows
    return verdicts


def period(row: Row) -> str:
    """Which schedule a row is of, and up to when."""
    schedule = f"replayed under {row['policy']}" if row["basis"] == "replayed" else "history"
    origin = ", synthetic" if row["origin"] == "synthetic" else ""
    return clip(
        f"{row['trace']} ({schedule}{origin}), up to {moment(row['until_s'], row['calendar'])}:", 1000
    )


def _value(row: Row) -> str:
    return duration(row["value"]) if row["measure"] == "wait" else f"{100 * row['value']:.4g}%"


def sentence(row: Row) -> str:
    """`missed: 90% of jobs should wait at most 1 h. It is 2 h 21 min.`"""
    found = None if row["value"] is None else f"It is {_value(row)}."
    parts = [f"{VERDICTS[row['met']]}: {row['description']}.", found, row["note"]]
    return clip(" ".join(filter(None, parts)), 1000)


def _schedule(con: DuckDBPyConnection, trace: str, policy: str | None) -> str | None:
    facts = Facts(con, trace)
    if facts.runs.get(policy or facts.policy, {}).get("failed"):
        raise WhywaitError(
            f"The replay of {trace!r} under {policy or facts.policy} failed, so it cannot be judged."
        )
    if policy and policy not in facts.runs:
        raise WhywaitError(
            f"The trace {trace!r} has no run of {policy!r}. It has: {', '.join(facts.runs)}. "
            "Add one with `whywait run TRACE -p POLICY`."
        )
    return policy or facts.policy


def _require_matches(con: DuckDBPyConnection, objectives: dict[str, Objective], trace: str) -> None:
    """A name that no job has is a slip. One that only had no job in the period is not: that is no data."""
    known = con.execute(read_sql(__package__, "selectors"), [trace]).fetchall()[0]
    for place, objective in objectives.items():
        if isinstance(objective, OfJobs) and objective.trace in (None, trace):
            for key, values in zip(("tenant", "qos", "priority"), known, strict=True):
                wanted = getattr(objective, key)
                if wanted is not None and (key, wanted) != ("tenant", EACH_TENANT) and wanted not in values:
                    raise WhywaitError(f"{place}: {_no_match(trace, key, wanted, values)}")


def _no_match(trace: str, key: str, wanted: object, values: Collection[object]) -> str:
    has = (
        f"Its jobs have {listing([repr(value) for value in values], 8)}" if values else "Its jobs state none"
    )
    hint = "" if PSEUDONYM.search(str(wanted)) else suggestion(wanted, values)
    return (
        f"no job of the trace {trace!r} has the {key} {wanted!r}. {hint}{has}. "
        'Correct it, or keep the objective to another trace with trace = "NAME".'
    )
