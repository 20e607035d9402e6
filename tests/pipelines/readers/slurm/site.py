"""A small site, read from its exports, with its history and its replay under its own configuration."""

from polars import col

from tests.pipelines.readers.slurm.exports import T0, job, pending, read, sacct
from tests.reference.audit import audit
from whywait._engine import compute_run
from whywait._model.run import CAUSES
from whywait._systems.policies import load_policy
from whywait._systems.site import site_policy

CONF = """\
ClusterName=lab
AccountingStorageEnforce=limits
NodeName=g1 CPUs=64 RealMemory=512000 Gres=gpu:8 Features=fast,ib
NodeName=g2 CPUs=64 RealMemory=512000 Gres=gpu:8 Features=ib
PartitionName=gpu Nodes=g[1-2] Default=YES
"""


def ran(job_id, gpus, submit, start, end, node="g1", **changes):
    times = {"Submit": submit, "Eligible": submit, "Start": start, "End": end, "Timelimit": "00:20:00"}
    return job(job_id, gpus, **times | {"NodeList": node} | changes)


def waits(job_id, gpus, submit, **changes):
    return pending(job_id, gpus, **{"Submit": submit, "Eligible": submit, "Timelimit": "00:20:00"} | changes)


def listing(*rows):
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, *([str(row.get(name, "")) for name in columns] for row in rows)]
    return "".join("|".join(line) + "\n" for line in lines)


def qos(**limits):
    return listing(
        *({"Name": name, "Priority": 0, "Flags": "", "GrpTRES": ""} | own for name, own in limits.items())
    )


def associations(account=None, user=None):
    plain = {"Account": "red", "ParentName": "", "User": "", "Partition": "", "Share": 1, "GrpTRES": ""}
    return listing(plain | {"ParentName": "root"} | (account or {}), plain | {"User": "ann"} | (user or {}))


def reservation(nodes, start, end, name="maint"):
    header = "Cluster|Name|TRES|TimeStart|TimeEnd|Flags|NodeName|Assocs"
    return f"{header}\nlab|{name}|cpu=128|{T0 + start}|{T0 + end}|MAINT|{nodes}|2\n"


class Schedule:
    def __init__(self, trace, policy):
        self.run = compute_run(trace, policy)
        audit(trace, self.run, policy)

    def __getitem__(self, job_id):
        """Its outcome, with moments counted from T0."""
        row = self.run.outcomes.row(by_predicate=col("job_id") == job_id, named=True)
        return row | {name: row[name] and row[name] - T0 for name in ("eligible_s", "start_s", "end_s")}

    def causes(self, job_id):
        return {cause: seconds for cause in CAUSES if (seconds := self[job_id][f"{cause}_s"])}

    def evidence(self, job_id, *columns):
        """The distinct values that its stretches have in these columns."""
        both = self.run.waits.filter(job_id=job_id).join(self.run.stretches, "kind")
        met = both.filter(col("from_s") < col("until_s_right"), col("from_s_right") < col("until_s"))
        return met.sort("from_s_right").select(columns).unique(maintain_order=True).rows()

    def nodes(self, job_id):
        return self.run.allocations.filter(job_id=job_id)["node"].to_list()


class Site:
    def __init__(self, folder, jobs, *listings, conf="", whole_conf=CONF):
        self.trace = read(folder, sacct(*jobs), *listings, named={"slurm.conf": whole_conf + conf})
        self.history = Schedule(self.trace, load_policy("recorded"))
        self.replay = Schedule(self.trace, site_policy(self.trace.site))

    def under(self, preset, *settings):
        return Schedule(self.trace, load_policy(preset, settings))
