import pytest

from tests.pipelines.readers.batch import logs
from tests.pipelines.readers.batch.logs import at, bjobs, column, lsf, placed, times


@pytest.mark.parametrize(
    ("hosts", "gpus", "expected"),
    [
        (("g1", "g1", "g2"), "2.00", [2, 2]),
        (("2*g1", "g2"), "2.00/host", [2, 2]),
        (("2*g1", "g2"), "1.00/task", [2, 1]),
    ],
)
def test_gpus_count_for_each_host_or_task(hosts, gpus, expected, files):
    trace = files.read(files.write("log", lsf(1, hosts=hosts, gpus=gpus, index=4, name='é ""q"" x')))
    assert [held for *_, held in placed(trace)] == expected
    assert column(trace, "gpus", "cpus", "tenant", "time_limit_s", "name") == {
        "1[4]": (sum(expected), 3, "red", 3600, 'é "q" x')
    }


def test_a_job_that_never_started_asked_for_gpus_on_each_planned_host(files):
    trace = files.read(files.write("log", lsf(1) + lsf(2, 0, None, 50, (), "2.00", "span[ptile=4]", tasks=8)))
    assert (times(trace)["2"], column(trace, "gpus", "nodes")["2"]) == ([(0, None, 50)], (4, 2))


@pytest.mark.parametrize(
    ("hold", "eligible"),
    [
        ({"begin": at(150)}, 150),
        ({"after": "done(1) && ended(1)"}, 110),
        ({"after": "done(1)", "ineligible": 120}, 120),
        ({"after": "done(99)"}, 200),
        ({"after": "started(1)"}, 200),
    ],
)
def test_holds_are_no_waits(hold, eligible, files):
    assert times(files.read(files.write("log", lsf(1) + lsf(2, 0, 200, 300, **hold))))["2"] == [
        (eligible, 200, 300)
    ]


def test_a_requeued_job_has_a_record_for_each_run_and_other_records_are_passed_over(files):
    trace = files.read(files.write("log", lsf(1) + '"JOB_RESIZE" "10.1" 1 2\n' + lsf(1, 0, 150, 160)))
    assert (times(trace), len(trace.excluded)) == ({"1": [(0, 10, 110), (110, 150, 160)]}, 0)


def test_records_that_stop_short_name_the_fields_that_they_lack(files, warned):
    trace = files.read(files.write("log", lsf(1).partition(' "echo')[0] + "\n"))
    assert times(trace) == {"1": [(0, 10, 110)]}
    assert "LSF's fields projectName, idx and effectiveResReq" in warned.text


def test_bjobs_takes_its_year_from_the_log_and_its_estimates_are_not_history(files):
    files.write("log", lsf(1, 5, 70))
    files.write(
        "bjobs",
        bjobs((1, "RUN", 5, 70), (2, "RUN", -6_000_000, 120), (3, "PEND", 60, 900), (4, "PSUSP", 60, 900)),
    )
    trace = files.read()
    assert times(trace) == {
        "2": [(-6_000_000, 120, None)],
        "1": [(5, 70, 110)],
        "3": [(60, None, None)],
        "4": [(120, None, None)],
    }
    assert column(trace, "gpus", "time_limit_s")["2"] == (4, 3600)
    assert "without a year" in files.refusal(files.folder / "bjobs")


def test_hosts_need_the_list_of_gpus(files, warned):
    files.write("log", lsf(1))
    files.write("bhosts", logs.BHOSTS)
    assert len(files.read().nodes) == 1 and "lshosts -gpu" in warned.text
    files.write("gpus", logs.LSHOSTS_GPU)
    assert files.read().nodes.select("node", "gpus", "cpus", "gpu_type").rows() == [
        ("g1", 2, 16, "NVIDIAA100"),
        ("g2", 0, 8, None),
    ]


@pytest.mark.parametrize("usage", ["ngpus_shared=0.00:ngpus_excl_p=2.00", "ngpus=2.00", "gpu=2"])
def test_older_and_local_names_of_gpus(usage, files):
    text = lsf(1).replace("ngpus_physical=1.00", usage)
    assert column(files.read(files.write("log", text)), "gpus") == {"1": 2}
