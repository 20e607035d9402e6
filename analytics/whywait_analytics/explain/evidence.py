"""The evidence for a stretch of waiting: the limit and its holders, the free GPUs, or the job in front.

It is read from the schedule at the moment when the stretch began.
"""

import tomllib
from collections import Counter

from duckdb import DuckDBPyConnection

from whywait_analytics.queries import Row, query, written_out
from whywait_analytics.words import clip, count, duration, listing, moment, number, owner_of, term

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

UNITS = {
    "gpus": "GPU",
    "cpus": "CPU",
    "memory_gb": "GB",
    "nodes": "node",
    "jobs": "job",
    "billing": "billing unit",
}
FACTORS = {
    "tier": "its higher tier",
    "qos": "the priority of its QOS",
    "pool": "its partition's priority factor",
    "fair_share": "the fair-share factor of its priority",
    "age": "the age factor of its priority",
    "size": "the size factor of its priority",
    "gpus": "the weight of its GPUs in its priority",
    "arrival": "its earlier submission",
}
MISFITS = {
    "fragmentation_scattered": "but too scattered over nodes for it",
    "fragmentation_within_gpus": "but in pieces of shared GPUs that did not fit it",
    "fragmentation_cpu_memory": "but without enough CPUs or memory beside them",
    "fragmentation_topology": "but too far apart in the network for it",
}
# Details that say it all.
STATED = {
    "fair_share_stopped": "Its queue was stopped or did not exist, so nothing was admitted from it.",
    "fragmentation_no_node": "No node had the labels that it selects and only taints that it tolerates.",
    "ordering_check": "It had its quota, and was waiting for an admission check.",
    "ordering_binding": "It was admitted, and there was room, but its Pods were not yet bound.",
}
NO_JOBS_DOING = (*STATED, "ordering_cycle", "capacity_reserved", "capacity_downtime")


class Evidence:
    def __init__(
        self,
        con: DuckDBPyConnection,
        job: Row,
        outcome: Row,
        trace: Row,
        is_history: bool,
        opening: str = "At the start, the",
    ) -> None:
        self._opening, self._known = opening, dict[str, list[Row]]()
        self.con, self.calendar, self.format, self.is_history = (
            con,
            trace["calendar"],
            trace["format"],
            is_history,
        )
        pools_merged = tomllib.loads(outcome["settings"] or "").get("sharing", {}).get("pools") == "merge"
        self.job = job | {"pool": None if pools_merged else job["pool"], "name_holders": False}
        self.job |= {"reach": outcome["reach"], "is_history": is_history}

    def about(self, stretch: Row) -> str:
        stretch = stretch | {"reach": stretch["reach"] if stretch["reach"] is not None else self.job["reach"]}
        tell = {
            "fair_share": self._limit,
            "capacity": self._too_few,
            "fragmentation": self._misfit,
            "ordering": self._in_front,
            "unexplained": self._unexplained,
        }
        text = STATED.get(stretch["detail"]) or tell[stretch["cause"]](stretch)
        return " ".join([text, *map(_quoted, self._rows("said", stretch) if self.is_history else ())])

    def others(self, stretch: Row) -> list[Row]:
        """The jobs in its way: those in front, those that held the limit, or those on its nodes."""
        stretch = stretch | {"reach": stretch["reach"] if stretch["reach"] is not None else self.job["reach"]}
        if stretch["detail"] in NO_JOBS_DOING or stretch["cause"] == "unexplained":
            return []
        if stretch["cause"] == "ordering":
            return self._rows("blocker", stretch) or self._rows("blockers", stretch)
        if stretch["cause"] != "fair_share":
            return self._rows("node_holders", stretch)
        column = LIMITS[stretch["limit_rule"]][1] if stretch["limit_rule"] in LIMITS else None
        return [row for row in self._rows("limit_holders", stretch) if row[column]] if column else []

    def evictions(self) -> str:
        rows = self._rows("evictions", {}) if self.is_history else []
        return " ".join(
            f"At {moment(row['end_s'], self.calendar)} it was evicted"
            + (f". {_quoted(row)}" if row["message"] else f" for job {clip(row['preemptor'])}.")
            for row in rows[:MOST_NAMED]
        )

    def never_fits(self) -> str:
        nodes = self._rows("usable_nodes", {"from_s": None})
        if not nodes:
            return "No node matches its pool, GPU type, GPU memory and choice of nodes."
        largest = self._on_node(nodes[0], beside=True)
        text = (
            f"It may use {count(len(nodes), 'node')}, with "
            f"{count(_total(nodes, 'gpus'), 'GPU')} in all. The most on one is {largest}."
        )
        for limit in self._rows("smallest_limit", {}):
            if limit["gpus"] < self.job["gpus"]:
                owner = owner_of(limit, self.format)
                text += f" The quota of {owner} is never more than {count(limit['gpus'], 'GPU')}."
        return text

    def _rows(self, name: str, stretch: Row) -> list[Row]:
        if (sql := written_out(f"explain/{name}", **self.job | stretch)) not in self._known:
            self._known[sql] = query(self.con, f"explain/{name}", **self.job | stretch).rows
        return self._known[sql]

    def _nodes(self, stretch: Row) -> list[Row]:
        return [node for node in self._rows("usable_nodes", stretch) if not node["reserved"]]

    def _limit(self, stretch: Row) -> str:
        called = f" ({stretch['limit_name']})" if stretch["limit_name"] else ""
        owner = owner_of(stretch, self.format)
        if stretch["limit_rule"] is None:
            return "A quota held it that is not among the trace's own."
        if stretch["limit_rule"] == "meter":
            return _meter(stretch, f"{owner}{called}")
        if stretch["limit_rule"] not in LIMITS:
            return f"Starting would have passed the {stretch['limit_rule']} of {owner}."
        name, column, unit = LIMITS[stretch["limit_rule"]]
        holders = [row for row in self._rows("limit_holders", stretch) if row[column]]
        size = count(stretch["limit_size"], unit)
        text = f"The {'limit' if called else term(name, self.format)} of {owner}{called} was {size}"
        if holders:
            named = [
                f"job {clip(row['job_id'])} "
                f"({count(row[column], unit)}{', user ' + clip(row['user']) if row['user'] else ''})"
                for row in sorted(holders, key=lambda row: -row[column])
            ]
            text += f", with {number(_total(holders, column))} held by {listing(named, MOST_NAMED)}"
        kept = (stretch["limit_used"] or 0) - _total(holders, column)
        if stretch["limit_rule"] == "lending" and kept > 0:
            text += f", and {number(kept)} kept back from lending"
        if stretch["limit_rule"] == "borrowing":
            text += ". It would have had to borrow, and too few GPUs were free"
        if stretch["detail"] == "fair_share_pool_full":
            text += ". That quota is the whole pool"
        return f"{text}. {self._free(self._nodes(stretch))}."

    def _too_few(self, stretch: Row) -> str:
        if stretch["detail"] == "capacity_reserved":
            return self._reserved(stretch)
        nodes = self._nodes(stretch | {"name_holders": True})
        held: Counter[str] = Counter()
        for node in nodes:
            held.update({holder["tenant"]: holder["gpus"] for holder in node["holders"] or []})
        text = f"{self._free(nodes)}, and it needed {number(self.job['gpus'] or self.job['cpus'])}."
        if held and self.job["gpus"]:
            tenants = [f"{clip(tenant)} ({number(gpus)})" for tenant, gpus in held.most_common()]
            word = term("tenant", self.format) + "s" * (len(tenants) > 1)
            text += f" The others were held by {word} {listing(tenants, MOST_NAMED)}."
        if stretch["detail"] == "capacity_lent":
            text += " It was within its guarantee, and borrowers held GPUs."
        if stretch["detail"] == "capacity_downtime":
            down = [clip(row["node"]) for row in self._rows("down_nodes", stretch)]
            text += f" Enough were free on nodes that were down or draining: {listing(down, MOST_NAMED)}."
        return text

    def _reserved(self, stretch: Row) -> str:
        closed = [node for node in self._rows("usable_nodes", stretch) if node["reserved"]]
        if not closed:
            free = self._free(self._nodes(stretch))
            return f"It had to keep to its reservation {clip(self.job['reservation'])}. {free}."
        spell = closed[0]["reserved"]
        nodes = listing(
            sorted(clip(node["node"]) for node in closed if node["reserved"] == spell), MOST_NAMED
        )
        until = "" if spell["until_s"] is None else f" until {moment(spell['until_s'], self.calendar)}"
        text = (
            f"It would have fitted, but the reservation {clip(spell['name'])} had {nodes} from "
            f"{moment(spell['from_s'], self.calendar)}{until}."
        )
        if stretch["from_s"] < spell["from_s"]:
            text += f" Its time limit of {duration(self.job['time_limit_s'])} would have run into that."
        return text

    def _misfit(self, stretch: Row) -> str:
        nodes = self._nodes(stretch)
        if stretch["limit_resource"]:
            kind = clip(stretch["limit_resource"].partition(":")[2])
            return (
                f"{self._free(nodes)}, but not as {kind}: the nodes offer {number(stretch['limit_size'])} of "
                f"those, and {number(stretch['limit_used'])} were in use."
            )
        beside = stretch["detail"] == "fragmentation_cpu_memory" or not self.job["gpus"]
        free = [node for node in nodes if node["free_gpus"] or not self.job["gpus"]]
        if self.job["only_nodes"] and self.job["nodes"] == len(nodes) and not beside:
            fullest = self._on_node(min(nodes, key=lambda node: node["free_gpus"]), False)
            return f"It needed free GPUs on each of the nodes that it named, and found {fullest}."
        places = listing([self._on_node(node, beside) for node in free], MOST_NAMED + 1)
        if not self.job["gpus"]:
            return f"{self._free(nodes)}, but not with enough CPUs and memory together: {places}."
        if self.job["domain"] == "node":
            return (
                f"{self._free(nodes)}, but its required topology is one node, and none had enough: {places}."
            )
        return f"{self._free(nodes)}, {MISFITS.get(stretch['detail'], 'but no placement fitted')}: {places}."

    def _in_front(self, stretch: Row) -> str:
        if stretch["detail"] == "ordering_cycle":
            return "It could have started, and the scheduler had had less than one cycle to notice."
        for blocker in self._rows("blocker", stretch):
            who = f"user {clip(blocker['user'])}" if blocker["user"] else f"tenant {clip(blocker['tenant'])}"
            return (
                f"It would have fitted, but job {clip(blocker['job_id'])} ({who}, "
                f"{count(blocker['gpus'], 'GPU')}) came first, and was waiting for those nodes. "
                f"That job was ahead by {self._lead(blocker, stretch['factor'])}."
            )
        for blocker in self._rows("blockers", stretch):
            text = (
                f"It could have started, but stood behind job {clip(blocker['job_id'])} "
                f"({term('tenant', self.format)} {clip(blocker['tenant'])}, {count(blocker['gpus'], 'GPU')})"
            )
            others = blocker["total"] - 1
            text += f" and, for less time each, {count(others, 'other job')}." if others else "."
            if self.is_history:  # which has such lines only in strict queues
                return f"{text} The queue is StrictFIFO, so its first job holds back the rest."
            first = "At the start, the job in front was ahead" if others else "That job was ahead"
            return (
                f"{text} {first} by {self._lead(blocker, stretch['factor'])}." if stretch["factor"] else text
            )
        if self.is_history:
            return "It could have started, but other jobs came first."
        return (
            "It could have started, and stood behind no waiting job: the policy held it for "
            "a round, a time slice or a grace period."
        )

    def _lead(self, blocker: Row, factor: str) -> str:
        may_preempt = factor == "tier" and self._rows("may_preempt", {"blocker": blocker["job_id"]})
        return "its QOS, which may preempt this job's" if may_preempt else FACTORS[factor]

    def _unexplained(self, stretch: Row) -> str:
        text = f"{self._free(self._nodes(stretch))}, it would have fitted, and no known limit held it. "
        if self._rows("said", stretch):
            return text + "What was last said of it was out of date."
        return text + "The history does not say why it waited."

    def _free(self, nodes: list[Row]) -> str:
        column, unit = ("free_gpus", "GPU") if self.job["gpus"] else ("free_cpus", "CPU")
        if not nodes:
            return f"{self._opening} nodes that it may use were all out of service"
        if any(node[column] is None for node in nodes):
            return "The nodes that it may use state no limit on CPUs"
        return (
            f"{self._opening} {count(len(nodes), 'node')} that it may use had "
            f"{count(_total(nodes, column), unit)} free"
        )

    def _on_node(self, node: Row, beside: bool) -> str:
        stated = [] if node["free_cpus"] is None else [count(node["free_cpus"], "CPU")]
        stated += [] if node["free_memory_gb"] is None else [f"{number(node['free_memory_gb'])} GB"]
        text = f"{number(node['free_gpus'])} on " * bool(self.job["gpus"] or not stated) + clip(node["node"])
        return f"{text} (with {listing(stated)})" if beside and stated else text


def _quoted(said: Row) -> str:
    if not said["speaker"]:
        return clip(said["message"], 600)
    return f'{said["speaker"]} said: "{clip(said["message"].rstrip("."), 600)}".'


def _total(rows: list[Row], column: str) -> float:
    return sum(row[column] for row in rows)


def _meter(stretch: Row, owner: str) -> str:
    resource, _, licence = stretch["limit_resource"].partition(":")
    unit = f"{clip(licence)} licence" if licence else UNITS.get(resource, clip(resource))
    if minutes := stretch["limit_minutes"]:
        unit += "-minute"
    taken = {None: "held", "running": "left in the time limits of running jobs", "used": "used"}
    return (
        f"The limit of {owner} was {count(stretch['limit_size'], unit)}, with "
        f"{number(stretch['limit_used'])} {taken.get(minutes, 'used or promised to running jobs')}."
    )
