"""When nodes were out of service, from `sacctmgr show event`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.times import Clock
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.hostlist import HostLists
from whywait._systems.slurm.trace.job_times import NO_TIME
from whywait._systems.slurm.trace.layout import Layout, find_header
from whywait._systems.slurm.trace.table import failure, read_listing

# A node that is only powered down wakes for a job, so it is in service.
OUT_OF_SERVICE = re.compile(r"(?<![A-Z_])DOWN|DRAIN|DRNG|FAIL|MAINT|BOOT|INVAL|FUT")

Outage = tuple[str, int, int | None, bool]  # node, from, until, and whether that is when it had drained
DRAINED_WITHIN_S = 120  # of its last job's end, which leaves time for an epilog

_SPELLINGS = {"start": "timestart", "end": "timeend"}


def events_layout(file: SourceFile) -> Layout | None:
    return find_header(file.head, lambda names: names >= {"nodename", *_SPELLINGS.values()}, _SPELLINGS)


def reservations_layout(file: SourceFile) -> Layout | None:
    return find_header(file.head, lambda names: names >= {"name", "nodename", "timestart"}, _SPELLINGS)


def read_outages(file: SourceFile, cluster: str | None, options: ReadOptions) -> Iterator[Outage]:
    wanted = ("cluster", "nodename", "state", *_SPELLINGS.values())
    rows = read_listing(file, events_layout(file), wanted, free={"reason"})
    clock = Clock(options)
    rows = rows.with_columns(
        clock.seconds(rows[name].replace(NO_TIME, None), failure(file, rows, name))
        for name in _SPELLINGS.values()
    )
    events = [
        row
        for row in rows.drop_nulls(["nodename", "timestart"]).iter_rows(named=True)
        if cluster is None or row["cluster"] in (None, cluster)
        if OUT_OF_SERVICE.search((row["state"] or "DOWN").upper())
    ]
    lists = [(row["nodename"], f"{file.label}, line {row['line']}") for row in events]
    for row, nodes in zip(events, HostLists().expand(lists), strict=True):
        is_drain = "DRAIN" in (row["state"] or "").upper()
        yield from ((node, row["timestart"], row["timeend"], is_drain) for node in nodes)


def from_the_drain(outages: list[Outage], held: pl.DataFrame, draft: Draft) -> list[Outage]:
    """Slurm records a drain only once the node's last job has ended. It was ordered after the last start."""
    drains = pl.DataFrame(
        [outage[:2] for outage in outages if outage[3]], {"node": pl.String, "at": pl.Int64}, orient="row"
    )
    runs = held.select("node", "start", "end").join(drains, "node", "semi").sort("start")
    runs = runs.with_columns(pl.col("end").fill_null(2**62).cum_max().over("node"))
    last = drains.sort("at").join_asof(
        runs, left_on="at", right_on="start", by="node", check_sortedness=False
    )
    last = last.filter((pl.col("at") - pl.col("end")).is_between(-1, DRAINED_WITHIN_S))
    since = {
        (node, at): min(at, start + 1) for node, at, start in last.select("node", "at", "start").iter_rows()
    }
    text = "Drains that Slurm dates from their last job's end, taken to begin after the node's last start"
    draft.assume_for(len(since), "downtime", text)
    return [(node, since.get((node, start), start), end, False) for node, start, end, _ in outages]


def until_a_start(outages: list[Outage], held: pl.DataFrame, draft: Draft) -> list[Outage]:
    """A job that starts on a node shows that it is back. Slurm leaves some events open."""
    began = pl.DataFrame([each[:2] for each in outages], {"node": pl.String, "at": pl.Int64}, orient="row")
    starts = held.select("node", "start").join(began, "node", "semi").sort("start")
    following = began.sort("at").join_asof(
        starts,
        left_on="at",
        right_on="start",
        by="node",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    back = {(node, at): start for node, at, start in following.drop_nulls().iter_rows()}
    cut = [
        (node, since, min(filter(None, (until, back.get((node, since)))), default=None), False)
        for node, since, until, _ in outages
    ]
    text = "Outages that are taken to end early, as a job started on the node"
    draft.assume_for(sum(a[2] != b[2] for a, b in zip(cut, outages, strict=True)), "downtime", text)
    return cut


def in_service(nodes: pl.DataFrame, outages: Iterable[Outage], until_s: int, draft: Draft) -> pl.DataFrame:
    """A row for each node and stretch between its outages."""
    ends: dict[str, dict[int, float]] = defaultdict(dict)
    for node, start, end, _ in outages:
        # An earlier export shows as open what a later one shows as ended.
        ends[node][start] = min(ends[node].get(start, inf), inf if end is None else end)
    text = "Nodes that were out of service at the export, taken to return then, for the backlog in replays"
    draft.assume_for(sum(inf in own.values() for own in ends.values()), "downtime", text)
    for own in ends.values():
        own |= {start: until_s + 1 for start, end in own.items() if end == inf}
    stretches = [(node, *stretch) for node in nodes["node"] for stretch in _between(ends.pop(node, {}))]
    draft.assume_for(len(ends), "downtime", "Nodes whose downtime is left out, as no node list has them")
    schema = {"node": pl.String, "from_s": pl.Int64, "until_s": pl.Int64}
    return nodes.join(
        pl.DataFrame(stretches, schema=schema, orient="row"), on="node", maintain_order="left_right"
    )


def _between(ends: dict[int, float]) -> Iterator[tuple[int | None, int | None]]:
    back = -inf
    for start, end in sorted(ends.items()):
        if end <= start:
            continue
        if start > back:
            yield None if back == -inf else int(back), start
        back = max(back, end)
    yield None if back == -inf else int(back), None
