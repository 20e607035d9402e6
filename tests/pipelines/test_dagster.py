import os
import socket
import sys
from dataclasses import replace

import dagster as dg
import polars as pl
import pytest

from whywait._dagster import assets
from whywait._dagster.home import open_instance
from whywait._dagster.partitions import find_traces_and_policies, offer, run_key, to_key, to_name
from whywait._dagster.resources import resources
from whywait._errors import WhywaitError
from whywait._services import run as replays
from whywait.definitions import defs


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.fixture
def materialize(workspace, instance):
    """As the UI does it: with nothing but a partition's key."""

    def run(selection, key):
        offer(instance, workspace)
        return dg.materialize(selection, instance=instance, resources=resources(workspace), partition_key=key)

    return run


def failed_checks(result):
    return {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}


def test_the_definitions_load_and_are_described():
    dg.Definitions.validate_loadable(defs)
    specs = defs.resolve_all_asset_specs()
    assert {spec.key.path[0] for spec in specs if spec.description} == {
        "advice",
        "backtest",
        "forecast",
        "source",
        "trace",
        "runs",
        "catalog",
        "report",
    }


def test_the_command_line_leaves_its_work_in_the_dagster_home(whywait, workspace, lab):
    whywait("run", lab, "-p", "greedy", "-p", "fifo")
    with open_instance(workspace) as instance:
        assert not instance.telemetry_enabled
        assert instance.get_materialized_partitions(assets.runs.key) == {"fifo|lab", "greedy|lab"}
        observed = {
            record.partition_key: record.asset_observation.metadata["capacity_percent"].value
            for record in instance.fetch_observations(assets.runs.key, limit=9).records
        }
        report = instance.get_latest_materialization_event(assets.report.key).asset_materialization
    assert observed == {"fifo|lab": 100, "greedy|lab": 100}
    assert report.metadata["report"].url == "/overview?trace=lab"


def test_runs_ingest_a_trace_that_is_not_stored_yet(whywait, materialize, instance):
    assert not failed_checks(materialize([assets.runs], run_key("demo", "fifo")))
    assert instance.get_materialized_partitions(assets.trace.key) == {"demo"}
    assert whywait.rows("SELECT trace, policy FROM runs") == [("demo", "fifo")]


def test_a_skipped_partition_is_not_materialized_and_the_others_have_their_own_figures(
    whywait, workspace, instance, lab
):
    whywait("ingest", lab)
    policies = ["fifo", "recorded", "greedy"]
    instance.add_dynamic_partitions("trace", ["lab"]), instance.add_dynamic_partitions("policy", policies)
    span = {"start": "fifo|lab", "end": "greedy|lab"}
    result = dg.materialize(
        [assets.runs],
        instance=instance,
        resources=resources(workspace),
        tags={f"dagster/asset_partition_range_{edge}": key for edge, key in span.items()},
    )
    assert {
        made.partition: made.metadata["policy"].value[:11]
        for made in result.asset_materializations_for_node("runs")
    } == {"fifo|lab": "First come,", "greedy|lab": "In order of"}
    observed = {seen.partition: seen.metadata for seen in result.asset_observations_for_node("runs")}
    assert "no recorded starts" in observed["recorded|lab"]["skipped"].text


def test_a_command_leaves_the_process_as_it_was(whywait, materialize, lab, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    whywait("run", lab, "-p", "fifo")
    (lab / "jobs.csv").write_text("nonsense")
    with pytest.raises(WhywaitError):
        materialize([assets.trace], "lab")
    assert "DAGSTER_HOME" not in os.environ and not hasattr(sys, "tracebacklimit")


def test_broken_settings_get_a_message_and_lost_ones_come_back(whywait, workspace, lab):
    whywait("run", lab, "-p", "fifo")
    settings = workspace.dagster_home / "dagster.yaml"
    for text in ("telemetry: [", "telemetri: {}", "words"):
        settings.write_text(text)
        assert "dagster.yaml cannot be used" in whywait.refused("run", "lab", "-p", "fifo")
    settings.unlink()
    with open_instance(workspace) as instance:
        assert not instance.telemetry_enabled
        assert instance.get_materialized_partitions(assets.runs.key) == {"fifo|lab"}


def test_checks_fail_on_stranded_jobs_a_lost_source_and_damage(
    whywait, workspace, materialize, write_cluster, tmp_path
):
    folder = write_cluster(tmp_path / "big", "job_id,submit_time,duration,gpus\na,0,5,1\nb,0,5,64\n")
    whywait("ingest", folder)
    assert failed_checks(materialize([assets.runs], run_key("big", "fifo"))) == {"no_job_is_stranded"}
    folder.rename(tmp_path / "gone")
    next(workspace.parquet.glob("runs/*/waits.parquet")).unlink()
    assert failed_checks(materialize([assets.source, assets.trace], "big")) == {"is_present"}
    assert failed_checks(materialize([assets.catalog], "big")) == {"files_are_intact"}


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (lambda outcomes: outcomes.with_columns(pl.col("wait_s") + 1), "causes_add_up"),
        (lambda outcomes: outcomes.head(2), "every_job_has_an_outcome"),
    ],
)
def test_a_faulty_engine_fails_a_check(whywait, materialize, instance, lab, monkeypatch, fault, check):
    def faulty(workspace, run, *rest, sound=replays.put_run):
        return sound(workspace, replace(run, outcomes=fault(run.outcomes)), *rest)

    monkeypatch.setattr(replays, "put_run", faulty)
    whywait("ingest", lab)
    with pytest.raises(WhywaitError, match=check):
        materialize([assets.runs], run_key("lab", "fifo"))
    assert instance.get_materialized_partitions(assets.runs.key) == set()


def test_the_sensor_offers_new_traces_and_policy_files(whywait, workspace, instance, lab):
    offer(instance, workspace)
    whywait("ingest", lab)
    workspace.policies.mkdir()
    (workspace.policies / "mine.toml").write_text(whywait("policies", "greedy").stdout)
    (workspace.policies / "broken.toml").write_text("[")
    result = find_traces_and_policies(dg.build_sensor_context(instance=instance), workspace=workspace)
    added = {
        request.partitions_def_name: request.partition_keys for request in result.dynamic_partitions_requests
    }
    assert added == {"trace": ["lab"], "policy": ["mine"]}


@pytest.mark.parametrize("name", ["a|b", "[a, b]", "a....b", "%7C"])
def test_any_name_makes_a_valid_partition_key(name):
    dg.MultiPartitionsDefinition({side: dg.StaticPartitionsDefinition([to_key(name)]) for side in "ab"})
    assert to_name(to_key(name)) == name


def test_a_port_in_use_gets_a_message(whywait):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in whywait.refused("ui", "--port", taken.getsockname()[1])
