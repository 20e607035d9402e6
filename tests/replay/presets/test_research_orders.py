"""The research schedulers that need no allocator, each beside its nearest neighbour."""

import numpy as np
import pytest

from tests.replay.scenario import Scenario, job, many, nodes, quota
from whywait_replay.scheduler.ranking import gittins_indices

FREE_RESTARTS = "preemption.restart_s=0"
EACH_SECOND = "order.thresholds=[]", "blocking.round_s=1", FREE_RESTARTS


@pytest.mark.parametrize(("preset", "node", "start"), [("fgd", "n1", 0), ("greedy", "n0", 100)])
def test_fgd_leaves_holes_that_common_workers_fit(preset, node, start):
    """Best fit leaves 1 and 3 GPUs free. Most workers want 2, so FGD leaves 2 and 2."""
    result = Scenario(nodes(2, 3), [job("one", 1), *many("pair", 2, 2)]).under(preset)
    assert (result.node("one"), result.starts["pair1"]) == (node, start)


def test_srtf_evicts_a_longer_job_and_sjf_lets_it_finish():
    scenario = Scenario(nodes(4), [job("long", 4, run=1000), job("short", 4, at=100, run=50)])
    result = scenario.under("srtf")
    assert result.ends == {"long": 1000 + 50 + 60, "short": 150}
    assert result.run.oracle
    assert scenario.under("sjf").ends == {"long": 1000, "short": 1050}


def test_srtf_counts_what_is_left_and_not_the_whole():
    jobs = [job("long", 4, run=1000), job("short", 4, at=960, run=50)]
    assert Scenario(nodes(4), jobs).under("srtf").ends == {"long": 1000, "short": 1050}


@pytest.mark.parametrize(("preset", "first"), [("srtf", "wide"), ("srsf", "narrow")])
def test_srsf_multiplies_by_gpus(preset, first):
    result = Scenario(nodes(4), [job("wide", 4, run=300), job("narrow", 1, run=600)]).under(preset)
    assert result.order("wide", "narrow")[0] == first


def figure_7():
    """The example of Tiresias's paper."""
    return Scenario(nodes(2), [job("1", 2, run=2), job("2", 1, run=8), job("3", 2, run=6)])


def test_figure_7_by_remaining_gpu_time():
    assert figure_7().under("srsf", FREE_RESTARTS).ends == {"1": 2, "2": 10, "3": 16}


def test_figure_7_by_attained_service():
    result = figure_7().under("tiresias", *EACH_SECOND)
    assert result.ends == {"1": 5, "2": 14, "3": 16}
    assert (
        "".join(name for at in range(16) for name in "123" if result.running(name, at)) == "1232123223223233"
    )
    assert not result.run.oracle


def test_gittins_indices():
    indices = gittins_indices(np.array([4.0, 8, 12]), np.array([0.0, 2, 4, 6, 8, 11]))
    assert indices == pytest.approx([1 / 8, 1 / 6, 1 / 6, 1 / 4, 1 / 4, 1])


def test_the_gittins_index_stays_with_a_job_that_may_soon_end():
    """No service has a lower index than none, so nobody gives way. The paper's figure has 2, 12 and 16."""
    result = figure_7().under("tiresias", *EACH_SECOND, "order.gittins=true")
    assert result.ends == {"1": 2, "2": 10, "3": 16}


def test_tiresias_evicts_a_job_only_once_it_is_demoted():
    """Two GPUs reach 3,250 GPU-seconds in 1,625 s."""
    scenario = Scenario(nodes(2), [job("old", 2, run=5000), job("new", 2, at=100)])
    assert scenario.under("tiresias").ends == {"old": 5000 + 100 + 60, "new": 1725}
    assert scenario.under("srsf").ends["new"] == 200


@pytest.mark.parametrize(("knob", "resumes"), [(0, 1625 + 3 * 1500), (1, 1625 + 2 * 1500)])
def test_promotion_rescues_a_demoted_job(knob, resumes):
    """It has waited as long as it ran at 3,250 s, during the second newcomer's run."""
    scenario = Scenario(nodes(2), [job("old", 2, run=3000), *many("new", 3, 2, at=100, run=1500)])
    assert scenario.under("tiresias", f"order.promote_after={knob}").ends["old"] == resumes + 60 + 1375


def test_the_ledger_hands_over_when_a_lease_ends():
    scenario = Scenario(nodes(8), [job("t", 8, run=3000, tenant="t"), job("u", 8, 100, 500, tenant="u")])
    assert scenario.under("gpu-time-ledger").ends == {"t": 3000 + 500 + 60, "u": 1100}
    assert scenario.under("mesos").ends == {"t": 3000, "u": 3500}


@pytest.mark.parametrize(("share", "first"), [(2, "u"), (8, "t")])
def test_the_ledger_never_forgets_and_divides_by_share(share, first):
    """A year ago t used three times as much as u, whose share is 2."""
    year = 365 * 86_400
    past = [job("past-t", 6, tenant="t"), job("past-u", 2, tenant="u")]
    jobs = [*past, job("t", 8, at=year, tenant="t"), job("u", 8, at=year, tenant="u")]
    scenario = Scenario(nodes(8), jobs, [quota("t", share), quota("u", 2)])
    result = scenario.under("gpu-time-ledger", "sharing.mode=none")
    assert result.starts[first] == year


def test_qssf_orders_by_predicted_gpu_time():
    """Keys of 800, 1,000 and 600. The order is strict, so the one-GPU job waits beside idle GPUs."""
    history = [("first", 8, 100), ("second", 1, 1000), ("third", 2, 300)]
    jobs = [job(f"past-{user}", gpus, run=run, user=user) for user, gpus, run in history]
    jobs += [job(user, gpus, at=2000, run=50, user=user) for user, gpus, _ in history]
    result = Scenario(nodes(8), jobs).under("qssf")
    assert [result.starts[user] for user in ("third", "first", "second")] == [2000, 2050, 2100]
    assert not result.run.oracle


@pytest.mark.parametrize(
    ("preset", "slow_run", "first"), [("qssf", 5000, "ann"), ("qssf", 900, "bob"), ("sjf", 5000, "bob")]
)
def test_qssf_learns_only_from_finished_jobs(preset, slow_run, first):
    """Ann's record is 10 s against Bob's 100 s, until her slow job ends."""
    jobs = [
        job("slow", 4, run=slow_run, user="ann", pool="aside"),
        job("past-ann", 4, run=10, user="ann", pool="main"),
        job("past-bob", 4, run=100, user="bob", pool="main"),
        job("bob", 4, at=1000, run=20, user="bob", pool="main"),
        job("ann", 4, at=1000, run=2000, user="ann", pool="main"),
    ]
    assert Scenario(nodes(4, 4, pool=["main", "aside"]), jobs).under(preset).starts[first] == 1000
