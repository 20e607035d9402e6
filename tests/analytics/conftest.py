import pytest

import whywait


@pytest.fixture(scope="session")
def demo():
    return whywait.replay(whywait.load_trace("demo"), ["fifo", "sjf", "greedy", "borrow"])._con
