import pytest

from tests.pipelines.readers.batch.logs import column, jobcomp, times


def test_requeues_arrays_gangs_and_jobs_that_never_ran(files):
    held = jobcomp(5, 0, 90, 90, "CANCELLED", nodes="(null)").replace(
        "EligibleTime=2025-03-01T00:00:00", "EligibleTime=unknown"
    )
    records = [
        jobcomp(1, state="PENDING"),
        jobcomp(1, 110, 200, 300),
        jobcomp(9, more="ArrayJobId=2 ArrayTaskId=7 "),
        *(jobcomp(3 + offset, more=f"HetJobId=3 HetJobOffset={offset} ") for offset in (0, 1)),
        held,
        jobcomp(6, 0, 90, 90, "CANCELLED", "é JobState=x Account=y", "(null)"),
    ]
    files.write("jobcomp.log", "".join(records))
    files.write(
        "slurm.conf",
        "ClusterName=lab\nSchedulerType=sched/builtin\nNodeName=g1 Gres=gpu:8\nPartitionName=gpu Nodes=g1\n",
    )
    trace = files.read()
    assert times(trace) == {
        "1": [(0, 10, 110), (110, 200, 300)],
        "2_7": [(0, 10, 110)],
        "3": [(0, 10, 110)],
        "5": [(90, None, 90)],
        "6": [(0, None, 90)],
    }
    assert column(trace, "name", "tenant", "time_limit_s")["6"] == ("é JobState=x Account=y", "red", 3600)
    assert (column(trace, "gpus")["3"], trace.nodes["gpus"].to_list(), len(trace.site)) == (2, [8], 1)


@pytest.mark.parametrize("gres", ["gpu:2", "cpu=4,node=1,gres/gpu=2"])
def test_older_logs_have_gres_in_place_of_tres(gres, files):
    text = jobcomp(1).replace("Tres=cpu=4,mem=16G,node=1,billing=4,gres/gpu=1", f"Gres={gres}")
    assert column(files.read(files.write("log", text)), "gpus") == {"1": 2}


def test_a_log_without_gpus_says_that_they_need_the_database(files):
    trace = files.read(files.write("log", jobcomp(1).replace(",gres/gpu=1", "")))
    assert "gres/gpu, which needs slurmdbd" in files.notes(trace)
