"""Applying an advised edit to a site's files gives the advised site, and undoing it gives the files back."""

import json
import shlex
import subprocess

import pytest
import yaml

import whywait as library
from tests.pipelines.studies.clusters import cluster
from tests.pipelines.studies.sites import busy_site
from whywait._engine.encode import encode
from whywait._policies.changes import rows_in_force
from whywait._studies.advice.edits import edit_of
from whywait._studies.advice.menu import menu
from whywait._studies.advice.purchase import Shop
from whywait._studies.advice.trials import amounts_of, applied
from whywait._studies.axes import varied
from whywait._studies.replays import Draws
from whywait._systems.policies import load_policy
from whywait._systems.site import site_policy

CONF = """ClusterName=lab
SchedulerType=sched/builtin
SchedulerParameters=bf_window=60,bf_interval=-1
SelectTypeParameters=CR_Core_Memory,CR_LLN
AccountingStorageEnforce=limits
NodeName=DEFAULT Sockets=1 ThreadsPerCore=1
NodeName=n[0-1] CoresPerSocket=64 Gres=gpu:8 Features=ib
NodeName=m0 CoresPerSocket=64 Gres=gpu:8
PartitionName=gpu   Nodes=n[0-1] MaxTime=600 LLN=YES
PartitionName=spare Nodes=m0 PriorityTier=2
"""


class Site:
    def __init__(self, workload, policy):
        self.baseline = Draws(workload, policy)
        self.menu = menu(self.baseline)
        self.changes = {change.name: change for change in reversed(self.menu.changes)}

    def edit(self, *changes):
        """The variant, and the scripts to apply and to undo."""
        changes = [self.changes.get(each, each) for each in changes]
        workload, policy = self.baseline.workload, self.baseline.policy
        variant = varied(workload, applied(policy, changes), amounts_of(changes))
        return variant, *edit_of(self.menu, (workload, policy), variant).values()


def slurm_site(folder, conf=CONF, **options):
    trace = library.load_trace(busy_site(folder, conf, **options))
    return Site(encode(trace).workload, site_policy(trace.site))


def behaviour(policy):
    settings = policy.model_dump(exclude={"summary", "models", "leaves_out"})
    settings["sharing"]["quotas"] = sorted(settings["sharing"]["quotas"], key=str)
    return settings


def run(script, folder):
    """With Slurm's commands left out."""
    shell = f"scontrol() {{ echo reconfigured; }}; SLURM_CONF={shlex.quote(str(folder))}/slurm.conf\n{script}"
    return subprocess.run(["sh", "-c", shell], capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    "names",
    [
        ["backfill"],
        ["packing"],
        ["small_first"],
        ["preemption"],
        ["backfill", "packing", "fair_share_weight"],
    ],
)
def test_a_diff_makes_the_advised_policy_and_its_reverse_the_file(tmp_path, program, names):
    program("patch")
    site = slurm_site(tmp_path)
    (_, policy), apply, undo = site.edit(*names)
    run(apply, tmp_path)
    assert behaviour(load_policy(str(tmp_path / "slurm.conf"))) == behaviour(policy)
    assert behaviour(policy) != behaviour(site.baseline.policy)
    run(undo, tmp_path)
    assert (tmp_path / "slurm.conf").read_text() == CONF


def test_an_order_and_opened_nodes_join_their_partitions(tmp_path, program):
    program("patch")
    site = slurm_site(tmp_path, load=1.2)
    (workload, _), apply, undo = site.edit("pool_nodes", Shop(site.baseline).change({0: 2}))
    run(apply, tmp_path)
    nodes = encode(library.load_trace(tmp_path)).workload.nodes

    def described(nodes):
        return sorted(
            zip(
                nodes.name,
                nodes.gpus,
                nodes.cpus,
                map(sorted, nodes.pools),
                map(sorted, nodes.features),
                strict=True,
            )
        )

    assert described(nodes) == described(workload.nodes)
    assert dict(zip(nodes.name, nodes.pools, strict=True))["m0"] == {"gpu", "spare"} and len(nodes.name) == 5
    run(undo, tmp_path)
    assert (tmp_path / "slurm.conf").read_text() == CONF


def test_a_line_with_a_comment_is_not_stored_and_is_edited_by_hand(tmp_path):
    site = slurm_site(tmp_path, CONF.replace("sched/builtin", "sched/builtin  # hunter2"))
    _, apply, undo = site.edit("backfill")
    assert "# In slurm.conf, set SchedulerType=sched/backfill" in apply.splitlines()
    assert "# In slurm.conf, set SchedulerType=sched/builtin" in undo.splitlines()
    assert all(line.startswith("#") for line in apply.splitlines()) and "bf_interval=30" in apply
    assert "hunter2" not in site.baseline.policy.configuration


@pytest.mark.parametrize(
    ("limits", "command", "before", "after"),
    [
        ({"qos": "MaxTRESPU\nnormal|gres/gpu=2"}, "qos where name=normal set MaxTRESPerUser=gres/gpu=", 2, 3),
        ({"qos": "MaxJobsPU\nnormal|2"}, "qos where name=normal set MaxJobsPerUser=", 2, 3),
        ({"qos": "GrpTRES\nnormal|cpu=8"}, "qos where name=normal set GrpTRES=cpu=", 8, 12),
        (
            {"qos": "MaxTRESPA|GrpTRES\nnormal|node=1|"},
            "qos where name=normal set MaxTRESPerAccount=node=",
            1,
            2,
        ),
        (
            {"accounts": "it's||gres/gpu=4|"},
            """account where 'name=it'"'"'s' cluster="$cluster" set GrpTRES=gres/gpu=""",
            4,
            6,
        ),
        (
            {"accounts": "it's|ann||2"},
            """user where name=ann 'account=it'"'"'s' cluster="$cluster" set MaxJobs=""",
            2,
            3,
        ),
    ],
)
def test_the_limit_that_holds_jobs_is_raised_by_its_own_command(tmp_path, limits, command, before, after):
    site = slurm_site(tmp_path, **limits)
    variant, apply, undo = site.edit(site.changes.get("limit") or site.changes["quota"])
    assert [script.splitlines()[-1] for script in (apply, undo)] == [
        f"sacctmgr -i modify {command}{amount}" for amount in (after, before)
    ]
    assert len(rows_in_force(*variant)) == len(site.baseline.workload.quotas)


@pytest.mark.parametrize("edited", [CONF.replace("bf_window=60", "bf_window=90"), CONF.replace("\n", "\r\n")])
def test_a_diff_that_no_longer_fits_changes_nothing(tmp_path, program, edited):
    program("patch")
    _, apply, _ = slurm_site(tmp_path).edit("backfill", "small_first")
    assert "reconfigured" in run(apply, tmp_path)
    once = (tmp_path / "slurm.conf").read_bytes()
    for text in (once, edited.encode()):
        (tmp_path / "slurm.conf").write_bytes(text)
        assert "reconfigured" not in run(apply, tmp_path) and (tmp_path / "slurm.conf").read_bytes() == text


def test_an_order_by_hand_takes_back_only_its_own_nodes(tmp_path):
    site = slurm_site(tmp_path, CONF + "Include missing.conf\n", load=1.2)
    _, _, undo = site.edit(Shop(site.baseline).change({0: 1}))
    assert "# In slurm.conf, take new-n0-1 out of the Nodes of the partition gpu" in undo.splitlines()


def test_time_slicing_is_left_alone(tmp_path):
    assert "preemption" not in slurm_site(tmp_path, CONF + "PreemptMode=GANG\n").changes


def test_a_limit_in_percent_is_not_advised(tmp_path):
    trace = library.load_trace(busy_site(tmp_path, CONF, qos="GrpTRES|Flags\nnormal|gres/gpu=10|Relative"))
    results = library.replay(trace, "site-slurm", ranges=False)
    results.advise()
    assert not any("limit of" in title for title in results.table("advice_trials")["title"])


def test_without_a_configuration_the_keys_are_named():
    workload = encode(
        cluster({1: 0.6, 2: 0.4}, 0.4, quotas={"a": 12, "b": 20, "idle": 32}, jobs=300)
    ).workload
    site = Site(workload, load_policy("fifo"))
    assert site.changes["quota"].title.endswith(
        "from 12 to 18 GPUs and cut the quota of idle from 32 to 26 GPUs"
    )
    assert site.edit("passing", "quota")[1:] == (
        'blocking.mode = "skip"\nquota.a = 18\nquota.idle = 26',
        'blocking.mode = "strict"\nquota.a = 12\nquota.idle = 32',
    )


def cluster_queues():
    def queue(name, gpus, **limits):
        resources = [
            {"name": "pods", "nominalQuota": 999},
            {"name": "nvidia.com/gpu", "nominalQuota": str(gpus)} | limits,
        ]
        groups = [
            {
                "coveredResources": ["pods", "nvidia.com/gpu"],
                "flavors": [{"name": "any", "resources": resources}],
            }
        ]
        return {
            "apiVersion": "kueue.x-k8s.io/v1beta2",
            "kind": "ClusterQueue",
            "metadata": {"name": name},
            "spec": {"queueingStrategy": "StrictFIFO", "cohortName": "all", "resourceGroups": groups},
        }

    return {"a": queue("a", 12, borrowingLimit="0"), "b": queue("b", 48, lendingLimit="48")}


def kubectl(script, queues):
    for _, _, _, name, _, _, patch in (shlex.split(line) for line in script.splitlines() if line[0] != "#"):
        for step in json.loads(patch):
            *parents, key = (int(part) if part.isdigit() else part for part in step["path"].split("/")[1:])
            parent = queues[name]
            for part in parents:
                parent = parent[part]
            if step["op"] == "test":
                assert parent[key] == step["value"]
            elif step["op"] == "add":
                parent[key] = step["value"]
            else:
                del parent[key]


@pytest.mark.parametrize(
    "names", [["passing"], ["lending"], ["reclaim"], ["quota"], ["passing", "lending", "quota"]]
)
def test_patches_make_the_advised_policy_and_their_reverse_the_queues(tmp_path, names):
    def policy_of(queues):
        (tmp_path / "queues.yaml").write_text(yaml.safe_dump_all(queues.values()))
        return load_policy(str(tmp_path / "queues.yaml"))

    def as_replayed(policy):
        """Lending all of a quota is the same as having no limit."""
        rows = [
            r.model_copy(update={"lendable": None}) if (r.lendable or 0) >= r.gpus else r
            for r in policy.sharing.quotas
        ]
        return behaviour(
            policy.model_copy(update={"sharing": policy.sharing.model_copy(update={"quotas": tuple(rows)})})
        )

    queues = cluster_queues()
    site = Site(encode(cluster({1: 0.6, 2: 0.4}, 0.4, jobs=300)).workload, policy_of(queues))
    (_, policy), apply, undo = site.edit(*names)
    kubectl(apply, queues)
    assert as_replayed(policy_of(queues)) == as_replayed(policy) != as_replayed(site.baseline.policy)
    kubectl(undo, queues)
    assert queues == cluster_queues()
