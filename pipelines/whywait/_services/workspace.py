"""Opening a workspace, as every command does first."""

from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._store.privacy import protect_exports


def open_workspace(folder: str | None) -> Workspace:
    workspace = Workspace.at(folder)
    read_manifest(workspace)  # Refuses a newer format before anything is changed.
    protect_exports(workspace)
    return workspace
