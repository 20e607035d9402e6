"""What holds for the logs of all batch schedulers."""

import gzip

import pytest

import whywait
from tests.pipelines.readers.batch.logs import LOGS, SOURCES, T0, column, grid, placed, qstat_xml, times
from whywait._systems.common.batch import files as batches
from whywait._systems.site import site_policy

JOBS = [(1, 0, 10, 110), (2, 5, 110, 150)]
every_log = pytest.mark.parametrize(
    "kind", [kind if kind == "slurm" else pytest.param(kind, marks=pytest.mark.slow) for kind in LOGS]
)


def log(kind, jobs=JOBS):
    return "".join(LOGS[kind](*job) for job in jobs)


def waits(trace):
    return [start - eligible for runs in times(trace).values() for eligible, start, _ in runs if start]


@pytest.mark.parametrize("kind", LOGS)
def test_a_log_is_known_by_its_content(kind, files):
    trace = files.read(files.write("anything", log(kind)))
    assert kind.startswith(trace.format)
    assert list(times(trace).values()) == [[(0, 10, 110)], [(5, 110, 150)]]
    assert set(column(trace, "gpus", "user").values()) == {(1, "ann")}
    assert [row[1:] for row in placed(trace)] == [("g1", 1)] * 2


@every_log
def test_rotated_logs_may_overlap_and_be_saved_in_any_way(kind, files, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 300)
    files.write("log.1.gz", gzip.compress(log(kind).encode()))
    files.write("log", ("\ufeff" + log(kind, [JOBS[1], (3, 7, 150, 160)]).replace("\n", "\r\n")).encode())
    assert waits(files.read()) == [10, 105, 143]


@pytest.mark.parametrize("kind", ["grid-engine", "pbs", "lsf", "slurm"])
def test_a_damaged_line_is_listed_and_the_rest_are_read(kind, files, warned):
    cut = LOGS[kind](9)[:75]
    trace = files.read(files.write("log", log(kind) + cut + "\n" + log(kind, [(3, 7, 150, 160)]) + cut))
    assert waits(trace) == [10, 105, 143]
    assert trace.excluded["job_id"].to_list() == ["log, line 3", "log, last line"]
    assert "log, line 3: this record of" in warned.text


def test_a_log_without_a_whole_record_names_its_format_and_the_field(files):
    message = files.refusal(files.write("log", log("pbs").replace("ctime", "time")))
    assert "line 1: this record of a PBS accounting log has no readable ctime" in message


@every_log
def test_history_ends_where_running_jobs_are_missing(kind, files, warned):
    """Two GPUs are always busy. From 4,000 s on, one is held by a job that has not ended."""
    jobs = [(n + 1, 500 * (n // 2) - 300, 500 * (n // 2), 500 * (n // 2 + 1)) for n in range(2, 16)]
    jobs += [(20, 3900, 4000, 4200), (21, 3950, 4200, 4500), (22, 3960, 4500, 4600), (23, 4300, 4600, 4700)]
    jobs += [(0, 0, 0, 1000)]
    trace = files.read(files.write("log", log(kind, [(n + 1, *rest) for n, *rest in jobs])))
    assert (trace.observed_until_s - T0, len(trace.excluded)) == (4000, 1)
    assert [job for job in trace.jobs["assumed_s"] if job] == [200, 300, 100]
    assert "History ends there, without the 1 job submitted later" in warned.text


def test_a_listing_of_the_queue_keeps_history_whole(files):
    jobs = [(n, 100 * n - 300, 100 * n, 100 * n + 200) for n in range(3, 30)] + [(30, 2700, 3500, 3600)]
    files.write("accounting", log("grid-engine", [*jobs, (31, 2700, 3600, 3610), (2, 0, 0, 1500)]))
    assert files.read().observed_until_s - T0 < 3610
    files.write("qstat.xml", qstat_xml((32, "r", 3000)))
    assert files.read().observed_until_s - T0 == 3610


@every_log
def test_jobs_that_waited_for_others_before_the_log_began_count_from_then(kind, files):
    survivors = [(n, 0, 300 * n, 2000 + n) for n in (1, 2, 3)]
    trace = files.read(
        files.write("log", log(kind, survivors + [(n, 2100, 2100, 2200) for n in range(4, 9)]))
    )
    assert (trace.jobs["carried"].sum(), sum(waits(trace))) == (3, 0)
    assert trace.jobs["start_s"].min() - T0 == 2000


def test_an_id_that_comes_round_again_is_another_job(files):
    trace = files.read(files.write("log", log("pbs", [(1, 0, 10, 20), (1, 9000, 9001, 9002)])))
    assert list(times(trace)) == ["1", "1#2"]


@pytest.mark.parametrize("kind", ["grid-engine", "htcondor", "pbs", "lsf"])
def test_the_preset_stands_in_for_the_site(kind, files):
    policy = site_policy(files.read(files.write("log", log(kind))).site)
    assert (policy.name, policy.blocking.mode) == (f"site-{kind}", "skip")
    assert "stands in" in policy.summary


def test_only_the_cycle_explains_a_wait_beside_free_gpus(files):
    """Job 3 could start throughout. It is not behind job 2, which the scheduler passes over."""
    wide = grid(2, 1, 100, 110, asks="-l gpu=2")
    trace = files.read(files.write("log", grid(1, 0, 0, 100) + wide + grid(3, 2, 42, 50)))
    causes = "SELECT capacity_s, ordering_cycle_s, ordering_s, unexplained_s FROM outcomes ORDER BY job_id"
    assert whywait.replay(trace, ["recorded"], ranges=False).sql(causes).rows()[1:] == [
        (99, 0, 0, 0),
        (0, 15, 15, 25),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_pseudonyms_leave_no_name(source, files):
    for name, text in SOURCES[source].items():
        files.write(name, text)
    trace = files.read(pseudonyms=True)
    texts = "".join(str(table.rows()) for table in vars(trace).values() if hasattr(table, "rows"))
    assert not [name for name in ("'ann'", "'red'", "'g1", "train", "gpu.q") if name in texts]


@pytest.mark.parametrize("text", ["2025-03-01 00:10:00,123 INFO job 1 started, on g1\n", 'a=1;b="x\n'])
def test_an_unknown_log_is_told_which_formats_are_known(text, files):
    message = files.refusal(files.write("scheduler.log", text * 3))
    assert "no format that whywait knows" in message and "htcondor, grid-engine, pbs, lsf" in message


def test_a_queue_that_drained_under_a_limit_is_kept_whole(files):
    """Four GPUs are busy at first. Then one user's jobs run one by one, far within their time limit."""
    runs = [(0, 100 * (n // 4), 100 * (n // 4 + 1)) for n in range(40)]
    runs += [(0, start, start + 100) for start in range(1000, 1800, 100)]
    text = "".join(grid(n, *run, asks="-l gpu=1,h_rt=86400") for n, run in enumerate(runs, 1))
    trace = files.read(files.write("log", text))
    assert (trace.observed_until_s - T0, trace.jobs["end_s"].null_count()) == (1800, 0)
