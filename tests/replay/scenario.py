"""Tiny traces whose answers can be worked out on paper. Every replay of one passes the audit."""

from polars import col

from tests.reference.audit import audit
from tests.reference.generate import Case
from whywait._engine import compute_run
from whywait._systems.policies import load_policy


def job(name, gpus, at=0, run=100, limit=None, **columns):
    row = {"job_id": name, "gpus": gpus, "submit_s": at, "duration_s": run, "time_limit_s": limit}
    return row | columns


def punctual(name, gpus, at=0, run=100, **columns):
    """A job whose time limit is its run time."""
    return job(name, gpus, at, run, limit=run, **columns)


def many(prefix, count, gpus=1, **columns):
    return [job(f"{prefix}{i}", gpus, **columns) for i in range(count)]


def nodes(*sizes, **columns):
    """Nodes n0, n1, ... A list gives a value for each."""
    return [
        {"node": f"n{i}", "gpus": size} | {k: v[i] if isinstance(v, list) else v for k, v in columns.items()}
        for i, size in enumerate(sizes)
    ]


def quota(tenant, gpus, **columns):
    return {"tenant": tenant, "gpus": gpus} | columns


class Scenario:
    def __init__(self, nodes, jobs, quotas=(), groups=()):
        self.trace = Case(jobs, nodes, quotas, groups).trace()

    def under(self, preset, *settings):
        policy = load_policy(preset, settings)
        run = compute_run(self.trace, policy)
        audit(self.trace, run, policy)
        return Result(run)


class Result:
    def __init__(self, run):
        self.run = run
        self.starts, self.ends = self["start_s"], self["end_s"]

    def __getitem__(self, column):
        """A column of `outcomes`, by job."""
        return dict(self.run.outcomes.select("job_id", column).rows())

    def order(self, *names):
        assert len({self.starts[name] for name in names}) == len(names), "some started together"
        return sorted(names, key=self.starts.get)

    def spells(self, name, state="running"):
        """(from, until, GPUs) for each time that the job was in a state."""
        rows = self.run.allocations.filter(col("end_s") > col("start_s"), job_id=name, state=state)
        return sorted(rows.group_by("start_s", "end_s").agg(col("gpus").sum()).rows())

    def placement(self, name):
        """GPUs by node, when the job last ran."""
        rows = self.run.allocations.filter(job_id=name, state="running")
        last = rows.filter(col("start_s") == col("start_s").max())
        return dict(last.group_by("node").agg(col("gpus").sum()).rows())

    def node(self, name):
        (only,) = self.placement(name)
        return only

    def running(self, prefix, at):
        """How many jobs with names like this ran at a moment."""
        rows = self.run.allocations.filter(col("start_s") <= at, col("end_s") > at, state="running")
        return rows.filter(col("job_id").str.starts_with(prefix))["job_id"].n_unique()

    def evicted(self):
        return {name for name, count in self["preemptions"].items() if count}
