"""Gandiva's five mechanisms, with models of speed whose answers are round."""

import pytest

from tests.replay.scenario import Scenario, job, many, nodes

GANDIVA = (
    "gandiva",
    "speed.models.rigid={sample_s=1, most_gpus=1}",  # gains nothing by sharing a GPU or by growing
    "speed.models.light={sample_s=1, fixed_s=3, most_gpus=1}",  # a step of 4 s takes 5 s on a shared GPU
    "speed.models.scalable={sample_s=1, gpu_batch=[1, 2]}",  # twice as fast on twice the GPUs
)
FREE_SWITCHES = "preemption.restart_s=0"


def test_like_jobs_share_a_node():
    jobs = [job(name, gpus, model="rigid") for name, gpus in [("one", 1), ("two", 2), ("another", 1)]]
    scenario = Scenario(nodes(4, 4), jobs)
    result, packed = scenario.under(*GANDIVA), scenario.under("greedy")
    assert [result.node(name) for name in ("one", "two", "another")] == ["n0", "n1", "n0"]
    assert packed.node("two") == "n0"


def test_jobs_take_turns_and_time_sliced_out_is_waiting():
    scenario = Scenario(nodes(2), [job("a", 2, model="rigid"), job("b", 2, model="rigid")])
    result = scenario.under(*GANDIVA)
    assert result.spells("a") == [(0, 60, 2), (121, 161, 2)]
    assert result.spells("b") == [(60, 120, 2), (162, 202, 2)]
    assert result["wait_s"] == {"a": 60, "b": 60 + 41}
    assert scenario.under("tiresias").ends == {"a": 100, "b": 200}


@pytest.mark.parametrize(("model", "ends"), [("light", [50, 50]), ("rigid", [40, 80])])
def test_two_jobs_are_packed_only_where_it_pays(model, ends):
    result = Scenario(nodes(1), many("job", 2, run=40, model=model)).under(*GANDIVA, FREE_SWITCHES)
    assert list(result.ends.values()) == ends


def test_a_packed_job_gets_its_gpu_back():
    jobs = [job("long", 1, run=200, model="light"), job("short", 1, at=10, run=40, model="light")]
    result = Scenario(nodes(1), jobs).under(*GANDIVA, FREE_SWITCHES)
    assert result.spells("long") == [(0, 10, 1), (10, 60, 0.5), (60, 210, 1)]


def test_a_job_migrates_to_clear_a_node_and_loses_one_second():
    """The job that needs it first waits one turn."""
    runs = {"left": 1000, "gone": 50, "right": 1000}
    jobs = [job(name, 2, run=run, model="rigid") for name, run in runs.items()]
    scenario = Scenario(nodes(4, 4), [*jobs, job("whole-node", 4, at=100, model="rigid")])
    result = scenario.under(*GANDIVA)
    assert result.ends == {"left": 1001, "gone": 50, "right": 1000, "whole-node": 260}
    assert result.node("left") == "n1"
    assert scenario.under("tiresias").starts["whole-node"] == 1000


def test_a_job_grows_into_idle_gpus_and_shrinks_on_demand():
    """Of 1,000 s of work, 200 are done by 100 s, 100 more by 200 s, and the rest at twice the speed."""
    jobs = [
        job("grower", 1, run=1000, model="scalable (batch size 2)"),
        job("other", 3, at=100, model="rigid"),
    ]
    result = Scenario(nodes(4), jobs).under(*GANDIVA, FREE_SWITCHES)
    assert result.spells("grower") == [(0, 100, 2), (100, 200, 1), (200, 550, 2)]
    assert result.starts["other"] == 100
