import pytest

from tests.pipelines.policies.sites import GPU, config_map, flood, held, job, manifest, nodes, starts
from whywait._systems.policies import load_policy


def queue(name, **spec):
    return manifest("scheduling.volcano.sh/v1beta1", "Queue", name, **spec)


def conf(*plugins, actions="enqueue, allocate, backfill"):
    listed = [{"name": each} if isinstance(each, str) else each for each in plugins]
    return {"actions": actions, "tiers": [{"plugins": listed}]}


@pytest.mark.parametrize("wrap", [lambda bare: bare, lambda bare: config_map("volcano-scheduler.conf", bare)])
@pytest.mark.parametrize(("more", "split"), [(", reclaim", {"a": 2, "b": 6}), ("", {"a": 8})])
def test_the_capacity_example_of_volcanos_manual(site, wrap, more, split):
    documents = [wrap(conf("gang", "capacity", actions=f"allocate{more}"))]
    documents += [queue("a", deserved={GPU: 2}), queue("b", deserved={GPU: 6})]
    run = site.run(documents, flood("a", 8) + flood("b", 8, 100), nodes(8))
    assert (held(run, 50), held(run, 1000)) == ({"a": 8}, split)


def test_proportion_hands_on_what_a_queue_does_not_want(site):
    """Weights 2, 3 and 5 and requests of 15, 60 and 60 deserve 15, 31.875 and 53.125 of 100 GPUs."""
    queues = [queue("a", weight=2), queue("b", weight=3), queue("c", weight=5)]
    run = site.run(queues, flood("a", 15) + flood("b", 60) + flood("c", 60), nodes(*[10] * 10))
    assert held(run, 100) == {"a": 15, "b": 31, "c": 53}


@pytest.mark.parametrize("plugin", ["proportion", "capacity"])
@pytest.mark.parametrize(
    ("of_a", "of_b", "reaches"),
    [({}, {}, 8), ({"capability": {GPU: "3"}}, {}, 3), ({}, {"guarantee": {"resource": {GPU: 2}}}, 6)],
)
def test_a_capability_caps_and_a_guarantee_is_kept_idle(site, plugin, of_a, of_b, reaches):
    run = site.run([conf("gang", plugin), queue("a", **of_a), queue("b", **of_b)], flood("a", 8), nodes(8))
    assert held(run, 100) == {"a": reaches}


def test_a_parents_capability_covers_its_children(site):
    documents = [conf("gang", {"name": "capacity", "enableHierarchy": True}), queue("root")]
    documents += [queue("dept", parent="root", capability={GPU: 5}), queue("a", parent="dept")]
    assert held(site.run(documents, flood("a", 8), nodes(8)), 100) == {"a": 5}


@pytest.mark.parametrize(("waiting_time", "start"), [(None, 1500), ("1m", 1000)])
def test_the_sla_plugin_drains_a_node_for_an_overdue_job(site, waiting_time, start):
    sla = {"name": "sla", "arguments": {"sla-waiting-time": waiting_time}}
    jobs = [job("first", 4), job("wide", 8, 1), job("later", 4, 500)]
    assert starts(site.run([conf("gang", sla)], jobs, nodes(8)))["wide"] == start


def test_plugins_decide_placement_and_preemption(site):
    arguments = {"binpack.cpu": 2, "binpack.resources": f"x/y, {GPU}", f"binpack.resources.{GPU}": 7}
    policy = site.policy(
        [conf("priority", {"name": "binpack", "arguments": arguments}, actions="allocate,preempt")]
    )
    assert policy.placement.weights.model_dump() == {"gpus": 7, "cpus": 2, "memory": 1}
    assert (policy.placement.gangs, policy.sharing.mode) == (False, "none")
    assert (policy.preemption.when, policy.preemption.within_tenant) == (("priority",), True)


def test_every_setting_that_is_not_modelled_is_named(site):
    plugins = [{"name": "gang", "enablePreemptable": False}, "drf", "proportion", "tdm"]
    documents = [conf(*plugins, actions="allocate, shuffle"), queue("a", priority=5, deserved={GPU: 2})]
    assert set(site.policy(documents).leaves_out) - set(load_policy("volcano").leaves_out) == {
        "The action shuffle",
        "The plugin tdm",
        "tiers.0.plugins.gang.enablePreemptable=false (Volcano's scheduler configuration)",
        "priority=5 (Queue a)",
        f"deserved.{GPU}=2 (Queue a)",
    }


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([conf("proportion", "capacity")], "but not both"),
        ([conf("gang", actions="enqueue")], "without `allocate`"),
        ([conf({"arguments": {}})], "tiers.0.plugins.0.name: it is missing"),
        ([{"actions": "allocate", "tiers": "gang"}], "tiers: it should be a valid list"),
        ([queue("a", weight="heavy")], "(Queue a), spec.weight"),
        ([queue("a", capability={GPU: "all"})], "expected a quantity"),
    ],
)
def test_a_bad_configuration_is_named(site, documents, words):
    assert words in site.refusal(documents)
