import numpy as np
import pytest

import whywait
from tests.pipelines.studies.clusters import small_quota
from whywait._engine.encode import encode
from whywait._policies.presets import presets
from whywait._studies.draws import drawn
from whywait._studies.figures import job_gpus
from whywait._studies.replays import replay_draw
from whywait._systems.table import trace_from_frames
from whywait_replay.problem.build import prepare
from whywait_replay.scheduler.initial import initial_state


@pytest.mark.parametrize("policy", [p for p in presets() if not p.allocates], ids=lambda p: p.name)
def test_draws_that_share_an_initial_state_are_as_those_that_do_not(policy):
    problem = prepare(encode(trace_from_frames(**small_quota(jobs=300), name="made")).workload, policy)
    shared = initial_state(problem)
    for draw in range(3):
        np.testing.assert_equal(replay_draw(problem, draw, shared=shared), replay_draw(problem, draw))


def test_a_draw_keeps_every_job_its_side_of_its_limit_and_the_load():
    workload = encode(whywait.load_trace("demo")).workload
    jobs, gpus = workload.jobs, job_gpus(workload)
    for draw in range(1, 9):
        duration = drawn(workload, draw).jobs.duration
        assert (duration != jobs.duration).mean() > 0.9
        assert ((duration <= jobs.time_limit) == (jobs.duration <= jobs.time_limit)).all()
        assert duration @ gpus == pytest.approx(jobs.duration @ gpus, rel=1e-4)


@pytest.mark.parametrize(
    "vary", [{"load": np.arange(70, 131, 4) / 100}, {"size": np.arange(90, 131, 5) / 100}]
)
@pytest.mark.slow
def test_the_trace_is_a_typical_one_of_its_draws(real_traces, vary):
    trace = whywait.load_trace(real_traces / "venus-shared")
    points = whywait.replay(trace, ["fifo", "greedy"], ranges=False).sweep(vary)
    at_an_end = [(points["mean_wait_s"] == points[f"mean_wait_{end}_s"]).sum() for end in ("low", "high")]
    assert max(at_an_end) <= len(points) / 3  # One in nine would be typical.
