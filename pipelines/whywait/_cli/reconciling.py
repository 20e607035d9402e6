"""Bringing Dagster's records in line with traces that a command has changed."""

from whywait._store.layout import Workspace
from whywait._store.manifest import ADVICE, read_manifest


def reconcile(workspace: Workspace) -> None:
    """Dagster takes a second to import, so only if its records may be wrong."""
    manifest = read_manifest(workspace)
    outdated = any(study.kind == ADVICE and study.outdated for study in manifest.studies.values())
    if not (manifest.dagster_holds_names or (outdated and workspace.dagster_home.exists())):
        return
    from whywait._dagster.erasing import erase_history
    from whywait._dagster.home import open_instance
    from whywait._dagster.outdated import flag_outdated_advice
    from whywait._store.ownership import is_ours

    if is_ours(workspace, workspace.dagster_home):
        with open_instance(workspace) as instance:
            if manifest.dagster_holds_names:
                erase_history(instance, workspace)
            flag_outdated_advice(instance, workspace)
