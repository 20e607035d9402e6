"""Advice whose trace has changed, as a failed check and an observation on its partition."""

import dagster as dg

from whywait._dagster.partitions import to_key
from whywait._store.layout import Workspace
from whywait._store.manifest import ADVICE, StoredStudy, read_manifest

ADVICE_KEY, IS_CURRENT = dg.AssetKey("advice"), "is_current"


def flag_outdated_advice(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    for study in read_manifest(workspace).studies.values():
        if study.kind == ADVICE and study.outdated and _is_shown_as_current(instance, study.trace):
            _flag(instance, study)


def _is_shown_as_current(instance: dg.DagsterInstance, trace: str) -> bool:
    own = dg.AssetRecordsFilter(ADVICE_KEY, asset_partitions=[to_key(trace)])
    made, flagged = (
        max((record.storage_id for record in fetch(own, limit=1).records), default=0)
        for fetch in (instance.fetch_materializations, instance.fetch_observations)
    )
    return made > flagged


def currency(trace: str, fault: str | None = None) -> dg.AssetCheckEvaluation:
    warn = dg.AssetCheckSeverity.WARN
    return dg.AssetCheckEvaluation(
        ADVICE_KEY, IS_CURRENT, not fault, severity=warn, description=fault, partition=to_key(trace)
    )


def _flag(instance: dg.DagsterInstance, study: StoredStudy) -> None:
    text = f"The trace has changed since this advice was made on {study.jobs:,} jobs. Materialize it again."
    metadata = {"verdict": "outdated", "advice": text}
    instance.report_runless_asset_event(currency(study.trace, text))
    instance.report_runless_asset_event(
        dg.AssetObservation(ADVICE_KEY, partition=to_key(study.trace), metadata=metadata)
    )
