"""The kernel as plain Python, with its indices checked and its bookkeeping verified after each second."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from random import Random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.reference.uncompiled import INNER_FUNCTIONS, uncompiled
from tests.reference.verify.common import BookkeepingError
from tests.replay.mechanism_scenarios import scenarios
from whywait import load_policy, make_trace, now
from whywait._engine import compute_run
from whywait._studies.forecast.futures import Futures
from whywait._studies.forecast.past import Past
from whywait_replay.attribution import loop as attribution_loop
from whywait_replay.attribution import trackers, update
from whywait_replay.cluster import limits, nodes
from whywait_replay.scheduler import lifecycle, queues, slots

ROUNDS = int(os.environ.get("WHYWAIT_THOROUGH", 1))


def running_and_waiting():
    jobs = {
        "job_id": ["a", "b", "c"],
        "submit_time": [0, 0, 5],
        "start_time": [0, 0, None],
        "gpus": [2, 1, 2],
    }
    nodes = {"node": ["n1", "n2"], "gpus": [2, 1]}
    trace = make_trace(
        jobs | {"duration": [9, 9, None]}, nodes, allocations={"job_id": ["a"], "node": ["n1"], "gpus": [2]}
    )
    return replace(
        trace,
        attempts=trace.attempts.with_columns(end_s=pl.lit(None, pl.Int64)),
        jobs=trace.jobs.with_columns(end_s=pl.lit(None, pl.Int64)),
    )


def test_every_function_keeps_within_bounds_and_keeps_its_books():
    with uncompiled() as called:
        for seed in range(ROUNDS):
            for trace, policy in scenarios(Random(seed)):
                compute_run(trace, policy)
        assert len(now(running_and_waiting()).jobs) == 1
    assert sorted(f"{f.__module__}.{f.__name__}" for f in INNER_FUNCTIONS - called) == []


def run_until_a_check_fails():
    with uncompiled():
        for trace, policy in scenarios(Random(0)):
            compute_run(trace, policy)


@pytest.mark.parametrize(
    ("module", "forgotten", "complaint"),
    [
        pytest.param(queues, "_refresh_upwards", "least estimate", marks=pytest.mark.slow),
        (queues, "_first_changed", "shard.*queues"),
        (lifecycle, "set_linked", "running jobs"),
        (lifecycle, "count_holding", "consumer"),
        (nodes, "_move_level", "nodes by level"),
        (limits, "_add", "limit"),
        (attribution_loop, "mark_limit", "tracker"),
        (update, "_update_roots", "tracker"),
        (trackers, "count_jobs", "followers' jobs"),
        (trackers, "catch_up", "missing from an index"),
        (trackers, "remove_candidate", "not yet overtaken"),
    ],
)
def test_a_forgotten_update_is_caught(monkeypatch, module, forgotten, complaint):
    monkeypatch.setattr(module, forgotten, lambda *_: None)
    with pytest.raises(BookkeepingError, match=complaint):
        run_until_a_check_fails()


def test_gaps_that_are_not_listed_again_are_caught(monkeypatch):
    monkeypatch.setattr(slots, "_list_gaps", lambda *_: 0)
    with pytest.raises(BookkeepingError, match="gaps"):
        run_until_a_check_fails()


def test_a_negative_index_is_caught(monkeypatch):
    monkeypatch.setattr(lifecycle, "admitted_kind", lambda *_: -1)
    with pytest.raises(IndexError, match="-1 is negative"):
        run_until_a_check_fails()


def test_machine_code_gives_what_python_gives():
    for trace, policy in islice(scenarios(Random(0)), 0, None, 8):
        with uncompiled():
            plain = compute_run(trace, policy)
        machine = compute_run(trace, policy)
        for table in ("outcomes", "allocations", "stretches", "timeline"):
            assert_frame_equal(getattr(machine, table), getattr(plain, table))


def test_the_switch_for_debuggers_compiles_nothing(tmp_path):
    code = (
        "import whywait; from whywait._engine import compute_run;"
        "jobs = {'submit_time': [0, 0], 'duration': [5, 5], 'gpus': [1, 1]};"
        "trace = whywait.make_trace(jobs, {'node': ['a'], 'gpus': [1]});"
        "print(compute_run(trace, whywait.load_policy('fifo')).outcomes['capacity_s'].to_list())"
    )
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True) == "[0, 5]\n"
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_job_that_runs_at_a_snapshot_can_lose_its_quota():
    jobs = {
        "job_id": ["low", "high"],
        "submit_time": [0, 5],
        "start_time": [0, None],
        "duration": [9, None],
        "gpus": [2, 2],
        "priority": [0, 9],
        "tenant": ["a", "a"],
    }
    trace = make_trace(jobs, {"node": ["n"], "gpus": [2]}, {"tenant": ["a"], "gpus": [2]})
    unended = pl.lit(None, pl.Int64).alias("end_s")
    trace = replace(
        trace, attempts=trace.attempts.with_columns(unended), jobs=trace.jobs.with_columns(unended)
    )
    policy = load_policy("kueue", {"preemption.when": ["priority"], "preemption.grace_s": 2})
    with uncompiled():
        futures = Futures(past := Past(trace), policy)
        moment = past.at(6, is_over=True)
        assert futures.waits(moment, moment.waiting, 1).at_limits.tolist() == [2]
