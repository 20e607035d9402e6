"""Whom a waiting job evicts, and what that costs."""

import pytest

from tests.replay.scenario import Scenario, job, many, nodes, quota

BY_PRIORITY = "greedy", "order.tiers=first", "preemption.when=['priority']"
RECLAIMING = "borrow", "preemption.when=['reclaim']"
DEFRAGMENTING = "greedy", "preemption.when=['defragment']"


def urgent_at_2000():
    jobs = [job("victim", 8, run=5000, tenant="t"), job("urgent", 8, at=2000, priority=5, tenant="u")]
    return Scenario(nodes(8), jobs)


@pytest.mark.parametrize(
    ("setting", "starts", "saved", "restart", "resumes"),
    [
        ("grace_s=30", 2030, 1800, 60, 2130),  # too short to save: back to the last checkpoint
        ("grace_s=120", 2120, 2060, 60, 2220),  # all but the 60 s that saving takes
        ("checkpoint_every_s=0", 2030, 0, 60, 2130),
        ("checkpoint_every_s=500", 2030, 2000, 60, 2130),
        ("checkpoint_takes_s=0", 2030, 2030, 60, 2130),
        ("restart_s=300", 2030, 1800, 300, 2130),
        ("requeue_s=500", 2030, 1800, 60, 2530),
        ("after_s=100", 2130, 1800, 60, 2230),
        ("min_run_s=3600", 3630, 3600, 60, 3730),
    ],
)
def test_what_eviction_costs(setting, starts, saved, restart, resumes):
    result = urgent_at_2000().under(*BY_PRIORITY, f"preemption.{setting}")
    assert result.starts["urgent"] == starts
    assert result.ends["victim"] == resumes + restart + 5000 - saved
    assert result["lost_gpu_s"] == {"victim": 8 * (starts - saved + restart), "urgent": 0}
    assert result["preemptions"] == {"victim": 1, "urgent": 0}


@pytest.mark.parametrize("setting", ["priority_gap=6", "protected_from=0", "within_tenant=true"])
def test_who_is_safe(setting):
    result = urgent_at_2000().under(*BY_PRIORITY, f"preemption.{setting}")
    assert (result.starts["urgent"], result.evicted()) == (5000, set())


def test_a_victim_that_ends_within_its_grace_loses_nothing():
    result = Scenario(nodes(8), [job("victim", 8), job("urgent", 8, at=90, priority=1)]).under(*BY_PRIORITY)
    assert (result.ends, result.evicted()) == ({"victim": 100, "urgent": 200}, set())


def test_victims_that_turn_out_not_to_be_needed_are_spared():
    """The example of Slurm's manual: candidates of 2, 4 and 8 nodes, in that order, for a job of 8."""
    jobs = [job(f"of{size}", size, run=1000, priority=size) for size in (2, 4, 8)]
    scenario = Scenario(nodes(*[1] * 14), [*jobs, job("urgent", 8, at=10, priority=9)])
    assert scenario.under(*BY_PRIORITY).evicted() == {"of8"}


def test_the_lowest_priority_goes_first_and_then_the_latest_start():
    jobs = [
        job("old", 2, run=1000, priority=0),
        job("young", 2, at=1, run=1000, priority=0),
        job("better", 2, at=2, run=1000, priority=1),
        job("urgent", 2, at=10, priority=2),
    ]
    assert Scenario(nodes(6), jobs).under(*BY_PRIORITY).evicted() == {"young"}


def test_nobody_is_evicted_in_vain():
    jobs = [job("low", 4), job("peer", 4, priority=1), job("urgent", 8, at=10, priority=1)]
    assert Scenario(nodes(8), jobs).under(*BY_PRIORITY).evicted() == set()


def test_room_is_kept_for_the_claimant_through_the_grace_period():
    jobs = [job("victim", 4, run=1000), job("urgent", 8, at=10, priority=1), job("sneak", 4, at=20)]
    result = Scenario(nodes(8), jobs).under(*BY_PRIORITY)
    assert result.starts == {"victim": 0, "urgent": 40, "sneak": 140}


def test_reclaiming_as_in_volcanos_capacity_guide():
    """The guide's example, with GPUs for CPUs: queues that deserve 2 and 6 end up running 2 and 6."""
    jobs = many("first", 8, run=1000, tenant="t") + many("second", 8, at=10, run=1000, tenant="u")
    result = Scenario(nodes(8), jobs, [quota("t", 2), quota("u", 6)]).under(*RECLAIMING)
    assert [result.running(queue, at=500) for queue in ("first", "second")] == [2, 6]


@pytest.mark.parametrize(("gpus", "start"), [(4, 40), (5, 1000)])
def test_only_a_job_within_its_quota_reclaims(gpus, start):
    jobs = [job("borrower", 8, run=1000, tenant="t"), job("owner", gpus, at=10, tenant="u")]
    result = Scenario(nodes(8), jobs, [quota("t", 4), quota("u", 4)]).under(*RECLAIMING)
    assert result.starts["owner"] == start


@pytest.mark.parametrize(("above", "start"), [(0.75, 40), (0.9, 1000)])
def test_eviction_only_on_a_busy_cluster(above, start):
    jobs = [job("borrower", 6, run=1000, tenant="t"), job("owner", 4, at=10, tenant="u")]
    scenario = Scenario(nodes(8), jobs, [quota("t", 4), quota("u", 4)])
    assert scenario.under(*RECLAIMING, f"preemption.above_use={above}").starts["owner"] == start


def scattered(left, right):
    """These jobs remain on two nodes of 4 GPUs when a job for a whole node arrives."""
    jobs = [job(f"left{i}", gpus, run=1000) for i, gpus in enumerate(left)]
    jobs += [job("gone", 4 - sum(left), run=50)]
    jobs += [job(f"right{i}", gpus, run=1000) for i, gpus in enumerate(right)]
    return Scenario(nodes(4, 4), [*jobs, job("whole-node", 4, at=100)])


def test_defragmenting_clears_the_emptiest_node():
    result = scattered([3], [1]).under(*DEFRAGMENTING)
    assert (result.starts["whole-node"], result.node("whole-node")) == (130, "n1")
    assert (result.evicted(), result.node("right0")) == ({"right0"}, "n0")
    assert result.ends["right0"] == 130 + 60 + 1000


def test_nothing_moves_unless_it_fits_elsewhere():
    assert scattered([3], [2]).under(*DEFRAGMENTING).evicted() == set()


@pytest.mark.parametrize(("most", "start"), [(2, 130), (1, 1000)])
def test_most_moves(most, start):
    result = scattered([1, 1], [1, 1]).under(*DEFRAGMENTING, f"preemption.max_moves={most}")
    assert result.starts["whole-node"] == start


def test_jobs_that_evict_each_other_for_ever_end_the_replay():
    """Each loses its turn of 90 s, long before its first checkpoint."""
    settings = "order.by=turns", "preemption.when=['order']", "preemption.min_run_s=60"
    result = Scenario(nodes(8), many("rival", 2, 8, run=5000)).under("greedy", *settings)
    assert result["status"] == {"rival0": "livelocked", "rival1": "livelocked"}
    assert result["run_s"] == {"rival0": 0, "rival1": 0}
    assert "livelocked" in result.run.notes["subject"]
