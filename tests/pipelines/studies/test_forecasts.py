"""`whywait now` and `whywait backtest`."""

import csv
import io
import json
from dataclasses import replace
from random import Random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from whywait import WhywaitError, backtest, load_policy, load_trace, make_trace, now, replay
from whywait._model.forecast import SAMPLES, STARTS
from whywait._model.tables import conform
from whywait._model.window import cut_window
from whywait._services.forecast import sources
from whywait._services.forecast.answer import Question, answer
from whywait._studies.forecast import backtest as backtesting
from whywait._studies.forecast import correction
from whywait._systems.asking import Live

COLUMNS = ("job_id", "user", "submit_time", "start_time", "duration", "gpus", "time_limit")


def slurm_export(folder, *jobs):
    """Jobs are id, user, submit, start, end, GPUs, minutes and node, on two nodes of four GPUs."""
    lines = [
        "JobID|User|Account|Partition|Submit|Eligible|Start|End|State|ReqTRES|AllocTRES|Timelimit|NodeList"
    ]
    for job_id, user, submit, start, end, gpus, minutes, node in jobs:
        times = ["Unknown" if time is None else str(T0 + time) for time in (submit, submit, start, end)]
        state = "PENDING" if start is None else "RUNNING" if end is None else "COMPLETED"
        tres = f"cpu=1,gres/gpu={gpus},node=1"
        limit = f"{minutes // 60:02}:{minutes % 60:02}:00"
        lines.append(
            "|".join(
                [
                    str(job_id),
                    user,
                    "lab",
                    "gpu",
                    *times,
                    state,
                    tres,
                    tres * (start is not None),
                    limit,
                    node or "None assigned",
                ]
            )
        )
    folder.mkdir()
    (folder / "sacct.txt").write_text("\n".join(lines) + "\n")
    nodes = (
        f"NodeName={name} CPUTot=8 RealMemory=64000 Gres=gpu:4 Partitions=gpu State=MIXED"
        for name in ("a", "b")
    )
    (folder / "nodes.txt").write_text("\n".join(nodes) + "\n")
    return folder


T0 = 1_772_000_000
# Every job of ten minutes has run for 300 s, and every one of an hour for 3,000 s.
EARLIER = [(n, "ann", 300 * n, 300 * n, 300 * n + 300, 2, 10, "a") for n in range(1, 13)]
EARLIER += [(20 + n, "bo", 0, 0, 3000, 1, 60, "b") for n in range(4)]
QUEUE = [
    (30, "ann", 3900, 3900, None, 2, 10, "a"),
    (31, "bo", 3950, 3950, None, 1, 60, "b"),
    (32, "cy", 4000, None, None, 4, 60, None),
    (33, "dee", 4000, None, None, 9, 60, None),
]


@pytest.fixture
def export(tmp_path):
    return slurm_export(tmp_path / "site", *EARLIER, *QUEUE)


def test_a_job_starts_when_the_usual_run_of_the_one_on_its_node_is_over(whywait, export):
    """Placed afresh, the two running jobs would share a node, and it would start at once."""
    rows = {row["job_id"]: row for row in csv.DictReader(io.StringIO(whywait("now", export, "--csv").stdout))}
    assert list(rows) == ["32", "33"]
    assert (rows["32"]["cause"], int(rows["32"]["start_p50_s"])) == ("fragmentation", T0 + 4200)
    assert "2 on a" in rows["32"]["why"]
    assert (rows["33"]["cause"], rows["33"]["start_p10_s"]) == ("never", "")


def test_one_job_is_told_what_would_start_it_sooner(whywait, export):
    shown = whywait("now", export, "--job", "32")
    assert "Job 32 (user cy, 4 GPUs): starts in about 3 min 20 s" in shown.stdout
    assert "2 GPUs in place of 4   at once" in shown.stdout
    assert "old, and is forecast from its own moment" in shown.stderr


def test_a_job_that_does_not_exist_yet_is_forecast(whywait, export):
    (job,) = json.loads(
        whywait("now", export, "--try", "-G 1 -t 2 -p gpu", "--user", "ann", "--json").stdout
    )["jobs"]
    assert (job["job_id"], job["start_p50_s"]) == ("trial", T0 + 4000)


@pytest.mark.parametrize(("job", "message"), [("30", "is not pending: it started at"), ("77", "no job '77'")])
def test_a_job_that_is_not_pending_gets_one_message(export, job, message):
    with pytest.raises(WhywaitError, match=message):
        now(load_trace(export), job=job)


def test_a_stored_forecast_and_backtest_reach_sql_and_metrics(whywait, export, without_dagster):
    whywait("ingest", export)
    assert "Every job runs to its limit" in whywait("backtest", "site").stdout
    whywait("now", "site", "--store")
    query = "SELECT count(*), max(start_s - at_s), (SELECT count(*) FROM forecasts) FROM backtests"
    assert whywait("sql", query, "--csv").stdout.split()[-1] == "13,0,2"
    assert (
        'whywait_pending_jobs{cause="never",origin="recorded",trace="site"} 1.0' in whywait("metrics").stdout
    )


def held_by_an_operator(count, seed=0):
    """There is always room, but an unrecorded rule holds each of bo's jobs for an hour."""
    random = Random(seed)
    users = [random.choice(["ann", "bo"]) for _ in range(count)]
    return [
        (str(n), user, 600 * n, 600 * n + 3600 * (user == "bo"), random.randrange(60, 900), 1, 1000)
        for n, user in enumerate(users)
    ]


def table_trace(jobs, gpus):
    return make_trace(pl.DataFrame(jobs, COLUMNS, orient="row"), {"node": ["a"], "gpus": [gpus]})


@pytest.fixture
def quick_to_learn(monkeypatch):
    monkeypatch.setattr(correction, "FEWEST_TO_LEARN", 50)
    monkeypatch.setattr(correction, "FEWEST_TO_CALIBRATE", 10)
    monkeypatch.setattr(backtesting, "MOST_DRAWS", 3)


@pytest.mark.slow
def test_what_replays_cannot_know_is_learnt(quick_to_learn):
    found = backtest(table_trace(held_by_an_operator(250), 16))
    errors = dict(found.errors.select("forecast", "error").rows())
    assert errors["whywait"] < 0.2 * errors["Its replays alone"]
    assert len(found.forecasts) == 175


def test_changing_the_future_changes_no_forecast(quick_to_learn):
    jobs, cut = held_by_an_operator(160), 600 * 120

    def changed(job_id, user, submit, start, duration, gpus, limit):
        if submit > cut:
            return job_id, "cy", submit + 7, start + 500, 999, 2, 2000
        later = start + 900 * (start >= cut)
        return job_id, user, submit, later, duration + 90 * (start + duration > cut), gpus, limit

    traces = [table_trace(each, 2) for each in (jobs, [changed(*job) for job in jobs[:140]])]
    one, other = (backtest(trace).forecasts.filter(pl.col("at_s") >= 600 * 48) for trace in traces)
    columns = ["job_id", *STARTS, "method"]
    assert_frame_equal(*(each.filter(pl.col("at_s") <= cut).select(columns) for each in (one, other)))
    assert "corrected" in one.filter(pl.col("at_s") <= cut)["method"]
    assert not one.select(columns).head(len(other)).equals(other.select(columns))


def test_a_warm_window_keeps_running_jobs_on_their_nodes(tmp_path):
    jobs = [
        (1, "ann", 0, 0, 500, 2, 10, "a"),
        (2, "bo", 0, 0, 900, 2, 60, "b"),
        (3, "cy", 200, 500, 600, 4, 10, "a"),
    ]
    window = cut_window(load_trace(slurm_export(tmp_path / "site", *jobs)), str(T0 + 100), None, True, None)
    outcomes = replay(window, "fifo", ranges=False).table("outcomes")
    assert outcomes["fragmentation_s"].to_list() == [0, 0, 300]


def listed(job_id, user, submit, gpus):
    """As `scontrol show job` has a pending job."""
    return (
        f"JobId={job_id} JobName=x\n   UserId={user}(1)\n   Priority=5 Account=lab QOS=normal\n"
        f"   JobState=PENDING Reason=None Dependency=(null)\n   RunTime=00:00:00 TimeLimit=01:00:00\n"
        f"   SubmitTime={T0 + submit} EligibleTime={T0 + submit}\n   Partition=gpu\n"
        f"   NumNodes=1 NumCPUs=1\n   TRES=cpu=1,node=1,gres/gpu={gpus}\n\n"
    )


def test_a_job_that_accounting_has_not_heard_of_has_a_cause(export):
    (export / "jobs.txt").write_text(listed(34, "eve", 4000, 4))
    job = now(load_trace(export), user="eve").jobs.row(0, named=True)
    assert (job["job_id"], job["cause"]) == ("34", "fragmentation")


def live_as(monkeypatch, export, user, **more):
    monkeypatch.setattr(sources, "live_export", lambda _: Live(export, user, ["A note."], **more))


@pytest.mark.parametrize(("user", "shown"), [("cy", ["32"]), ("ann", []), ("root", ["32", "33"])])
def test_a_caller_who_has_had_no_job_sees_everybodys(whywait, export, monkeypatch, user, shown):
    live_as(monkeypatch, export, user)
    assert [job["job_id"] for job in json.loads(whywait("now", "--json").stdout)["jobs"]] == shown


def test_an_empty_answer_keeps_its_notes(whywait, export, monkeypatch):
    live_as(monkeypatch, export, "ann")
    assert "Others had 2 pending jobs: see --user and --tenant.\n\nA note." in whywait("now").stdout


def test_no_start_is_forecast_on_a_cluster_that_only_seems_empty(whywait, tmp_path, monkeypatch):
    live_as(monkeypatch, slurm_export(tmp_path / "site", *QUEUE[2:]), "cy", has_all_jobs=False)
    (job,) = json.loads(whywait("now", "--json").stdout)["jobs"]
    assert (job["cause"], job["start_p50_s"]) == ("unexplained", None)


@pytest.mark.slow
def test_a_job_that_later_ones_keep_passing_has_no_latest_start():
    """Small jobs overlap for ever, so the node is empty only once a replay's arrivals run out."""
    small = [(str(n), "ann", 10 * n, 10 * n, 15, 1, 20) for n in range(30)]
    trace = table_trace([*small, ("wide", "bo", 285, None, None, 4, 20)], 4)
    trace = replace(trace, observed_until_s=295)
    found = {
        mode: answer(trace, load_policy("fifo", {"blocking.mode": mode}), Question()).jobs.row(0, named=True)
        for mode in ("skip", "strict")
    }
    assert (found["skip"]["start_p90_s"], found["strict"]["start_p90_s"]) == (None, 305)
    assert "later jobs kept passing it" in found["skip"]["why"]


def test_jobs_that_still_wait_do_not_narrow_the_range():
    """Each was forecast to wait for 900 s to 1,100 s, and none has had the time to."""
    forecast = dict(zip(correction.REPLAYED, (900.0, 1000.0, 1100.0), strict=True))
    earlier = conform(pl.DataFrame({"at_s": range(60)}).with_columns(waited_s=0.0, **forecast), SAMPLES)
    assert correction.Correction(earlier, 100).applied(earlier.head(1)).select(STARTS).row(0) == (
        900,
        1000,
        1100,
    )
