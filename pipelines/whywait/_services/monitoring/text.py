"""A trace's measured use, in words for a terminal."""

from whywait._store.catalog import connect
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest
from whywait_analytics.queries import Row, query
from whywait_analytics.words import clip, count, number, percent, wrap

MOST_TENANTS = 10


def describe_use(workspace: Workspace, trace: str) -> str:
    with connect(workspace, read_manifest(workspace).about(trace)) as con:
        whole, tenants, notes = (
            query(con, f"report/measured_{name}", trace=trace).rows for name in ("use", "tenants", "notes")
        )
    lines = [wrap(f"{clip(trace)}: {_headline(whole[0] if whole else None)}")]
    if tenants:
        lines += ["", _line("tenant", "idle GPU-hours", "of measured", "coverage", "mean utilisation")]
        lines += map(_tenant_line, tenants[:MOST_TENANTS])
    lines += ["", *(wrap(clip(f"{note['subject']}: {note['text']}", 1000), "- ", "  ") for note in notes)]
    return "\n".join(lines)


def _headline(use: Row | None) -> str:
    """It always states how much of the allocated time it is about."""
    if not use or not use["measured_gpu_h"]:
        return (
            "No measurement covers an allocated GPU, so it is unknown how many were idle. "
            "Compare the times and the nodes that were measured with the trace's."
        )
    rest = "" if use["coverage"] > 1 - 1e-9 else "; the rest is unknown, not idle"
    return (
        f"Allocated but idle: {count(use['idle_gpu_h'], 'GPU-hour')}, or {percent(use['idle_share'])} of the "
        f"allocated time that was measured. Mean utilisation was {percent(use['mean_utilisation'])}. "
        f"Measurements cover {percent(use['coverage'])} of the {count(use['allocated_gpu_h'], 'GPU-hour')} "
        f"that history allocated{rest}."
    )


def _tenant_line(row: Row) -> str:
    shares = (percent(row[column]) for column in ("idle_share", "coverage", "mean_utilisation"))
    return _line(clip(row["tenant"] or "(shared nodes)", 24), number(row["idle_gpu_h"]), *shares)


def _line(name: str, *cells: str) -> str:
    return f"  {name:<24}" + "".join(f"{cell:>18}" for cell in cells)
