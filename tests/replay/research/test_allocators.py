import polars as pl
import pytest
from hypothesis import given
from pytest import approx

from benchmarks import research
from tests.reference.audit import audit
from tests.reference.generate import EVERYTHING, cases, seeded
from whywait._engine import compute_run
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace

PRESETS = ("themis", "gavel", "pollux")
LINEAR = "speed.models.mine={sample_s=1, gpu_batch=[1,64], gpu_types={slow={sample=4}}}"
TWO_TYPES = [{"gpus": 1, "gpu_type": "slow"}, {"gpus": 1, "gpu_type": "fast"}]


def completion_s(run):
    return (run.outcomes["end_s"] - run.outcomes["submit_s"]).to_list()


@pytest.mark.parametrize("preset", ["themis", "gavel"])
def test_nothing_is_preempted_while_there_is_room(trace_of, replayed, preset):
    run = replayed(trace_of([{"submit_s": 720 * row} for row in range(4)], [{"gpus": 4}]), preset)
    assert completion_s(run) == [10_000] * 4


@pytest.mark.parametrize("preset", ["themis", "gavel"])
def test_a_short_job_need_not_outwait_a_long_one_which_pays_to_restart(trace_of, replayed, preset):
    trace = trace_of([{"duration_s": 100_000}, {"submit_s": 3_000, "duration_s": 300}], [{"gpus": 1}])
    run = replayed(trace, preset)
    assert completion_s(run)[1] <= 900
    assert run.outcomes.select("preemptions", "overhead_s").rows() == [(1, 60), (0, 0)]


@pytest.mark.parametrize("preset", ["themis", "gavel"])
def test_a_gang_as_large_as_the_cluster_is_not_starved(trace_of, replayed, preset):
    stream = [{"submit_s": 500 * row, "duration_s": 3_000} for row in range(200)]
    run = replayed(
        trace_of([{"gpus": 8, "submit_s": 2_000, "duration_s": 600}, *stream], [{"gpus": 8}]), preset
    )
    assert completion_s(run)[0] < 20_000


@pytest.mark.parametrize("preset", PRESETS)
def test_jobs_finish_when_a_restart_outlasts_a_round(trace_of, replayed, preset):
    run = replayed(trace_of([{}] * 3, [{"gpus": 2}]), preset, "preemption.restart_s=900")
    assert set(run.outcomes["status"]) == {"finished"}


def test_gavel_shares_time_equally(trace_of, replayed):
    run = replayed(trace_of([{"duration_s": 36_000}] * 3, [{"gpus": 2}]), "gavel", "preemption.restart_s=0")
    assert completion_s(run) == approx([54_000] * 3, abs=360)


def test_gavel_gives_the_fast_type_to_the_job_that_gains_from_it(trace_of, replayed):
    trace = trace_of([{"model": "mine"}, {"model": "flat"}], TWO_TYPES)
    settings = (LINEAR, "speed.models.flat={sample_s=1}", "speed.recorded_on=fast", "preemption.restart_s=0")
    assert completion_s(replayed(trace, "gavel", *settings)) == [10_000, 10_000]
    assert completion_s(replayed(trace, "gavel", *settings, "allocation.type_aware=false"))[0] > 14_000


def test_pollux_doubles_a_job_until_the_cluster_is_full(trace_of, replayed):
    run = replayed(trace_of([{"model": "mine"}], [{"gpus": 8}]), "pollux", LINEAR)
    assert run.allocations.filter(state="running").sort("start_s")["gpus"].to_list() == [1, 2, 4, 8]
    work = run.allocations.filter(state="running").select(
        pl.col("gpus").dot(pl.col("end_s") - pl.col("start_s"))
    )
    assert work.item() == approx(10_000, abs=8)
    assert run.outcomes["overhead_s"].item() == 3 * 30


def test_pollux_steps_back_from_a_size_that_the_cpus_do_not_allow(trace_of, replayed):
    run = replayed(trace_of([{"model": "mine", "cpus": 4}], [{"gpus": 8, "cpus": 16}]), "pollux", LINEAR)
    assert run.allocations.filter(state="running").sort("start_s")["gpus"].to_list() == [1, 2, 4, 4]


def test_pollux_favours_the_job_that_scales(trace_of, replayed):
    poor = "speed.models.poor={sample_s=1, gpu_batch=[1,64], node_sync_s=[64,0]}"
    run = replayed(trace_of([{"model": "mine"}, {"model": "poor"}], [{"gpus": 8}]), "pollux", LINEAR, poor)
    assert dict(run.allocations.group_by("job_id").agg(pl.col("gpus").max()).rows()) == {"0": 6, "1": 1}


def test_pollux_speeds_up_as_the_noise_grows(trace_of, replayed):
    # A batch of 8 is worth one sample in the first half of training, and eight in the second.
    own = "speed.models.mine={sample_s=1, total_batch=[1,8], noise=[0.001,1e9]}"
    trace = trace_of([{"model": "mine (batch size 1)", "duration_s": 160_000}], [{"gpus": 8}])
    assert completion_s(replayed(trace, "pollux", own)) == approx([80_000 + 10_000], rel=0.01)


def test_pollux_keeps_sizes_when_it_may_not_change_them(trace_of, replayed):
    run = replayed(trace_of([{"gpus": 3}], [{"gpus": 8}]), "pollux", "allocation.elastic=false")
    assert run.allocations["gpus"].to_list() == [3]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_job_may_need_two_types_or_the_cpus_of_one(trace_of, replayed, preset):
    nodes = [{"gpus": 4, "gpu_type": "a", "cpus": 4}, {"gpus": 2, "gpu_type": "b", "cpus": 64}]
    run = replayed(trace_of([{"gpus": 6}, {"cpus": 32}, {"gpus": 0.5}, {"gpus": 0}], nodes), preset)
    assert set(run.outcomes["status"]) == {"finished"}


@pytest.mark.parametrize(
    "spec", [*PRESETS, "gavel allocation.objective=fifo", "gavel allocation.objective=makespan"]
)
@seeded(10)
@given(case=cases(maybe=EVERYTHING - {"dated_nodes"}))
def test_any_trace_is_replayed_to_its_end_and_passes_the_audit(spec, case):
    preset, *settings = spec.split()
    short = ["blocking.round_s=3", "allocation.lease_s=6", "preemption.restart_s=1"]
    trace, policy = case.trace(), load_policy(preset, short + settings)
    run = compute_run(trace, policy)
    audit(trace, run, policy)
    assert set(run.outcomes["status"]) <= {"finished", "cancelled", "unschedulable"}


def test_oracles_are_labelled():
    assert [load_policy(preset).oracle for preset in PRESETS] == [True, False, False]
    assert load_policy("gavel", ["allocation.objective=makespan"]).oracle


@pytest.mark.slow
def test_the_authors_results_are_reproduced(real_profiles):
    for label, traces, preset, settings, theirs in research.authors_cases(real_profiles):
        ours = [research.mean_completion_s(research.timed(trace, preset, settings)[0]) for trace in traces]
        assert sum(ours) / len(ours) == approx(theirs, rel=0.15), label


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_venus_passes_the_audit_and_is_faster_than_under_fifo(real_traces, replayed, preset):
    trace = read_trace(real_traces / "venus-shared")
    ours, fifo = (research.mean_completion_s(replayed(trace, name)) for name in (preset, "fifo"))
    assert ours < fifo
