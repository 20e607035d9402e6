"""What a job that cannot start does to those behind it."""

import pytest

from tests.replay.scenario import Scenario, job, nodes, punctual, quota


@pytest.mark.parametrize(
    ("mode", "own", "other"), [("strict", 200, 200), ("per_tenant", 200, 3), ("skip", 2, 3)]
)
def test_who_waits_behind_a_job_that_finds_no_room(mode, own, other):
    jobs = [
        job("running", 4),
        job("wide", 8, at=1, tenant="t"),
        job("own", 1, at=2, run=10, tenant="t"),
        job("other", 1, at=3, run=10, tenant="u"),
    ]
    starts = Scenario(nodes(8), jobs).under("fifo", f"blocking.mode={mode}").starts
    assert starts == {"running": 0, "wide": 100, "own": own, "other": other}


@pytest.mark.parametrize(("blocks", "start"), [("true", 200), ("false", 2)])
def test_whether_a_job_stopped_by_its_quota_blocks_its_tenant(blocks, start):
    jobs = [job("running", 2, tenant="t"), job("wide", 4, 1, tenant="t"), job("small", 1, 2, 10, tenant="t")]
    result = Scenario(nodes(8), jobs, [quota("t", 4)]).under("fifo", f"blocking.quota_blocks={blocks}")
    assert result.starts["small"] == start


def test_rounds():
    result = Scenario(nodes(8), [job("a", 8, at=1), job("b", 8, at=2)]).under("fifo", "blocking.round_s=60")
    assert result.starts == {"a": 60, "b": 180}
    assert result["ordering_s"] == {"a": 59, "b": 58 + 20}


@pytest.mark.parametrize("preset", ["easy", "conservative"])
@pytest.mark.parametrize(
    ("gpus", "limit", "start"),
    [
        (4, 98, 2),  # it ends just as the reservation begins
        (4, 99, 200),  # the limit counts, though it really takes 10 s
        (2, 5000, 2),  # the reserved job leaves these two spare
        (3, 5000, 200),
    ],
)
def test_backfill_never_delays_the_first_in_line(preset, gpus, limit, start):
    jobs = [punctual("running", 4), punctual("wide", 6, at=1), job("later", gpus, at=2, run=10, limit=limit)]
    assert Scenario(nodes(8), jobs).under(preset).starts == {"running": 0, "wide": 100, "later": start}


@pytest.mark.parametrize("preset", ["easy", "conservative"])
def test_a_reservation_is_on_real_nodes(preset):
    """By count, two GPUs are spare at 100 s. Only those of the node that is not reserved are."""
    jobs = [
        punctual("short", 3),
        punctual("long", 3, run=1000),
        punctual("whole-node", 4, at=1),
        punctual("first", 1, at=2, run=500),
        punctual("second", 1, at=3, run=500),
    ]
    result = Scenario(nodes(4, 4), jobs).under(preset)
    assert [result.starts[name] for name in ("whole-node", "first", "second")] == [100, 2, 200]
    assert result.node("first") == "n1"


@pytest.mark.parametrize(("depth", "start"), [(1, 200), (2, 2)])
def test_a_conservative_plan_looks_no_further_than_its_depth(depth, start):
    jobs = [punctual("running", 4), punctual("wide", 8, at=1), punctual("short", 1, at=2, run=10)]
    result = Scenario(nodes(8), jobs).under("conservative", f"blocking.depth={depth}")
    assert result.starts["short"] == start


@pytest.mark.parametrize(
    ("estimate", "starts"),
    [
        ("history", {"wide": 402, "seems-short": 202, "is-short": 502}),  # the wide job pays for a bad guess
        ("fixed", {"wide": 300, "seems-short": 400, "is-short": 600}),
        ("oracle", {"wide": 300, "seems-short": 400, "is-short": 203}),
    ],
)
def test_estimates_stand_in_for_missing_limits(estimate, starts):
    """The hole lasts until 300 s. Ann's last two jobs took 20 s and 40 s, and Bob has run none."""
    jobs = [
        job("past0", 1, run=20, user="ann"),
        job("past1", 1, run=40, user="ann"),
        punctual("running", 2, at=200),
        punctual("wide", 8, at=201),
        job("seems-short", 6, at=202, run=200, user="ann"),
        job("is-short", 6, at=203, run=10, user="bob"),
    ]
    result = Scenario(nodes(8), jobs).under("easy", f"blocking.estimate={estimate}")
    assert {name: result.starts[name] for name in starts} == starts
    assert result.run.oracle == (estimate == "oracle")
    assert "time limits" in result.run.notes["subject"]


@pytest.mark.parametrize(("kills", "end"), [("false", 100), ("true", 60)])
def test_killing_at_the_limit(kills, end):
    scenario = Scenario(nodes(8), [job("overrun", 8, limit=60)])
    assert scenario.under("easy", f"blocking.kill_at_limit={kills}").ends == {"overrun": end}


@pytest.mark.parametrize(("after", "start"), [("none", 640), (200, 280)])
def test_draining_for_a_starving_gang(after, start):
    """Small jobs overlap until 640 s. From 201 s none may start, and the one from 180 s is the last."""
    jobs = [*(job(f"small{i}", 1, at=60 * i) for i in range(10)), job("gang", 8, at=1)]
    result = Scenario(nodes(4, 4), jobs).under("greedy", f"blocking.reserve_after_s={after}")
    assert result.starts["gang"] == start


def test_draining_leaves_other_nodes_open():
    jobs = [
        job("most", 3, run=1000),
        job("half", 2, run=1000),
        job("whole-node", 4, at=1),
        job("one", 1, at=300),
        job("two", 2, at=300),
    ]
    result = Scenario(nodes(4, 4), jobs).under("greedy", "blocking.reserve_after_s=200")
    assert (result.starts["one"], result.node("one"), result.starts["two"]) == (300, "n0", 1000)
