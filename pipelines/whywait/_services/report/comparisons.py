"""Writing a comparison of traces, or of periods of a trace."""

import logging
import shlex
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._model.window import read_moment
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
from whywait._store.layout import Workspace, file_name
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
) -> Report:
    """Each period of each trace is a side."""
    traces, periods = list(dict.fromkeys(traces)), list(dict.fromkeys(periods)) or [WHOLE]
    if len(traces) * len(periods) < 2:
        raise WhywaitError(
            "A comparison needs two sides. Name another trace, or give two periods: "
            "--period ..TIME --period TIME.."
        )
    words = ["-vs-".join(traces), *(periods if periods != [WHOLE] else []), *([policy] if policy else [])]
    name = file_name("_".join(words))
    path, folder = workspace.comparisons / f"{name}.html", export and export / name
    return _write(workspace, path, traces, periods, policy, folder)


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
) -> Report:
    def render() -> list[Rendered]:
        with ExitStack() as stack:
            everything = [stack.enter_context(facts_of(workspace, trace, policy)) for trace in traces]
            sides = [_side(facts, period, len(traces) > 1) for facts in everything for period in periods]
            made = Comparison(sides, {"traces": traces, "periods": periods, "policy": policy})
            page = made.page()
            exported = export_files(folder, page, made.markdown(), made.record()) if folder else {}
            return [Rendered(path, page.html, wrap(made.answer), traces, folder, exported)]

    return publish(workspace, traces, render)[0]


def _side(facts: Facts, text: str, several_traces: bool) -> Side:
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
