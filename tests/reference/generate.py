"""Hypothesis strategies for small, crowded traces, and for policies made of random parts."""

import os
from typing import NamedTuple, get_args

import polars as pl
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from whywait._model import trace as model
from whywait._systems.common.draft import Draft
from whywait._systems.common.finishing import finish
from whywait_replay.policy import parts

TENANTS, POOLS, TYPES = ("a", "b", "c"), ("p", "q", "p|q"), ("A", "B")
NODE_FEATURES = {"pools", "unequal", "types", "gpu_memory", "cpus", "memory", "dated_nodes", "racks"}
JOB_FEATURES = {"fractions", "splits", "groups", "cpu_only", "instant", "oversized", "cancelled", "exclusive"}
QUOTA_FEATURES = {"quotas", "dated_quotas", "tree", "users", "ceilings", "lending", "other_limits", "typed"}
EVERYTHING = NODE_FEATURES | JOB_FEATURES | QUOTA_FEATURES | {"priorities", "time_limits", "overruns"}
# What only a Slurm export states. These are never drawn unless asked for.
SLURM_FEATURES = {"restrictions", "reservations", "dependencies", "backlog", "qos", "licences", "meters"}
QOSES = ("low", "high", "part")


def seeded(examples):
    """The same examples on every run. WHYWAIT_THOROUGH=20 tries twenty times as many, and shrinks."""
    return settings(
        max_examples=examples * int(os.environ.get("WHYWAIT_THOROUGH", 1)),
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        phases=[Phase.generate, Phase.shrink] if "WHYWAIT_THOROUGH" in os.environ else [Phase.generate],
    )


class Case(NamedTuple):
    """A trace as rows of the stored model, which is how a failing example prints."""

    jobs: list
    nodes: list
    quotas: list = ()
    groups: list = ()
    dependencies: list = ()
    reservations: list = ()
    qos: list = ()

    def trace(self, **history):
        tables = {
            name: pl.DataFrame(list(rows), model.TRACE_TABLES[name]) for name, rows in self._asdict().items()
        }
        draft = Draft(tables.pop("jobs").drop("end_s"), **tables, calendar=False, **history)
        return finish(draft, "generated", "table", "generated")


class _Drawer:
    def __init__(self, choose, between, features):
        self.choose, self.between, self.features = choose, between, features

    def one(self, *choices):
        return self.choose(choices)

    def given(self, feature, *choices):
        return self.one(*choices) if feature in self.features else None

    def sometimes(self, feature):
        return self.given(feature, False, False, False, True)

    def nodes(self):
        size, rows = self.one(4, 2, 8), []
        for n in range(self.between(1, 4)):
            row = {
                "node": f"n{n}",
                "gpus": self.given("unequal", size, 1, 2, 4, 8) or size,
                "pool": self.given("pools", *POOLS),
                "rack": self.given("racks", "s/l0/d0", "s/l0/d1", "s/l1/d2", "t/l2/d3"),
                "gpu_type": self.given("types", *TYPES),
                "gpu_memory_gb": self.given("gpu_memory", 80, 16),
                "cpus": self.given("cpus", 16, 8 if "unequal" in self.features else 16),
                "memory_gb": self.given("memory", 64, 32 if "unequal" in self.features else 64),
                "features": self.given("restrictions", "x", "y", "x|y", None),
                "weight": self.given("restrictions", None, 5),
            }
            if n and "unequal" in self.features and self.sometimes("cpu_only"):
                row["gpus"] = 0
            early, late = self.between(1, 20), self.between(21, 50)
            spells = [(None, None)], [(early, None)], [(None, late)], [(None, early), (late, None)]
            rows += [
                row | {"from_s": a, "until_s": b} for a, b in self.given("dated_nodes", *spells) or spells[0]
            ]
        return rows

    def gpus(self, most):
        if self.sometimes("cpu_only"):
            return 0
        if self.given("fractions", False, True):
            return self.one(0.5, 0.25, 0.3, 0.7)
        return min(self.one(1, 2, 4, 3, 1, 2, 8, 6, 12), most + 2 * ("oversized" in self.features))

    def amounts(self, most_gpus):
        return {
            "gpus": self.gpus(most_gpus),
            "cpus": self.given("cpus", None, 2, 6, 12, 20),
            "memory_gb": self.given("memory", None, 12, 24, 48),
            "gpu_type": self.given("types", None, None, *TYPES, "A|B"),
        }

    def job(self, number, cluster_gpus):
        duration = 0 if self.sometimes("instant") else self.between(1, 20)
        job = self.amounts(cluster_gpus) | {
            "job_id": f"j{number}",
            "submit_s": self.between(0, 25),
            "duration_s": None if self.sometimes("cancelled") else duration,
            "tenant": self.one(*TENANTS),
            "user": self.given("users", "u", "v"),
            "qos": self.given("qos", "low", "high") or self.given("other_limits", None, "low"),
            "pool_qos": self.given("qos", None, "part"),
            "constraint": self.given("restrictions", None, None, "x", "x&y", "x|y"),
            "only_nodes": self.given("restrictions", None, None, None, "n0", "n0|n1"),
            "without_nodes": self.given("restrictions", None, None, None, "n1"),
            "reservation": self.given("reservations", None, None, None, "r0"),
            "licences": self.given("licences", None, "l:1", "l:2|m:1"),
            "billing": self.given("meters", 1, 4),
            "pool": self.given("pools", None, *POOLS),
            "priority": self.given("priorities", 0, 1, 2),
            "gpu_memory_gb": self.given("gpu_memory", None, 8, 40),
            "exclusive": self.sometimes("exclusive"),
        }
        if self.sometimes("backlog"):
            withdrawn_s = self.one(None, job["submit_s"] + self.between(1, 20))
            job |= {"duration_s": None, "assumed_s": duration, "withdrawn_s": withdrawn_s}
        if self.given("dependencies", False, True):
            job |= self.one({"array": "one", "array_limit": 1}, {"array": "two", "array_limit": 2})
        if "time_limits" in self.features:
            job["time_limit_s"] = max(1, duration + (self.given("overruns", 0, -5) or self.one(0, 3, 15)))
        if (job["gpus"] == 0 or job["gpus"] >= 1) and self.sometimes("splits"):
            job["nodes"] = self.between(1, min(3, job["gpus"] or 3))
        elif self.sometimes("groups"):
            groups = [
                self.amounts(2) | {"job_id": job["job_id"], "name": f"g{g}", "workers": self.between(1, 3)}
                for g in range(self.between(1, 2))
            ]
            for amount in ("gpus", "cpus", "memory_gb"):
                job[amount] = round(sum(group["workers"] * (group[amount] or 0) for group in groups), 3)
            return job, groups
        return job, []

    def quota(self, **whose):
        rows = []
        for since in self.given("dated_quotas", (None,), (5, 15), (0, 20, 40)) or (None,):
            gpus = self.one(4, 2, 8, 6, 1, 0)
            ceiling, lendable = self.given("ceilings", None, 0, 2), self.given("lending", None, 0, 1)
            terms = {
                "gpus": gpus,
                "from_s": since,
                "ceiling": None if ceiling is None else gpus + ceiling,
                "lendable": lendable and min(lendable, gpus),
                "cpus": self.given("other_limits", None, None, 20),
                "memory_gb": self.given("other_limits", None, None, 48),
                "jobs": self.given("other_limits", None, None, 1, 2),
            }
            rows.append(whose | terms)
        return rows

    def quotas(self):
        if "quotas" not in self.features:
            return []
        parent = "top" if "tree" in self.features else None
        owners = [{"tenant": "a", "parent": parent}, {"tenant": "b", "parent": parent}]
        owners += self.one([{"tenant": "c"}], [])
        owners += self.given("tree", [{"tenant": "top"}], []) or []
        owners += self.given("users", [{"user": "u"}], [{"tenant": "a", "user": "v"}]) or []
        owners += self.given("other_limits", [], [{"qos": "low"}]) or []
        owners += self.given("typed", [{"tenant": "a", "parent": parent, "gpu_type": "A"}]) or []
        for whose in ({}, {"user": "u"}, {"tenant": "a"}):
            owners += [whose | {"qos": qos} for qos in QOSES if self.sometimes("qos")]
        if "pools" in self.features:
            owners += self.given("qos", [], [{"tenant": "a", "user": "v", "pool": "p"}]) or []
        distinct = {tuple(sorted(whose.items())): whose for whose in owners}.values()
        return [row for whose in distinct for row in self.quota(**whose)]

    def meters(self):
        rows = (
            [{"resource": "licence:l", "amount": self.between(2, 4)}] if "licences" in self.features else []
        )
        choices = [
            {"resource": "nodes", "amount": 2},
            {"resource": "billing", "amount": 6},
            {"resource": "gpus", "minutes": "running", "amount": 2},
            {"resource": "gpus", "minutes": "used", "amount": 1, "half_life_s": 30},
            {"resource": "cpus", "minutes": "committed", "amount": 5},
        ]
        return rows + [
            row | {"tenant": self.one(*TENANTS)} for row in choices if self.given("meters", False, True)
        ]

    def reservations(self, nodes):
        rows = []
        for number in range(self.given("reservations", 1, 2) or 0):
            since = self.between(0, 30)
            times = {
                "known_s": self.one(None, since - 4),
                "from_s": since,
                "until_s": since + self.between(1, 20),
            }
            names = dict.fromkeys(self.one(*nodes)["node"] for _ in range(2))
            rows += [times | {"reservation": f"r{number}", "node": name} for name in names]
        return rows

    def qos(self):
        return [
            {
                "qos": name,
                "preempts": "low" if name == "high" else None,
                "preempt_mode": self.one(None, "requeue", "cancel", "off"),
                "grace_s": self.one(None, 2),
                "limit_factor": self.one(None, None, 2.0, 0.5),
                "over_pool_qos": self.one(False, True),
            }
            for name in QOSES
            if "qos" in self.features
        ]

    def case(self, nodes):
        gpus = sum({node["node"]: node["gpus"] for node in nodes}.values())
        jobs = [self.job(number, gpus) for number in range(self.between(2, 16))]
        groups = [group for _, groups in jobs for group in groups]
        dependencies = [
            {"job_id": f"j{j}", "predecessor": f"j{self.between(0, j - 1)}", "on_end": self.one(True, False)}
            for j in range(1, len(jobs))
            if self.sometimes("dependencies")
        ]
        tables = [job for job, _ in jobs], nodes, self.quotas() + self.meters(), groups, dependencies
        return Case(*map(_stated, (*tables, self.reservations(nodes), self.qos())))


def _stated(rows):
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


@st.composite
def cases(draw, always=(), maybe=EVERYTHING):
    """A trace with the features in `always`, and about half of those in `maybe`."""
    features = {*always, *(feature for feature in sorted(maybe) if draw(st.booleans()))}
    drawer = _Drawer(lambda of: draw(st.sampled_from(of)), lambda *ends: draw(st.integers(*ends)), features)
    return drawer.case(drawer.nodes())


def random_case(random, always=()):
    """The same from a `random.Random`, whose cases do not depend on Hypothesis or on what is imported.

    `always` may also name `large_nodes`, `many_nodes` and `resized_nodes`.
    """
    features = {*always, *(feature for feature in sorted(EVERYTHING) if random.random() < 0.4)}
    drawer = _Drawer(random.choice, random.randint, features)
    nodes = drawer.nodes()
    if "large_nodes" in features:
        nodes = [node | {"gpus": node["gpus"] + 60} for node in nodes]
    if "many_nodes" in features:  # so that a set of nodes takes more than one word
        nodes = [{"node": f"idle{n}", "gpus": 0, "cpus": 1, "memory_gb": 1} for n in range(62)] + nodes
    if "resized_nodes" in features:
        first = nodes[0] | {"node": "resized"}
        nodes += [first | {"from_s": None, "until_s": 12}, first | {"gpus": 6, "from_s": 12, "until_s": None}]
    return drawer.case(nodes)


def _choices(part, key):
    return [choice for choice in get_args(part.model_fields[key].annotation) if choice != "function"]


# Every key at values that matter within a trace of a minute.
SETTINGS = {
    "order.by": _choices(parts.Order, "by"),
    "order.tiers": ("first", "second"),
    "order.per": ("user",),
    "order.half_life_s": (0, 10),
    "order.period_s": (5,),
    "order.multifactor.age": (100,),
    "order.multifactor.fair_share": (100,),
    "order.multifactor.size": (50,),
    "order.multifactor.priority": (50,),
    "order.multifactor.algorithm": ("classic",),
    "sharing.mode": _choices(parts.Sharing, "mode"),
    "sharing.pools": ("merge",),
    "sharing.burst": (1.5,),
    "sharing.surplus": ("over_quota",),
    "sharing.weights": ("equal",),
    "sharing.admission": ("true",),
    "sharing.user_gpus": (4,),
    "sharing.user_factor": (0.5,),
    "sharing.gpu_hours": (0.01,),
    "sharing.budget_period_s": (30,),
    "blocking.mode": _choices(parts.Blocking, "mode"),
    "blocking.quota_blocks": ("false",),
    "blocking.round_s": (5,),
    "blocking.reserve_after_s": (0, 6),
    "blocking.backfill_every_s": (4,),
    "blocking.depth": (1, 2),
    "blocking.horizon_s": (10,),
    "blocking.resolution_s": (4,),
    "blocking.whole_nodes": ("true",),
    "blocking.estimate": ("fixed", "oracle"),
    "blocking.estimate_s": (5,),
    "blocking.kill_at_limit": ("true",),
    "placement.rule": _choices(parts.Placement, "rule"),
    "placement.locality": ("any",),
    "placement.topology": ("preferred", "required"),
    "placement.domain": ("nvlink", "spine"),
    "placement.relax_after_s": (4,),
    "placement.exclusive": ("true",),
    "placement.gangs": ("false",),
    "placement.timeout_s": (6,),
    "placement.backoff_s": (3,),
    "preemption.when": (
        ["priority"],
        ["reclaim"],
        ["defragment"],
        ["order"],
        ["qos"],
        ["priority", "reclaim", "defragment"],
    ),
    "preemption.within_tenant": ("true",),
    "preemption.protected_from": (1,),
    "preemption.reclaim_to": ("share",),
    "preemption.above_use": (0.5,),
    "preemption.after_s": (3,),
    "preemption.min_run_s": (4,),
    "preemption.grace_s": (0, 3),
    "preemption.checkpoint_every_s": (0, 4),
    "preemption.checkpoint_takes_s": (0, 2),
    "preemption.restart_s": (0, 2),
    "preemption.requeue_s": (3,),
    "preemption.hold_s": (2,),
    "preemption.for_limits": ("false",),
    "shared_gpus.mode": _choices(parts.SharedGpus, "mode"),
    "shared_gpus.mig_layout": (["3g", "2g", "1g"],),
    "shared_gpus.recut_s": (2,),
}
MAIN_KEYS = (
    "order.by",
    "sharing.mode",
    "blocking.mode",
    "placement.rule",
    "preemption.when",
    "preemption.grace_s",
)


@st.composite
def policy_settings(draw):
    return random_settings(lambda choices: draw(st.sampled_from(choices)))


def random_settings(choose):
    """`--set` strings: most of the main choices, and a quarter of the rest."""
    odds = {key: (False, True, True) if key in MAIN_KEYS else (False, False, False, True) for key in SETTINGS}
    keys = [key for key in SETTINGS if choose(odds[key])]
    values = {key: choose(SETTINGS[key]) for key in keys}
    if "priority" in values.get("preemption.when", ()):
        values.setdefault("order.tiers", "first")
    if "placement.timeout_s" in values and "placement.gangs" not in values:
        values["sharing.admission"] = "true"
    return [
        f"{key}={value!r}" if key == "blocking.estimate" else f"{key}={value}"
        for key, value in values.items()
    ]
