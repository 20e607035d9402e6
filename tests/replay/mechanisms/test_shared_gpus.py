"""Fractions of a GPU. The MIG layouts are those of NVIDIA's user guide."""

import pytest

from tests.replay.scenario import Scenario, job, many, nodes
from whywait._errors import WhywaitError
from whywait._systems.policies import load_policy
from whywait_replay.cluster.devices import mig_run
from whywait_replay.policy.mig import MIG_PROFILES, mig_starts

MIG = "greedy", "shared_gpus.mode=mig"


def created(*profiles, used=0):
    """The slot at which each instance starts, made in this order; None where it fails."""
    starts = []
    for name in profiles:
        run = mig_run(used, MIG_PROFILES[name][1], mig_starts(())[name])
        starts.append((run & -run).bit_length() - 1 if run else None)
        used |= run
    return starts


def test_a_valid_mig_layout():
    assert created("4g", "2g", "1g") == [0, 4, 6]


def test_the_order_of_creation_matters():
    assert created("1g", "1g", "2g", "3g")[-1] is None
    assert created("3g", "2g", "1g", "1g") == [4, 2, 1, 0]


def test_two_3g_strand_the_seventh_compute_slice():
    assert created("3g", "3g", "1g") == [4, 0, None]


@pytest.mark.parametrize("slot", range(7))
def test_a_1g_in_the_lower_half_rules_out_a_4g(slot):
    assert created("4g", used=1 << slot) == [None if slot < 4 else 0]


@pytest.mark.parametrize(("profile", "most"), [("1g", 7), ("2g", 3), ("3g", 2), ("4g", 1), ("7g", 1)])
def test_most_instances_of_a_profile(profile, most):
    assert created(*[profile] * 8).index(None) == most


def test_an_impossible_layout_is_refused():
    with pytest.raises(WhywaitError, match="does not fit the slots"):
        load_policy("fifo", ["shared_gpus.mig_layout=['3g', '3g', '1g']"])


@pytest.mark.parametrize(
    ("mode", "together", "end"),
    [
        ("share", 3, 100),  # 0.3 each
        ("memory", 5, 100),  # 16 of 80 GB each
        ("whole", 1, 100),
        ("mps", 3, 125),
        ("time_slice", 4, 125),
        ("mig", 2, 130),  # 0.3 is more than 2/7, so each needs a 3g, and waits for the cut
    ],
)
def test_how_many_share_one_gpu(mode, together, end):
    scenario = Scenario(nodes(1, gpu_memory_gb=80), many("part", 6, 0.3, gpu_memory_gb=16))
    result = scenario.under("greedy", f"shared_gpus.mode={mode}")
    assert list(result.starts.values()).count(0) == together
    assert result.ends["part0"] == end


def test_free_shares_of_two_gpus_do_not_add_up():
    result = Scenario(nodes(2), many("part", 3, 0.6)).under("greedy")
    assert (result.starts["part2"], result["fragmentation_within_gpus_s"]["part2"]) == (100, 100)


def test_a_mig_slice_needs_a_legal_slot():
    """Two 1g and a 2g leave half of the slots free, but neither half."""
    jobs = [*many("1g-", 2, 0.1), job("2g", 0.25), job("3g", 0.4)]
    result = Scenario(nodes(1), jobs).under(*MIG, "shared_gpus.recut_s=0")
    assert result.starts == {"1g-0": 0, "1g-1": 0, "2g": 0, "3g": 100}
    assert result["fragmentation_within_gpus_s"]["3g"] == 100


def test_only_a_new_cut_costs_time():
    jobs = [job("cuts", 0.4), job("reuses", 0.4, 200), job("recuts", 0.1, 400), job("cuts-again", 0.4, 600)]
    result = Scenario(nodes(1), jobs).under(*MIG)
    assert result["overhead_s"] == {"cuts": 30, "reuses": 0, "recuts": 30, "cuts-again": 30}


def test_a_fixed_layout_costs_no_cut_and_cannot_adapt():
    jobs = [*many("small", 3, 0.1), job("middle", 0.25), *many("whole", 2, 1)]
    result = Scenario(nodes(2), jobs).under(*MIG, "shared_gpus.mig_layout=['3g', '1g', '1g']")
    assert result.starts == {"small0": 0, "small1": 0, "small2": 100, "middle": 0, "whole0": 0, "whole1": 100}
    assert result.spells("middle") == [(0, 100, 0.5)]  # the 3g, as there is no 2g
