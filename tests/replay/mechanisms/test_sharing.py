"""Quotas, lending, shares, limits, budgets and admission."""

import numpy as np
import pytest
from pytest import approx

from tests.replay.scenario import Scenario, job, many, nodes, quota
from whywait_replay.cluster.state import Limit
from whywait_replay.compiled.records import GPU, PLENTY, table
from whywait_replay.scheduler.shares import divide
from whywait_replay.scheduler.state import Share


def divided(total, weights, requests, quota_first, **terms):
    limits = table(Limit, len(weights), **terms)
    shares = table(Share, len(weights), weight=weights, wanted=np.multiply(requests, GPU))
    divide(limits, shares, np.arange(len(weights)), float(total * GPU), quota_first)
    return (shares["deserved"] / GPU).tolist()


def test_volcano_proportion():
    assert divided(100, (2, 3, 5), (15, 60, 60), quota_first=False) == approx([15, 31.875, 53.125])


@pytest.mark.parametrize(
    ("total", "weights", "request_", "limit", "expected"),
    [
        (15, (1, 1), 6, PLENTY, [6, 6]),
        (8, (1, 3), 6, PLENTY, [3, 5]),
        (11, (1, 1), 6, PLENTY, [6, 5]),
        (12, (1, 1), 6, 5 * GPU, [5, 6]),
        (11, (1, 4), 10, PLENTY, [3, 8]),
    ],
)
def test_kai_division(total, weights, request_, limit, expected):
    terms = {"guarantee": 2 * GPU, "ceiling": [limit, PLENTY]}
    assert divided(total, weights, (request_, request_), quota_first=True, **terms) == expected


@pytest.mark.parametrize("preset", ["borrow", "kueue"])
@pytest.mark.parametrize(
    ("of_a", "of_b", "busy", "reaches"),
    [
        ({}, {}, "a", 21),
        ({"ceiling": 10}, {}, "a", 10),
        ({"ceiling": 10}, {}, "b", 21),
        ({}, {"lendable": 1}, "a", 10),
    ],
)
def test_kueue_borrowing_and_lending_limits(preset, of_a, of_b, busy, reaches):
    jobs = [job("most", 8, tenant=busy), *many("one", 14, tenant=busy)]
    result = Scenario(nodes(21), jobs, [quota("a", 9, **of_a), quota("b", 12, **of_b)]).under(preset)
    assert 8 + result.running("one", at=0) == reaches


@pytest.mark.parametrize(
    ("settings", "reaches"),
    [
        (["sharing.mode=hard"], 2),
        (["sharing.mode=none"], 8),
        (["sharing.mode=borrow"], 8),
        (["sharing.mode=borrow", "sharing.burst=2.5"], 5),
        (["sharing.quotas=[{tenant='t', gpus=3}]"], 3),
    ],
)
def test_what_a_quota_of_two_allows(settings, reaches):
    result = Scenario(nodes(8), many("t", 8, tenant="t"), [quota("t", 2)]).under("greedy", *settings)
    assert result.running("t", at=0) == reaches


def test_a_parents_ceiling_binds_its_children_together():
    quotas = [quota("lab", 4, ceiling=6), quota("t", 2, parent="lab", ceiling=4), quota("u", 2, parent="lab")]
    result = Scenario(nodes(16), many("t", 5, tenant="t") + many("u", 3, tenant="u"), quotas).under("borrow")
    assert [result.running(tenant, at=0) for tenant in "tu"] == [4, 2]
    assert result["fair_share_s"]["u2"] == 100


@pytest.mark.parametrize(("pools", "start"), [("keep", 100), ("merge", 0)])
def test_pools(pools, start):
    scenario = Scenario(nodes(8, 8, pool=["p", "q"]), many("p", 2, 8, pool="p"))
    assert scenario.under("fifo", f"sharing.pools={pools}").starts["p1"] == start


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ([], [2, 10]),  # 12 GPUs as 1 to 5
        (["sharing.weights=equal"], [6, 6]),
        (["sharing.weights=equal", "sharing.surplus=over_quota"], [4, 8]),  # 1 and 5, and 3 more each
    ],
)
def test_weighted_shares(settings, expected):
    jobs = many("t", 11, tenant="t") + many("u", 11, tenant="u")
    scenario = Scenario(nodes(12), jobs, [quota("t", 1), quota("u", 5)])
    result = scenario.under("greedy", "sharing.mode=shares", *settings)
    assert [result.running(tenant, at=0) for tenant in "tu"] == expected


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ({"user": "ann", "gpus": 4}, []),
        ({"qos": "low", "gpus": 4}, []),
        ({"tenant": "t", "user": "ann", "jobs": 1}, []),
        ({"user": "ann", "cpus": 15}, []),
        ({"user": "ann", "memory_gb": 15}, []),
        (quota("t", 16), ["sharing.user_gpus=4"]),
        (quota("t", 16), ["sharing.user_factor=0.25"]),
    ],
)
def test_a_limit_holds_only_those_whom_it_names(row, settings):
    own = many("ann", 2, 4, tenant="t", user="ann", qos="low", cpus=8, memory_gb=8)
    scenario = Scenario(nodes(16), [*own, job("bob", 4, tenant="t", user="bob")], [row])
    result = scenario.under("greedy", *settings)
    assert result.starts == {"ann0": 0, "ann1": 100, "bob": 0}
    assert result["fair_share_s"]["ann1"] == 100


def test_a_limit_on_one_gpu_type_sends_the_next_job_to_another():
    jobs = [*many("any", 2, 4, tenant="t"), job("fussy", 4, tenant="t", gpu_type="H100")]
    scenario = Scenario(nodes(8, 8, gpu_type=["H100", "V100"]), jobs, [quota("t", 4, gpu_type="H100")])
    result = scenario.under("greedy")
    assert [result.node(name) for name in ("any0", "any1")] == ["n0", "n1"]
    assert result.starts == {"any0": 0, "any1": 0, "fussy": 100}


def test_a_spent_budget_stops_new_jobs_until_it_is_renewed():
    """Four GPUs spend one GPU-hour in 900 s, and run on."""
    jobs = [
        job("spender", 4, run=2000, tenant="t"),
        job("in-time", 1, at=899, run=0, tenant="t"),
        job("too-late", 1, at=900, tenant="t"),
        job("other", 1, at=901, tenant="u"),
    ]
    result = Scenario(nodes(8), jobs).under("greedy", "sharing.gpu_hours=1", "sharing.budget_period_s=5000")
    assert result.starts == {"spender": 0, "in-time": 899, "too-late": 5000, "other": 901}
    assert result.ends["spender"] == 2000


@pytest.mark.parametrize(("admission", "small_starts"), [("false", 20), ("true", 1100)])
def test_an_admitted_job_holds_quota_and_fits_nowhere(admission, small_starts):
    jobs = [
        job("scattered", 4, run=1000, nodes=2, tenant="u"),
        job("whole-node", 4, at=10, tenant="t"),
        job("small", 1, at=20, tenant="t"),
    ]
    result = Scenario(nodes(4, 4), jobs, [quota("t", 4)]).under("greedy", f"sharing.admission={admission}")
    assert result.starts == {"scattered": 0, "whole-node": 1000, "small": small_starts}
    assert result["fragmentation_s"]["whole-node"] == (990 if admission == "true" else 890)
