"""The headline figures as Prometheus metrics, for the node exporter's textfile collector."""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from duckdb import DuckDBPyConnection
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from whywait._errors import WhywaitError
from whywait._store.atomic import write_whole
from whywait._store.catalog import connect
from whywait._store.database import fetch_rows, read_sql
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait._store.ownership import require_ours, write_files

PACKAGE = files("whywait._services.monitoring")


def metrics_text(workspace: Workspace) -> str:
    manifest = read_manifest(workspace)
    if not manifest.traces:
        raise WhywaitError(f"{workspace.root} has no traces. Add one with `whywait run`, or give -w.")
    meanings = tomllib.loads(PACKAGE.joinpath("metrics.toml").read_text(encoding="utf-8"))
    registry, gauges = CollectorRegistry(), dict[str, Gauge]()
    with connect(workspace, manifest) as con:
        for name, labels, value in _samples(con, set(meanings)):
            if name not in gauges:
                gauges[name] = Gauge(f"whywait_{name}", meanings[name], list(labels), registry=registry)
            gauges[name].labels(**labels).set(value)
    return generate_latest(registry).decode()


def write_metrics(workspace: Workspace, path: Path) -> None:
    """The collector reads at any moment, and as another user: write aside, open it to all, and rename."""
    if path.suffix != ".prom":
        raise WhywaitError(f"The textfile collector would not read {path}. Name a file that ends in .prom.")
    if not path.parent.is_dir():
        raise WhywaitError(f"There is no folder {path.parent}. Give the node exporter's textfile directory.")
    content = metrics_text(workspace).encode()
    require_ours(workspace, [path])
    if path.absolute().is_relative_to(workspace.root):
        write_files(workspace, {path: content}, read_manifest(workspace).traces, mode=0o644)
    else:  # This takes no right to write in the workspace.
        write_whole(path, content, mode=0o644, locked=False)


def alert_rules() -> str:
    return PACKAGE.joinpath("alerts.yml").read_text(encoding="utf-8")


def _samples(con: DuckDBPyConnection, names: set[str]) -> Iterator[tuple[str, dict[str, str], float]]:
    """A column named as a metric is its value, and the others are labels. Null is no sample."""
    for query in con.extract_statements(read_sql(__package__, "metrics")):
        for row in fetch_rows(con.execute(query)):
            labels = {key: "" if row[key] is None else str(row[key]) for key in row if key not in names}
            for name, value in row.items():
                if name in names and value is not None:
                    yield name, labels, float(f"{float(value):.12g}")  # Threads add floats in any order.
