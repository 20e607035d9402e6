"""The audit catches a corrupted run of each sort, and every policy passes it."""

from dataclasses import replace
from functools import cache

import polars as pl
import pytest
from hypothesis import given
from polars import col

from tests.reference.audit import audit, findings
from tests.reference.generate import EVERYTHING, SLURM_FEATURES, Case, cases, policy_settings, seeded
from whywait._engine import compute_run
from whywait._files.options import ReadOptions
from whywait._policies.presets import presets
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace

PRESETS = [policy.name for policy in presets()]
NODE = {"gpus": 4, "cpus": 16, "memory_gb": 64, "pool": "p", "gpu_type": "A", "gpu_memory_gb": 40}


def job(name, submit_s, duration_s, gpus, **more):
    return {
        "job_id": name,
        "submit_s": submit_s,
        "duration_s": duration_s,
        "gpus": gpus,
        "tenant": "t",
    } | more


SOUND = Case(
    jobs=[
        job(
            "gang",
            0,
            10,
            8,
            cpus=24,
            memory_gb=96,
            pool="p",
            gpu_type="A",
            gpu_memory_gb=32,
            user="u",
            nodes=2,
        ),
        job("next", 1, 10, 3, tenant="other"),
        job("half", 2, 10, 0.5),
        job("most", 2, 10, 0.7),
        job("instant", 30, 0, 4),
        job("huge", 3, 10, 64),
    ],
    nodes=[NODE | {"node": "n0"}, NODE | {"node": "n1"}],
    quotas=[{"tenant": "t", "gpus": 8, "parent": "top"}, {"tenant": "top", "gpus": 8}],
)


@pytest.fixture(scope="module")
def sound():
    trace, policy = SOUND.trace(), load_policy("fifo")
    return trace, compute_run(trace, policy), policy


def edited(holder, table, job_id=None, /, **values):
    """A run or a trace with other values in a table: in one job's rows, or in all."""
    frame, where = getattr(holder, table), col("job_id") == job_id if job_id else True
    changed = {
        name: pl.when(where)
        .then(pl.lit(v) if isinstance(v, str) else v)
        .otherwise(name)
        .cast(frame[name].dtype)
        for name, v in values.items()
    }
    return replace(holder, **{table: frame.with_columns(**changed)})


def assert_found(rule, trace, run, policy):
    assert any(rule in found for found in findings(trace, run, policy))
    with pytest.raises(AssertionError, match=rule):
        audit(trace, run, policy)


def test_a_sound_run_passes(sound):
    assert findings(*sound) == {}


@pytest.mark.parametrize(
    ("rule", "table", "job_id", "values"),
    [
        ("over its gpus", "allocations", "next", {"start_s": 9}),
        ("over its gpus", "allocations", "instant", {"start_s": 15, "end_s": 15}),
        ("shared GPU is overfull", "allocations", None, {"device": col("device") * 0, "node": "n0"}),
        (
            "too few GPUs for its whole and shared",
            "allocations",
            "most",
            {"node": "n0", "device": 3, "gpus": 0.5},
        ),
        ("fraction has no device", "allocations", "half", {"device": None}),
        ("out of service", "allocations", "next", {"node": "unknown"}),
        ("without exactly its gpus", "allocations", "gang", {"start_s": (col("node") == "n1") * 1}),
        ("without exactly its cpus", "allocations", "gang", {"cpus": 1}),
        ("number of nodes", "allocations", "gang", {"node": "n0"}),
        ("part of a gang held", "allocations", "gang", {"state": "held"}),
        ("before it was eligible", "allocations", "instant", {"start_s": 29}),
        ("disagrees with its allocations", "allocations", "next", {"end_s": 19}),
        ("timeline disagrees", "allocations", "next", {"end_s": 19}),
        ("waits or runs twice", "waits", "next", {"until_s": 12}),
        ("did not do its work", "outcomes", "next", {"run_s": 9, "overhead_s": 1}),
        ("no status to say why", "outcomes", "huge", {"status": "running"}),
        ("cancelled for no reason", "outcomes", "huge", {"status": "cancelled"}),
        ("never preempts", "outcomes", "next", {"preemptions": 1}),
        ("end - eligible", "outcomes", "next", {"end_s": 21}),
        ("direct causes", "outcomes", "next", {"fair_share_s": 1}),
        ("root causes", "outcomes", "next", {"root_ordering_s": 1}),
        ("negative", "outcomes", "next", {"capacity_s": 10, "ordering_s": -1}),
        ("fragmentation's parts", "outcomes", "next", {"fragmentation_topology_s": 1}),
        ("detail exceeds", "outcomes", "next", {"overtaken_s": 99}),
        ("list the trace's jobs", "outcomes", "next", {"job_id": "stranger"}),
        ("tell other causes", "stretches", None, {"root_cause": "ordering"}),
        ("uses do not add up", "timeline", None, {"no_demand_gpu_s": col("no_demand_gpu_s") + 1}),
        ("totals are off", "timeline", None, {"waiting_capacity_job_s": 0}),
    ],
)
def test_a_corrupted_run_is_caught(sound, rule, table, job_id, values):
    trace, run, policy = sound
    assert_found(rule, trace, edited(run, table, job_id, **values), policy)


@pytest.mark.parametrize(
    ("rule", "table", "values"),
    [
        ("over its cpus", "nodes", {"cpus": 11}),
        ("over its memory", "nodes", {"memory_gb": 47}),
        ("out of service", "nodes", {"until_s": 30}),
        ("out of service", "nodes", {"from_s": 1}),
        ("outside its pool", "nodes", {"pool": "q|r"}),
        ("wrong kind of GPU", "nodes", {"gpu_type": "B"}),
        ("wrong kind of GPU", "nodes", {"gpu_memory_gb": 16}),
        ("exclusive job has company", "jobs", {"exclusive": True}),
        ("limit on gpus", "quotas", {"gpus": col("gpus") - (col("tenant") == "t")}),
        ("limit on gpus", "quotas", {"gpus": col("gpus") - (col("tenant") == "top")}),
        ("limit on gpus", "quotas", {"gpus": 7, "gpu_type": "A"}),
        ("limit on gpus", "quotas", {"gpus": 7, "user": "u"}),
        ("limit on cpus", "quotas", {"cpus": 23}),
        ("limit on memory", "quotas", {"memory_gb": 95}),
        ("limit on jobs", "quotas", {"jobs": 1}),
        ("limit on nodes", "quotas", {"resource": "nodes", "amount": 1}),
        ("ruled out", "jobs", {"constraint": "fast"}),
        ("ruled out", "jobs", {"only_nodes": "n0"}),
        ("ruled out", "jobs", {"without_nodes": "n0"}),
        ("stayed after it was withdrawn", "jobs", {"withdrawn_s": 5}),
        ("array passed its limit", "jobs", {"array": "all", "array_limit": 1}),
    ],
)
def test_a_run_that_needs_a_larger_cluster_is_caught(sound, rule, table, values):
    trace, run, policy = sound
    assert_found(rule, edited(trace, table, **values), run, policy)


KEPT = {"reservation": "r", "node": "n0", "from_s": 30, "until_s": 40}


@pytest.mark.parametrize(
    ("rule", "table", "row", "values"),
    [
        ("ran into a reservation", "reservations", KEPT | {"from_s": 5}, {"time_limit_s": 10}),
        ("outside its reservation", "reservations", KEPT, {"reservation": "r"}),
        ("predecessor", "dependencies", {"job_id": "half", "predecessor": "next", "on_end": True}, {}),
        ("limit on licence:l", "quotas", {"resource": "licence:l", "amount": 1}, {"licences": "l:1"}),
    ],
)
def test_a_run_that_ignores_a_rule_of_the_site_is_caught(sound, rule, table, row, values):
    trace, run, policy = sound
    trace = replace(trace, **{table: pl.DataFrame([row], getattr(trace, table).schema)})
    assert_found(rule, edited(trace, "jobs", **values), run, policy)


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        ("limit on gpus", ["sharing.user_gpus=7"]),
        (
            "not lent",
            ["sharing.mode=borrow", 'sharing.quotas=[{tenant="idle", parent="top", gpus=1, lendable=0}]'],
        ),
        ("budget was spent", ["sharing.gpu_hours=0.01"]),
        ("between rounds", ["blocking.round_s=7"]),
    ],
)
def test_a_run_that_needs_a_laxer_policy_is_caught(sound, rule, settings):
    trace, run, _ = sound
    assert_found(rule, trace, run, load_policy("fifo", settings))


def assert_passes(case, preset, settings=()):
    trace, policy = case.trace(), load_policy(preset, settings)
    audit(trace, compute_run(trace, policy), policy)


@pytest.mark.parametrize("preset", PRESETS)
@seeded(4)
@given(case=cases(always={"priorities"}, maybe=EVERYTHING | SLURM_FEATURES))
def test_presets_pass_on_generated_traces(preset, case):
    assert_passes(case, preset)


@seeded(60)
@given(case=cases(always={"priorities"}, maybe=EVERYTHING | SLURM_FEATURES), settings=policy_settings())
def test_any_mix_of_parts_passes(case, settings):
    assert_passes(case, "fifo", settings)


@cache
def real_trace(folder):
    trace = read_trace(folder, ReadOptions())
    if folder.name == "openb":  # jobs queue only once most of its nodes are gone
        return replace(trace, nodes=trace.nodes.filter(pl.int_range(pl.len()).over("gpu_type") < 2))
    return trace


@pytest.mark.parametrize(
    "preset", [p if p in ("fifo", "borrow") else pytest.param(p, marks=pytest.mark.slow) for p in PRESETS]
)
@pytest.mark.parametrize("name", ["venus-shared", "philly-pools", "openb"])
def test_presets_pass_on_real_traces(real_traces, name, preset):
    trace, policy = real_trace(real_traces / name), load_policy(preset)
    run = compute_run(trace, policy)
    audit(trace, run, policy)
    assert (run.outcomes["status"] == "finished").any()
    assert name != "openb" or run.outcomes["wait_s"].sum() > 0
