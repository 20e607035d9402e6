"""The baseline of a stored trace's advice: the user's choice, or a configuration in its source."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies import load_policy
from whywait._readers.slurm.conf import is_conf
from whywait._readers.source import Source
from whywait._studies.advice.baseline import Baseline, given_baseline
from whywait._workspace.layout import Workspace, file_name, replace_text
from whywait._workspace.manifest import StoredTrace
from whywait._workspace.replays import find_policy

log = logging.getLogger("whywait")

_LONGEST_NAME = 60  # characters: an archive may hold names that no file system takes


@contextmanager
def chosen_baseline(workspace: Workspace, stored: StoredTrace, spec: str | None) -> Iterator[Baseline | None]:
    """None leaves the choice to the advisor. An archive's files last as long as the block."""
    if spec is not None:
        yield given_baseline(find_policy(workspace, spec, trace=stored.trace), spec)
        return
    with tempfile.TemporaryDirectory(prefix="whywait-") as scratch:
        try:
            found = _of_the_site(workspace, stored, Path(scratch))
        except WhywaitError as error:
            log.warning("The site's own configuration is not the baseline. %s", error)
            found = None
        yield found


def _of_the_site(workspace: Workspace, stored: StoredTrace, scratch: Path) -> Baseline | None:
    if stored.source.kind != "path" or stored.format not in ("slurm", "kubernetes"):
        return None
    path = workspace.root / stored.source.location
    if not path.exists():
        raise WhywaitError(f"{path} is gone. Name the configuration with -p.")
    if path.is_dir() and (stored.format == "kubernetes" or (path / "slurm.conf").is_file()):
        spec = os.fspath(path / "slurm.conf" if stored.format == "slurm" else path)
        return given_baseline(load_policy(spec), spec, "site")
    folder = scratch / file_name(stored.trace)
    folder.mkdir()
    with Source(path) as source:
        for file in source:
            if stored.format == "kubernetes" or file.name.endswith(".conf") or is_conf(file.head):
                (folder / file.name[-_LONGEST_NAME:]).write_text(file.text(), "utf-8")
    if stored.format == "slurm" and not (folder / "slurm.conf").is_file():
        return None
    found = given_baseline(load_policy(str(folder)), str(folder), "site")
    # No command can name a file inside an archive, so the policy gets a file of its own.
    with workspace.locked():
        file_path = workspace.policies / f"{found.policy.name}.toml"
        if not file_path.exists():
            replace_text(file_path, found.policy.to_toml())
    return Baseline(found.policy, "site", found.slurm_conf, found.policy.name)
