"""What a trace knows of the rules that Slurm applies to a submission."""

import polars as pl

from whywait._model.trace import Trace
from whywait._systems.common.trial import Row, offered, parts
from whywait._systems.slurm.conf import SlurmConf, parse_conf, time_setting_s
from whywait._systems.slurm.conf_values import unsigned
from whywait._systems.slurm.policy.keys import Keys
from whywait._systems.slurm.policy.stored import HIDDEN
from whywait._systems.slurm.sbatch import time_text
from whywait._systems.slurm.trace.limits import pool_qoses, words


class Access:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        text = "".join(trace.site.filter(system="slurm")["configuration"].drop_nulls())
        self.conf = parse_conf(text, "The stored slurm.conf") if text else SlurmConf()
        self.is_whole = bool(self.conf.partitions) and not text.startswith(HIDDEN)
        self.pools = list(self.conf.partitions) or offered(trace.nodes["pool"])
        self.started = trace.jobs.drop_nulls("start_s")
        self._parents = dict(trace.quotas.select("tenant", "parent").drop_nulls().iter_rows())

    def setting(self, pool: str | None, key: str) -> str:
        """Of the first partition of a list."""
        return self.conf.partitions.get((pool or "").split("|")[0], {}).get(key, "")

    def longest_s(self, pool: str | None) -> int | None:
        seconds = time_setting_s(self.setting(pool, "maxtime"))
        return -(-seconds // 60) * 60 if seconds else None

    def _lineage(self, account: str) -> set[str]:
        line = set()
        while account not in line:
            line.add(account)
            account = self._parents.get(account, account)
        return {name.lower() for name in line}

    def refusal(self, job: Row, pool: str, width: int | None = None) -> str | None:
        """Why this partition would not run it. A list that allows makes Slurm ignore the one that denies."""
        if (state := self.setting(pool, "state").upper()) in ("DOWN", "DRAIN", "INACTIVE"):
            return f"partition {pool} is {state}"
        if self.setting(pool, "rootonly").upper() == "YES" and job["user"] != "root":
            return f"partition {pool} is only for root"
        if self.setting(pool, "reqresv").upper() == "YES" and not job["reservation"]:
            return f"partition {pool} needs a reservation"
        for key, what, names in (
            ("accounts", f"account {job['tenant']}", self._lineage(job["tenant"])),
            ("qos", f"QOS {job['qos']}", words(job["qos"]) - {""}),
        ):
            allowed, denied = (
                words(self.setting(pool, way + key)) - {"", "all"} for way in ("allow", "deny")
            )
            if names and (not names & allowed if allowed else names & denied):
                return f"partition {pool} does not allow {what}"
        width = width or job["nodes"] or 1
        if width > (most := unsigned(self.setting(pool, "maxnodes")) or width):
            return f"partition {pool} allows a job {most} nodes at most"
        if width < (least := unsigned(self.setting(pool, "minnodes")) or 0):
            return f"partition {pool} needs at least {least} nodes"
        longest, limit = self.longest_s(pool), job["time_limit_s"]
        if longest and (limit is None or limit > longest):
            # A QOS may lift MaxTime. Only a job that ran shows that.
            like = self.started.filter(pl.col("qos").eq_missing(job["qos"]), pool=pool)
            if not (job["qos"] and limit and (like["time_limit_s"] >= limit).any()):
                return f"its time limit is over the MaxTime of partition {pool}, {time_text(longest)}"
        return None

    def is_for_some_groups(self, pool: str) -> bool:
        """No export says who is in a Unix group."""
        return self.setting(pool, "allowgroups").upper() not in ("", "ALL")

    def derived(self, job: Row) -> Row:
        """With the columns that follow from its partition, QOS and size."""
        if self.trace.format != "slurm":
            return job
        first = (job["pool"] or "").split("|")[0]
        earlier = self.trace.jobs.filter(pool=first)["pool_qos"].drop_nulls()
        return job | {
            "priority": dict(self.trace.qos.select("qos", "priority").iter_rows()).get(job["qos"]),
            "pool_qos": pool_qoses(self.conf).get(first) or next(iter(earlier), None),
            "billing": self._billing(job),
        }

    def _billing(self, job: Row) -> int:
        given = {"tresbillingweights": self.setting(job["pool"], "tresbillingweights")}
        weights = Keys(given, {}, "The stored slurm.conf").entries("tresbillingweights")
        if not weights.values:
            return int(job["cpus"] or 0)
        amounts = {"cpu": job["cpus"], "mem": job["memory_gb"], "gres/gpu": job["gpus"]}
        amounts |= {f"gres/gpu:{name}": job["gpus"] for name in parts(job["gpu_type"])}
        terms = [weights.weight(name) * (amount or 0) for name, amount in amounts.items()]
        return int(max(terms) if "max_tres" in self.conf.parameters("priorityflags") else sum(terms))
