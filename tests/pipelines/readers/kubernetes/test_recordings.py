"""A real Kueue's recordings, against the truth that was watched beside them."""

import json
import shutil

import pytest

import whywait
from whywait._engine import compute_run
from whywait._files.options import ReadOptions
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace


def history(folder, tmp_path, *parts):
    for part in parts:
        (shutil.copytree if (folder / part).is_dir() else shutil.copy)(folder / part, tmp_path / part)
    trace = read_trace(tmp_path, ReadOptions())
    truth = {
        job["id"]: job for job in map(json.loads, (folder / "truth/jobs.jsonl").read_text().splitlines())
    }
    return trace, compute_run(trace, load_policy("recorded")), truth


def test_history_and_its_replay(real_traces, tmp_path):
    trace, run, truth = history(real_traces / "kueue-site", tmp_path, "snapshots", "events.json.gz")
    waited = run.outcomes["wait_s"].sum()
    assert dict(run.outcomes.select("job_id", "preemptions").rows()) == {
        k: j["evictions"] for k, j in truth.items()
    }
    assert waited == pytest.approx(sum(job["wait"] for job in truth.values()), rel=0.01)
    assert run.outcomes["unexplained_s"].sum() < 0.02 * waited
    assert run.timeline["over_inventory_gpu_s"].sum() == 0
    replay = compute_run(trace, load_policy(str(real_traces / "kueue-site/site"))).outcomes
    assert 0.75 < replay["wait_by_export_s"].sum() / waited < 1.33


def test_one_dump_with_many_readmissions(real_traces, tmp_path):
    trace, _, truth = history(real_traces / "kueue-site-slow", tmp_path, "final")
    assert dict(trace.jobs.select("job_id", "gpus").rows()) == {
        k: j["pods"] * j["gpus"] for k, j in truth.items()
    }
    firsts = trace.attempts.filter(attempt=0).drop_nulls("admitted_s").select("job_id", "admitted_s").rows()
    assert [name for name, time in firsts if time < truth[name]["att"][0]["admit"]] == []
    assert not trace.jobs["carried"].any()


def test_a_dump_of_survivors_gives_no_mean(real_traces):
    results = whywait.replay(whywait.load_trace(real_traces / "kueue-site/after-ttl"), "recorded")
    assert results.table("by_policy")["mean_wait_s"].to_list() == [None]
    assert results.table("causes").filter(cause="unexplained")["share"][0] < 0.02


@pytest.fixture(scope="module")
def edges(real_traces):
    return whywait.replay(whywait.load_trace(real_traces / "kueue-edges"), "recorded")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("behind-too-big", "stood behind job default/job-too-big-4f76f"),
        ("default/held", "ClusterQueue held"),
        ("checked-ccnsm", "an admission check. The checks were: provision"),
        ("job-typo-queue-68901", "LocalQueue plian doesn't exist"),
        ("no-toleration", "7 node(s) had untolerated taint(s)"),
        ("tas-one-host", "allows to fit only 2 out of 3 pod(s)"),
        ("too-big", "queue strict, flavor e-a100 was 4 GPUs"),
        ("sweep", "its Pods were not yet bound"),
    ],
)
def test_each_edge_is_explained(edges, name, words):
    text = " ".join(edges.explain(name).split())
    assert words in text
    assert "unexplained" not in text


def test_a_near_name_is_suggested(edges):
    with pytest.raises(whywait.WhywaitError, match="Did you mean no-toleration"):
        edges.explain("no-tolerations")
