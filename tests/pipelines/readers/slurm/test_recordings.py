"""Recordings of a real Slurm with the features that most sites have, against Slurm's own answers."""

import re
import tarfile

import pytest

import whywait
from benchmarks.slurm_fidelity import agreement, polls, priorities, priority_agreement, ratios
from tests.reference.audit import audit
from whywait._engine import compute_run
from whywait._model.trace import TRACE_TABLES
from whywait._systems.site import site_policy


@pytest.fixture(scope="module")
def recording(real_traces, tmp_path_factory, request):
    with tarfile.open(real_traces / "slurm-site" / f"{request.param}.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("recording"), filter="data")
    folder /= request.param
    trace = whywait.load_trace(folder / "export")
    return folder, trace, compute_run(trace, whywait.load_policy("recorded"))


each = pytest.mark.parametrize("recording", ["site-22-seed-1", "site-24-seed-3"], indirect=True)


@each
def test_causes_agree_with_slurms_reasons(recording):
    folder, trace, history = recording
    audit(trace, history, whywait.load_policy("recorded"))
    unexplained, kinds, names = agreement(history, polls(folder))
    assert unexplained < 0.03 and kinds > 0.8 and names > 0.95


@each
def test_priorities_agree_with_squeue_and_sprio(recording):
    folder, trace, _ = recording
    error, in_order = priority_agreement(trace, polls(folder))
    assert error < 0.03 and in_order > 0.9
    header, *listed = map(str.split, (folder / "export" / "sprio.txt").read_text().splitlines())
    ours = {job: priority for _, job, priority in priorities(trace, [trace.observed_until_s - 1])}
    errors = [abs(ours[row[0]] - int(row[header.index("PRIORITY")])) for row in listed if row[0] in ours]
    # When Slurm last recalculated is not recorded. That is worth a minute's age, and can swap two accounts
    # of two users each in a ranking of nine.
    assert len(errors) > 10 and min(errors) < 100 and max(errors) <= 4000 / 10 + 2 * 10_000 / 9


@each
def test_the_replay_is_sound_and_waits_as_long(recording):
    _, trace, history = recording
    replay = compute_run(trace, site_policy(trace.site))
    audit(trace, replay, site_policy(trace.site))
    assert "unschedulable" not in replay.outcomes["status"]
    assert 0.8 <= ratios(trace, history, 0)[0][0] <= 1.25


first = pytest.mark.parametrize("recording", ["site-22-seed-1"], indirect=True)


@first
def test_pseudonyms_hide_every_name_and_change_no_cause(recording):
    folder, _, history = recording
    hidden = whywait.load_trace(folder / "export", pseudonyms=True)
    text = "".join(getattr(hidden, table).write_csv() for table in TRACE_TABLES)
    assert not re.findall(r"ww_|vision|scavenger|shortpart|\bmaint\b|bigdisk|\b[av]0\d\b", text)
    again = compute_run(hidden, whywait.load_policy("recorded"))
    assert again.outcomes.select("^.*_s$").equals(history.outcomes.select("^.*_s$"))


@first
def test_what_an_operator_reads(recording, tmp_path):
    _, trace, _ = recording
    results = whywait.replay(trace, ["recorded", site_policy(trace.site)])
    stories = {job: " ".join(results.explain(job, "recorded").split()) for job in ("149", "155", "28")}
    assert "the reservation maint had a01 and a02" in stories["149"]
    assert "only on a04" in stories["155"] and "scattered" not in stories["155"]
    assert "user ww_ana, QOS normal (QOSMaxGRESPerUser) was 16 GPUs" in stories["155"]
    assert "held for 6 min 3 s" in stories["28"] and "its QOS, which may preempt" in stories["28"]

    def total(view, column="wait_job_h"):
        return results.sql(f"SELECT sum({column}) FROM {view} WHERE policy = 'recorded'").item()

    for view in ("by_user", "by_pool", "by_qos", "by_gpu_type"):
        assert total(view) == pytest.approx(total("by_policy"))
    assert total("by_limit", "direct_job_h") == pytest.approx(
        total("causes", "direct_job_h * (cause = 'fair_share')::INT")
    )
    assert total("checks", "lost_gpu_h") > 0
    assert results.sql("SELECT is_close FROM fidelity").item()
    results.save_report(page := tmp_path / "report.html")
    assert "largest cause was limits" in " ".join(re.sub("<[^>]*>", "", page.read_text()).split())
