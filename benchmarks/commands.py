"""Processor time and peak memory of whole commands, on exports of an untidy cluster with a deep queue.

WHYWAIT_CAMPUS_EXPORT names the program that writes them. It is called as `PROGRAM JOBS FOLDER [--distinct]`.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.ingest import measure

SMALL, LARGE = 20_000, 200_000


def export(folder: Path, jobs: int, *flags: str) -> Path:
    source = folder / "".join([f"campus{jobs}", *flags])
    subprocess.run(
        [os.environ["WHYWAIT_CAMPUS_EXPORT"], str(jobs), source, *flags], stdout=sys.stderr, check=True
    )
    return source


def rows(folder: Path) -> Iterator[tuple[str, float, int, str]]:
    """Each has the command, its seconds and bytes, and a remark. Each trace gets a new workspace."""

    def timed(command: str, source: Path) -> tuple[float, int]:
        given = source if command == "run" else source.name
        return measure(command, given, "-w", folder / f"workspace-{source.name}")[1:]

    tiny, small, large = (export(folder, jobs) for jobs in (1_000, SMALL, LARGE))
    for command in ("run", "advise"):  # Compiling happens once, so it is left out.
        timed(command, tiny)
    plain_s, peak = timed("run", small)
    yield f"`run`, {SMALL:,} jobs", plain_s, peak, ""
    yield f"`run`, {LARGE:,} jobs", *timed("run", large), ""
    seconds, peak = timed("run", export(folder, SMALL, "--distinct"))
    yield (
        f"`run`, {SMALL:,} jobs with distinct requests",
        seconds,
        peak,
        f", {seconds / plain_s:.1f} times as long",
    )
    yield f"`advise`, {SMALL:,} jobs", *timed("advise", small), ""
    yield f"`advise`, {LARGE:,} jobs", *timed("advise", large), ""


def main() -> None:
    if not os.environ.get("WHYWAIT_CAMPUS_EXPORT"):
        raise SystemExit("Set WHYWAIT_CAMPUS_EXPORT to the program that writes the exports.")
    with tempfile.TemporaryDirectory() as folder:
        found = list(rows(Path(folder)))  # First, since the commands write to the same terminal.
    print("| Command | Processor time | Peak memory |\n|---|--:|--:|")
    for command, seconds, peak, remark in found:
        print(f"| {command} | {seconds:.1f} s{remark} | {peak / 1e9:.2f} GB |")


if __name__ == "__main__":
    main()
