"""What asking a live scheduler gives."""

from pathlib import Path
from typing import NamedTuple


class Live(NamedTuple):
    path: Path  # of the export
    user: str | None  # the caller, if the scheduler knows jobs by their users
    notes: list[str]  # what the export lacks
    has_all_jobs: bool = True
