"""Who goes first."""

import pytest

from tests.replay.scenario import Scenario, job, many, nodes, quota

MULTIFACTOR = "order.by=multifactor", "order.period_s=100"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ([], "abc"),
        (["order.by=size"], "cba"),
        (["order.by=true_run_time"], "bca"),
        (["order.by=predicted_run_time"], "cab"),
        (["order.tiers=first"], "bac"),
        (["order.tiers=first", "order.by=size"], "bca"),
        (["order.tiers=second", "order.by=size"], "cba"),
        (["order.tiers=second"], "bac"),
        (["order.tiers=first", "order.pool_tiers={q=1}"], "cab"),
        ([*MULTIFACTOR], "abc"),
        ([*MULTIFACTOR, "order.multifactor.priority=1000"], "bac"),
        ([*MULTIFACTOR, "order.multifactor={qos=1000, qoses={high=2, low=1}}"], "cba"),
        ([*MULTIFACTOR, "order.multifactor={pool=1000, pools={p=1, q=2}}"], "cab"),
        ([*MULTIFACTOR, "order.multifactor={gpus=1000, priority=200}"], "abc"),  # 1000, 950, 625
        ([*MULTIFACTOR, "order.multifactor={gpus=1000, priority=300}"], "bac"),  # 1000, 1050, 625
    ],
)
def test_three_jobs_of_which_no_two_fit_together(settings, expected):
    jobs = [
        job("running", 8),
        job("a", 8, at=1, run=30, limit=30, priority=0, pool="p"),
        job("b", 6, at=2, run=10, limit=60, priority=1, pool="p", qos="low"),
        job("c", 5, at=3, run=20, limit=20, priority=0, pool="q", qos="high"),
    ]
    assert Scenario(nodes(8, pool="p|q"), jobs).under("fifo", *settings).order(*"abc") == list(expected)


@pytest.mark.parametrize(("arrives", "first"), [(400, "urgent"), (600, "old")])
def test_age_catches_up_with_priority(arrives, first):
    """At 1,000 s the old job has 999 points. The urgent one has 500, and one for each second waited."""
    jobs = [job("running", 8, run=1000), job("old", 8, at=1), job("urgent", 8, at=arrives, priority=1)]
    weights = "order.multifactor={age=1000, max_age_s=1000, priority=500}"
    assert Scenario(nodes(8), jobs).under("fifo", *MULTIFACTOR, weights).starts[first] == 1000


@pytest.mark.parametrize(("favor_small", "first"), [("false", "wide"), ("true", "narrow")])
def test_size_factor(favor_small, first):
    jobs = [job("running", 24), job("middle", 16, at=1), job("narrow", 8, at=2), job("wide", 24, at=3)]
    weights = f"order.multifactor={{size=1000, favor_small={favor_small}}}"
    result = Scenario(nodes(8, 8, 8), jobs).under("fifo", *MULTIFACTOR, weights)
    assert result.order("narrow", "wide")[0] == first
    assert result.starts[first] == 100


@pytest.mark.parametrize(("algorithm", "first"), [("fair_tree", "bob"), ("classic", "amy")])
def test_an_idle_user_of_a_busy_account(algorithm, first):
    """Account a has used 60%, and b 40%. Fair Tree puts all of b first.

    The classic formula gives idle amy 2^(-0.3/0.25), and bob, who ran all of b's work, 2^(-0.4/0.25).
    """
    jobs = [
        job("past-a", 6, run=300, tenant="a", user="ann"),
        job("past-b", 4, run=300, tenant="b", user="bob"),
        job("ann", 10, at=1, tenant="a", user="ann"),
        job("amy", 10, at=2, tenant="a", user="amy"),
        job("bob", 10, at=3, tenant="b", user="bob"),
        job("bea", 10, at=1000, tenant="b", user="bea"),
    ]
    weights = f"order.multifactor={{fair_share=10000, algorithm='{algorithm}'}}"
    assert Scenario(nodes(10), jobs).under("fifo", *MULTIFACTOR, weights).starts[first] == 300


@pytest.mark.parametrize(("half_life", "first"), [(0, "u"), (600, "t")])
def test_old_usage_fades(half_life, first):
    """t used five times as much as u, but seven half-lives ago."""
    jobs = [
        job("long-ago", 8, run=1000, tenant="t"),
        job("recent", 8, at=5000, run=200, tenant="u"),
        job("t", 8, at=5001, tenant="t"),
        job("u", 8, at=5001, tenant="u"),
    ]
    settings = "order.by=decayed_usage", f"order.half_life_s={half_life}", "order.period_s=100"
    assert Scenario(nodes(8), jobs).under("greedy", *settings).starts[first] == 5200


def test_dominant_resource_fairness_as_in_its_paper():
    jobs = many("a", 5, 0, cpus=1, memory_gb=4, tenant="a") + many("b", 5, 0, cpus=3, memory_gb=1, tenant="b")
    result = Scenario(nodes(1, cpus=9, memory_gb=18), jobs).under("greedy", "order.by=dominant_share")
    assert [result.running(tenant, at=0) for tenant in "ab"] == [3, 2]


def test_htcondor_priorities_of_5_10_and_20_give_4_to_2_to_1():
    past = [
        job(f"past-{user}", gpus, run=3000, user=user) for user, gpus in zip("abc", (5, 10, 20), strict=True)
    ]
    waiting = [row for user in "cba" for row in many(user, 21, at=2999, user=user)]
    settings = "order.by=user_priority", "order.per=user", "order.half_life_s=100"
    result = Scenario(nodes(35), past + waiting).under("greedy", *settings)
    assert [result.running(user, at=3000) for user in "abc"] == [20, 10, 5]


@pytest.mark.parametrize(
    ("by", "first"),
    [
        ("arrival", "oldest"),
        ("quota_use", "idle"),  # 0 of 1, against 2 of 1, 4 of 8 and 2 of 1
        ("borrowing", "within"),  # 4 + 4 of 8
    ],
)
def test_orders_by_quota(by, first):
    assert queues_with_room_for_one().under("borrow", f"order.by={by}").starts[first] == 100


def queues_with_room_for_one():
    held = {"oldest": 2, "idle": 0, "within": 4, "heavy": 2}
    jobs = [job(f"held-{name}", gpus, run=1000, tenant=name) for name, gpus in held.items() if gpus]
    jobs += [job("leaving", 4), *(job(name, 4, at=1 + i, tenant=name) for i, name in enumerate(held))]
    quotas = [quota("oldest", 1), quota("idle", 1), quota("within", 8), quota("heavy", 1)]
    return Scenario(nodes(12), jobs, quotas)


@pytest.mark.parametrize(("weight", "first"), [(1, "t"), (3, "u")])
def test_borrowed_share_counts_only_borrowed_gpus_over_weight(weight, first):
    """t would hold 7 with 3 borrowed; u would hold 5 with 4 borrowed."""
    jobs = [
        job("held-t", 4, run=1000, tenant="t"),
        job("held-u", 2, run=1000, tenant="u"),
        job("leaving", 3),
        job("u", 3, at=1, tenant="u"),
        job("t", 3, at=2, tenant="t"),
    ]
    quotas = [quota("t", 4, weight=1), quota("u", 1, weight=weight)]
    assert Scenario(nodes(9), jobs, quotas).under("borrow", "order.by=borrowed_share").starts[first] == 100


def test_share_use_deals_gpus_by_weight():
    jobs = many("t", 8, tenant="t") + many("u", 8, tenant="u")
    scenario = Scenario(nodes(8), jobs, [quota("t", 1), quota("u", 3)])
    result = scenario.under("borrow", "order.by=share_use")
    assert [result.running(tenant, at=0) for tenant in "tu"] == [2, 6]
