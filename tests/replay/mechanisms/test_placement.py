"""Which nodes a job gets."""

import pytest

from tests.replay.scenario import Scenario, job, nodes

# What each node of 8 GPUs, 64 CPUs and 256 GB holds: jobs, GPUs, CPUs and GB.
LOADS = [
    (2, 3, 24, 96),
    (2, 7, 20, 80),
    (2, 1, 32, 128),
    (2, 4, 8, 40),
    (2, 4, 52, 224),
    (2, 4, 58, 64),
    (2, 4, 40, 8),
    (1, 4, 32, 128),
]
RACKS = ["s0/l0/d0", "s0/l0/d0", "s0/l0/d1", "s0/l1/d2", "s1/l2/d3"]


def loaded(loads, probe):
    pools = [f"only-{n}" for n in range(len(loads))]
    jobs = [
        job(f"{pool}-{i}", 0 if i else gpus, pool=pool, cpus=cpus / count, memory_gb=memory / count)
        for pool, (count, gpus, cpus, memory) in zip(pools, loads, strict=True)
        for i in range(count)
    ]
    return Scenario(nodes(*[8] * len(loads), cpus=64, memory_gb=256, pool=pools), [*jobs, probe])


@pytest.mark.parametrize(
    ("rule", "weights", "node"),
    [
        ("first_fit", "{}", "n0"),
        ("consolidate", "{}", "n1"),
        ("best_fit", "{}", "n1"),
        ("spread", "{}", "n2"),
        ("least_allocated", "{}", "n3"),
        ("least_used", "{}", "n3"),
        ("most_allocated", "{}", "n4"),
        ("binpack", "{}", "n4"),
        ("nomad", "{}", "n4"),
        ("fewest_cpus", "{}", "n5"),
        ("most_free", "{}", "n6"),
        ("fewest_jobs", "{}", "n7"),
        ("most_allocated", "{gpus=10}", "n1"),
        ("least_allocated", "{gpus=10}", "n2"),
    ],
)
def test_each_rule_has_its_own_favourite(rule, weights, node):
    scenario = loaded(LOADS, job("probe", 1, at=1, cpus=2, memory_gb=8))
    assert (
        scenario.under("fifo", f"placement.rule={rule}", f"placement.weights={weights}").node("probe") == node
    )


@pytest.mark.parametrize(("held", "node"), [((3, 1), "n0"), ((4, 1), "n1"), ((6, 5), "n1")])
def test_pack_then_spread_turns_at_half(held, node):
    scenario = loaded([(1, gpus, 1, 1) for gpus in held], job("probe", 1, at=1))
    assert scenario.under("fifo", "placement.rule=pack_then_spread").node("probe") == node


@pytest.mark.parametrize(("rule", "rest"), [("consolidate", "n2"), ("best_fit", "n3")])
def test_a_gang_takes_whole_nodes_and_puts_the_rest_by_the_rule(rule, rest):
    """With `best_fit`, this is the example of BestFit in Kueue's topology-aware scheduling."""
    result = Scenario(nodes(3, 3, 2, 1), [job("gang", 7)]).under("fifo", f"placement.rule={rule}")
    assert result.placement("gang") == {"n0": 3, "n1": 3, rest: 1}


def test_workers_by_best_fit_are_kueues_least_free_capacity():
    workers = [{"job_id": "gang", "name": "worker", "workers": 7, "gpus": 1}]
    result = Scenario(nodes(3, 3, 2, 1), [job("gang", 7)], groups=workers).under(
        "fifo", "placement.rule=best_fit"
    )
    assert result.placement("gang") == {"n3": 1, "n2": 2, "n0": 3, "n1": 1}


@pytest.mark.parametrize(
    ("setting", "start", "placement"),
    [
        ("placement.locality=consolidate", 1000, {"n0": 2}),
        ("placement.locality=any", 10, {"n0": 1, "n1": 1}),
        ("placement.relax_after_s=300", 310, {"n0": 1, "n1": 1}),
    ],
)
def test_locality(setting, start, placement):
    jobs = [job("left", 3, run=1000), job("right", 3, run=1000), job("gang", 2, at=10)]
    result = Scenario(nodes(4, 4), jobs).under("fifo", setting)
    assert (result.starts["gang"], result.placement("gang")) == (start, placement)
    assert result["fragmentation_scattered_s"]["gang"] == start - 10


@pytest.mark.parametrize(
    ("own_wish", "policy", "starts"),
    [(False, "false", [0, 0, 0]), (True, "false", [0, 100, 200]), (False, "true", [0, 100, 200])],
)
def test_an_exclusive_job_neither_joins_nor_is_joined(own_wish, policy, starts):
    jobs = [job("before", 1), job("alone", 1, exclusive=own_wish), job("after", 1)]
    assert (
        list(Scenario(nodes(8), jobs).under("fifo", f"placement.exclusive={policy}").starts.values())
        == starts
    )


def racked(ends):
    """A gang of two nodes arrives at 10 s. Each node is busy until its end."""
    pools = [f"only-{n}" for n in range(len(RACKS))]
    busy = [job(pool, 8, run=end, pool=pool) for pool, end in zip(pools, ends, strict=True) if end]
    return Scenario(nodes(*[8] * len(RACKS), rack=RACKS, pool=pools), [*busy, job("gang", 16, at=10)])


@pytest.mark.parametrize(
    ("settings", "start", "other"),
    [
        (["placement.topology=preferred"], 10, "n4"),
        (["placement.topology=required", "placement.domain=spine"], 100, "n3"),
        (["placement.topology=required", "placement.domain=leaf"], 200, "n2"),
        (["placement.topology=required", "placement.domain=nvlink"], 300, "n1"),
        (["placement.topology=required", "placement.relax_after_s=50"], 60, "n4"),
    ],
)
def test_a_closer_domain_costs_a_longer_wait(settings, start, other):
    result = racked([0, 300, 200, 100, 0]).under("fifo", *settings)
    assert (result.starts["gang"], result.placement("gang")) == (start, {"n0": 8, other: 8})
    assert result["fragmentation_topology_s"]["gang"] == start - 10


@pytest.mark.parametrize(("topology", "expected"), [("ignored", {"n0", "n1"}), ("preferred", {"n1", "n3"})])
def test_a_preferred_domain_is_taken_when_it_is_free(topology, expected):
    scenario = Scenario(nodes(8, 8, 8, 8, rack=["a", "b", "c", "b"]), [job("gang", 16)])
    assert set(scenario.under("fifo", f"placement.topology={topology}").placement("gang")) == expected


def test_the_tightest_domain_is_taken():
    scenario = Scenario(nodes(*[8] * 5, rack=["a", "a", "a", "b", "b"]), [job("gang", 16)])
    assert set(scenario.under("fifo", "placement.topology=required").placement("gang")) == {"n3", "n4"}


def test_a_gang_wider_than_any_required_domain_is_unschedulable():
    scenario = Scenario(nodes(8, 8, rack=["a", "b"]), [job("gang", 16), job("next", 1)])
    result = scenario.under("fifo", "placement.topology=required")
    assert result["status"] == {"gang": "unschedulable", "next": "finished"}
