"""The objectives as checks on a trace's report. They warn, and never stop anything."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import dagster as dg

from whywait._dagster.partitions import TRACES, to_key, to_name
from whywait._errors import WhywaitError
from whywait._services.monitoring.verdicts import VERDICTS, judge, sentence
from whywait._services.work import Work
from whywait._store.layout import Workspace

warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)

REPORT = dg.AssetKey("report")
MOST_SHOWN = 50
DESCRIPTIONS = {
    "objectives_are_valid": "objectives.toml can be read, and each tenant and tier in it has jobs.",
    "objectives_are_met": "Every objective is met. One without data is not.",
}


def evaluations(workspace: Workspace, trace: str) -> list[dg.AssetCheckEvaluation]:
    return [
        dg.AssetCheckEvaluation(REPORT, partition=to_key(trace), blocking=False, **found)
        for found in _findings(workspace, trace)
    ]


@dg.multi_asset_check(
    specs=[
        dg.AssetCheckSpec(name, asset=REPORT, description=text, partitions_def=TRACES)
        for name, text in DESCRIPTIONS.items()
    ]
)
def objectives(context: dg.AssetCheckExecutionContext, work: dg.ResourceParam[Work]) -> Iterator[Any]:
    """Judges the schedule that the report is about: history, where there is one."""
    for found in _findings(work.workspace, to_name(context.partition_key)):
        yield dg.AssetCheckResult(asset_key=REPORT, **found)


checks = [objectives]


def _findings(workspace: Workspace, trace: str) -> list[dict[str, Any]]:
    valid, met = ({"check_name": name, "severity": dg.AssetCheckSeverity.WARN} for name in DESCRIPTIONS)
    try:
        rows = judge(workspace, [trace])
    except WhywaitError as error:
        return [
            valid | {"passed": False, "metadata": {"problem": dg.MetadataValue.text(str(error))}},
            met | {"passed": False, "description": "Not judged: see objectives_are_valid."},
        ]
    tally = Counter(VERDICTS[row["met"]] for row in rows)
    summary = ", ".join(f"{number:,} {verdict}" for verdict, number in tally.items())
    # As plain text, since a description is read as Markdown and these hold users' names.
    details = dg.MetadataValue.text("\n".join(map(sentence, rows[:MOST_SHOWN])))
    return [
        valid | {"passed": True},
        met
        | {
            "passed": all(row["met"] for row in rows),
            "description": summary or "No objective applies to this trace.",
            "metadata": {"objectives": details, **{verdict: tally[verdict] for verdict in VERDICTS.values()}},
        },
    ]
