"""Real traces against answers found elsewhere: the Helios authors' simulator and paper, and plain replays."""

from functools import cache

import polars as pl
import pytest
from polars import col

from whywait._engine import compute_run
from whywait._files.options import ReadOptions
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace


@pytest.fixture(scope="module")
def replayed(real_traces):
    @cache
    def read(name):
        return read_trace(real_traces / name, ReadOptions())

    @cache
    def outcomes(name, preset, *settings):
        run = compute_run(read(name), load_policy(preset, settings))
        assert run.outcomes["status"].unique().to_list() == ["finished"]
        return run.outcomes

    return outcomes


def percent(outcomes, *columns):
    return [round(100 * outcomes[name].sum() / outcomes["wait_s"].sum(), 1) for name in columns]


def mean_completion(outcomes):
    return (outcomes["end_s"] - outcomes["submit_s"]).mean()


@pytest.mark.parametrize(("preset", "mean_wait"), [("fifo", 6880.3), ("sjf", 2068.4)])
def test_every_philly_start_is_that_of_the_helios_simulator(replayed, real_traces, preset, mean_wait):
    expected = pl.read_csv(
        real_traces / "expected/philly-pools-starts.csv", schema_overrides={"job_id": pl.String}
    )
    outcomes = replayed("philly-pools", preset)
    both = outcomes.join(expected, "job_id")
    assert len(both) == len(outcomes) == 82_229
    assert both.filter(col("start_s") != col(preset)).is_empty()
    assert outcomes["wait_s"].mean() == pytest.approx(mean_wait, abs=0.05)


def test_philly_cause_seconds(replayed):
    causes = replayed("philly-pools", "fifo").select(
        "fair_share_s", "capacity_s", "fragmentation_s", "ordering_s"
    )
    assert causes.sum().row(0) == (310_755_384, 0, 18_199_446, 236_802_347)


def test_venus_meets_table_3_of_the_helios_paper(replayed):
    fifo, sjf = replayed("venus-pools", "fifo"), replayed("venus-pools", "sjf")
    figures = [
        mean_completion(fifo),
        (fifo["wait_s"] > 0).sum(),
        mean_completion(fifo) / mean_completion(sjf),
        fifo["wait_s"].mean() / sjf["wait_s"].mean(),
    ]
    assert figures == pytest.approx([64_702, 15_336, 3.07, 5.68], rel=0.02)


def test_venus_direct_and_root_causes(replayed):
    fifo = replayed("venus-pools", "fifo")
    assert percent(fifo, "fair_share_s", "fragmentation_s", "ordering_s") == [22.2, 4.4, 73.4]
    assert percent(fifo, "root_fair_share_s", "root_fragmentation_s") == [57.0, 43.0]
    in_gpu_seconds = fifo.select(col("wait_s", "fair_share_s") * col("gpus"))
    assert percent(in_gpu_seconds, "fair_share_s") == pytest.approx([56], abs=0.5)


ANYWHERE, NO_QUOTAS, NO_POOLS = "placement.locality=any", "sharing.mode=none", "sharing.pools=merge"


@pytest.mark.parametrize(
    ("name", "policy", "mean_wait"),
    [
        ("venus-pools", ["fifo"], 52_392),
        ("venus-pools", ["fifo", ANYWHERE], 10_844),
        ("venus-pools", ["fifo", NO_QUOTAS], 52_392),
        ("venus-pools", ["fifo", NO_POOLS], 10_845),
        ("venus-pools", ["fifo", NO_QUOTAS, NO_POOLS], 951),
        ("venus-pools", ["fifo", NO_QUOTAS, NO_POOLS, ANYWHERE], 528),
        ("venus-shared", ["fifo"], 10_844.6),
        ("venus-shared", ["sjf"], 2_836.0),
        ("venus-shared", ["fifo", NO_QUOTAS], 951.4),
    ],
)
def test_venus_mean_waits(replayed, name, policy, mean_wait):
    digits = 1 if isinstance(mean_wait, float) else 0
    assert round(replayed(name, *policy)["wait_s"].mean(), digits) == mean_wait


@pytest.mark.parametrize(("preset", "hours"), [("fifo", 124.9), ("greedy", 98.5)])
def test_textbook_in_hourly_rounds(replayed, preset, hours):
    assert round(replayed("textbook", preset, "blocking.round_s=3600")["wait_s"].mean() / 3600, 1) == hours
