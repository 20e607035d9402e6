"""The baseline of a stored trace's advice: the user's choice, or a configuration in its source."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies import load_policy
from whywait._pseudonyms.policies import policy_for
from whywait._readers.slurm.conf import is_conf
from whywait._readers.source import Source
from whywait._studies.advice.baseline import Baseline, given_baseline
from whywait._workspace.keys import pseudonyms_of
from whywait._workspace.layout import Workspace, file_name
from whywait._workspace.manifest import StoredTrace
from whywait._workspace.ownership import is_ours, write_files
from whywait._workspace.replays import find_policy

log = logging.getLogger("whywait")

_LONGEST_NAME = 60  # characters: an archive may hold names that no file system takes


@contextmanager
def chosen_baseline(workspace: Workspace, stored: StoredTrace, spec: str | None) -> Iterator[Baseline | None]:
    """None leaves the choice to the advisor. An archive's files last as long as the block."""
    if spec is not None:
        given = given_baseline(find_policy(workspace, spec, trace=stored.trace), spec)
        yield _for_trace(workspace, stored, given)
        return
    with tempfile.TemporaryDirectory(prefix="whywait-") as scratch:
        try:
            found = _of_the_site(workspace, stored, Path(scratch))
        except WhywaitError as error:
            log.warning("The site's own configuration is not the baseline. %s", error)
            found = None
        yield found and _for_trace(workspace, stored, found)


def write_policy(workspace: Workspace, name: str, settings: str, trace: str) -> None:
    file = workspace.policies / f"{name}.toml"
    with workspace.locked():
        if is_ours(workspace, file):
            write_files(workspace, {file: settings.encode()}, [trace])
        elif not file.is_file() or file.read_bytes().splitlines() != settings.encode().splitlines():
            log.warning("%s has been edited, and is left so. Delete it to get the advised one back.", file)


def _for_trace(workspace: Workspace, stored: StoredTrace, baseline: Baseline) -> Baseline:
    """Advice names its baseline in a command. A path may be inside an archive, or give a name away."""
    names, policy = pseudonyms_of(workspace, stored), baseline.policy
    if names and baseline.source == "site":
        policy = policy.model_copy(update={"name": f"site-{file_name(stored.trace)}"})
    policy = policy_for(names, policy)
    if baseline.spec is not None and not (names and Path(baseline.spec).exists()):
        return replace(baseline, policy=policy, spec=policy.name if names else baseline.spec)
    settings = policy.to_toml()
    name = f"{file_name(policy.name)}-{hashlib.sha256(settings.encode()).hexdigest()[:4]}"
    write_policy(workspace, name, settings, stored.trace)
    return replace(baseline, policy=policy, spec=name)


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
    return replace(given_baseline(load_policy(str(folder)), str(folder), "site"), spec=None)
