"""Admission in cycles, against the plain Kueue and in worked cases."""

from random import Random

import pytest

from tests.reference.kueue import Kueue
from tests.replay.kueue_cases import as_trace, random_site
from tests.replay.scenario import Scenario, job, nodes, quota
from whywait._engine import compute_run

RECLAIM = ("preemption.when=['reclaim']", "preemption.grace_s=0")


def test_admissions_are_those_of_the_plain_kueue():
    evictions = 0
    for seed in range(60):
        quotas, settings, jobs = random_site(Random(seed))
        run = compute_run(*as_trace(quotas, settings, jobs))
        rows = run.allocations.filter(state="running").select("job_id", "node", "start_s").rows()
        assert sorted((int(name), node, time) for name, node, time in rows) == Kueue(quotas, settings).run(
            jobs
        ), seed
        evictions += run.outcomes["preemptions"].sum()
    assert evictions > 60


def test_two_flavors_of_one_type_have_a_quota_each_and_are_tried_in_order():
    cluster = nodes(8, 8, gpu_type="A100", features=["spot", "reserved"])
    quotas = [quota("t", 4, ceiling=4, flavor=name, gpu_type="A100") for name in ("reserved", "spot")]
    result = Scenario(
        cluster, [job(name, 3, tenant="t") for name in "abc"] + [job("wide", 6, tenant="t")], quotas
    ).under("kueue")
    assert (result.node("a"), result.node("b"), result.starts["c"]) == ("n1", "n0", 100)
    assert (result["fair_share_s"]["c"], result["status"]["wide"]) == (100, "unschedulable")


def test_quota_is_reclaimed_only_in_the_flavor_that_is_short():
    cluster = nodes(4, 4, gpu_type=["A", "H"])
    quotas = [quota(t, gpus, flavor=f, gpu_type=f) for t in "tu" for f, gpus in (("A", 2), ("H", 2))]
    jobs = [job(f"on{f}", 4, at, 1000, tenant="u", gpu_type=f) for at, f in enumerate("AH")]
    result = Scenario(cluster, [*jobs, job("owner", 2, 10, tenant="t", gpu_type="A")], quotas).under(
        "kueue", *RECLAIM
    )
    assert (result.evicted(), result.starts["owner"]) == ({"onA"}, 10)


def test_borrowed_cpus_are_reclaimed_too():
    quotas = [quota(t, 4, guaranteed_cpus=8, parent="all") for t in "tu"] + [
        quota("all", 8, ceiling=8, cpus=16)
    ]
    jobs = [job("greedy", 1, run=1000, cpus=16, tenant="u"), job("owner", 1, 10, cpus=8, tenant="t")]
    result = Scenario(nodes(8, cpus=64), jobs, quotas).under("kueue", *RECLAIM)
    assert (result.evicted(), result.starts["owner"]) == ({"greedy"}, 10)


@pytest.mark.parametrize(("borrower", "evicted"), [("cousin", {"borrower"}), ("sibling", set())])
def test_a_queue_that_borrows_within_its_own_cohort_reclaims_from_outside_it(borrower, evicted):
    quotas = [
        quota("t", 0, parent="near"),
        quota("sibling", 4, parent="near"),
        quota("near", 4, parent="all"),
    ]
    quotas += [quota("cousin", 0, parent="all"), quota("all", 4, ceiling=4)]
    jobs = [job("borrower", 4, run=1000, tenant=borrower), job("new", 4, 10, tenant="t")]
    assert Scenario(nodes(8), jobs, quotas).under("kueue", *RECLAIM).evicted() == evicted


@pytest.mark.parametrize(("settings", "start"), [((), 17), (("preemption.grace_s=50",), 60)])
def test_a_victim_frees_its_quota_at_once_and_its_nodes_when_its_pods_stop(settings, start):
    jobs = [job("borrower", 8, run=1000, tenant="u", grace_s=7), job("owner", 4, 10, tenant="t")]
    scenario = Scenario(nodes(8), jobs, [quota("t", 4), quota("u", 4)])
    assert scenario.under("kueue", RECLAIM[0], *settings).spells("owner", "admitted") == [(10, start, 4)]


@pytest.mark.parametrize(("domain", "start"), [(None, 10), ("node", 1000)])
def test_a_job_that_requires_one_node_is_not_admitted_until_it_has_one(domain, start):
    jobs = [job("a", 5, run=1000), job("b", 5, run=1000), job("gang", 4, 10, domain=domain)]
    groups = [{"job_id": "gang", "name": "main", "workers": 2, "gpus": 2}]
    result = Scenario(nodes(8, 8), jobs, groups=groups).under("kueue")
    assert (result.starts["gang"], result.spells("gang", "admitted")) == (start, [])


def test_defragmenting_goes_on_to_the_next_node():
    sizes = {
        "a4": 4,
        "a2": 2,
        "a1": 1,
        "fa": 1,
        "b4": 4,
        "b2": 2,
        "fb": 2,
        "c4": 4,
        "c2": 2,
        "c1": 1,
        "fc": 1,
    }
    jobs = [
        job(name, gpus, at, 100 if "f" in name else 9000) for at, (name, gpus) in enumerate(sizes.items())
    ]
    result = Scenario(nodes(8, 8, 8), [*jobs, job("new", 4, 1000)]).under("kai")
    assert (result.starts["new"], result.evicted()) == (1030, {"a1", "a2"})
