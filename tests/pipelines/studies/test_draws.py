import numpy as np
import pytest

from tests.pipelines.studies.clusters import small_quota
from whywait._engine.encode import encode
from whywait._policies import presets
from whywait._readers.table import trace_from_frames
from whywait._studies.replaying import replay_draw
from whywait_replay.problem.build import prepare
from whywait_replay.scheduler.opening import opening_of


@pytest.mark.parametrize("policy", [p for p in presets() if not p.allocates], ids=lambda p: p.name)
def test_draws_that_share_an_opening_are_as_those_that_do_not(policy):
    problem = prepare(encode(trace_from_frames(**small_quota(jobs=300), name="made")).workload, policy)
    shared = opening_of(problem)
    for draw in range(3):
        np.testing.assert_equal(replay_draw(problem, draw, shared=shared), replay_draw(problem, draw))
