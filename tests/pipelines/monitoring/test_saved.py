"""Saved results of Prometheus queries."""

import gzip
import json

import pytest

from whywait._services.monitoring.readers import dcgm

HALF_IDLE = [0, 0, 50, 50]


@pytest.fixture(scope="module")
def site(site_at, tmp_path_factory):
    site = site_at(tmp_path_factory.mktemp("saved"))
    site.ingest([("a", "red", 0, 4, {"n1": 1})], {"n1": 1, "n2.east": 1, "n2.west": 1})
    return site


def found(site, path):
    site.shell("utilisation", "site", path, "--replace")
    return site.rows("SELECT round(60 * idle_gpu_h, 6), coverage, mean_utilisation FROM utilisation")[0]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (HALF_IDLE, {"Hostname": "", "hostname": "N1.example.org"}),
        (HALF_IDLE, {"Hostname": "dcgm-exporter-x7", "instance": "n1:9400"}),
        (HALF_IDLE, {"__name__": ""}),
        ([0, 0.004, 0.5, 0.5], {"__name__": "DCGM_FI_DEV_GPU_UTIL_RATIO"}),
    ],
)
def test_labels_and_units_of_any_exporter(site, values, labels):
    assert found(site, site.save(site.series(0, values, **labels))) == (2, 1, 0.25)


def test_an_empty_label_is_an_absent_one(site):
    series = site.series(0, HALF_IDLE)
    series["metric"] |= {"__name__": "", "hpc_job": "", "GPU_I_ID": ""}
    assert found(site, site.save(series)) == (2, 1, 0.25)


def test_other_gauges_and_hosts_are_left_out_and_noted(site):
    others = [
        site.series(0, [0.9] * 4, __name__="DCGM_FI_PROF_GR_ENGINE_ACTIVE"),
        site.series(0, [99] * 4, __name__="DCGM_FI_DEV_FB_USED"),
        site.series(0, [99] * 4, Hostname="n2"),
    ]
    assert found(site, site.save(site.series(0, HALF_IDLE), *others)) == (2, 1, 0.25)
    notes = " ".join(text for (text,) in site.rows("SELECT text FROM utilisation_notes"))
    assert "match no node of the trace: 'n2'" in notes
    assert "not of GPU utilisation: 1" in notes


def test_a_folder_with_promtools_output_and_a_compressed_reply(site, tmp_path):
    (tmp_path / "early.json").write_text(json.dumps([site.series(0, HALF_IDLE[:3])]), "utf-8-sig")
    later = site.save(site.series(0, HALF_IDLE[1:], since=1)).read_bytes()
    (tmp_path / "later.json.gz").write_bytes(gzip.compress(later))
    assert found(site, tmp_path) == (2, 1, 0.25)


def refused(site, path):
    return site.shell.refused("utilisation", "site", path)


@pytest.mark.parametrize(
    ("values", "labels", "message"),
    [
        (
            HALF_IDLE,
            {"Hostname": "exporter-x7"},
            "Its hosts are 'exporter-x7', and the trace's nodes are 'n1', ",
        ),
        (HALF_IDLE, {"Hostname": ""}, "does not say which host"),
        ([0, 0.5], {"__name__": ""}, "percentages or fractions"),
        (HALF_IDLE, {"__name__": "up"}, "has no measurement of a GPU"),
        (["NaN", "+Inf"], {}, "impossible"),
        ([0], {}, "its step is unknown"),
        ([], {}, "has no measurement of a GPU"),
        ([0, "busy"], {}, "result, item 1, values, item 2"),
        (HALF_IDLE, {"since": -60}, "before the trace 'site' begins at 2024-01-01"),
    ],
)
def test_series_that_cannot_be_used(site, values, labels, message):
    assert message in refused(site, site.save(site.series(0, values, **labels)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('{"status":"success","data":{"resultType":"matrix","result":[]}}', "has no measurement of a GPU"),
        ('{"status":"success","data":{"resultType":"matrix","result":[{"met', "EOF while parsing"),
        ('{"status":"error","errorType":"timeout","error":"query timed out"}', "query timed out"),
        ('{"data":{"result":[]},"warnings":["a store is down"]}', "is partial (a store is down)"),
        ('{"data":{"result":[{"metric":{},"value":[1,"0"]}]}}', "is of one instant"),
        ('{"data":{"result":[{"metric":{},"values":[[1704067200000,"0"]]}]}}', "values, item 1, item 1"),
        ('{"dashboard": 1}', "holds no result"),
        ("[" * 10_000, "nested too deeply"),
        (" " * 20_000 + "{}", "Save shorter ranges"),
    ],
    ids=range(10),
)
def test_files_that_cannot_be_used(site, tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(dcgm, "LARGEST_REPLY_BYTES", 20_000)
    (tmp_path / "reply.json").write_text(text)
    assert message in refused(site, tmp_path / "reply.json")


def test_a_source_of_another_kind(site):
    assert "holds no measurements" in refused(site, site.folder)


def test_a_trace_that_does_not_say_where_jobs_ran(site, whywait, lab):
    whywait("ingest", lab)
    assert "on which nodes" in whywait.refused("utilisation", "lab", site.save())
    assert "has no measurements" in whywait.refused("utilisation", "lab")
