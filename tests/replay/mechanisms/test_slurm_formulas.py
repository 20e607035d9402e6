"""Slurm's priority arithmetic, against the examples in its manual and its test 24.4."""

from math import inf

import pytest
from pytest import approx

from tests.replay.scenario import Scenario, job, nodes
from whywait._engine.encode import encode
from whywait._systems.policies import load_policy
from whywait_replay.compiled.heap import new_heap
from whywait_replay.compiled.records import NONE, single, table
from whywait_replay.priority import usage
from whywait_replay.priority.state import Consumer
from whywait_replay.priority.tree import billing_rates, priority_rules
from whywait_replay.problem.build import prepare
from whywait_replay.scheduler.ranking import job_keys

# name: (parent, shares, usage). The manual's usages leave 0.3 of the cluster's to nobody.
MANUAL_TREE = {
    "root": (None, 1, 1.0),
    "A": ("root", 40, 0.45),
    "D": ("root", 60, 0.25),
    "B": ("A", 30, 0.2),
    "C": ("A", 10, 0.25),
    "E": ("D", 25, 0.25),
    "F": ("D", 35, 0),
    "u1": ("B", 1, 0.2),
    "u2": ("C", 1, 0.25),
    "u3": ("C", 1, 0),
    "u4": ("E", 1, 0.25),
    "u5": ("F", 1, 0),
}
# (shares, usage, level fair share) of the accounts under the root in test 24.4.
ROOT_ACCOUNTS = [
    (10, 0, inf),
    (10, 0, inf),
    (20, 0, inf),
    (60, 25, 2.769231),
    (10, 10, 1.153846),
    (40, 45, 1.025641),
    (50, 110, 0.524476),
    (8, 20, 0.461538),
    (0, 30, 0),
]


def rules(*settings):
    return priority_rules(load_policy("fifo", settings).order)


def consumers_of(tree):
    names, parents = list(tree), [parent for parent, _, _ in tree.values()]

    def depth(name):
        return 0 if name == "root" else 1 + depth(tree[name][0])

    return table(
        Consumer,
        len(tree),
        parent=[NONE if parent is None else names.index(parent) for parent in parents],
        depth=[depth(name) for name in names],
        is_leaf=[name not in parents for name in names],
        weight=[own / sum(s for p, s, _ in tree.values() if p == parent) for parent, own, _ in tree.values()],
        usage=[used for _, _, used in tree.values()],
    )


def fair_tree(tree):
    consumers = consumers_of(tree)
    usage.fair_tree_factors(consumers, new_heap(len(tree)))
    return {name: consumers[p].score for p, name in enumerate(tree) if consumers[p].is_leaf}


@pytest.mark.parametrize(("normalise", "expected"), [("true", [5000, 2500]), ("false", [100_000, 50_000])])
def test_partition_factors(normalise, expected):
    trace = Scenario(nodes(8, pool="p|q"), [job("a", 1, pool="p"), job("b", 1, pool="q")]).trace
    weights = f"order.multifactor={{pool=5000, pools={{p=20, q=10}}, normalise={normalise}}}"
    problem = prepare(encode(trace).workload, load_policy("fifo", ["order.by=multifactor", weights]))
    assert (-job_keys(problem)).tolist() == expected


@pytest.mark.parametrize(("seconds", "kept", "within"), [(300, 0.99965631, 1e-8), (604_800, 0.500073, 1e-6)])
def test_usage_decays_by_slurms_rounded_logarithm(seconds, kept, within):
    consumer = single(Consumer, usage=1.0)
    usage.settle(consumer, rules("order.half_life_s=604800").decay, seconds)
    assert consumer.usage == approx(kept, abs=within)


def test_usage_without_decay_is_billing_times_seconds():
    consumer = single(Consumer, usage=5.0, rate=8.0)
    usage.settle(consumer, rules("order.half_life_s=0").decay, 100)
    assert consumer.usage == 805


@pytest.mark.parametrize(
    ("largest", "cpus", "gb", "billed"),
    [
        ("false", 1, 60, 16),
        ("false", 16, 1, 16.25),
        ("false", 16, 60, 31),
        ("true", 1, 60, 15),
        ("true", 15, 1, 15),
        ("true", 16, 64, 16),
    ],
)
def test_billing(largest, cpus, gb, billed):
    trace = Scenario(nodes(8, cpus=64, memory_gb=256), [job("a", 8, cpus=cpus, memory_gb=gb)]).trace
    weights = ["order.billing={gpus=0, cpus=1, memory=0.25}", f"order.billing_max={largest}"]
    problem = prepare(encode(trace).workload, load_policy("fifo", ["order.by=decayed_usage", *weights]))
    assert billing_rates(problem).tolist() == [billed]


def test_classic_fair_share():
    consumers = consumers_of(MANUAL_TREE)
    usage.classic_factors(consumers)
    accounts, users = consumers[1:7], consumers[7:]
    assert accounts["effective"] == approx([0.45, 0.25, 0.3875, 0.3, 0.25, 0.145833], abs=1e-6)
    assert users["norm"] == approx([0.3, 0.05, 0.05, 0.25, 0.35])
    assert users["effective"] == approx([0.3875, 0.275, 0.15, 0.25, 0.145833], abs=1e-6)
    assert users["score"] == approx([0.408479, 0.022097, 0.125, 0.5, 0.749154], abs=1e-6)


def test_fair_tree():
    assert fair_tree(MANUAL_TREE) == approx({"u5": 1.0, "u4": 0.8, "u1": 0.6, "u3": 0.4, "u2": 0.2})


@pytest.mark.parametrize(("shares", "used", "expected"), ROOT_ACCOUNTS)
def test_level_fair_share(shares, used, expected):
    assert usage.level_fair_share(shares / 208, used, 240) == approx(expected, abs=1e-6)


def test_users_of_tied_accounts_share_the_top_rank():
    """Of 21 users, five are in accounts that have used nothing. How the rest are dealt does not matter."""
    accounts = {f"a{i}": ("root", shares, used) for i, (shares, used, _) in enumerate(ROOT_ACCOUNTS)}
    users = {
        f"{account}.{i}": (account, 1, accounts[account][2] / count)
        for account, count in zip(accounts, [2, 2, 1, 1, 3, 3, 3, 3, 3], strict=True)
        for i in range(count)
    }
    factors = fair_tree({"root": (None, 1, 240)} | accounts | users)
    assert list(factors.values())[:6] == approx([1, 1, 1, 1, 1, 0.761905], abs=1e-6)
