"""The evidence for a stretch of waiting: the limit and its holders, the free GPUs, or the job in front.

It is read from the schedule at the moment when the stretch began.
"""

import tomllib
from collections import Counter

from duckdb import DuckDBPyConnection

from whywait_analytics.queries import Row, query
from whywait_analytics.words import clip, count, listing, number

MOST_NAMED = 3

# For each rule: what the limit is called, the holders' column that it counts, and that column's unit.
LIMITS = {
    "quota": ("quota", "gpus", "GPU"),
    "ceiling": ("ceiling", "gpus", "GPU"),
    "lending": ("lending limit", "gpus", "GPU"),
    "borrowing": ("guarantee", "gpus", "GPU"),
    "share": ("computed share", "gpus", "GPU"),
    "cpus": ("limit", "cpus", "CPU"),
    "memory": ("limit", "memory", "GB"),
    "jobs": ("limit", "jobs", "running job"),
}

MISFITS = {
    "fragmentation_scattered": "but too scattered over nodes for it",
    "fragmentation_within_gpus": "but in pieces of shared GPUs that did not fit it",
    "fragmentation_cpu_memory": "but without enough CPUs or memory beside them",
    "fragmentation_topology": "but too far apart in the network for it",
}


class Evidence:
    def __init__(self, con: DuckDBPyConnection, job: Row, settings: str) -> None:
        self.con = con
        pools_merged = tomllib.loads(settings or "").get("sharing", {}).get("pools") == "merge"
        self.job = job | {"pool": None if pools_merged else job["pool"], "name_holders": False}

    def about(self, stretch: Row) -> str:
        tell = {
            "fair_share": self._limit,
            "capacity": self._too_few,
            "fragmentation": self._misfit,
            "ordering": self._in_front,
            "unexplained": self._unexplained,
        }
        return tell[stretch["cause"]](stretch)

    def never_fits(self) -> str:
        nodes = self._rows("usable_nodes", {"from_s": None})
        if not nodes:
            return "No node matches its pool, GPU type and GPU memory."
        largest = self._on_node(nodes[0], beside=True)
        text = (
            f"It may use {count(len(nodes), 'node')}, with "
            f"{count(_total(nodes, 'gpus'), 'GPU')} in all. The most on one is {largest}."
        )
        for limit in self._rows("smallest_limit", {}):
            if limit["gpus"] < self.job["gpus"]:
                text += f" The quota of {_owner(limit)} is never more than {count(limit['gpus'], 'GPU')}."
        return text

    def _rows(self, name: str, stretch: Row) -> list[Row]:
        return query(self.con, f"explain/{name}", **self.job | stretch).rows

    def _limit(self, stretch: Row) -> str:
        if stretch["limit_rule"] not in LIMITS:
            return f"Starting would have passed the {stretch['limit_rule'] or 'limit'} of {_owner(stretch)}."
        name, column, unit = LIMITS[stretch["limit_rule"]]
        holders = [row for row in self._rows("limit_holders", stretch) if row[column]]
        text = f"The {name} of {_owner(stretch)} was {count(stretch['limit_size'], unit)}"
        if holders:
            named = [
                f"job {clip(row['job_id'])} "
                f"({count(row[column], unit)}{', user ' + clip(row['user']) if row['user'] else ''})"
                for row in sorted(holders, key=lambda row: -row[column])
            ]
            text += f", with {number(_total(holders, column))} held by {listing(named, MOST_NAMED)}"
        if stretch["limit_rule"] == "borrowing":
            text += ". It would have had to borrow, and too few GPUs were free"
        if stretch["detail"] == "fair_share_pool_full":
            text += ". That quota is the whole pool"
        return f"{text}. {self._free(self._rows('usable_nodes', stretch))}."

    def _too_few(self, stretch: Row) -> str:
        nodes = self._rows("usable_nodes", stretch | {"name_holders": True})
        held: Counter[str] = Counter()
        for node in nodes:
            held.update({holder["tenant"]: holder["gpus"] for holder in node["holders"] or []})
        text = f"{self._free(nodes)}, and it needed {number(self.job['gpus'] or self.job['cpus'])}."
        if held and self.job["gpus"]:
            tenants = [f"{clip(tenant)} ({number(gpus)})" for tenant, gpus in held.most_common()]
            text += (
                f" The others were held by tenant{'s' * (len(tenants) > 1)} {listing(tenants, MOST_NAMED)}."
            )
        if stretch["detail"] == "capacity_lent":
            text += " It was within its guarantee, and borrowers held GPUs."
        return text

    def _misfit(self, stretch: Row) -> str:
        nodes = self._rows("usable_nodes", stretch)
        beside = stretch["detail"] == "fragmentation_cpu_memory" or not self.job["gpus"]
        free = [node for node in nodes if node["free_gpus"] or not self.job["gpus"]]
        places = listing([self._on_node(node, beside) for node in free], MOST_NAMED + 1)
        return f"{self._free(nodes)}, {MISFITS.get(stretch['detail'], 'but no placement fitted')}: {places}."

    def _in_front(self, stretch: Row) -> str:
        for blocker in self._rows("blockers", stretch):
            text = (
                f"It could have started, but stood behind job {clip(blocker['job_id'])} (tenant "
                f"{clip(blocker['tenant'])}, {count(blocker['gpus'], 'GPU')})"
            )
            others = blocker["total"] - 1
            return f"{text} and, for less time each, {count(others, 'other job')}." if others else f"{text}."
        return (
            "It could have started, and stood behind no waiting job: the policy held it for "
            "a round, a time slice or a grace period."
        )

    def _unexplained(self, stretch: Row) -> str:
        return (
            f"{self._free(self._rows('usable_nodes', stretch))}, it would have fitted, and no known limit "
            "held it. The history does not say why it waited."
        )

    def _free(self, nodes: list[Row]) -> str:
        column, unit = ("free_gpus", "GPU") if self.job["gpus"] else ("free_cpus", "CPU")
        if not nodes:
            return "At the start, none of the nodes that it may use was in service"
        if any(node[column] is None for node in nodes):
            return "The nodes that it may use state no limit on CPUs"
        return (
            f"At the start, the {count(len(nodes), 'node')} that it may use had "
            f"{count(_total(nodes, column), unit)} free"
        )

    def _on_node(self, node: Row, beside: bool) -> str:
        stated = [] if node["free_cpus"] is None else [count(node["free_cpus"], "CPU")]
        stated += [] if node["free_memory_gb"] is None else [f"{number(node['free_memory_gb'])} GB"]
        text = f"{number(node['free_gpus'])} on {clip(node['node'])}"
        return f"{text} (with {listing(stated)})" if beside and stated else text


def _total(rows: list[Row], column: str) -> float:
    return sum(row[column] for row in rows)


def _owner(limit: Row) -> str:
    kinds = {"tenant": "tenant", "user": "user", "qos": "QOS", "gpu_type": "GPU type"}
    owners = [
        f"{word} {clip(limit[f'limit_{kind}'])}" for kind, word in kinds.items() if limit[f"limit_{kind}"]
    ]
    return ", ".join(owners) or "the cluster"
