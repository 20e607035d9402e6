"""The metrics and the alert rules, as Prometheus's own tools see them."""

import csv
import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.pipelines.launchers import services_only
from tests.pipelines.monitoring.pending import metrics_of_a_queue
from whywait._services.monitoring.metrics import PACKAGE

HOSTILE = '<b>"a\\b"}\n{c=1'
TRACE = "=lab \"x\" \\ 'y'"
OBJECTIVES = f"""
[[wait]]
name = {json.dumps(HOSTILE)}
percentile = 100
tenant = "*"
at_most = "1 h"
[[utilisation]]
at_least = 0
at_most = 1
[[preemption]]
at_most = 0
"""


@pytest.fixture(scope="module")
def site(site_at, tmp_path_factory):
    """For 100 h two jobs hold 3 of each node's 4 GPUs and leave them idle, while a third waits for 2."""
    site = site_at(tmp_path_factory.mktemp("metrics"))
    start, later = site.start, site.start + 100 * 3600
    jobs = [("a", HOSTILE, start, start, 360_000, 3, "n1"), ("b", HOSTILE, start, start, 360_000, 3, "n2")]
    jobs += [("pair", HOSTILE, start, later, 60, 2, "n1")]
    jobs += [(f"j{n}", f"t{n}", later + n, later + n, 1, 1, "n2") for n in range(30)]
    tables = {
        "jobs": [
            ("job_id", "tenant", "submit_time", "start_time", "duration", "gpus"),
            *(job[:6] for job in jobs),
        ],
        "allocations": [("job_id", "node", "gpus"), *((job[0], job[6], job[5]) for job in jobs)],
        "nodes": [("node", "gpus"), ("n1", 4), ("n2", 4)],
    }
    for name, rows in tables.items():
        with (site.folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    with services_only():
        site.shell("run", site.folder, "--name", TRACE, "-p", "fifo")
    series = [
        site.series(gpu, [0] * 101, step=60, Hostname=node) for node in ("n1", "n2") for gpu in range(4)
    ]
    site.shell("utilisation", TRACE, site.save(*series))
    (site.shell.workspace.root / "objectives.toml").write_text(OBJECTIVES)
    return site


@pytest.fixture(scope="module")
def text(site):
    return site.shell("metrics").stdout


def samples(text, name="", **labels):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return [s for s in found if s.name == f"whywait_{name}" or not name if labels.items() <= s.labels.items()]


def promtool(program, *arguments, **more):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_metrics(program, text):
    promtool(program, "check", "metrics", input=text)


def test_no_series_is_repeated_or_timestamped(text):
    series = [(sample.name, frozenset(sample.labels.items())) for sample in samples(text)]
    assert len(set(series)) == len(series) == sum(line[0] != "#" for line in text.splitlines())
    assert {sample.timestamp for sample in samples(text)} == {None}


def test_figures_and_their_basis(text):
    def value(name, **labels):
        (sample,) = samples(text, name, trace=TRACE, **labels)
        return sample.value

    assert value("wait_seconds", basis="recorded", statistic="mean") == pytest.approx(360_000 / 33)
    assert value("waited_job_seconds", basis="recorded", cause="fragmentation") == 360_000
    assert value("gpu_seconds", basis="recorded", state="allocated") == 6 * 360_000 + 120 + 30
    assert value("jobs", basis="replayed", policy="fifo", status="finished") == 33
    assert value("measured_tenant_idle_gpu_seconds", tenant=HOSTILE, basis="measured") == 6 * 360_000 + 120
    assert value("objective_value_seconds", objective=HOSTILE, basis="recorded") == 360_000
    assert value("objective_met", objective=HOSTILE, basis="recorded") == 0


def test_tenants_are_bounded(text):
    assert len(samples(text, "tenant_wait_seconds", policy="fifo", statistic="p90")) == 20
    assert len(samples(text, "measured_tenant_idle_gpu_seconds")) == 20


def test_each_metric_is_written_and_documented_and_the_rules_name_no_other(site, text, tmp_path):
    of_a_queue = metrics_of_a_queue(tmp_path)
    assert [(each.labels["cause"], each.value) for each in samples(of_a_queue, "pending_jobs")] == [
        ("capacity", 1)
    ]
    written = {sample.name for sample in (*samples(text), *samples(of_a_queue))}
    assert written == {f"whywait_{name}" for name in tomllib.loads((PACKAGE / "metrics.toml").read_text())}
    docs = (Path(__file__).parents[3] / "docs" / "monitoring.md").read_text()
    assert written == set(re.findall(r"`(whywait_\w+)`", docs))
    assert set(re.findall(r"whywait_\w+", site.shell("metrics", "--rules").stdout)) <= written


def test_the_file_is_replaced_whole_and_anyone_can_read_it(site, text, tmp_path):
    (path := tmp_path / "whywait.prom").write_text("whywait_jobs 1\n")
    mask = os.umask(0o077)
    try:
        with path.open() as reader:
            site.shell("metrics", path)
            assert reader.read() == "whywait_jobs 1\n"
    finally:
        os.umask(mask)
    assert (path.read_text(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (text, 0o644, [path])
    assert "ends in .prom" in site.shell.refused("metrics", tmp_path)
    assert "no folder" in site.shell.refused("metrics", tmp_path / "absent" / "whywait.prom")


def test_the_rules_fire_on_these_metrics_and_only_for_history(program, site, text, tmp_path):
    (tmp_path / "rules.yml").write_text(rules := site.shell("metrics", "--rules").stdout)
    promtool(program, "check", "rules", "rules.yml", cwd=tmp_path)
    alerts = [rule["alert"] for rule in yaml.safe_load(rules)["groups"][0]["rules"]]
    ends_at_zero = {"whywait_trace_end_timestamp_seconds": 0}  # promtool's clock starts there.

    def case(changes, when, firing):
        series = [
            {
                "series": s.name + "{" + ",".join(f"{k}={json.dumps(v)}" for k, v in s.labels.items()) + "}",
                "values": f"{(ends_at_zero | changes).get(s.name, s.value)}+0x220",
            }
            for s in samples(text)
            if s.name in rules
        ]
        expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": when}
        return {
            "interval": "1h",
            "input_series": series,
            "promql_expr_test": [check | {"exp_samples": expected}],
        }

    healthy = {
        "whywait_objective_missed": 0,
        "whywait_objective_met": 1,
        "whywait_wait_cause_ratio": 0.2,
        "whywait_measured_idle_ratio": 0.1,
    }
    cases = [case({"whywait_objectives_readable": 0}, "9d", alerts), case(healthy, "7d", [])]
    tests = {"rule_files": ["rules.yml"], "evaluation_interval": "1h", "tests": cases}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    promtool(program, "test", "rules", "tests.yml", cwd=tmp_path)
