"""The kernel against the plain scheduler and classifier, on generated traces."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reference.classifier import classify
from tests.reference.cluster import GPU
from tests.reference.generate import EVERYTHING, cases, seeded
from tests.reference.scheduler import schedule
from whywait._engine import compute_run
from whywait._model.run import CAUSES
from whywait._systems.policies import load_policy

FATE = ("status", "start_s", "end_s", "preemptions", "run_s", "overhead_s", "hold_s")
SECONDS = ("wait_s", "overtaken_s", *(f"{root}{cause}_s" for root in ("", "root_") for cause in CAUSES))
KNOWN = EVERYTHING - {"typed"}
# Beyond these, which slot is the earliest depends on how a planner searches.
PLANNABLE = {"pools", "types", "cpus", "memory", "splits", "cpu_only", "instant", "oversized", "priorities"}


def plain_answers(trace, policy):
    plain = schedule(trace, policy)
    seconds, answers = classify(plain), {}
    for job, fate in plain.fates.items():
        nodes = Counter()
        for time, pieces in fate.launches:
            for piece in pieces:
                nodes[time, piece.node, piece.device] += piece.needs.gpus
        answers[job.job_id] = (
            {name: getattr(fate, name) for name in FATE} | {"nodes": dict(nodes)},
            {name: seconds[job][name] for name in SECONDS},
        )
    return answers


def kernel_answers(run):
    rows, answers = run.allocations.to_dicts(), {}
    for outcome in run.outcomes.to_dicts():
        own = [row for row in rows if row["job_id"] == outcome["job_id"]]
        restored = {row["end_s"] for row in own if row["state"] == "restoring"}
        nodes = Counter()
        for row in own:
            if row["state"] == "restoring" or row["start_s"] not in restored:
                nodes[row["start_s"], row["node"], row["device"]] += round(row["gpus"] * GPU)
        answers[outcome["job_id"]] = (
            {name: outcome[name] for name in FATE} | {"nodes": dict(nodes)},
            {name: outcome[name] for name in SECONDS},
        )
    return answers


def assert_agrees(case, preset, settings=()):
    assert_same_answers(case.trace(), load_policy(preset, settings))


def assert_same_answers(trace, policy):
    run = compute_run(trace, policy)
    kernel, plain = kernel_answers(run), plain_answers(trace, policy)
    for part in range(2):  # the schedule first: causes mean little once that differs
        differences = [
            f"{job} {name}: kernel {kernel[job][part][name]}, plain {value}"
            for job in plain
            for name, value in plain[job][part].items()
            if kernel[job][part][name] != value
        ]
        assert not differences, "\n".join(differences)


def some_of(**choices):
    """Settings with one value for each key; `part__key` stands for `part.key`."""
    keys = [key.replace("__", ".") for key in choices]
    values = st.tuples(*map(st.sampled_from, choices.values()))
    return values.map(lambda chosen: [f"{key}={value}" for key, value in zip(keys, chosen, strict=True)])


@pytest.mark.parametrize("preset", ["fifo", "sjf", "greedy", "borrow", "spread"])
@seeded(25)
@given(case=cases(maybe=KNOWN))
def test_presets(preset, case):
    assert_agrees(case, preset)


@seeded(40)
@given(
    case=cases(
        always={"quotas"}, maybe={"dated_quotas", "tree", "users", "ceilings", "lending", "other_limits"}
    ),
    settings=some_of(
        sharing__mode=("borrow", "hard"), blocking__mode=("strict", "skip"), sharing__user_gpus=(99, 4)
    ),
)
def test_quotas(case, settings):
    assert_agrees(case, "fifo", settings)


@seeded(40)
@given(
    case=cases(maybe=KNOWN),
    settings=some_of(
        order__by=("arrival", "true_run_time", "size"),
        order__tiers=("ignored", "first", "second"),
        sharing__mode=("hard", "borrow", "none"),
        blocking__mode=("strict", "skip", "per_tenant"),
        blocking__quota_blocks=("true", "false"),
        blocking__round_s=(0, 7),
        blocking__kill_at_limit=("false", "true"),
        placement__rule=("consolidate", "best_fit", "first_fit", "spread"),
    ),
)
def test_parts_and_rounds(case, settings):
    assert_agrees(case, "fifo", settings)


@pytest.mark.parametrize("mode", ["easy", "conservative"])
@seeded(30)
@given(
    case=cases(always={"time_limits"}, maybe=PLANNABLE | {"overruns"})
    | cases(always={"time_limits", "quotas"}, maybe={"cpus", "users", "priorities"}),
    settings=some_of(order__tiers=("ignored", "first"), placement__rule=("consolidate", "first_fit")),
)
def test_backfill(mode, case, settings):
    assert_agrees(case, "fifo", [f"blocking.mode={mode}", *settings])


COSTS = some_of(
    blocking__mode=("skip", "strict"),
    preemption__grace_s=(0, 3),
    preemption__checkpoint_every_s=(0, 4),
    preemption__checkpoint_takes_s=(2, 5),
    preemption__restart_s=(0, 2),
    preemption__requeue_s=(0, 3),
    preemption__min_run_s=(0, 4),
)
STEADY = KNOWN - {"dated_nodes", "dated_quotas"}


@seeded(40)
@given(
    case=cases(always={"priorities"}, maybe=STEADY),
    costs=COSTS,
    settings=some_of(preemption__within_tenant=("false", "true"), preemption__protected_from=(9, 1)),
)
def test_preemption_by_priority(case, costs, settings):
    assert_agrees(case, "fifo", ['preemption.when=["priority"]', "order.tiers=first", *costs, *settings])


@seeded(40)
@given(case=cases(always={"quotas"}, maybe=STEADY - {"users", "other_limits"}), costs=COSTS)
def test_preemption_to_reclaim(case, costs):
    assert_agrees(case, "borrow", ['preemption.when=["reclaim"]', *costs])


@pytest.mark.parametrize("feature", ["restrictions", "reservations", "dependencies", "backlog"])
@seeded(20)
@given(data=st.data(), settings=some_of(blocking__mode=("skip", "strict"), sharing__pools=("keep", "merge")))
def test_what_a_slurm_site_has(feature, data, settings):
    case = data.draw(cases(always={feature, "time_limits"}, maybe=KNOWN | {"backlog", "restrictions"}))
    assert_agrees(case, "fifo", settings)


@seeded(30)
@given(
    case=cases(always={"quotas", "qos", "users"}, maybe={"pools", "tree", "other_limits", "cpus", "licences"})
)
def test_limits_in_slurms_order(case):
    assert_agrees(case, "fifo", ["blocking.mode=skip"])


@seeded(30)
@given(
    case=cases(always={"qos"}, maybe=STEADY | {"restrictions"}),
    costs=COSTS,
    settings=some_of(preemption__hold_s=(0, 4), preemption__for_limits=("true", "false")),
)
def test_preemption_by_qos(case, costs, settings):
    assert_agrees(case, "fifo", ['preemption.when=["qos"]', *costs, *settings])
