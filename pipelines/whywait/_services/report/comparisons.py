"""Writing a comparison of traces, or of periods of a trace."""

import logging
import shlex
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._model.window import read_moment
from whywait._policies.functions import ROLES, function_of
from whywait._policies.settings import validated
from whywait._pseudonyms.policies import policy_for
from whywait._services.policies import find_policy
from whywait._services.report.pages import (
    Rendered,
    Report,
    comparisons_of,
    export_files,
    facts_of,
    mark_page,
    publish,
    write_index,
)
from whywait._store.entries import get_trace
from whywait._store.keys import pseudonyms_of
from whywait._store.layout import Workspace, file_name
from whywait._store.manifest import read_manifest
from whywait._store.parquet import read_table
from whywait._systems.site import site_policy
from whywait_analytics.aftermath import Aftermath
from whywait_analytics.facts import Facts
from whywait_analytics.periods import Period
from whywait_analytics.report.comparison import Comparison, Side
from whywait_analytics.report.index import card_in
from whywait_analytics.words import moment, wrap

log = logging.getLogger("whywait")

WHOLE = ".."


def write_comparison(
    workspace: Workspace,
    traces: Sequence[str],
    periods: Sequence[str],
    policy: str | None,
    export: Path | None,
    configurations: Sequence[str | None] = (None, None),
) -> Report:
    """Each period of each trace is a side. `configurations` stand for those of two sides' traces."""
    traces, periods = list(dict.fromkeys(traces)), list(dict.fromkeys(periods)) or [WHOLE]
    if len(traces) * len(periods) < 2:
        raise WhywaitError(
            "A comparison needs two sides. Name another trace, or give two periods: "
            "--period ..TIME --period TIME.."
        )
    if any(configurations) and policy:
        raise WhywaitError("-p compares the sides under one policy, so leave out --before and --after.")
    words = ["-vs-".join(traces), *(periods if periods != [WHOLE] else []), *([policy] if policy else [])]
    name = file_name("_".join(words))
    path, folder = workspace.comparisons / f"{name}.html", export and export / name
    # The page is made again from its request, maybe after a file has gone or changed.
    given = [
        spec and _settings(workspace, spec, traces[at])
        for at, spec in zip((0, -1), configurations, strict=True)
    ]
    return _write(workspace, path, traces, periods, policy, folder, given)


def _settings(workspace: Workspace, spec: str, trace: str) -> str:
    names = pseudonyms_of(workspace, read_manifest(workspace).trace(trace))
    policy = find_policy(workspace, spec, trace=trace)
    if policy.recorded or any(function_of(policy, role) for role in ROLES):
        raise WhywaitError(
            f"{spec} is no scheduler's configuration. Give a file such as the earlier slurm.conf."
        )
    return policy_for(names, policy).to_toml()


def _aftermath(workspace: Workspace, sides: Sequence[Side], given: Sequence[str | None]) -> Aftermath | None:
    """Of two sides of one cluster, each with a configuration."""
    stored = [read_manifest(workspace).trace(side.trace) for side in sides]
    policies = [
        validated("given", tomllib.loads(text), "The page")
        if text
        else site_policy(read_table(workspace, each, "site"))
        for each, text in zip(stored, given, strict=False)
    ]
    first, second = (
        set(read_table(workspace, each, "nodes", "node")["node"]) for each in (stored[0], stored[-1])
    )
    if len(sides) != 2 or not all(policies) or not first & second:
        if any(given):
            raise WhywaitError(
                "A change needs two sides of one cluster, and a configuration for each. "
                "Give --before and --after."
            )
        return None
    from whywait._studies import aftermath  # numba takes half a second to import

    traces = {each.trace: get_trace(workspace, each) for each in stored}
    return aftermath.aftermath(
        *(
            aftermath.Period(traces[side.trace], policy, side.period.from_s, side.period.until_s)
            for side, policy in zip(sides, policies, strict=True)
            if policy
        )
    )


def update_comparisons(workspace: Workspace, traces: Iterable[str]) -> None:
    """Write again those that cover any of these traces, from the request that each carries."""
    for path in sorted({page for trace in traces for page in comparisons_of(workspace, trace)}):
        if card := card_in(path.read_text("utf-8")):  # The pages of 0.1 carry none.
            try:
                _write(workspace, path, **card["request"])
            except WhywaitError as error:
                log.info("%s is marked as outdated. %s", path, error)
                mark_page(workspace, path)
                write_index(workspace)


def _write(
    workspace: Workspace,
    path: Path,
    traces: list[str],
    periods: Sequence[str],
    policy: str | None,
    folder: Path | None = None,
    configurations: Sequence[str | None] = (None, None),
) -> Report:
    request = {"traces": traces, "periods": periods, "policy": policy, "configurations": configurations}

    def render() -> list[Rendered]:
        with ExitStack() as stack:
            everything = [stack.enter_context(facts_of(workspace, trace, policy)) for trace in traces]
            sides = [side_of(facts, period, len(traces) > 1) for facts in everything for period in periods]
            made = Comparison(
                sides, request, None if policy else _aftermath(workspace, sides, configurations)
            )
            page = made.page()
            exported = export_files(folder, page, made.markdown(), made.record()) if folder else {}
            summary = "\n\n".join(map(wrap, [made.answer, *made.did_it_work]))
            return [Rendered(path, page.html, summary, traces, folder, exported)]

    return publish(workspace, traces, render)[0]


def side_of(facts: Facts, text: str, several_traces: bool) -> Side:
    trace, calendar = facts.trace["trace"], facts.trace["calendar"]
    if facts.policy not in facts.runs:
        raise WhywaitError(
            f"The trace {trace!r} has no run under {facts.policy!r}. Choose from {', '.join(facts.runs)}, "
            f"or add it with: {shlex.join(['whywait', 'run', trace, '-p', str(facts.policy)])}"
        )
    since, dots, until = text.partition("..")
    if not dots:
        raise WhywaitError(
            f"--period {text}: write it as FROM..UNTIL, such as 2024-03-01..2024-04-01. "
            "Either may be left out."
        )
    period = Period.of(
        facts, *(read_moment("--period", end, trace, calendar) if end else None for end in (since, until))
    )
    if not period.waits["jobs"]:
        first, last = (facts.trace[f"{end}_submit_s"] for end in ("first", "last"))
        known = f"{moment(first, True)} to {moment(last, True)}" if calendar else f"second {first} to {last}"
        raise WhywaitError(
            f"No {facts.noun} of {trace!r} that started or queued was submitted in the period {text}. "
            f"Its jobs arrived from {known}: choose a period within that."
        )
    when = " ".join(f"{word} {end}" for word, end in (("from", since), ("until", until)) if end)
    return Side(f"{trace} {when}".rstrip() if several_traces else when or "overall", period)
