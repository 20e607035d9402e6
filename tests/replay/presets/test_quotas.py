"""What all presets have in common, so that any two can be compared."""

import polars as pl
import pytest

from tests.replay.scenario import Scenario, job, many, nodes, quota
from whywait._policies.presets import presets
from whywait._systems.policies import load_policy

CAPPING = [policy.name for policy in presets() if policy.sharing.mode not in ("borrow", "shares")]


def most_held(result, prefix):
    rows = result.run.allocations.filter(
        pl.col("job_id").str.starts_with(prefix), pl.col("node").is_not_null()
    )
    steps = pl.concat([rows.select(at="start_s", by="gpus"), rows.select(at="end_s", by=-pl.col("gpus"))])
    return steps.sort("at", "by")["by"].cum_sum().max()


@pytest.mark.parametrize("preset", CAPPING)
def test_a_preset_that_does_not_lend_keeps_to_the_quota(preset):
    result = Scenario(nodes(8, 8), many("t", 4, 2, run=3000, tenant="t"), [quota("t", 4)]).under(preset)
    assert set(result["status"].values()) == {"finished"}
    assert most_held(result, "t") == 4


@pytest.mark.parametrize("preset", ["gavel", "themis", "pollux"])
def test_an_allocator_gives_what_a_quota_holds_back_to_others(preset):
    jobs = [*many("t", 8, 2, run=9000, tenant="t"), job("u", 6, run=9000, tenant="u")]
    result = Scenario(nodes(8), jobs, [quota("t", 2)]).under(preset, "allocation.elastic=false")
    assert (result.starts["u"], result["preemptions"]["u"], most_held(result, "t")) == (0, 0, 2)


def test_all_presets_take_the_recorded_run_times():
    assert {policy.speed.mode for policy in presets()} == {"recorded"}


def test_a_setting_of_the_speed_model_turns_it_on(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "gavel"\n[speed.models.llama]\nsample_s = 0.05\n')
    assert load_policy(str(tmp_path / "mine.toml")).speed.mode == "model"
    assert load_policy("fifo", ["speed.leaf_sync=2"]).speed.mode == "model"
