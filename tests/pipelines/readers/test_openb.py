import pytest

from whywait._systems.public.catalog import CATALOG
from whywait._systems.public.totals import check_totals

PODS = """
    name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
    p0,1500,2048,1,460,T4|P100|T4,LS,Running,0,100,2
    p1,1000,1024,8,1000,nan,BE,Pending,5,50,nan
    p2,1000,1024,0,0,,BE,Failed,5,9,5
"""
NODES = "sn,cpu_milli,memory_mib,gpu,model\n"


def test_pods_and_nodes(files):
    files.write("openb_pod_list_default.csv", PODS)
    files.write("openb_node_list_all_node.csv", NODES + "n0,32000,262144,0,\nn1,64000,1024,2,T4\n")
    files.write("openb_node_list_gpu_node.csv", NODES + "n0,64000,1024,2,T4\n")
    trace = files.read()
    assert trace.jobs.select("gpus", "cpus", "memory_gb", "gpu_type", "duration_s", "end_s").rows() == [
        (0.46, 1.5, 2, "P100|T4", 98, 100),
        (8, 1, 1, None, None, 50),
        (0, 1, 1, None, 4, 9),
    ]
    assert trace.nodes.select("gpus", "cpus", "memory_gb").rows() == [(0, 32, 256), (2, 64, 1)]


def test_a_list_without_times_is_refused(files):
    files.write(
        "openb_pod_list_multigpu20.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,1,1,1,1000\n"
    )
    assert "multigpu lists have no times" in files.refusal()


def test_real_totals(real_traces, files):
    trace = files.read(real_traces / "openb")
    assert "meets its published totals" in files.notes(check_totals(trace, CATALOG["openb"].totals))
    waits = (trace.jobs["start_s"] - trace.jobs["submit_s"]).drop_nulls()
    assert (len(waits), round(waits.mean(), 3), waits.max()) == (7255, 61.302, 14_330)
    assert trace.jobs["gpus"].sum() == pytest.approx(6086.8)
