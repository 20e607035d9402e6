import pytest

from tests.reference.audit import audit
from tests.reference.generate import Case
from whywait._engine import compute_run
from whywait._systems.policies import load_policy


@pytest.fixture
def trace_of():
    """A trace from the columns in which its jobs and nodes differ from the plainest."""

    def build(jobs, nodes):
        plain = {"submit_s": 0, "duration_s": 10_000, "gpus": 1}
        return Case(
            [plain | {"job_id": str(row)} | job for row, job in enumerate(jobs)],
            [{"node": f"n{row}"} | node for row, node in enumerate(nodes)],
        ).trace()

    return build


@pytest.fixture
def replayed():
    """An audited run."""

    def replay(trace, preset, *settings, seed=0):
        policy = load_policy(preset, settings)
        run = compute_run(trace, policy, seed)
        audit(trace, run, policy)
        return run

    return replay
