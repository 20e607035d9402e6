import pytest

from tests.analytics.worlds import catalog, replay
from whywait._demo import demo_trace


@pytest.fixture(scope="session")
def demo():
    trace = demo_trace()
    return catalog([trace], [replay(trace, policy) for policy in ("fifo", "sjf", "greedy", "borrow")])
