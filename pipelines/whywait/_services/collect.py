"""Exporting a live cluster into a folder that `ingest` reads."""

import subprocess
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._systems import systems
from whywait._systems.common.system import System


def collector_of(name: str) -> System:
    known = {own: system for own, system in systems() if system.collect or system.watch}
    if name not in known:
        raise WhywaitError(f"whywait cannot collect from {name!r}. Choose one of: {', '.join(known)}.")
    return known[name]


def collection_script(name: str, days: int) -> str:
    if (script := collector_of(name).collect) is None:
        raise WhywaitError(f"There is no script for {name}. `--manifests` runs the collector in the cluster.")
    return script(days)


def collector_manifests(name: str) -> str:
    if (manifests := collector_of(name).manifests) is None:
        raise WhywaitError(f"There are no manifests for {name}. `--script` prints a script for it.")
    return manifests()


def collect(name: str, folder: Path, days: int, once: bool = False) -> list[str]:
    """Gives the names of the files. A script says on standard error what goes wrong."""
    if watch := collector_of(name).watch:
        watch(folder, once)
    else:
        command = ["sh", "-c", collection_script(name, days), "whywait", str(folder.absolute())]
        if subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
            raise WhywaitError("Nothing was collected.")
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
