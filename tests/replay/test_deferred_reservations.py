"""Reservations that are worked out only when they could matter give the schedule that all of them give."""

from random import Random

import pytest

from tests.reference.generate import Case
from tests.replay.scenario import job, nodes
from whywait._engine.encode import encode
from whywait._systems.policies import load_policy
from whywait_replay.problem.build import prepare
from whywait_replay.scheduler import run
from whywait_replay.scheduler.rules import rules_of

SLURM = ["blocking.backfill_every_s=3", "blocking.resolution_s=5", "blocking.horizon_s=400"]


def _overloaded(random):
    """Limits are often wrong, and lengths differ enough to leave many gaps on a node."""
    lengths = (2, 5, 9, 30, 80, 300)
    jobs = [
        job(
            f"j{i}",
            random.choice((1, 1, 2, 4, 4, 6, 8, 16)),
            random.randint(0, 600),
            random.choice(lengths),
            random.choice(lengths) + random.randint(0, 3),
        )
        for i in range(400)
    ]
    return encode(Case(jobs, nodes(*[4] * 6)).trace()).workload


def _at_once(*arguments):
    rules = rules_of(*arguments)
    rules.defers = False
    return rules


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("conservative", []),
        ("conservative", ["blocking.depth=20", "blocking.resolution_s=4"]),
        ("slurm", SLURM),
        ("slurm", [*SLURM, "order.by=multifactor", "order.period_s=20"]),
    ],
)
def test_deferring_changes_no_start_and_no_node(monkeypatch, preset, settings):
    problem = prepare(_overloaded(Random(0)), load_policy(preset, settings))
    deferred = run.replay(problem).schedule.allocs
    monkeypatch.setattr(run, "rules_of", _at_once)
    at_once = run.replay(problem).schedule.allocs
    columns = ["job", "node", "start", "end"]
    assert len(deferred) > 400
    assert deferred[columns].tolist() == at_once[columns].tolist()
