"""Dated copies of a trace's report. One that is written is never changed."""

import json
import logging
from collections.abc import Iterator
from datetime import date
from itertools import count, islice
from pathlib import Path
from typing import Any

from whywait._services.report.pages import rendering
from whywait._services.report.traces import report_files
from whywait._store.layout import Workspace
from whywait._store.ownership import write_files

log = logging.getLogger("whywait")

Summary = dict[str, Any]

MOST_READ = 30  # Some had no new jobs, and so end no period.


def write_dated_report(workspace: Workspace, trace: str, today: date, only_if_changed: bool) -> Path | None:
    """The new page. There is none if it would only repeat today's, or with `only_if_changed` any day's."""
    earlier = _summaries(workspace, trace)  # Only a refresh writes these, and one runs at a time.
    previous = next(earlier, None)
    ends = [end for each in islice(earlier, MOST_READ) if isinstance(end := each.get("last_submit_s"), int)]
    with rendering(workspace, [trace], lambda: report_files(workspace, trace, previous, ends)) as texts:
        summary = json.loads(texts.pop(".json"))
        is_same = previous is not None and _findings(previous) == _findings(summary)
        if previous and is_same and (only_if_changed or previous["date"].startswith(today.isoformat())):
            return None
        folder = workspace.dated_folder(trace)
        stems = (f"{today}_{number}" if number > 1 else str(today) for number in count(1))
        stem = next(stem for stem in stems if not any(folder.glob(f"{stem}.*")))
        # The summary is last: until it is there, the next refresh writes this report again.
        texts[".json"] = json.dumps({"date": stem} | summary, indent=1, ensure_ascii=False) + "\n"
        write_files(
            workspace, {folder / f"{stem}{end}": text.encode() for end, text in texts.items()}, [trace]
        )
        return folder / f"{stem}.html"


def _summaries(workspace: Workspace, trace: str) -> Iterator[Summary]:
    """The latest first."""
    for page in workspace.dated_reports(trace):
        try:
            yield json.loads(page.with_suffix(".json").read_bytes()) | {"date": page.stem}
        except (FileNotFoundError, ValueError, TypeError):
            log.warning("The summary beside %s is missing or damaged, so it is not compared with.", page)


def _findings(summary: Summary) -> Summary:
    return {key: value for key, value in summary.items() if key not in ("date", "changes")}
