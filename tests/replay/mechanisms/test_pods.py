"""Placing a job's workers one at a time."""

from tests.replay.scenario import Scenario, job, many, nodes

BY_POD = "greedy", "placement.gangs=false"


def half_a_gang():
    return Scenario(nodes(4, 4), [job("running", 4, run=1000), job("gang", 8, at=10), job("small", 4, at=20)])


def test_a_whole_gang_holds_nothing_while_it_waits():
    result = half_a_gang().under("greedy")
    assert (result.starts["small"], result["held_gpu_s"]["gang"]) == (20, 0)


def test_placed_pods_hold_their_gpus():
    result = half_a_gang().under(*BY_POD)
    assert result.starts == {"running": 0, "gang": 1000, "small": 1100}
    assert result.spells("gang", "held") == [(10, 1000, 4)]
    assert result["held_gpu_s"]["gang"] == 4 * 990


def test_a_timeout_releases_them():
    result = half_a_gang().under(*BY_POD, "placement.timeout_s=400", "placement.backoff_s=200")
    assert result.starts == {"running": 0, "gang": 1000, "small": 410}
    assert result.spells("gang", "held") == [(10, 410, 4), (610, 1000, 4)]


def test_deadlock_ends_the_replay_and_is_reported():
    result = Scenario(nodes(4, 4), [*many("gang", 2, 8), job("small", 1, at=50)]).under(*BY_POD)
    assert result["status"] == {"gang0": "deadlocked", "gang1": "deadlocked", "small": "pending"}
    assert all(result["cut_short"].values())
    assert "deadlocked" in result.run.notes["subject"]


def test_a_timeout_breaks_a_deadlock():
    result = Scenario(nodes(4, 4), many("gang", 2, 8)).under(*BY_POD, "placement.timeout_s=400")
    assert result["status"] == {"gang0": "finished", "gang1": "finished"}
    assert min(result.starts.values()) >= 400
