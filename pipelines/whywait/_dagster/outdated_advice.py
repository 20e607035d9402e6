"""Advice whose trace has changed, as a failed check and an observation on its partition."""

import dagster as dg

from whywait._dagster.partitions import to_key
from whywait._dagster.results import IS_CURRENT, check, evaluations
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest


def flag_outdated_advice(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    for study in read_manifest(workspace).outdated_advice():
        if _is_shown_as_current(instance, key := to_key(study.trace)):
            made = f"this advice was made on {study.jobs:,} jobs"
            text = f"The trace has changed since {made}. Materialize it again."
            (failed,) = evaluations("advice", study.trace, [check(IS_CURRENT, False, description=text)])
            seen = dg.AssetObservation(
                "advice", partition=key, metadata={"verdict": "outdated", "advice": text}
            )
            instance.report_runless_asset_event(failed)
            instance.report_runless_asset_event(seen)


def _is_shown_as_current(instance: dg.DagsterInstance, key: str) -> bool:
    own = dg.AssetRecordsFilter(dg.AssetKey("advice"), asset_partitions=[key])
    made, flagged = (
        max((record.storage_id for record in fetch(own, limit=1).records), default=0)
        for fetch in (instance.fetch_materializations, instance.fetch_observations)
    )
    return made > flagged
