"""A run: one schedule of a trace, recorded or replayed, with its causes."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from whywait._model.trace import Flag, Real, Text, Whole

CAUSES = ("fair_share", "capacity", "fragmentation", "ordering", "unexplained")

# Parts of a cause's seconds. The five of fragmentation add up to it; the others may overlap.
DETAILS = (
    "fair_share_gpus_free",  # enough GPUs were free on the nodes it may use
    "fair_share_pool_full",  # the quota is the whole pool
    "capacity_lent",  # it was within its guarantee, and borrowers held GPUs
    "fragmentation_scattered",
    "fragmentation_within_gpus",
    "fragmentation_cpu_memory",
    "fragmentation_topology",
    "capacity_reserved",  # it would have fitted but for a reservation
    "capacity_downtime",  # enough were free, counting nodes that were down or draining
    "ordering_behind",  # a waiting job that came before it wanted its nodes, or held back its tenant
    "ordering_cycle",  # in history: the scheduler had had less than one cycle to start it
    "ordering_check",  # in history: it had its quota, and an admission check had not passed
    "ordering_binding",  # in history: it was admitted, and its pods were not yet bound
    "fair_share_stopped",  # in history: its queue was stopped, or did not exist
    "fragmentation_no_node",  # in history: taints and selectors left it no node
    "over_quota",  # starting would have passed a guarantee, whether or not the policy enforces it
    "overtaken",  # after a later arrival started on nodes that it may use
)

# One row per job, in the order of `jobs`.
OUTCOMES = pl.Schema(
    {
        "job_id": Text,
        "tenant": Text,
        "user": Text,
        "gpus": Real,
        # finished, unschedulable, cancelled, pending, running, unrecorded, deadlocked or livelocked
        "status": Text,
        "submit_s": Whole,
        "eligible_s": Whole,
        "start_s": Whole,
        "end_s": Whole,  # null unless finished
        "preemptions": Whole,
        "run_s": Whole,
        "overhead_s": Whole,  # restarts, work done twice, and holds between attempts
        "hold_s": Whole,  # the holds alone
        "wait_s": Whole,
        "cut_short": Flag,  # the wait was still open when the job left or the schedule ended
        "work_s": Real,  # work done, in seconds at the recorded speed and size
        "lost_gpu_s": Real,  # work lost to preemption, and restarts
        "held_gpu_s": Real,  # GPUs held while waiting for the rest of the gang
        "allocated_gpu_s": Real,  # all that it held on nodes, working or not
        "active_jobs": Real,  # GPU jobs in the system, itself included, on average over its stay
        "equal_share_gpus": Real,  # the GPUs in service meanwhile, divided by that
        "reach": Whole,
        "wait_by_export_s": Whole,  # the part of wait_s before an export that cut a backlog off; else null
    }
    | {f"{cause}_s": Whole for cause in CAUSES}
    | {f"root_{cause}_s": Whole for cause in CAUSES}
    | {f"{detail}_s": Whole for detail in DETAILS}
)

ALLOCATIONS = pl.Schema(
    {
        "job_id": Text,
        "node": Text,  # null while admitted
        "gpus": Real,
        "cpus": Real,
        "memory_gb": Real,
        "start_s": Whole,
        "end_s": Whole,
        "state": Text,  # admitted, held, restoring or running
        "device": Whole,  # for a shared GPU
        "inferred": Flag,  # history gave the time but not the node
    }
)

# Jobs that the classifier cannot tell apart share a `kind`, and so a cause at each instant. A job's
# timeline is its `waits` cut by the `stretches` of their kind.
WAITS = pl.Schema({"job_id": Text, "kind": Whole, "from_s": Whole, "until_s": Whole})

STRETCHES = pl.Schema(
    {
        "kind": Whole,
        "from_s": Whole,
        "until_s": Whole,
        "cause": Text,
        "detail": Text,  # one of DETAILS, or null
        "root_cause": Text,
        "reach": Whole,  # which is narrower than the job's once it has been admitted with a flavor
        "free_gpus": Real,  # on the nodes that the kind may use, at from_s
        # For fair_share, the limit in the way, at from_s. The next six say whose it is, as in `quotas`.
        "limit_tenant": Text,
        "limit_user": Text,
        "limit_qos": Text,
        "limit_gpu_type": Text,
        "limit_pool": Text,
        "limit_flavor": Text,
        # quota, ceiling, lending, borrowing, share, budget, cpus, memory or jobs; or meter, of a resource
        "limit_rule": Text,
        "limit_resource": Text,
        "limit_minutes": Text,
        "limit_name": Text,  # what the scheduler calls it
        "limit_size": Real,  # in GPUs, or the rule's own unit for the others
        "limit_used": Real,
        "line": Whole,  # for ordering, the line of `blockers` that it stood in; null: behind no job
        "blocker": Text,  # in history, the job that it stood behind
        "factor": Text,  # that put that job ahead: tier, qos, pool, fair_share, age, size, gpus or arrival
    }
)

# The job at the front of each line (a tenant's or a set of nodes'), holding back those behind it.
BLOCKERS = pl.Schema({"line": Whole, "job_id": Text, "from_s": Whole, "until_s": Whole})

# The nodes that a job may use, reservations aside, are those of its `reach` in `outcomes`.
REACHES = pl.Schema({"reach": Whole, "node": Text, "from_s": Whole, "until_s": Whole})

# The direct fair_share wait, by the limit in the way. Unlike `stretches`, it is always complete.
LIMIT_WAITS = pl.Schema(
    {name: Text for name in STRETCHES if name.startswith("limit_") and STRETCHES[name] == Text}
    | {"wait_s": Whole, "gpu_job_wait_s": Whole}
)

# What became of each GPU-second. These add up to `cluster_gpu_s`.
GPU_USES = (
    "allocated",
    "no_demand",
    "quota",  # wanted by jobs that a quota held
    "scattered",  # wanted, but in the wrong places or pieces
    "cpu_memory",  # wanted, but with no CPU or memory beside them
    "too_few",  # wanted, but fewer than any job that waited for them needs
    "ordering",  # wanted by jobs that could have started
    "out_of_service",  # or wanted, but kept for a reservation
)

# The schedule's span, cut into a few hundred equal buckets. Each figure is an integral over its bucket.
TIMELINE = pl.Schema(
    {"from_s": Whole, "until_s": Whole, "cluster_gpu_s": Real}
    | {f"{use}_gpu_s": Real for use in GPU_USES}
    | {
        "elsewhere_gpu_s": Real,  # the part of no_demand that jobs confined to other nodes were waiting for
        "unexplained_gpu_s": Real,  # the part of ordering for which history has no evidence
        "over_inventory_gpu_s": Real,  # history allocated this beyond the nodes' sizes; not in `allocated`
        "waiting_gpu_s": Real,  # GPUs asked for by waiting jobs
    }
    | {f"waiting_{cause}_job_s": Real for cause in CAUSES}  # GPU jobs, by root cause
)

# A row for each tenant. Contended time is that in which some GPU job waited. The peaks are the most that
# it held while another tenant's did.
TENANCY = pl.Schema(
    {"tenant": Text, "allocated_gpu_s": Real, "contended_gpu_s": Real, "peak_share": Real, "peak_gpus": Real}
)

# What this schedule assumed, left out or found contradictory.
NOTES = pl.Schema({"subject": Text, "text": Text})

RUN_TABLES = {
    "outcomes": OUTCOMES,
    "allocations": ALLOCATIONS,
    "waits": WAITS,
    "stretches": STRETCHES,
    "blockers": BLOCKERS,
    "timeline": TIMELINE,
    "tenancy": TENANCY,
    "notes": NOTES,
    "reaches": REACHES,
    "limit_waits": LIMIT_WAITS,
}


@dataclass(frozen=True, eq=False)
class Run:
    """One schedule of a trace with the causes of its waits, as polars tables."""

    trace: str
    policy: str
    basis: Literal["recorded", "inferred", "replayed"]  # inferred: recorded times on inferred nodes
    summary: str  # what the policy does, in a sentence
    oracle: bool  # the policy read true run times
    settings: str  # the resolved policy, as TOML
    kernel_seconds: float
    outcomes: pl.DataFrame = field(repr=False)
    allocations: pl.DataFrame = field(repr=False)
    waits: pl.DataFrame = field(repr=False)
    stretches: pl.DataFrame = field(repr=False)
    blockers: pl.DataFrame = field(repr=False)
    timeline: pl.DataFrame = field(repr=False)
    tenancy: pl.DataFrame = field(repr=False)
    notes: pl.DataFrame = field(repr=False)
    reaches: pl.DataFrame = field(repr=False, default_factory=REACHES.to_frame, kw_only=True)
    limit_waits: pl.DataFrame = field(repr=False, default_factory=LIMIT_WAITS.to_frame, kw_only=True)
