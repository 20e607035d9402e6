"""The objectives as checks on a trace's report. They warn, and never stop anything."""

import warnings
from collections import Counter

import dagster as dg

from whywait._dagster.partitions import TRACES, to_name
from whywait._dagster.results import Checks, Events, check
from whywait._errors import WhywaitError
from whywait._services.monitoring.verdicts import VERDICTS, judge, sentence
from whywait._store.layout import Workspace

warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)

MOST_SHOWN = 50
VALID, MET = "objectives_are_valid", "objectives_are_met"
DESCRIPTIONS = {
    VALID: "objectives.toml can be read, and each tenant and tier in it has jobs.",
    MET: "Every objective is met. One without data is not.",
}


@dg.multi_asset_check(
    specs=[
        dg.AssetCheckSpec(name, asset="report", description=text, partitions_def=TRACES)
        for name, text in DESCRIPTIONS.items()
    ]
)
def objectives(context: dg.AssetCheckExecutionContext, workspace: dg.ResourceParam[Workspace]) -> Events:
    """Judges the schedule that the report is about: history, where there is one."""
    yield from findings(workspace, to_name(context.partition_key))


def findings(workspace: Workspace, trace: str) -> Checks:
    try:
        rows = judge(workspace, [trace])
    except WhywaitError as error:
        return [
            check(VALID, False, metadata={"problem": dg.MetadataValue.text(str(error))}),
            check(MET, False, description=f"Not judged: see {VALID}."),
        ]
    tally = Counter(VERDICTS[row["met"]] for row in rows)
    counts = ", ".join(f"{number:,} {verdict}" for verdict, number in tally.items())
    # As plain text, since a description is read as Markdown and these hold users' names.
    details = dg.MetadataValue.text("\n".join(map(sentence, rows[:MOST_SHOWN])))
    metadata = {"objectives": details, **{verdict: tally[verdict] for verdict in VERDICTS.values()}}
    is_met, summary = all(row["met"] for row in rows), counts or "No objective applies to this trace."
    return [check(VALID, True), check(MET, is_met, description=summary, metadata=metadata)]
