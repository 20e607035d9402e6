"""Generated traces and policies that between them reach every mechanism of the kernel."""

from itertools import cycle, islice
from random import Random

import polars as pl

import whywait
from tests.reference.generate import SETTINGS, SLURM_FEATURES, Case, random_case, random_settings
from tests.replay import users_functions
from tests.replay.kueue_cases import as_trace, random_site
from tests.replay.scenario import job, many, nodes
from whywait._model.trace import ATTEMPTS, PLACEMENTS, STATEMENTS
from whywait._policies.settings import changed
from whywait._systems.policies import load_policy

# Costs and periods that matter within a trace of a minute.
BRIEF = ["preemption.restart_s=1", "preemption.checkpoint_every_s=2"]
TURNS = [*BRIEF, "preemption.after_s=3", "preemption.min_run_s=3"]
FAIR_SHARE = ["order.by=multifactor", "order.multifactor.fair_share=100", "order.period_s=5"]
ALLOCATED = [*BRIEF, "blocking.round_s=4", "allocation.lease_s=8"]
BY_POD = ["placement.gangs=false", "blocking.mode=skip"]
PACKING = [*TURNS, "speed.models.light={sample_s=0.1, fixed_s=1}"]

# What random settings seldom or never reach: a preset, its settings, and the features that its traces need.
SELDOM = [
    ("gandiva", TURNS, {"instant"}),
    ("tiresias", [*BRIEF, "order.thresholds=[8, 20]", "order.promote_after=1", "order.gittins=true"], ()),
    ("themis", ALLOCATED, {"quotas", "types"}),
    ("gavel", [*ALLOCATED, "speed.mode=model"], {"types", "racks"}),
    ("pollux", ALLOCATED, {"quotas"}),
    ("kai", [*BRIEF, "preemption.grace_s=2"], {"quotas", "priorities"}),
    ("kueue", ["placement.timeout_s=6", "placement.backoff_s=3"], {"quotas", "groups"}),
    ("slurm", [*FAIR_SHARE, "blocking.backfill_every_s=2"], {"time_limits", "users", "tree", "quotas"}),
    ("fifo", [*FAIR_SHARE, "order.multifactor.algorithm=classic"], {"tree", "quotas"}),
    ("fifo", ["shared_gpus.mode=mig"], {"fractions", "resized_nodes"}),
    ("slurm", [*FAIR_SHARE, "blocking.cycle_s=3"], {"time_limits", "quotas", "users", *SLURM_FEATURES}),
    ("slurm", ["preemption.when=['qos']", "preemption.hold_s=2"], {"qos", "meters", "dated_nodes", "racks"}),
    ("fgd", [], {"fractions"}),
    ("easy", ["placement.topology=required", "placement.relax_after_s=4"], {"racks", "many_nodes"}),
    ("greedy", ["placement.locality=any"], {"large_nodes"}),
]
# What only a long queue reaches: a preset, its settings, the sizes of nodes, and the sizes of jobs.
CROWDED = [
    ("gandiva", PACKING, (2, 2), (1,)),
    ("gandiva", TURNS, (8, 8), (1, 2, 8)),
    ("easy", ["order.by=true_run_time"], (4, 4), (1, 8)),
    ("slurm", ["order.multifactor.age=1000000", "order.period_s=2", "blocking.cycle_s=3"], (4, 4), (1, 8)),
    ("conservative", [], (64, 64), (16, 48, 100)),
    ("greedy", ["order.by=predicted_gpu_time", "placement.locality=any"], (63, 70), (20, 100)),
    ("fifo", [*BY_POD, "placement.timeout_s=5", "placement.relax_after_s=3"], (4, 4), (1, 8)),
]

EVICTING = {"order.tiers": "first", "preemption.when": ["priority"], "preemption.grace_s": 2}


def _crowd(random, node_sizes, job_sizes):
    jobs = [
        job(
            f"j{i}",
            random.choice(job_sizes),
            random.randint(0, 40),
            random.randint(1, 15),
            random.randint(5, 30),
        )
        for i in range(30)
    ]
    return Case(jobs, nodes(*node_sizes)).trace()


def _with_history(case, random):
    """Starts that need not fit the cluster, on stated nodes or not, and some after an admission."""
    attempts, placements, statements = [], [], []
    for row in case.jobs:
        first = {"job_id": row["job_id"], "attempt": 0}
        start = row["submit_s"] + random.randint(0, 9)
        times = {"start_s": start, "end_s": start + row["duration_s"]} if "duration_s" in row else {}
        attempts.append(first | times | {"admitted_s": random.choice([None, (row["submit_s"] + start) // 2])})
        if times and random.random() < 0.5:
            placement = first | {"node": random.choice(case.nodes)["node"], "gpus": row["gpus"]}
            pods = [{"from_s": start - 1, "until_s": times["end_s"] - 1}, {"from_s": start}]
            is_gang = row["gpus"] in (2, 4) and row["duration_s"] > 1 and start > row["submit_s"]
            placements += (
                [placement | pod | {"gpus": row["gpus"] / 2} for pod in pods] if is_gang else [placement]
            )
        holds = random.choice([None, "stopped", "no_node", "behind"])
        statements.append(
            {"job_id": row["job_id"], "from_s": start - 4, "until_s": start - 2, "holds": holds}
        )
    return case.trace(
        attempts=pl.DataFrame(attempts, ATTEMPTS),
        placements=pl.DataFrame(placements, PLACEMENTS),
        statements=pl.DataFrame(statements, STATEMENTS),
    )


def _one_behind_another():
    """`small` has room all along, but is too long to run before `wide`."""
    jobs = [job("first", 2, 0, 40, 40), job("wide", 8, 1, 9, 9), job("small", 1, 2, 9, 90)]
    runs = (("first", 0, 40), ("wide", 40, 49), ("small", 49, 58))
    attempts = [{"job_id": name, "attempt": 0, "start_s": start, "end_s": end} for name, start, end in runs]
    return Case(jobs, nodes(4, 4)).trace(attempts=pl.DataFrame(attempts, ATTEMPTS))


def scenarios(random):
    """Pairs of a trace and a policy."""
    for order, rule in islice(zip(cycle(SETTINGS["order.by"]), cycle(SETTINGS["placement.rule"])), 68):
        settings = [*random_settings(random.choice), f"order.by={order}", f"placement.rule={rule}"]
        case = random_case(
            random,
            {
                "priorities",
                random.choice(["quotas", "resized_nodes", "time_limits"]),
                random.choice(sorted(SLURM_FEATURES)),
            },
        )
        yield case.trace(), load_policy("fifo", settings)
    for preset, settings, features in SELDOM * 3:
        yield random_case(random, features).trace(), load_policy(preset, settings)
    for preset, settings, *sizes in CROWDED:
        yield _crowd(random, *sizes), load_policy(preset, settings)
    own = {"priority": lambda job: (job.eligible_s - job.now) * job.gpus, "placement": lambda node: -node.row}
    yield _crowd(random, (4, 4), (1, 2, 4)), whywait.load_policy("fifo", **own)
    learning = whywait.load_policy("easy", EVICTING, **users_functions.ALL)
    yield random_case(random, {"priorities", "time_limits"}).trace(), learning
    yield Case([job("low", 4, 0, 9), job("top", 4, 1, 9, priority=1)], nodes(4)).trace(), learning
    trace, policy = as_trace(*random_site(Random(3)))
    yield trace, changed(policy, preemption={"grace_s": 2})
    yield trace, changed(policy, order={"by": "borrowed_share"})
    strict = ["blocking.mode=per_tenant", "blocking.cycle_s=2", "sharing.admission=true"]
    yield _with_history(random_case(random, {"quotas"}), random), load_policy("recorded", strict)
    for _ in range(10):
        yield _with_history(random_case(random), random), load_policy("recorded")
    for backfills in ("conservative", "strict") * 2:
        history = _with_history(random_case(random, {"time_limits", "restrictions", "reservations"}), random)
        yield (
            history,
            load_policy("recorded", [*FAIR_SHARE, "blocking.cycle_s=3", f"blocking.mode={backfills}"]),
        )
    yield (
        _one_behind_another(),
        load_policy(
            "recorded",
            [*FAIR_SHARE, "order.multifactor.size=1000", "blocking.cycle_s=3", "blocking.mode=conservative"],
        ),
    )
    tiers = [job("low", 2, 0, 9, 9), job("top", 2, 0, 9, 9, priority=2), job("wide", 4, 1, 9, 9, priority=1)]
    by_tier = ["order.tiers=first", "preemption.when=['priority']", "blocking.backfill_every_s=2"]
    yield Case(tiers, nodes(4)).trace(), load_policy("slurm", by_tier)  # planned as if `low` were gone
    rivals = Case(many("rival", 2, 8, run=5000), nodes(4, 4)).trace()
    yield rivals, load_policy("fifo", BY_POD)  # a deadlock
    yield rivals, load_policy("greedy", ["order.by=turns", "preemption.when=['order']"])  # a livelock
