"""Recognising a site's files, and what the commands make of them."""

import json
import subprocess
import sys

import pytest

from tests.pipelines.policies.sites import config_map
from tests.pipelines.policies.test_kai_queues import queue as kai_queue
from tests.pipelines.policies.test_kueue_manifests import queue
from tests.pipelines.policies.test_volcano_manifests import conf
from whywait._errors import WhywaitError
from whywait._systems.policies import load_policy


def test_a_folder_is_read_as_one_file_would_be(site):
    whole = site.policy([queue("a", 9), queue("b", 12)])
    site.write([queue("b", 12)], "queues/first.yaml")
    site.write(json.dumps({"apiVersion": "v1", "kind": "List", "items": [queue("a", 9)]}), "queues/more/a")
    site.write("Apply these, whose first line is\napiVersion: ...", "queues/README.md")
    site.write("replicas: 2", "queues/values.yaml")
    policy = load_policy(str(site.folder / "queues"))
    assert (policy.name, policy.sharing) == ("site-queues", whole.sharing)
    assert "The file values.yaml, which is no manifest" in policy.leaves_out


def test_a_folder_with_a_slurm_conf(site):
    path = site.write("SchedulerType=sched/builtin", "etc/slurm.conf")
    assert load_policy(str(path.parent)).blocking.mode == "strict"


def test_a_file_in_the_policies_folder_is_found_by_name_and_takes_settings(site):
    site.write("SchedulerParameters=bf_interval=7", "slurm.conf")
    blocking = load_policy("site-slurm", ["blocking.depth=3"], site.folder).blocking
    assert (blocking.backfill_every_s, blocking.depth) == (7, 3)


def test_kueue_admits_and_volcano_places(site):
    policy = site.policy([queue("a", 9), config_map("volcano-scheduler.conf", conf("gang", "proportion"))])
    assert (policy.sharing.admission, policy.placement.gangs, policy.placement.rule) == (
        True,
        True,
        "first_fit",
    )
    assert "The plugin proportion" in policy.leaves_out


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ([queue("a", 1), kai_queue("b")], "configures KAI and Kueue"),
        ("apiVersion: v1\nkind: Pod", "holds no queues or configuration"),
        ("apiVersion: v1\n\tkind: Pod", "line 2"),
        ("", "holds no settings"),
        ("# ClusterName=c\n", "holds no settings"),
        ("Dear scheduler, be fair.", "that whywait knows, and not valid TOML"),
    ],
)
def test_a_file_that_configures_no_one_scheduler(site, content, words):
    assert words in site.refusal(content)


def test_a_folder_that_configures_nothing(site):
    site.write("job_id,gpus", "jobs.csv")
    with pytest.raises(WhywaitError, match="holds no scheduler's configuration"):
        load_policy(str(site.folder))


def test_loading_a_preset_imports_no_parser():
    code = "import sys, whywait._policies.presets as p; p.presets(); print({'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_run_prints_what_is_left_out_and_policies_prints_the_rest(site, shell_at):
    whywait = shell_at(site.folder / "workspace")
    path = site.write("SelectType=select/linear\nJobSubmitPlugins=lua", "slurm.conf")
    site.write("node,gpus\nn1,8", "lab/nodes.csv")
    jobs = site.write("job_id,submit_time,duration,gpus\na,0,100,1\nb,0,100,1", "lab/jobs.csv")
    assert "site-slurm leaves out: JobSubmitPlugins=lua" in whywait("run", jobs.parent, "-p", path).stderr
    assert whywait.rows("SELECT policy, sum(wait_s) FROM outcomes GROUP BY 1") == [("site-slurm", "100")]
    printed = site.write(whywait("policies", path).stdout, "site-slurm.toml")
    assert load_policy(str(printed)) == load_policy(str(path))
