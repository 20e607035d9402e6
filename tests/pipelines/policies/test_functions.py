import traceback
from functools import partial

import numba
import numpy as np
import pytest

import whywait
from whywait import Grants, WhywaitError, load_policy
from whywait._engine import compute_run
from whywait._services.ingest.reading import NewTrace
from whywait._services.ingest.storing import ingest
from whywait._services.policies import find_policy
from whywait._services.run import ensure_runs
from whywait._store.layout import Workspace
from whywait._store.manifest import Source

ROUNDS = {"blocking.round_s": 10}
SIGN = 1

compiling = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


def three_jobs(*node_gpus):
    jobs = {"submit_time": [0, 0, 0], "duration": [100, 50, 10], "gpus": [4, 4, 4]}
    return whywait.make_trace(jobs, {"node": [f"n{gpus}" for gpus in node_gpus], "gpus": node_gpus})


def starts(policy):
    return compute_run(three_jobs(4), policy).outcomes["start_s"].to_list()


def policy_file(folder, source, name="key"):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(source)
    (folder / "mine.toml").write_text(f'[order]\nby = "function"\nfunction = "mine.py:{name}"\n')
    return folder / "mine.toml"


def test_a_priority_function_can_be_sjf_and_is_then_an_oracle():
    trace = whywait.load_trace("demo")
    mine, theirs = load_policy("fifo", priority=lambda job: job.true_duration_s), load_policy("sjf")
    assert compute_run(trace, mine).outcomes.equals(compute_run(trace, theirs).outcomes)
    assert mine.oracle and not load_policy("fifo", priority=lambda job: job.gpus).oracle


def test_a_placement_function_chooses_the_node():
    policy = load_policy("fifo", placement=lambda node: -node.free_gpus)
    assert compute_run(three_jobs(4, 16), policy).allocations["node"].to_list() == ["n16"] * 3


@compiling
def test_each_policy_keeps_the_globals_that_it_was_made_with(monkeypatch):
    def key(job):
        return SIGN * job.row

    forwards = load_policy("fifo", priority=key)
    monkeypatch.setitem(globals(), "SIGN", -1)
    assert (starts(forwards), starts(load_policy("fifo", priority=key))) == ([0, 100, 150], [60, 10, 0])


def left(seen):
    return seen.remaining_s


class ShortestFirst:
    def __call__(self, seen):
        return Grants(seen.gpus * (left(seen) == left(seen).min()))


def test_an_allocator_decides_and_is_an_oracle_through_what_it_calls():
    policy = load_policy("fifo", ROUNDS, allocator=ShortestFirst)
    assert starts(policy) == [60, 10, 0]
    for allocator in (ShortestFirst, ShortestFirst(), partial(ShortestFirst.__call__, None)):
        assert load_policy("fifo", ROUNDS, allocator=allocator).oracle
    assert not load_policy("fifo", ROUNDS, allocator=lambda seen: Grants(np.zeros(len(seen.job)))).oracle


def fine(view):
    return 1 / view.gpus


def refuses(view):
    raise KeyError("not today")


def divides(view):
    return 1 / (view.gpus - 4)


@pytest.mark.parametrize(
    ("functions", "raised", "culprit"),
    [
        ({"priority": refuses, "placement": fine}, KeyError, "priority function refuses"),
        ({"priority": fine, "placement": divides}, ZeroDivisionError, "placement function divides"),
        ({"settings": ROUNDS, "allocator": refuses}, KeyError, "allocator refuses"),
    ],
)
def test_an_exception_surfaces_as_the_users_own(functions, raised, culprit):
    policy = load_policy("fifo", **functions)
    with pytest.raises(raised) as caught:
        whywait.replay(three_jobs(4), policy)
    assert culprit in caught.value.__notes__[0]
    assert traceback.extract_tb(caught.tb)[-1].name == culprit.split()[-1]
    with pytest.raises(WhywaitError, match=f"{culprit} .* raised {raised.__name__}: "):
        starts(policy)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"priority": lambda job: np.nan}, "returned NaN"),
        pytest.param({"priority": lambda job: job.size}, "compiled: [^{]*'size'.*has: now", marks=compiling),
        pytest.param({"priority": lambda job: fine(job)}, "compiled: .*'fine'", marks=compiling),
        pytest.param({"priority": lambda job: "first"}, "cannot be compiled", marks=compiling),
        ({"placement": lambda node, job, state, more: 0}, r"must take \(node, job, state\)"),
        ({"priority": lambda job, state: 0}, "the policy has none"),
        ({"victim": lambda job: 0}, "needs a reason to evict"),
        ({"estimate": lambda job: np.nan}, "estimate function .* returned NaN"),
        ({"priority": ShortestFirst()}, "not a plain function"),
        ({"allocator": fine}, "needs blocking.round_s"),
        ({"settings": ROUNDS, "allocator": fine}, "allocator fine .* must return whywait.Grants"),
        ({"settings": ROUNDS, "allocator": lambda seen: Grants(seen.gpus / 2)}, "gave 2 GPUs"),
        ({"settings": ROUNDS, "allocator": lambda seen: Grants(seen.gpus, [0, 0])}, "a zone for each"),
        ({"settings": {"order.by": "function"}}, "go together"),
        ({"settings": {"order.by": "function", "order.function": "key"}}, "file.py:name"),
        ({"settings": {"order.by": "function", "order.function": "gone.py:key"}}, "cannot be read"),
    ],
)
def test_a_bad_function_gets_one_line(functions, message):
    with pytest.raises(WhywaitError, match=message) as caught:
        starts(load_policy("fifo", **functions))
    assert "\n" not in str(caught.value) and "Record" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [("def other(job): return 0", "no function named key"), ("def key(job:", "SyntaxError .*line 1")],
)
def test_a_bad_file_is_named_before_anything_runs(tmp_path, source, message):
    with pytest.raises(WhywaitError, match=message):
        load_policy(policy_file(tmp_path, source))


@pytest.mark.parametrize("by_its_file", [True, False], ids=["policy file", "stored settings"])
def test_a_stored_run_stands_until_its_function_changes(tmp_path, by_its_file):
    workspace = Workspace(tmp_path / "workspace")
    ingest(workspace, NewTrace(three_jobs(4), Source("demo", "demo", {})))
    file = str(policy_file(tmp_path / "elsewhere", "def key(job): return +job.row"))

    def reused(spec):
        ((_, was_reused),) = ensure_runs(workspace, "trace", [find_policy(workspace, spec)])
        return was_reused

    spec = file if by_its_file else "mine"
    assert not reused(file) and reused(spec)
    policy_file(tmp_path / "elsewhere", "def key(job): return -job.row")
    assert not reused(spec)
    assert starts(find_policy(workspace, spec)) == [60, 10, 0]


def test_a_priority_function_that_reads_the_time_ages_the_jobs_that_wait():
    """Highest response ratio next, on one node, against the rule worked through by hand."""
    random = np.random.default_rng(0)
    submits, runs = np.sort(random.integers(0, 3000, 80)), random.integers(10, 100, 80)
    jobs = {"submit_time": submits, "duration": runs, "gpus": [1] * 80}
    trace = whywait.make_trace(jobs, {"node": ["n"], "gpus": [1]})
    expected, now = {}, 0
    while left := [j for j in range(80) if j not in expected]:
        now = max(now, submits[left[0]])
        first = min((j for j in left if submits[j] <= now), key=lambda j: (submits[j] - now) / runs[j])
        expected[first], now = now, now + runs[first]
    policy = load_policy("fifo", priority=lambda job: (job.eligible_s - job.now) / job.true_duration_s)
    assert compute_run(trace, policy).outcomes["start_s"].to_list() == [expected[j] for j in range(80)]


def test_a_job_that_ages_past_a_blocked_one_starts_within_a_period():
    jobs = {"submit_time": [0, 1, 1], "duration": [9000, 10, 10], "gpus": [3, 4, 1]}
    trace = whywait.make_trace(jobs, {"node": ["n"], "gpus": [4]})
    policy = load_policy("fifo", priority=lambda job: 0 if job.gpus > 1 else 1000 - job.now)
    assert compute_run(trace, policy).outcomes["start_s"].to_list() == [0, 9000, 1200]


@pytest.mark.parametrize("text", ["", "# mine\n", 'name = "x"', 'summary = "Mine"\n[order]\n'])
def test_a_policy_file_without_settings_is_refused(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(WhywaitError, match="holds no settings"):
        load_policy(tmp_path / "mine.toml")
