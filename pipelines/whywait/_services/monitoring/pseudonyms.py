"""Readings with the pseudonyms of their trace."""

import polars as pl

from whywait._model import monitoring as model
from whywait._pseudonyms.names import Pseudonyms
from whywait._store.damage import require_intact
from whywait._store.entries import put_measurements
from whywait._store.layout import Workspace
from whywait._store.manifest import READINGS, Manifest
from whywait._store.parquet import Frames, read_table, scan_table

STRANGERS = "Hosts left out, as they match no node of the trace"


def hidden_label(names: Pseudonyms, label: str) -> str:
    """A pod's name begins with its job's id, which may be unknown as yet. So each beginning gets a pseudonym.

    `sql/use.sql` takes them apart again.
    """
    words = label.split("-")
    return "\x1f".join(names.of("job_id", "-".join(words[: n + 1])) for n in range(len(words)))


def hidden_notes(names: Pseudonyms, notes: pl.DataFrame) -> pl.DataFrame:
    sources = {source: names.of_typed("file", source) for source in notes["subject"]}
    return notes.with_columns(
        pl.col("subject").replace(sources),
        pl.col("text").str.replace(
            f"^{STRANGERS}: .*", "Some hosts were left out, as they match no node of the trace."
        ),
    )


def hide_readings(workspace: Workspace, manifest: Manifest, trace: str, names: Pseudonyms) -> None:
    """Put a copy of the trace's readings with pseudonyms in the manifest. They cannot be fetched again."""
    if not (stored := manifest.measurements(trace, READINGS)):
        return
    require_intact(workspace, [stored])
    readings = scan_table(workspace, stored, "readings").select(*model.READINGS)
    nodes, labels = (
        readings.select(pl.col(column).drop_nulls().unique()).collect(engine="streaming").to_series()
        for column in ("node", "label")
    )
    tables: Frames = {
        "readings": readings.with_columns(
            pl.col("node").replace({node: names.of("node", node) for node in nodes}),
            pl.col("label").replace({label: hidden_label(names, label) for label in labels}),
        ),
        "reading_notes": hidden_notes(names, read_table(workspace, stored, "reading_notes")),
    }
    put_measurements(workspace, manifest, trace, READINGS, tables)
