import pytest

from tests.pipelines.policies.sites import flood, held, manifest, nodes
from whywait._systems.policies import load_policy


def queue(name, quota=2, weight=1, limit=-1, cpu_limit=-1, **spec):
    resources = {
        "gpu": {"quota": quota, "overQuotaWeight": weight, "limit": limit},
        "cpu": {"quota": -1, "overQuotaWeight": 1, "limit": cpu_limit},
        "memory": {"quota": -1, "overQuotaWeight": 1, "limit": -1},
    }
    return manifest("scheduling.run.ai/v2", "Queue", name, resources=resources, **spec)


@pytest.mark.parametrize(
    ("gpus", "of_a", "of_b", "request_each", "split"),
    [
        (15, {}, {}, 6, (6, 6)),
        (8, {}, {"weight": 3}, 6, (3, 5)),
        (11, {}, {}, 6, (6, 5)),
        (12, {"limit": 5}, {}, 6, (5, 6)),
        (11, {}, {"weight": 4}, 10, (3, 8)),
    ],
)
def test_the_divisions_in_kais_own_tests(site, gpus, of_a, of_b, request_each, split):
    jobs = flood("a", request_each) + flood("b", request_each)
    now = held(site.run([queue("a", **of_a), queue("b", **of_b)], jobs, nodes(gpus)), 1000)
    assert (now["a"], now["b"]) == split


def test_a_late_queue_reclaims_its_share_under_an_unlimited_parent(site):
    queues = [queue("top", -1), queue("a", parentQueue="top"), queue("b", weight=3, parentQueue="top")]
    run = site.run(queues, flood("a", 8) + flood("b", 8, 100), nodes(8))
    assert (held(run, 50), held(run, 1000)) == ({"a": 8}, {"a": 3, "b": 5})


def test_a_cpu_limit_is_in_thousandths(site):
    jobs = [each | {"cpus": 2} for each in flood("a", 8)]
    assert held(site.run([queue("a", cpu_limit=6000)], jobs, nodes(8)), 100) == {"a": 3}


def test_a_shard_may_spread(site):
    shard = manifest("kai.scheduler/v1", "SchedulingShard", "default", placementStrategy={"gpu": "spread"})
    assert site.policy([queue("a"), shard]).placement.rule == "spread"


def test_every_setting_that_is_not_modelled_is_named(site):
    queues = [
        queue("a", priority=200, displayName="A"),
        queue("b", parentQueue="gone", reclaimMinRuntime="5m"),
    ]
    assert set(site.policy(queues).leaves_out) - set(load_policy("kai").leaves_out) == {
        "priority=200 (Queue a)",
        "reclaimMinRuntime=5m (Queue b)",
        "The parent queue gone, which is not in the files (Queue b)",
    }


@pytest.mark.parametrize(
    ("queues", "words"),
    [
        ([queue("a", -2)], "(Queue a), spec.resources.gpu.quota: it should be greater than or equal to -1"),
        ([queue("a", parentQueue="b"), queue("b", parentQueue="a")], "its own ancestor"),
    ],
)
def test_a_bad_queue_is_named(site, queues, words):
    assert words in site.refusal(queues)
