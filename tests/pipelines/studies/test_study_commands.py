import shlex
import shutil

import pytest

from tests.pipelines.studies.clusters import small_quota, write
from whywait._model.window import read_moment
from whywait._services import sweep as studies

# On one node: a runs from 0 to 100, b waits for it, and c comes later.
HISTORY = """job_id,submit_time,start_time,duration,gpus
z,0,0,5,2
a,0,0,100,6
b,10,100,50,4
c,60,100,30,4
d,500,500,9,1
"""
SACCT = "JobID|Account|Submit|Start|End|AllocTRES|NodeList|State\n" + "".join(
    f"{i}|a|{1700000000 + i}|{1700000000 + 2 * i}|{1700000002 + 2 * i}|gres/gpu=8,node=1|n1|COMPLETED\n"
    for i in range(1, 9)
)


@pytest.fixture
def made(whywait, tmp_path):
    whywait("ingest", write(tmp_path / "made", small_quota(jobs=600)))


def test_a_recommendation_is_reproduced_by_its_command(whywait, made):
    assert "Reproduce" in whywait("advise", "made").stdout
    ((command, policy, wait),) = whywait.rows(
        "SELECT command, policy, wait_s FROM stored.recommendations WHERE rank = 1"
    )
    whywait(*shlex.split(command)[1:])
    later = f"policy = '{policy}' AND submit_s >= (SELECT split_s FROM stored.advice)"
    assert float(whywait.rows(f"SELECT avg(wait_s) FROM outcomes WHERE {later}")[0][0]) == pytest.approx(
        float(wait)
    )
    assert whywait.rows("SELECT count(*) FROM perturbations") == [("18",)]

    file = whywait.workspace.policies / f"{policy}.toml"
    file.write_text("# mine\n")
    assert "up to date" in whywait("advise", "made").stderr
    assert file.read_text() == "# mine\n"


@pytest.mark.parametrize("packed", [False, True])
def test_a_sources_slurm_conf_is_the_baseline(whywait, tmp_path, packed):
    folder = tmp_path / "site"
    folder.mkdir()
    (folder / "sacct.txt").write_text(SACCT)
    (folder / "slurm.conf").write_text("SchedulerType=sched/builtin\nNodeName=n1 Gres=gpu:8\n")
    whywait("ingest", shutil.make_archive(str(folder), "zip", folder) if packed else folder)
    whywait("advise", "site")
    assert whywait.rows("SELECT baseline_source FROM stored.advice") == [("site",)]


def test_an_interrupted_sweep_carries_on(whywait, made, monkeypatch):
    real, computed = studies.sweep_points, []

    def stopping(*args):
        for row in real(*args):
            computed.append(row["point"])
            yield row
            if len(computed) == 2:
                raise KeyboardInterrupt

    monkeypatch.setattr(studies, "sweep_points", stopping)
    command = ("sweep", "made", "--vary", "size=1,2", "--vary", "blocking.mode=strict,skip", "--name", "it's")
    assert whywait.attempt(*command).exit_code != 0
    assert "2 of 5 points are stored" in whywait(*command).stderr
    assert computed == [0, 1, 2, 3, 4]
    assert whywait.rows("SELECT sweep, varied, gpus, verdict FROM stored.sweep_points WHERE point = 3") == [
        ("it's", "size=2, blocking.mode=strict", "128.0", "better")
    ]


def test_the_sweep_job_stores_its_points(whywait, made):
    from whywait._dagster.resources import resources
    from whywait._dagster.studies import sweep

    config = {"ops": {"sweep_trace": {"config": {"trace": "made", "vary": ["load=2"]}}}}
    assert sweep.execute_in_process(config, resources=resources(whywait.workspace)).success
    assert whywait.rows("SELECT count(*) FROM stored.sweep_points") == [("3",)]


def test_bad_requests_are_refused(whywait, made):
    for arguments, message in {
        "sweep made --vary size=0": "a number from 0.01",
        "sweep made --vary size": "AXIS=VALUES",
        "sweep made --vary load=2:1:1": "rising",
        "sweep made --vary quota.c=1": "It has: a, b",
        "sweep made --vary add_nodes=-8": "only 8",
        "sweep made --vary blocking.mod=skip": "Did you mean blocking.mode",
        "sweep made --vary size=1:2:0.001 --vary load=1:2:0.01": "10,000",
        "sweep made -p recorded": "History cannot be varied",
        "sweep made --price nan": "0 or more",
        "advise made -p sjf": "true run times",
        "advise made --tenant-limit -1": "no limit",
        "advise other": "no trace named",
        "ingest made --from 99999999999": "No job",
        "ingest made --from 5 --warm": "recorded starts",
    }.items():
        assert message in whywait.refused(*arguments.split())


def test_eight_digits_are_a_date_where_a_trace_has_dates():
    assert [read_moment("--from", "20240301", "lab", calendar) for calendar in (True, False)] == [
        1709251200,
        20240301,
    ]


def test_a_window_starts_empty_or_from_history(whywait, tmp_path, write_cluster):
    whywait("ingest", write_cluster(tmp_path / "lab", HISTORY))
    window = ("run", "lab", "-p", "fifo", "--from", "50", "--until", "400")
    whywait(*window)
    whywait(*window, "--warm")
    whywait("ingest", "lab@50..400+warm")
    waits = "SELECT job_id, wait_s, end_s FROM outcomes WHERE trace = '{}' AND policy = '{}' ORDER BY 1"
    assert whywait.rows(waits.format("lab@50..400", "fifo")) == [("c", "0", "90")]
    for policy in ("fifo", "recorded"):
        assert whywait.rows(waits.format("lab@50..400+warm", policy)) == [
            ("a", "0", "100"),
            ("b", "50", "150"),
            ("c", "40", "130"),
        ]
    assert whywait.rows("SELECT job_id FROM excluded WHERE trace LIKE '%warm' ORDER BY 1") == [("d",), ("z",)]
