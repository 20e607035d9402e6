"""Replays whose output outgrows its tables, or would never end."""

from tests.reference.generate import Case
from tests.replay.scenario import many, nodes
from whywait._engine.encode import encode
from whywait._systems.policies import load_policy
from whywait_replay.problem.build import prepare
from whywait_replay.schedule import FINISHED, STUCK
from whywait_replay.scheduler import run

EVERY_SECOND = [
    "order.by=turns",
    "preemption.when=['order']",
    "preemption.after_s=1",
    "preemption.min_run_s=1",
    "preemption.grace_s=0",
    "preemption.checkpoint_takes_s=0",
    "preemption.restart_s=0",
]


def _replayed(monkeypatch, case, *policy):
    """In the room that it first has, or in larger tables; never by starting again."""
    monkeypatch.setattr(run, "with_room", lambda attempt: attempt(1))
    return run.replay(prepare(encode(case.trace()).workload, load_policy(*policy)))


def test_a_replay_goes_on_in_larger_tables(monkeypatch):
    rivals = Case(many("rival", 2, 4, run=200_000), nodes(4))
    schedule, outcomes, *_ = _replayed(monkeypatch, rivals, "greedy", EVERY_SECOND)
    turns = schedule.allocs[schedule.allocs["node"] >= 0]
    assert outcomes["status"].tolist() == [FINISHED] * 2
    assert turns["job"].tolist() == [0, 1] * 200_000
    assert (turns["end"] - turns["start"] == 1).all()


def test_a_deadlock_ends_although_its_gangs_spend_budgets(monkeypatch):
    jobs = [job | {"tenant": "a"} for job in many("rival", 2, 8, run=5000)]
    settings = ["placement.gangs=false", "blocking.mode=skip", "sharing.gpu_hours=1"]
    monkeypatch.setattr(run, "enlarged", None)  # so that a failure here does not fill the memory
    outcomes = _replayed(monkeypatch, Case(jobs, nodes(4, 4)), "fifo", settings).outcomes
    assert [status in STUCK for status in outcomes["status"]] == [True, True]
