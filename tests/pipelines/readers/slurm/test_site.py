import pytest

from tests.pipelines.readers.slurm.exports import SINFO, T0, assumed, job, read, refusal, rows, sacct
from whywait._errors import WhywaitError
from whywait._systems.slurm.conf import beside, parse_conf, time_setting_s
from whywait._systems.slurm.hostlist import expand_hosts

JOB = sacct(job("1"))
NODE_COLUMNS = ("node", "gpus", "pool", "gpu_type", "cpus", "memory_gb")

LISTINGS = {
    "sinfo": "g1|gpu*|64|2048|gpu:a100:4(S:0,1),shard:16|idle\ng1|debug|64|2048|gpu:a100:4|idle\n"
    "c1|debug|8|1024|(null)|idle~\n",
    "sinfo with a header": "GRES  NODELIST PARTITION MEMORY CPUS\ngpu:a100:4  g1 gpu*  2048  64\n"
    "gpu:a100:4  g1 debug  2048  64\n(null)  c1  debug  1024  8+\n",
    "scontrol": "NodeName=g1 Arch=x86_64\n   CPUEfctv=64 CPUTot=66\n   Gres=gpu:a100:4\n   RealMemory=2048\n"
    "   State=IDLE\n   Partitions=gpu,debug\n   Reason=was Gres=gpu:1 [root]\n\n"
    "NodeName=c1 CPUTot=8 Gres=(null) OS=Linux 6.1 #1 RealMemory=1536 MemSpecLimit=512 Partitions=debug\n",
    "slurm.conf": "# NodeName=old\nnodename=DEFAULT Gres=gpu:a100:4 RealMemory=2048\n"
    "NodeName=g1 Sockets=2 CoresPerSocket=16 \\\n  ThreadsPerCore=2 Features=fast # new\n"
    'NodeName=c1 CPUs=8 RealMemory=1024 Gres=""\nNodeName=later State=FUTURE\nNodeSet=quick Feature=fast\n'
    "PartitionName=gpu Nodes=quick\nPartitionName=debug Nodes=ALL\n",
}


@pytest.mark.parametrize("listing", LISTINGS)
def test_each_listing_gives_the_same_nodes(tmp_path, listing):
    assert rows(read(tmp_path, JOB, LISTINGS[listing]).nodes, *NODE_COLUMNS) == [
        ("g1", 4, "gpu|debug", "a100", 64, 2),
        ("c1", 0, "debug", None, 8, 1),
    ]


def test_gres_conf_is_not_taken_for_a_node_list(tmp_path):
    trace = read(tmp_path, JOB, "NodeName=x[1-4] Name=gpu File=/dev/nvidia0\n", SINFO)
    assert trace.nodes["node"].to_list() == ["g1", "g2"]
    assert "not read: file1" in assumed(trace)


def test_memory_that_slurm_does_not_count_limits_nothing(tmp_path):
    trace = read(tmp_path, JOB, SINFO, "ClusterName=a\nSelectTypeParameters=CR_Core\n")
    assert trace.nodes["memory_gb"].to_list() == [None, None]


def test_a_lone_export_gives_nodes_by_what_they_held(tmp_path):
    held = "gres/gpu:h100=2,gres/gpu=2"
    jobs = [job("1", AllocTRES=held), job("2", AllocTRES=held, Partition="low"), job("3", 3, NodeList="g2")]
    trace = read(tmp_path, sacct(*jobs))
    assert rows(trace.nodes, *NODE_COLUMNS[:4]) == [("g1", 4, "gpu|low", "h100"), ("g2", 3, "gpu", None)]
    assert "estimated" in assumed(trace)


def test_includes_are_found_beside_the_file(tmp_path):
    main = (
        "ClusterName=a\nInclude /etc/slurm/%c-nodes.conf\ninclude gone.conf\nPartitionName=gpu Nodes=g[1-2]\n"
    )
    trace = read(tmp_path, JOB, named={"main.conf": main, "a-nodes.conf": "NodeName=g[1-2] Gres=gpu:2\n"})
    assert rows(trace.nodes, "node", "gpus", "pool") == [("g1", 2, "gpu"), ("g2", 2, "gpu")]
    assert "missing: gone.conf" in assumed(trace)
    main = tmp_path / "main.conf"
    assert parse_conf(main.read_text(), "main", beside(main)).members == {"gpu": ["g1", "g2"]}


def test_a_file_that_includes_itself_is_refused(tmp_path):
    message = refusal(tmp_path, JOB, named={"slurm.conf": "ClusterName=a\nInclude slurm.conf\n"})
    assert "slurm.conf, line 2" in message
    assert "includes itself" in message


def test_settings_are_kept_for_use_as_a_policy():
    conf = parse_conf(
        "SchedulerParameters=bf_interval=2,Defer\nPriorityWeightAge = 10\nEmpty= Next=1\n", "conf"
    )
    assert conf.parameters("schedulerparameters") == {"bf_interval": "2", "defer": ""}
    assert [conf.settings[key] for key in ("priorityweightage", "empty", "next")] == ["10", "", "1"]
    assert conf.spellings["priorityweightage"] == "PriorityWeightAge"
    with pytest.raises(WhywaitError, match="conf, line 2: 'oops' is not Key=Value"):
        parse_conf("A=1\noops\n", "conf")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5", 300), ("5:10", 310), ("1:05:10", 3910), ("1-2", 93_600), ("1-2:03", 93_780), ("INFINITE", None)],
)
def test_time_settings(text, seconds):
    assert time_setting_s(text) == seconds


def test_host_lists():
    assert expand_hosts("g[08-10,7],dgx3") == ["g08", "g09", "g10", "g7", "dgx3"]
    assert expand_hosts("r[0-1]_b[1-2]") == ["r0_b1", "r0_b2", "r1_b1", "r1_b2"]
    with pytest.raises(ValueError, match="backward"):
        expand_hosts("g[3-1]")


def test_events_cut_a_nodes_service(tmp_path):
    events = [
        f"lab||{T0}|Unknown||Cluster Registered TRES|",
        f"lab|g1|{T0 + 20}|Unknown|DRAIN|as an earlier export saw it|root(0)",
        f"lab|g1|{T0 + 20}|{T0 + 40}|DRAIN|fan | disk|root(0)",
        f"lab|g1|{T0 + 30}|{T0 + 50}|DOWN*|Not responding|slurm(9)",
        f"lab|g1|{T0 + 90}|Unknown|DOWN|gone|root(0)",
        f"lab|g2|{T0 + 20}|{T0 + 40}|IDLE+POWERED_DOWN|Powered down|root(0)",
        f"other|g2|{T0 + 20}|{T0 + 40}|DOWN|elsewhere|root(0)",
    ]
    text = "\n".join(["Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User", *events])
    trace = read(tmp_path, sacct(job("1", Cluster="lab")), SINFO, text)
    assert rows(trace.nodes, "node", "from_s", "until_s") == [
        ("g1", None, 20),
        ("g1", 50, 90),
        ("g1", 111, None),  # after the export, for the backlog
        ("g2", None, None),
    ]


def test_a_node_drained_since_no_known_date_stays_in_service(tmp_path):
    trace = read(tmp_path, JOB, SINFO.replace("mixed", "drained*"))
    assert trace.nodes["until_s"].to_list() == [None, None]
    assert "down or draining" in assumed(trace)


def test_associations_give_a_tree_of_limits(tmp_path):
    associations = (
        "Account|Par Name|User|Partition|Share|GrpTRES|GrpJobs|MaxJobs|GrpTRESMins\n"
        "root||||1||||\n"
        "lab|root|||3|cpu=99,gres/gpu:a100=4,gres/gpu=16,mem=1T|||gres/gpu=600\n"
        "red|lab|||parent|gres/gpu:a100=2||5|\n"
        "red||ann||1|gres/gpu=3|9|5|\n"
        "red||bo|gpu|1|gres/gpu=1|||\n"
    )
    trace = read(tmp_path, JOB, SINFO, associations)
    plain, metered = (
        trace.quotas.filter(trace.quotas["resource"].is_null()),
        trace.quotas.drop_nulls("resource"),
    )
    assert rows(plain, "tenant", "user", "pool", "parent", "gpu_type", "gpus", "jobs", "weight") == [
        ("lab", None, None, None, None, 16, None, 3),
        ("lab", None, None, None, "a100", 4, None, 3),
        ("red", None, None, "lab", None, None, None, None),
        ("red", None, None, "lab", "a100", 2, None, None),
        ("red", "ann", None, None, None, 3, 5, 1),
        ("red", "bo", "gpu", None, None, 1, None, 1),
    ]
    assert rows(metered, "tenant", "user", "resource", "minutes", "amount") == [
        ("lab", None, "gpus", "used", 600),
        ("red", "ann", "jobs", None, 9),
    ]
    assert rows(trace.quotas, "cpus", "memory_gb")[0] == (99, 1024)
    assert "earlier use is not known" in assumed(trace)


def test_a_count_too_large_to_store_is_refused(tmp_path):
    message = refusal(tmp_path, JOB, SINFO, f"Name|GrpTRES|GrpJobs\nnormal||{2**63}\n")
    assert "line 2, column grpjobs" in message and "is over 1,000,000,000,000" in message


def test_a_qos_limits_each_user_and_account_seen_in_it(tmp_path):
    qos = "Name|Priority|GrpTRES|MaxTRESPU|MaxJobsPU|MaxTRESPA\nnormal|0||||\n"
    qos += "high|50|gres/gpu=12|gres/gpu=4|2|gres/gpu=6\n"
    jobs = sacct(job("1", QOS="high"), job("2", QOS="high", User="bo"), job("3", User="cy", Account="blue"))
    trace = read(tmp_path, jobs, SINFO, qos)
    assert rows(trace.quotas, "qos", "tenant", "user", "gpus", "jobs") == [
        ("high", None, None, 12, None),
        ("high", None, "ann", 4, 2),
        ("high", None, "bo", 4, 2),
        ("high", "red", None, 6, None),
    ]
    assert trace.jobs["priority"].to_list() == [50, 50, 0]


def test_a_bad_first_row_of_sinfo_is_not_taken_for_a_title(tmp_path):
    message = refusal(tmp_path, sacct(job("1")), SINFO.replace("|64|", "|many|", 1))
    assert "line 1, column CPUS: 'many' is not a number" in message
