"""Applying the advised lines to a site's files gives the advised policy."""

import pytest
import yaml

from tests.pipelines.studies.clusters import cluster
from whywait._engine.encode import encode
from whywait._studies.advice.advising import menu
from whywait._studies.advice.baseline import Baseline
from whywait._studies.advice.goal import Goal
from whywait._studies.advice.judging import Judge
from whywait._studies.replays import replay_draws
from whywait._systems.policies import load_policy
from whywait._systems.slurm.changes import IN_CONF, IN_SHELL

CONF = """ClusterName=lab
SchedulerType=sched/builtin
SchedulerParameters=bf_window=60,bf_interval=-1
SelectTypeParameters=CR_Core_Memory,CR_LLN
AccountingStorageEnforce=limits
NodeName=n[0-7] Gres=gpu:8
PartitionName=gpu Nodes=n[0-7] MaxTime=60 LLN=YES
"""


def changes_for(path, quotas=None):
    baseline = Baseline(load_policy(str(path)), "given")
    workload = encode(cluster({1: 0.6, 2: 0.4}, 0.4, quotas=quotas, jobs=300)).workload
    judge = Judge(workload, replay_draws(workload, baseline.policy, 0), Goal())
    return baseline.policy, {change.name: change for change in reversed(menu(judge, baseline))}


def behaviour(policy):
    settings = policy.model_dump(exclude={"summary", "models", "leaves_out"})
    settings["sharing"]["quotas"] = sorted(settings["sharing"]["quotas"], key=lambda row: row["tenant"])
    return settings


def test_slurm_lines_read_back_as_the_advised_policy(tmp_path):
    conf = tmp_path / "slurm.conf"
    conf.write_text(CONF)
    policy, changes = changes_for(conf, {"a": 12, "b": 48})
    assert changes["backfill"].lines[IN_CONF][1] == "SchedulerParameters=bf_window=60,bf_interval=30"
    assert changes["quota"].lines[IN_SHELL][0] == "sacctmgr modify account name=a set GrpTRES=gres/gpu=18"
    for name in ("backfill", "packing", "fair_share_weight", "small_first"):
        lines = {line.partition("=")[0]: line for line in [*CONF.splitlines(), *changes[name].lines[IN_CONF]]}
        conf.write_text("\n".join(lines.values()))
        assert (
            behaviour(load_policy(str(conf))) == behaviour(changes[name].apply(policy)) != behaviour(policy)
        )


def test_an_idle_tenants_quota_is_taken_from_it_and_not_counted_as_nobodys(tmp_path):
    (tmp_path / "slurm.conf").write_text(CONF)
    _, changes = changes_for(tmp_path / "slurm.conf", {"a": 12, "b": 20, "idle": 32})
    assert changes["quota"].title.endswith("from 12 to 18 GPUs and cut the quota of idle from 32 to 26 GPUs")


def write_queues(path, fields):
    def queue(name, gpus):
        flavor = {"name": "any", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": gpus}]}
        groups = [{"coveredResources": ["nvidia.com/gpu"], "flavors": [flavor]}]
        spec = {"queueingStrategy": "StrictFIFO", "resourceGroups": groups} | fields
        return {
            "apiVersion": "kueue.x-k8s.io/v1beta2",
            "kind": "ClusterQueue",
            "metadata": {"name": name},
            "spec": spec,
        }

    path.write_text(yaml.safe_dump_all([queue("a", 12), queue("b", 48)]))
    return path


@pytest.mark.parametrize("name", ["passing", "lending", "reclaim"])
def test_kueue_fields_read_back_as_the_advised_policy(tmp_path, name):
    policy, changes = changes_for(write_queues(tmp_path / "queues.yaml", {}))
    (lines,) = changes[name].lines.values()
    ((key, value),) = yaml.safe_load("\n".join(lines)).items()
    for part in reversed(key.split(".")[1:]):
        value = {part: value}
    edited = load_policy(str(write_queues(tmp_path / "queues.yaml", value)))
    assert behaviour(edited) == behaviour(changes[name].apply(policy)) != behaviour(policy)
