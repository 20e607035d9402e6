import tomllib
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from benchmarks import fit_speeds
from whywait._engine.encode import encode
from whywait._errors import WhywaitError
from whywait._systems.policies import load_policy
from whywait_replay.policy.research import GpuType, Model
from whywait_replay.speed import speeds_for
from whywait_replay.speed.catalog import multiples, shipped

MODEL = "speed.mode=model"
# A step computes for 1 s, and then syncs for 1 s in a node or 3 s between nodes.
OWN = "speed.models.mine={sample_s=1, node_sync_s=[1,0], network_sync_s=[3,0,0], gpu_types={slow={sample=4}}}"


def speeds(trace, *settings, gpu_types=(), seed=0):
    return speeds_for(encode(trace).workload, load_policy("fifo", [MODEL, *settings]), list(gpu_types), seed)


def notes(found):
    return " ".join(text for _, text in found.notes)


def test_a_job_takes_its_recorded_time_on_the_fewest_nodes(trace_of, replayed):
    jobs = [{"gpus": gpus} for gpus in (0, 0.5, 1, 3, 8, 20)] + [{"gpus": 4, "nodes": 2}]
    run = replayed(trace_of(jobs, [{"gpus": 8, "gpu_type": "K80"}] * 8), "fifo", MODEL)
    assert run.outcomes["run_s"].to_list() == [10_000] * 7


@pytest.mark.parametrize(
    ("racks", "seconds"), [(("s/a", "s/a"), 20_000), (("s/a", "s/b"), 27_500), (("s/a", "t/b"), 35_000)]
)
def test_spreading_costs_run_time(trace_of, replayed, racks, seconds):
    nodes = [{"gpus": 2, "until_s": 5}, *({"gpus": 1, "rack": rack} for rack in racks)]
    trace = trace_of([{"gpus": 2, "model": "mine", "submit_s": 10}], nodes)
    spread = (trace, "fifo", MODEL, OWN, "placement.locality=any")
    run = replayed(*spread, "speed.leaf_sync=1.5", "speed.spine_sync=2")
    assert run.outcomes["run_s"].item() == approx(seconds, abs=1)
    assert replayed(*spread).outcomes["run_s"].item() == approx(20_000, abs=1)  # Racks cost nothing unasked.


def test_the_recorded_time_holds_on_the_commonest_type_that_a_job_may_use(trace_of):
    nodes = [{"gpus": 8, "gpu_type": "Slow-16GB"}, {"gpus": 4, "gpu_type": "fast"}]
    trace = trace_of([{"model": "mine"}, {"model": "mine", "gpu_type": "fast"}], nodes)
    found = speeds(trace, OWN, gpu_types=["Slow-16GB", "fast"])
    assert found.rates[found.row, :2, 0] == approx(np.array([[1, 4], [1 / 4, 1]]))
    assert "no speeds for these GPU types: fast." in notes(found)
    found = speeds(trace, OWN, "speed.recorded_on=fast", gpu_types=["Slow-16GB", "fast"])
    assert found.rates[found.row[0], :2, 0] == approx([1 / 4, 1])


def test_a_type_is_matched_by_name_but_not_within_a_number():
    model = Model(sample_s=1, gpu_types={"a10": GpuType(sample=2)})
    assert [bool(multiples(model, name)) for name in ("NVIDIA-A10G", "A100", None)] == [True, False, False]


def test_sharing_and_growing(trace_of):
    own = "speed.models.mine={sample_s=1, fixed_s=4, gpu_batch=[1,4]}"
    found = speeds(trace_of([{"model": "mine"}, {"model": "mine", "gpus": 0.5}], [{"gpus": 8}]), own)
    assert found.shared[found.row] == approx([8 / 12, 1])
    assert found.doubled[found.row] == approx([8 / 6, 1])


def test_a_larger_batch_suffers_less_from_spreading(trace_of):
    jobs = [
        {"gpus": 4, "model": name} for name in ("ResNet-18 (batch size 16)", "resnet_18 (batch size 256)")
    ]
    found = speeds(trace_of(jobs, [{"gpus": 4}]))
    small, large = found.rates[found.row, 0, 2]
    assert small < large <= 1
    assert "drew" not in notes(found)


def test_models_are_drawn_by_seed_and_the_notes_say_so(trace_of):
    jobs = [{"gpus": 2, "submit_s": second, "model": "llama" if second % 2 else None} for second in range(60)]
    trace = trace_of(jobs, [{"gpus": 4}])

    def spread(trace, seed):
        found = speeds(trace, seed=seed)
        return found.rates[found.row, 0, 2].tolist()

    assert spread(trace, 1) == spread(trace, 1) != spread(trace, 2)
    assert spread(replace(trace, jobs=trace.jobs[10:]), 1) == spread(trace, 1)[10:]
    assert "60 GPU jobs name no known model, and drew one with seed 1" in notes(speeds(trace, seed=1))
    assert "not known: llama" in notes(speeds(trace))


def test_own_models_are_drawn_in_place_of_ours(trace_of):
    assert "seed 0: mine 1." in notes(speeds(trace_of([{}], [{"gpus": 4}]), OWN))


@pytest.mark.parametrize("name", shipped())
def test_every_speed_is_finite_and_above_zero(trace_of, name):
    jobs = [{"gpus": gpus, "model": name} for gpus in (0, 0.1, 1, 7, 64, 100_000)]
    found = speeds(trace_of(jobs, [{"gpus": 8}]), gpu_types=["k80", "h100"])
    for table in (found.rates, found.reach, found.shared, found.doubled):
        assert (np.isfinite(table) & (table > 0)).all()


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("sample_s=0", "sample_s"),
        ("sample_s=1, gpu_batch=[8,4]", "least"),
        ("sample_s=1, noise=[9]", "together"),
    ],
)
def test_a_bad_model_gets_a_message(keys, named):
    with pytest.raises(WhywaitError, match=named):
        load_policy("fifo", [f"speed.models.mine={{{keys}}}"])


@pytest.mark.slow
def test_the_shipped_models_are_what_the_script_fits(real_profiles):
    fitted = tomllib.loads(fit_speeds.as_toml(fit_speeds.fit(real_profiles)))
    assert fitted.keys() == shipped().keys()
    for name, keys in fitted.items():
        assert keys["sample_s"] == approx(shipped()[name].sample_s, rel=0.05)
        assert keys.get("noise", ()) == approx(shipped()[name].noise, rel=0.05)
