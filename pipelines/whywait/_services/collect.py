"""Exporting a live cluster into a folder that `ingest` reads."""

import subprocess
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._systems import systems


def collection_script(name: str, days: int) -> str:
    collectors = {known: system.collect for known, system in systems() if system.collect}
    if name not in collectors:
        raise WhywaitError(f"whywait cannot collect from {name!r}. Choose one of: {', '.join(collectors)}.")
    return collectors[name](days)


def collect(name: str, folder: Path, days: int) -> list[str]:
    """Gives the names of the files. The script says on standard error what goes wrong."""
    command = ["sh", "-c", collection_script(name, days), "whywait", str(folder.absolute())]
    if subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
        raise WhywaitError("Nothing was collected.")
    return sorted(path.name for path in folder.iterdir())
