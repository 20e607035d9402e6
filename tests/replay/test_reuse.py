from itertools import islice
from random import Random

import numpy as np
import pytest

from tests.replay.mechanism_scenarios import scenarios
from whywait._engine.encode import encode
from whywait._policies.settings import changed
from whywait_replay.problem import reuse
from whywait_replay.problem.build import prepare


def contents(problem):
    arrays = [problem.job_kinds, *(part for part in problem.cluster if isinstance(part, np.ndarray))]
    return [[each[name].tolist() for name in each.dtype.names or [...]] for each in arrays]


@pytest.mark.parametrize(("setting", "values"), reuse.ALIKE.items())
def test_policies_that_share_a_problem_would_each_have_got_the_same(setting, values):
    for trace, policy in islice(scenarios(Random(0)), 0, None, 6):
        problems = reuse.Problems(encode(trace).workload)
        variants = [changed(policy, **{setting[0]: {setting[1]: value}}) for value in values]
        shared = list(map(problems, variants))
        assert [problem.policy for problem in shared] == variants
        assert len({id(problem.cluster) for problem in shared}) == 1
        for problem in shared:
            assert contents(problem) == contents(prepare(problems.workload, problem.policy))
