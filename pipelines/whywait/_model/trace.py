"""A trace: jobs, cluster and history, in the one form that every reader produces.

Times are whole seconds. A null `from_s` or `until_s` is open-ended. A null resource is unstated:
a node has plenty of it, a job needs none, and a quota does not limit it.
"""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

Text, Whole, Real, Flag = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()

DEFAULT_TENANT = "default"
COHORT = "cohort:"  # begins the name of a parent whose quota is the sum of its members'

# In source order, which breaks ties between jobs. Resources are totals for the job.
JOBS = pl.Schema(
    {
        "job_id": Text,
        "name": Text,
        "tenant": Text,  # never null
        "user": Text,
        "pool": Text,  # `a|b`; null: any node
        "qos": Text,
        "priority": Whole,  # higher goes first
        "gpus": Real,  # 0, a fraction of one, or whole; with groups, their sum
        "cpus": Real,
        "memory_gb": Real,
        "nodes": Whole,  # a request to split evenly over this many nodes, never an outcome
        "gpu_type": Text,  # `a|b`; what was demanded, not what it got
        "gpu_memory_gb": Real,  # needed on each GPU
        "exclusive": Flag,  # never null
        "submit_s": Whole,
        "eligible_s": Whole,  # never null, and never before submit_s
        "duration_s": Whole,  # sum over attempts that were not lost; null: it never started
        "time_limit_s": Whole,
        "start_s": Whole,  # recorded first start
        "end_s": Whole,  # when it left the system, started or not; null: still there, or not recorded
        "state": Text,  # the source's own word
        "model": Text,
        "pods": Text,  # their names, as `a|b`
        "carried": Flag,  # it was there before the trace is complete: its times count from then
        "resumes": Flag,  # it was running when a warm window began, so replays keep it on its recorded nodes
        "duration_estimate": Text,  # how duration_s, and so end_s, was estimated; null: it was not
        # Which nodes it may use, whatever its pool. Null allows all.
        "constraint": Text,  # features of which a node must have all of one alternative, as `a&b|c`
        "only_nodes": Text,  # `a|b`
        "without_nodes": Text,
        "reservation": Text,  # that it runs in
        "domain": Text,  # all its workers must lie in one: node, nvlink, leaf or spine
        "grace_s": Whole,  # how long it takes to stop when it is evicted
        # What limits read of it.
        "pool_qos": Text,  # its pool's QOS, whose limits it counts against too
        "licences": Text,  # `a:2|b:1`. A name with a slash is a kind of GPU or slice
        "billing": Whole,
        # What replays assume of a job that had not finished.
        "assumed_s": Whole,  # its run time beyond duration_s
        "assumed_from": Text,  # how that was estimated
        "withdrawn_s": Whole,  # when it was cancelled while it waited
        # In a replay its predecessors and its array make it eligible, and not before `released_s`.
        "released_s": Whole,  # null: eligible_s
        "array": Text,  # the id that its array's tasks share, if they have a limit
        "array_limit": Whole,  # how many of them may be eligible or running at once
    }
)

DEPENDENCIES = pl.Schema({"job_id": Text, "predecessor": Text, "on_end": Flag})  # else on its start

# Only for jobs whose source describes their workers. Resources are per worker; workers may share a node.
GROUPS = pl.Schema(
    {
        "job_id": Text,
        "name": Text,
        "workers": Whole,
        "gpus": Real,
        "cpus": Real,
        "memory_gb": Real,
        "gpu_type": Text,  # null: the job's
    }
)

# History: one row each time a job was admitted or started. A job's attempts do not overlap.
ATTEMPTS = pl.Schema(
    {
        "job_id": Text,
        "attempt": Whole,  # 0, 1, ...
        "eligible_s": Whole,  # when it began to wait for this attempt
        "admitted_s": Whole,  # from when it held quota without nodes; null: no such step
        "start_s": Whole,  # null: it never started
        "end_s": Whole,  # null: still so at the trace's `observed_until_s`
        "gpus": Real,  # held, where that differs from the request; else null
        "node_count": Whole,  # how many nodes it got, where the source gives only a count
        "preempted": Flag,  # never null; it ended by eviction
        "lost": Flag,  # its work had to be done again, so it is no part of the job's duration_s
        "flavor": Text,  # that it was admitted with
        "preemptor": Text,  # the job that it was evicted for
    }
)

# History: where an attempt ran, for sources that say. Every node named here is in `nodes`.
# `devices` has its GPUs' numbers on that node, as `0,1,3`, and is null unless the source gives them.
# Pods come and go one by one, so each has a row with its own times. Null times are the attempt's.
PLACEMENTS = pl.Schema(
    {
        "job_id": Text,
        "attempt": Whole,
        "node": Text,
        "gpus": Real,
        "devices": Text,
        "inferred": Flag,  # the reader chose the node, as one that had room throughout
        "from_s": Whole,
        "until_s": Whole,
    }
)

# History: what a scheduler said of a job. The rows of one job that have `holds` do not overlap.
STATEMENTS = pl.Schema(
    {
        "job_id": Text,
        "from_s": Whole,
        "until_s": Whole,  # equal to from_s for an eviction
        "speaker": Text,
        "message": Text,
        # What causes make of it: stopped, quota, no_node, behind or check. Null if it is only quoted.
        "holds": Text,
    }
)

# What the source says of jobs that were pending at `observed_until_s`. Only forecasts read it.
REQUEST = (
    *("name", "tenant", "user", "pool", "qos", "priority", "gpus", "cpus", "memory_gb", "nodes", "gpu_type"),
    *("exclusive", "submit_s", "time_limit_s", "constraint", "only_nodes", "without_nodes", "reservation"),
    *("pool_qos", "licences", "billing"),
)
PENDING_JOBS = pl.Schema(
    {
        "job_id": Text,
        "hold": Text,  # held, dependency, begin_time, array_limit, stopped or never; null: it is eligible
        "hold_reason": Text,  # a sentence, which names nothing but jobs' numbers
        "released_s": Whole,  # from when only the two below and its array hold it. It may be in the future
        "after_start": Text,  # the jobs that have yet to start before it may, as `a|b`
        "after_end": Text,
        "array": Text,
        "array_limit": Whole,
        **{name: JOBS[name] for name in REQUEST},  # null for a job that is in `jobs`
    }
)

# One row per node and interval of service, in listed order, which breaks ties between nodes.
NODES = pl.Schema(
    {
        "node": Text,
        "gpus": Whole,
        "pool": Text,  # `a|b`; null: only jobs that name no pool
        "rack": Text,  # a path, `spine/leaf/nvlink`
        "gpu_type": Text,
        "gpu_memory_gb": Real,
        "cpus": Real,
        "memory_gb": Real,
        "from_s": Whole,
        "until_s": Whole,
        "features": Text,  # `a|b`
        "weight": Whole,  # the rule `consecutive` takes the lowest first
    }
)

# One row for each node and time that is kept for the jobs that name the reservation. From `known_s` on, no
# other job starts there whose time limit would run into it.
RESERVATIONS = pl.Schema(
    {"reservation": Text, "node": Text, "known_s": Whole, "from_s": Whole, "until_s": Whole}
)

# A row applies to jobs that match each of tenant, user, qos and pool that it states. Every row that applies
# must hold, unless `qos` waives it. Rows alike in LIMIT are one limit at different dates.
LIMIT = ["tenant", "user", "qos", "gpu_type", "pool", "resource", "minutes", "flavor"]
QUOTAS = pl.Schema(
    {
        "tenant": Text,
        "user": Text,
        "qos": Text,
        "gpu_type": Text,  # limits that type alone
        "parent": Text,  # the tenant above this one, whose rows cover its whole subtree
        "gpus": Real,  # the hard quota, or the guarantee where the policy lends
        "ceiling": Real,  # most it may reach by borrowing; null: no ceiling
        "lendable": Real,  # most of `gpus` that others may borrow; null: all
        "weight": Real,  # its share among siblings; null: the policy decides
        "cpus": Real,
        "memory_gb": Real,
        "jobs": Whole,  # most running at once
        "from_s": Whole,
        "until_s": Whole,
        "pool": Text,  # a user's row for a pool takes the place of their row for any pool
        # A row with a resource limits only that, to `amount`.
        "resource": Text,  # gpus, cpus, memory_gb, nodes, jobs, billing or `licence:NAME`
        "minutes": Text,  # running: left of time limits; used; committed: both; null: what is held at once
        "amount": Real,
        "half_life_s": Whole,  # of minutes used, which also count afresh from each row's date
        # A row with a flavor limits the nodes that have it as a feature, or else those of its GPU type.
        # A job takes one of its tenant's flavors, which it tries in the order of the rows.
        "flavor": Text,
        "guaranteed_cpus": Real,  # the part of `cpus` that is its own; null: all
        "guaranteed_memory_gb": Real,
    }
)

# Slurm's qualities of service. A cap of one of these waives the like caps of a lesser QOS, and of tenants.
QOS = pl.Schema(
    {
        "qos": Text,
        "priority": Whole,
        "preempts": Text,  # `a|b`
        "preempt_mode": Text,  # of its jobs as victims: requeue, cancel or off; null: the policy's
        "grace_s": Whole,
        "usage_factor": Real,
        "limit_factor": Real,  # multiplies the caps of tenants and their users
        "over_pool_qos": Flag,  # it comes before the pool's QOS, and not after
        "relative": Flag,  # the site states its limits as percentages
    }
)

EXCLUDED = pl.Schema({"job_id": Text, "reason": Text})
ASSUMPTIONS = pl.Schema({"subject": Text, "text": Text})

# One row, if the source holds its scheduler's configuration.
SITE = pl.Schema(
    {
        "system": Text,
        "preset": Text,  # that the policy starts from
        "settings": Text,  # the configuration as a policy, in TOML
        "configuration": Text,  # its part that bears on scheduling, in the scheduler's own syntax
        "problem": Text,  # why it cannot be a policy; the other columns are then null
    }
)

TRACE_TABLES = {
    "jobs": JOBS,
    "groups": GROUPS,
    "attempts": ATTEMPTS,
    "placements": PLACEMENTS,
    "nodes": NODES,
    "quotas": QUOTAS,
    "excluded": EXCLUDED,
    "assumptions": ASSUMPTIONS,
    "site": SITE,
    "dependencies": DEPENDENCIES,
    "reservations": RESERVATIONS,
    "qos": QOS,
    "statements": STATEMENTS,
    "pending_jobs": PENDING_JOBS,
}


@dataclass(frozen=True, eq=False)
class Trace:
    """A cluster's jobs, nodes, quotas and history, as polars tables."""

    name: str
    format: str
    origin: Literal["recorded", "synthetic"]
    credit: str  # whom to cite; empty for a user's own data
    calendar: bool  # times are Unix time, not seconds from an arbitrary zero
    observed_until_s: int  # the last moment that the source knows of; open waits and runs end here
    checksum: str | None = field(default=None, kw_only=True)  # of the files that it was read from
    jobs: pl.DataFrame = field(repr=False)
    groups: pl.DataFrame = field(repr=False)
    attempts: pl.DataFrame = field(repr=False)
    placements: pl.DataFrame = field(repr=False)
    nodes: pl.DataFrame = field(repr=False)
    quotas: pl.DataFrame = field(repr=False)
    excluded: pl.DataFrame = field(repr=False)
    assumptions: pl.DataFrame = field(repr=False)
    site: pl.DataFrame = field(repr=False, default_factory=SITE.to_frame, kw_only=True)
    dependencies: pl.DataFrame = field(repr=False, default_factory=DEPENDENCIES.to_frame, kw_only=True)
    reservations: pl.DataFrame = field(repr=False, default_factory=RESERVATIONS.to_frame, kw_only=True)
    qos: pl.DataFrame = field(repr=False, default_factory=QOS.to_frame, kw_only=True)
    statements: pl.DataFrame = field(repr=False, default_factory=STATEMENTS.to_frame, kw_only=True)
    pending_jobs: pl.DataFrame = field(repr=False, default_factory=PENDING_JOBS.to_frame, kw_only=True)

    @property
    def has_history(self) -> bool:
        """Whether the source recorded when jobs started, so that a `recorded` schedule exists."""
        return not self.attempts.is_empty()
