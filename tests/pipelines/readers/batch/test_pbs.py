import pytest

from tests.pipelines.readers.batch import logs
from tests.pipelines.readers.batch.logs import T0, at, column, limits, pbs, pbs_job, pbs_json, placed, times


@pytest.mark.parametrize(
    ("asks", "expected"),
    [
        ("ngpus=4 ncpus=8 mem=2gb select=2:ncpus=4:ngpus=2:mem=1gb place=scatter:excl", (4, 8, 2, 2, True)),
        ("select=2:ngpus=2:mem=512mb+ngpus=1 place=free", (5, None, 1, None, False)),
        ("nodes=2:ppn=8:gpus=2:exclusive_process", (4, 16, None, 2, False)),
        ("nodes=g1:ppn=2+g2:ppn=3:gpus=1", (1, 5, None, None, False)),
        ("nodes=1:ppn=4 gpus=2", (2, 4, None, None, False)),
    ],
)
def test_requests_in_each_spelling(asks, expected, files):
    trace = files.read(files.write("log", pbs("E", 1, asks=asks)))
    assert column(trace, "gpus", "cpus", "memory_gb", "nodes", "exclusive") == {"1": expected}


def test_chunks_give_the_gpus_on_each_host(files):
    where = {
        "exec_host": "g1/0*2+g2/0+g1/1",
        "exec_vnode": "(g1[0]:ngpus=1+g1[1]:ngpus=1)+(g2:ngpus=1)+(g1[1]:ngpus=1)",
    }
    trace = files.read(files.write("log", pbs("E", 1, asks="ngpus=4", account='"my lab"', **where)))
    assert (placed(trace), column(trace, "tenant")) == ([("1", "g1", 3), ("1", "g2", 1)], {"1": "my lab"})


def test_reruns_holds_deletions_and_arrays(files):
    records = [
        *(pbs(kind, 1, end=50) for kind in "QSR"),
        *(pbs(kind, 1, start=80) for kind in "SE"),
        pbs("Q", 2, etime=0),
        pbs("E", 2, start=90, etime=at(70)),
        pbs("Q", 3),
        pbs("D", 3, end=60),
        *(pbs("E", name) for name in ("4[]", "4[1]")),
        pbs("R", 5, end=20),
        pbs("D", 5, end=30),
        pbs("S", 6, start=120),
        pbs("Q", 7, submit=100),
        pbs("D", 8),
        pbs("R", 9, end=20),
    ]
    trace = files.read(files.write("log", "".join(records)))
    assert times(trace) == {
        "1": [(0, 10, 50), (50, 80, 110)],
        "2": [(70, 90, 110)],
        "3": [(0, None, 60)],
        "4[1]": [(0, 10, 110)],
        "5": [(0, 10, 20), (20, None, 30)],
        "6": [(0, 120, None)],
        "9": [(0, 10, 20), (20, None, None)],
        "7": [(100, None, None)],
    }
    assert trace.excluded["job_id"].to_list() == ["8"]
    assert "only jobs that ended" not in files.notes(trace)


def test_a_run_whose_end_is_lost_does_not_hold_its_gpus_for_ever(files):
    log = pbs("S", 1, asks="ngpus=1 walltime=01:00:00") + pbs("E", 2, 200_000, 200_000, 200_001)
    assert times(files.read(files.write("log", log)))["1"] == [(0, 10, 3610)]


def test_qstat_alone_is_a_history(files):
    jobs = {
        "1.head": pbs_job("F", 0, etime=5, stime=10, obittime=110, Exit_status=0, exec_host="g1/0"),
        "2.head": pbs_job("H", 1),
        "3.head": pbs_job("W", 2, Execution_Time=900),
        "4[].head": pbs_job("B", 3, etime=3, stime=20),
        "4[1].head": {"job_state": "R", "stime": logs.clock(20), "exec_host": "g1/1"},
        "4[2].head": {"job_state": "Q"},
    }
    trace = files.read(files.write("qstat", pbs_json("Jobs", jobs)))
    assert list(times(trace).values()) == [
        [(5, 10, 110)],
        *[[(500, None, None)]] * 2,
        [(3, 20, None)],
        [(3, None, None)],
    ]
    assert trace.pending_jobs.select("hold", "released_s").rows() == [
        ("held", None),
        ("begin_time", T0 + 900),
    ]
    assert set(column(trace, "gpus", "user").values()) == {(2, "ann")}


def test_qstat_settles_what_the_logs_leave_open(files):
    files.write("log", pbs("S", 1) + pbs("S", 2) + pbs("Q", 3, submit=5) + pbs("E", 4))
    running = {"stime": 10, "exec_host": "g1/0"}
    files.write(
        "qstat",
        pbs_json("Jobs", {"1.head": pbs_job("R", 0, **running), "3.head": pbs_job("R", 5, **running)}),
    )
    assert times(files.read()) == {
        "1": [(0, 10, None)],
        "2": [(0, 10, 110)],
        "4": [(0, 10, 110)],
        "3": [(5, 10, None)],
    }


def test_nodes_queues_and_limits(files):
    other = {"user": "bob", "queue": "short", "exec_host": "g2/0"}
    files.write(
        "log",
        pbs("E", 1, asks="select=1:ngpus=1:model=A100") + pbs("E", 2, asks="nodes=1:gpus=1:fast", **other),
    )
    files.write("nodes", logs.PBSNODES)
    files.write("server", logs.QMGR)
    trace = files.read()
    assert trace.nodes.select("node", "gpus", "cpus", "memory_gb", "pool").rows() == [
        ("g1", 4, 16, 64, "gpu"),
        ("g2", 3, 12, 16, "short"),
    ]
    assert column(trace, "constraint", "priority") == {"1": ("model=a100", 50), "2": ("fast", None)}
    assert limits(trace) == [
        {"user": "ann", "qos": "gpu", "jobs": 3},
        {"user": "ann", "gpus": 8},
        {"user": "bob", "gpus": 2},
        {"tenant": "lab", "gpus": 9},
    ]


def test_nodes_as_json(files):
    files.write("log", pbs("E", 1))
    files.write(
        "nodes", pbs_json("nodes", {"g1": {"resources_available": {"ngpus": 8, "ncpus": 64, "mem": "1tb"}}})
    )
    assert files.read().nodes.select("node", "gpus", "cpus", "memory_gb").rows() == [("g1", 8, 64, 1024)]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("value", ["005", ".5", "nan", r'"a\,b"', '"say "hi""'])
def test_values_that_qstat_leaves_invalid_are_text(value, ending, files):
    job = pbs_job("Q", 20, Variable_List={"A": "?", "B": "?"}) | {"Job_Name": "?"}
    text = pbs_json("Jobs", {"4.head": job}).replace('"?"', value).replace("\n", ending)
    trace = files.read(files.write("qstat.json", text.encode()))
    assert column(trace, "name", "gpus") == {"4": (value.strip('"'), 2)}


def test_a_rerun_without_values_ends_the_run(files):
    rerun = pbs("R", 1, end=60).rpartition(";")[0] + ";\n"
    text = pbs("S", 1) + rerun + pbs("S", 1, 0, 200) + pbs("E", 1, 0, 200, 300)
    assert times(files.read(files.write("log", text))) == {"1": [(0, 10, 60), (60, 200, 300)]}


def test_subjobs_that_never_started_are_said_to_be_missing(files):
    trace = files.read(files.write("log", pbs("Q", "1[]") + pbs("S", "1[1]")))
    assert "lack subjobs that never started" in files.notes(trace)
