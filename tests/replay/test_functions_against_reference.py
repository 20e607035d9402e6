"""A user's functions, compiled into the kernel and called plainly by the reference scheduler."""

from functools import cache

from hypothesis import given
from hypothesis import strategies as st

import whywait
from tests.reference.audit import audit
from tests.reference.generate import cases, seeded
from tests.replay import users_functions
from tests.replay.test_against_reference import COSTS, PLANNABLE, STEADY, assert_same_answers, some_of
from whywait._engine import compute_run
from whywait._policies.settings import layered, parse_setting, validated

# A job of no length ends within a decision, and when the others learn of that is left open.
LASTING = STEADY - {"instant"}


@cache
def compiled():
    evicts = {"order.tiers": "first", "preemption.when": ["priority"]}
    return whywait.load_policy("fifo", evicts, **users_functions.ALL)


def assert_agrees(case, settings):
    layers = compiled().model_dump()
    for setting in settings:
        layers = layered(layers, parse_setting(setting))
    trace, policy = case.trace(), validated("own", layers, "own")
    assert_same_answers(trace, policy)
    audit(trace, compute_run(trace, policy), policy)


PEACEFUL = ["preemption.when=[]", "preemption.function=none"]


@seeded(15)
@given(case=cases(always={"users"}, maybe=LASTING), settings=some_of(blocking__mode=("strict", "skip")))
def test_order_and_placement_follow_the_state(case, settings):
    assert_agrees(case, [*PEACEFUL, "order.tiers=ignored", *settings])


@seeded(15)
@given(case=cases(always={"priorities", "users"}, maybe=LASTING), costs=COSTS)
def test_victims(case, costs):
    assert_agrees(case, costs)


@seeded(10)
@given(
    case=cases(always={"time_limits"}, maybe=PLANNABLE - {"instant"} | {"overruns"}),
    mode=st.sampled_from(["easy", "conservative"]),
)
def test_backfill_plans_with_the_estimates(case, mode):
    first_fit = ["placement.rule=first_fit", "placement.function=none", "state.on_start=none"]
    assert_agrees(case, [*PEACEFUL, *first_fit, f"blocking.mode={mode}"])
