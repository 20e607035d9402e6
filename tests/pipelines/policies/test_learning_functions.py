"""Functions that share a state, choose victims, and see the job that they place; and modules beside them."""

import sys
import traceback

import numba
import numpy as np
import pytest

import whywait
from tests.pipelines.policies.test_functions import compiling, policy_file, starts, three_jobs
from tests.reference.audit import audit
from tests.replay.scenario import Result, Scenario, job, nodes, punctual, quota
from whywait import WhywaitError, load_policy
from whywait._engine import compute_run
from whywait._studies.runners.inputs import StudyInputs


def under(scenario, policy):
    run = compute_run(scenario.trace, policy)
    audit(scenario.trace, run, policy)
    return Result(run)


def by_user(sizes):
    return {"seconds": np.zeros(sizes.users)}


def add_up(job, state):
    state.seconds[job.user] += job.attained_s


def test_waiting_jobs_are_ranked_again_when_a_job_ends_and_each_replay_starts_afresh():
    jobs = [job("a1", 1, user="a"), job("a2", 1, user="a"), job("b1", 1, user="b"), job("nobody's", 1)]
    policy = load_policy("fifo", state=by_user, on_end=add_up, priority=lambda job, s: s.seconds[job.user])
    for _ in range(2):
        assert under(Scenario(nodes(1), jobs), policy).starts == {
            "a1": 0,
            "b1": 100,
            "nobody's": 200,
            "a2": 300,
        }
    assert policy.ages and not policy.oracle


def test_an_end_in_one_pool_reorders_the_queue_of_another_at_once():
    jobs = [job("long", 1, 0, 9000, pool="x"), job("wide", 2, 1, pool="x", user="a")]
    jobs += [job("small", 1, 2, pool="x", user="b"), job("elsewhere", 1, 0, 50, pool="y", user="a")]
    policy = load_policy("fifo", state=by_user, on_end=add_up, priority=lambda job, s: s.seconds[job.user])
    assert under(Scenario(nodes(2, 1, pool=["x", "y"]), jobs), policy).starts["small"] == 50


def test_a_prediction_lets_a_job_backfill_whose_limit_is_too_long():
    jobs = [punctual("first", 3), punctual("wide", 4, 1), job("short", 1, 2, 10, limit=1000)]
    scenario = Scenario(nodes(4), jobs)
    assert scenario.under("easy").starts["short"] == 200
    knows = load_policy("easy", estimate=lambda job: job.true_duration_s)
    assert under(scenario, knows).starts == {"first": 0, "short": 2, "wide": 100}
    assert knows.oracle


def test_learning_an_ended_jobs_run_time_makes_no_oracle():
    def learn(job, state):
        state.seconds[0] = job.true_duration_s

    assert not load_policy("fifo", state=by_user, on_end=learn).oracle


@pytest.mark.parametrize("preset", ["fifo", "kueue"])
def test_a_victim_function_chooses_among_those_that_may_be_evicted(preset):
    jobs = [job("old", 1, 0, 900), job("young", 1, 5, 900), job("peer", 1, 0, 900, priority=1)]
    jobs = [each | {"tenant": "t"} for each in [*jobs, job("urgent", 1, 10, priority=1)]]
    scenario, settings = (
        Scenario(nodes(3), jobs, [quota("t", 3)]),
        {"order.tiers": "first", "preemption.when": ["priority"]},
    )
    assert under(scenario, load_policy(preset, settings)).evicted() == {"young"}
    oldest = load_policy(preset, settings, victim=lambda job: -job.running_s - 100 * job.priority)
    assert under(scenario, oldest).evicted() == {"old"}


def test_a_placement_function_sees_the_job_and_cannot_keep_it_off_the_last_node():
    jobs = [job("short", 4, limit=100), job("long", 4, limit=900), job("next", 4, 1, limit=900)]
    policy = load_policy(
        "fifo", placement=lambda node, job: np.inf * (1 if node.row == (job.estimate_s > 500) else -1)
    )
    result = under(Scenario(nodes(4, 8), jobs), policy)
    assert [result.node(name) for name in ("short", "long", "next")] == ["n1", "n0", "n1"]
    assert result.starts["next"] == 1


def test_each_worker_is_told_of_as_it_starts():
    def note(node, job, state):
        state.given[node.row] += node.asked_gpus

    policy = load_policy(
        "fifo",
        state=lambda sizes: {"given": [0.0] * sizes.nodes},
        on_start=note,
        placement=lambda node, job, state: state.given[node.row],
    )
    jobs = [
        job("pair", 4, 0, 5, nodes=2),
        job("third", 1, 10, 5),
        job("fourth", 2, 20, 5),
        job("fifth", 1, 30),
    ]
    result = under(Scenario(nodes(4, 4, 4), jobs), policy)
    assert [result.node(name) for name in ("third", "fourth", "fifth")] == ["n2", "n2", "n0"]


def overreach(job, state):
    state.seconds[job.row + 5] = 1


def test_a_fault_in_a_learning_function_is_blamed_on_it():
    policy = load_policy("fifo", state=by_user, on_end=overreach, priority=lambda job: 0)
    with pytest.raises(IndexError) as caught:
        whywait.replay(three_jobs(4), policy)
    assert "on_end function overreach" in caught.value.__notes__[0]
    assert traceback.extract_tb(caught.tb)[-1].name == "overreach"


def writes(job, state):
    state.seconds[0] += 1
    return 0


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        pytest.param({"state": by_user, "priority": writes}, "only on_start and on_end may", marks=compiling),
        pytest.param(
            {"state": by_user, "priority": lambda job, own: own.second[0]},
            "'second'.*`own` has: seconds",
            marks=compiling,
        ),
        ({"on_end": add_up}, "need state.new"),
        ({"state": lambda sizes: np.zeros(3)}, "dict of arrays .* returned ndarray"),
        ({"state": lambda sizes: {"count": 0}}, "count is not one"),
        ({"state": lambda sizes: {"names": ["a"]}}, "names is not one"),
        ({"state": lambda sizes: {"two words": [0]}}, "two words"),
        ({"state": lambda sizes: {}}, "it is empty"),
        ({"state": lambda sizes: sizes.gpus}, "state function .* raised AttributeError"),
    ],
)
def test_a_bad_state_gets_one_line(functions, message):
    with pytest.raises(WhywaitError, match=message) as caught:
        starts(load_policy("fifo", **functions))
    assert "\n" not in str(caught.value) and "array(" not in str(caught.value)


IMPORTS = "import model\ndef key(job): return model.rank(job)"


def beside(folder, rank, imports=IMPORTS):
    file = policy_file(folder, imports)
    (folder / "model.py").write_text(f"import numba\n@numba.njit\ndef rank(job): return {rank}")
    return load_policy(file)


def test_each_folder_has_its_own_modules_and_a_change_in_one_is_another_policy(tmp_path):
    first, other = beside(tmp_path / "a", "job.row"), beside(tmp_path / "b", "-job.row")
    changed = beside(tmp_path / "a", "job.true_duration_s")
    assert [starts(policy) for policy in (first, other, changed)] == [[0, 100, 150], [60, 10, 0], [60, 10, 0]]
    assert changed.to_toml() != first.to_toml() and changed.order.function != first.order.function
    assert (first.oracle, changed.oracle) == (False, True)
    assert "model" not in sys.modules and str(tmp_path / "a") not in sys.path


def test_a_module_beside_the_file_goes_to_workers_with_it(tmp_path, monkeypatch):
    packed = StudyInputs.of([], [beside(tmp_path, "job + 1")]).packed()
    for name in [name for name in sys.modules if name.startswith("whywait_user_")]:
        monkeypatch.delitem(sys.modules, name)
    (key,) = StudyInputs.unpacked(packed).functions.values()
    assert numba.njit(key)(2) == 3


def test_a_fault_in_a_module_beside_the_file_names_that_module(tmp_path):
    with pytest.raises(WhywaitError, match=r"model\.py raised SyntaxError"):
        beside(tmp_path, "(", "from model import rank as key")
