"""Text that stops within a line. It may be cut off, or saved by a program that ends no last line."""

from collections.abc import Iterable

import polars as pl

from whywait._files.file import SourceFile
from whywait._systems.common.draft import Draft

REMEDY = "Export or copy it again. If it is whole, end it with a line break."


def note_cuts(draft: Draft, files: Iterable[SourceFile]) -> None:
    """Call it once the files are read, so that one which is refused gets no warning as well."""
    for file in files:
        if not (file.used and file.ends_mid_line()):
            continue
        outcome = "Its last row is left out, and later ones" if file.last_row_left_out else "Rows"
        draft.warn(
            "files",
            f"{file.name} does not end with a line break, so it may be cut off. {outcome} may be missing. "
            f"{REMEDY}",
        )
        if file.last_row_left_out:
            draft.add_excluded(pl.Series([f"{file.name}, last line"]), "it may be cut off")
