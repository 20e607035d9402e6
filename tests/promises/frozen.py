"""The workspaces that earlier releases wrote."""

import tarfile
from pathlib import Path

import polars as pl

from whywait._store.catalog import connect
from whywait._store.layout import Workspace

FOLDER = Path(__file__).resolve().parent


def thaw(folder, format=1):
    with tarfile.open(FOLDER / f"format-{format}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Workspace.at(folder)


def figures_of(workspace):
    with connect(workspace) as con:
        return {view: _figures(con.table(view).pl()) for (view,) in con.sql("SHOW TABLES").fetchall()}


def _figures(rows):
    """A column's sum, or else its number of different values, since wording may change."""
    return {"(rows)": rows.height} | {
        column.name: float(f"{column.cast(pl.Float64).sum():.12g}")
        if column.dtype.is_numeric() or column.dtype == pl.Boolean
        else column.drop_nulls().n_unique()
        for column in rows
    }
