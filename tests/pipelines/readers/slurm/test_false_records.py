import pytest

from tests.pipelines.readers.slurm.exports import assumed, job, pending, read, rows, sacct

DAY = 86_400
NODES = "g1|gpu|64|512000|gpu:A100:4|idle\ng2|gpu|64|512000|gpu:v100:4|idle\n"


def running(job_id, elapsed, **changes):
    return job(job_id, 4, State="RUNNING", End="Unknown", ElapsedRaw=str(elapsed), **changes)


def asking(gpu_type, total=""):
    return f"cpu=4,{total}gres/gpu:{gpu_type}=1,node=1"


@pytest.mark.parametrize("columns", [None, [*job("1"), "TimelimitRaw"]])
def test_a_runaway_holds_nothing_and_is_named(tmp_path, caplog, columns):
    later = job("2", 4, Submit=9 * DAY, Eligible=9 * DAY, Start=9 * DAY, End=9 * DAY + 60)
    trace = read(tmp_path, sacct(running("1", 9 * DAY, TimelimitRaw="60"), later, columns=columns), NODES)
    assert trace.jobs["job_id"].to_list() == trace.placements["job_id"].to_list() == ["2"]
    assert trace.excluded["job_id"].to_list() == ["1"]
    assert "'1'" in caplog.text


@pytest.mark.parametrize(
    "jobs",
    [
        [running("1", 3700, TimelimitRaw="60")],
        [running("1", 9 * DAY, TimelimitRaw="UNLIMITED")],
        [
            running("1", 2 * DAY, TimelimitRaw="60"),
            job("2", End=DAY + 3600, TimelimitRaw="60", NodeList="g2"),
        ],
    ],
    ids=["about to be killed", "no limit", "limits are soft"],
)
def test_a_long_run_is_no_runaway(tmp_path, jobs):
    assert read(tmp_path, sacct(*jobs), NODES).excluded.is_empty()


def test_gpu_types_are_the_same_in_any_case(tmp_path):
    tres = asking("a100", "gres/gpu=1,")
    qos = "Name|GrpTRES\nnormal|gres/gpu:A100=2\n"
    trace = read(tmp_path, sacct(job("1", ReqTRES=tres, AllocTRES=tres)), NODES, qos)
    assert trace.jobs["gpu_type"][0] == trace.nodes["gpu_type"][0] == "a100"
    assert trace.quotas["gpu_type"].drop_nulls().to_list() == ["a100"]


def test_given_nodes_take_the_jobs_spelling_of_a_type(tmp_path):
    (export := tmp_path / "export").mkdir()
    (nodes := tmp_path / "nodes.csv").write_text("node,gpus,gpu_type\ng1,4,A100\ng2,4,H100\n")
    trace = read(export, sacct(job("1", ReqTRES=asking("A100"))), nodes=nodes)
    assert trace.nodes["gpu_type"].to_list() == ["a100", "H100"]


def test_a_type_that_accounting_filled_in_is_no_constraint(tmp_path):
    jobs = [
        job("1", ReqTRES=asking("a100"), AllocTRES=asking("v100"), NodeList="g2"),
        pending("2", ReqTRES=asking("a100")),
        pending("3", ReqTRES=asking("v100")),
        pending("4", ReqTRES=asking("a100", "gres/gpu=1,")),
    ]
    trace = read(tmp_path, sacct(*jobs), NODES)
    assert rows(trace.jobs, "gpu_type", "gpus") == [(None, 1), (None, 1), ("v100", 1), ("a100", 1)]
    assert "fills in a type" in assumed(trace)


def test_the_nodes_show_that_a_type_was_filled_in(tmp_path):
    row = job("1", ReqTRES=asking("a100"), AllocTRES=asking("a100"), NodeList="g2")
    assert read(tmp_path, sacct(row), NODES).jobs["gpu_type"].item() is None


@pytest.mark.parametrize(("node", "excluded"), [("g1", ["1"]), ("g2", [])])
def test_a_run_without_a_limit_is_a_runaway_if_later_jobs_held_its_gpus(tmp_path, node, excluded):
    later = job("2", Submit=DAY, Eligible=DAY, Start=DAY, End=DAY + 60, NodeList=node)
    assert read(tmp_path, sacct(running("1", 2 * DAY), later), NODES).excluded["job_id"].to_list() == excluded
