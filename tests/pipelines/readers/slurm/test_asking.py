"""Trial jobs, choices and live exports under Slurm."""

import os
import pwd
from dataclasses import replace

import polars as pl
import pytest

from tests.pipelines.readers.slurm.exports import job, sacct
from tests.pipelines.readers.slurm.test_collect import cluster  # noqa: F401
from whywait._errors import WhywaitError
from whywait._systems.asking import TRIAL, choices, live_export, with_trial
from whywait._systems.reading import read_trace

CONF = """\
ClusterName=c
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
AccountingStorageEnforce=limits
DefMemPerCPU=2048
Licenses=sim:2
NodeName=a[1-2] CPUs=64 RealMemory=524288 Gres=gpu:a100:8 Features=ib
NodeName=v[1-2] CPUs=32 RealMemory=262144 Gres=gpu:v100:4
PartitionName=batch Nodes=ALL Default=YES DefaultTime=60 MaxTime=1-0 TRESBillingWeights=CPU=0.5,GRES/gpu=2
PartitionName=short Nodes=ALL MaxTime=120 DefMemPerGPU=10240 DefCpuPerGPU=4
PartitionName=small Nodes=v1
PartitionName=theirs Nodes=ALL AllowAccounts=bio
PartitionName=denied Nodes=ALL DenyAccounts=ai
PartitionName=staff Nodes=ALL AllowGroups=staff
"""
ASSOCIATIONS = "Account|ParentName|User|GrpTRES\nai|root||\nnlp|ai||\nbio|root||\nnlp||ann|\nbio||bob|\n"
QOS = "Name|Priority|MaxTRESPU\nnormal|1|\nhigh|9|\nvip|99|gres/gpu=8\n"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder, size = tmp_path_factory.mktemp("site"), "cpu=8,gres/gpu=8,mem=8G,node=1"
    same = {
        "Partition": "batch",
        "NodeList": "a1",
        "ReqTRES": size,
        "AllocTRES": size,
        "Timelimit": "1-00:00:00",
    }
    whose = [("ann", "nlp", "normal")] * 2 + [("ann", "nlp", "high"), ("bob", "bio", "vip")]
    rows = [job(str(n), User=u, Account=a, QOS=q, **same) for n, (u, a, q) in enumerate(whose, 1)]
    texts = {"sacct.txt": sacct(*rows), "slurm.conf": CONF, "assoc.txt": ASSOCIATIONS, "qos.txt": QOS}
    for name, text in texts.items():
        (folder / name).write_text(text)
    return read_trace(folder)


def trial(trace):
    return trace.jobs.filter(job_id=TRIAL).row(0, named=True)


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (
            "--gres=gpu:A100:8",
            {"tenant": "nlp", "pool": "batch", "qos": "normal", "priority": 1, "time_limit_s": 3600}
            | {"gpus": 8, "gpu_type": "a100", "cpus": 1, "memory_gb": 2, "nodes": None, "billing": 16},
        ),
        ("sbatch -N2 --gres gpu:4 -c 8 --mem=10G -o x", {"gpus": 8, "cpus": 16, "memory_gb": 20, "nodes": 2}),
        (
            "-G 16 --mem-per-gpu=1024 -t 1:30",
            {"gpus": 16, "nodes": None, "memory_gb": 16, "time_limit_s": 120},
        ),
        ("-n 4 --gpus-per-task=v100:2 -q high", {"gpus": 8, "cpus": 4, "gpu_type": "v100", "priority": 9}),
        ("-p short --gres=gpu", {"gpus": 1, "cpus": 4, "memory_gb": 10, "time_limit_s": 7200}),
        ("-p short,batch -t 3:00:00", {"pool": "batch", "gpus": 0}),
        ("-N 3 -n 2 --gres=gpu:1", {"nodes": 2, "gpus": 2}),
        ("-w a[1-2] --gpus-per-node=2 --mem=0", {"only_nodes": "a1|a2", "gpus": 4, "memory_gb": 1024}),
        (
            "-C ib -x a1 -L sim:2 --exclusive",
            {"constraint": "ib", "without_nodes": "a1", "licences": "sim:2", "exclusive": True},
        ),
    ],
)
def test_options_and_defaults_make_the_job(trace, request_, expected):
    row = trial(with_trial(trace, request_, "ann"))
    assert {name: row[name] for name in expected} == expected
    assert row["submit_s"] == row["eligible_s"] == trace.observed_until_s
    assert 0 < row["assumed_s"] <= row["time_limit_s"]


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        ("-p nope", "no partition 'nope'"),
        ("-q nope", "no QOS 'nope'"),
        ("-A bio", "no account of ann named 'bio'"),
        ("-p theirs", "does not allow account nlp"),
        ("-p denied", "does not allow account nlp"),
        ("-p short -t 121", "MaxTime of partition short, 2:00:00"),
        ("-t 0", "MaxTime"),
        ("--gres=gpu:h100:1", "no GPU type 'h100'"),
        ("--gres=gpu:v100:8", "cannot hold 8 GPUs"),
        ("--gres=shard:1", "no other GRES"),
        ("-L sim:3", "only 2"),
        ("-C 'ib*2'", "only some"),
        ("--reservation=x", "no reservation"),
        ("--dependency=afterok:1", "what --dependency does"),
        ("--mem=1G --mem-per-cpu=1G", "not allowed with"),
        ("-J 'open", "no closing quotation"),
        ("job.sh", "#SBATCH"),
    ],
)
def test_a_request_is_refused_with_the_reason(trace, request_, said):
    with pytest.raises(WhywaitError, match=said):
        with_trial(trace, request_, "ann")


def test_a_qos_that_is_new_to_the_user_brings_its_limits(trace):
    tried = with_trial(trace, "-G 1 -q vip", "ann")
    assert tried.quotas.filter(user="ann", qos="vip")["gpus"].to_list() == [8]
    assert "taken to have QOS vip" in tried.assumptions.filter(subject="trial")["text"][0]


def test_choices_are_those_that_the_user_may_make_and_change_one_job(trace):
    found = dict(choices(with_trial(trace, "--gres=gpu:a100:8 -c 16 -t 4:00:00", "ann"), TRIAL))
    assert list(found) == [
        *("-t 2:00:00", "-p short -t 2:00:00", "--qos=high", "any GPU type", "4 GPUs in place of 8"),
        *("-t 1:00:00", "2 GPUs in place of 8"),
    ]
    assert "GPU type v100" in dict(choices(with_trial(trace, "--gres=gpu:a100:4", "ann"), TRIAL))
    assert all(each.jobs[:-1].equals(trace.jobs) for each in found.values())
    assert trial(found["--qos=high"])["priority"] == 9
    assert [trial(found["4 GPUs in place of 8"])[name] for name in ("gpus", "cpus", "billing")] == [4, 8, 12]


def test_without_a_configuration_earlier_jobs_give_defaults_and_choices(trace):
    bare = replace(trace, format="table", site=trace.site.clear())
    tried = with_trial(bare, "-G a100:1", "ann")
    assert tried.jobs.select("pool", "time_limit_s", pl.col("memory_gb")).row(-1) == ("batch", 86400, 1)
    assert not [label for label, _ in choices(tried, TRIAL) if "-p" in label or "v100" in label]


@pytest.mark.parametrize(("level", "is_told"), [("None", True), ("Operator", False)])
def test_a_live_export_says_what_is_hidden(cluster, tmp_path, monkeypatch, level, is_told):  # noqa: F811
    monkeypatch.setattr(pwd, "getpwuid", lambda _: pwd.struct_passwd(("ann", *[""] * 6)))
    (cluster / "scontrol-config.out").write_text("SLURM_VERSION = 24.11\nPrivateData = jobs,usage\n")
    (cluster / "sacctmgr-user.out").write_text(f"{level}\n")
    live = live_export(tmp_path)
    assert (live.user, len(read_trace(live.path).jobs) >= 4) == ("ann", True)
    assert any("hides other users' jobs" in note for note in live.notes) == is_told != live.has_all_jobs


def test_a_live_export_without_jobs_gets_one_message(cluster, tmp_path):  # noqa: F811
    (cluster / "sacct.out").write_text("JobID\x1fJobIDRaw\n")
    with pytest.raises(WhywaitError, match="sacct shows you no job"):
        live_export(tmp_path)


def test_a_controller_that_does_not_answer_gets_one_message(cluster, tmp_path):  # noqa: F811
    (cluster / "scontrol-config.out").unlink()
    with pytest.raises(WhywaitError, match="Slurm does not answer"):
        live_export(tmp_path)


@pytest.mark.parametrize("has_commands", [False, True])
def test_no_scheduler_gets_one_message(tmp_path, monkeypatch, has_commands):
    if has_commands:
        complaint = "scontrol: fatal: Could not establish a configuration source"
        (tmp_path / "scontrol").write_text(f"#!/bin/sh\necho {complaint} >&2; exit 1\n")
        (tmp_path / "scontrol").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path), "HOME": str(tmp_path)})
    with pytest.raises(WhywaitError, match="no scheduler to ask"):
        live_export(tmp_path)
