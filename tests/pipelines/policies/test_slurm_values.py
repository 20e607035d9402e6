"""Values as Slurm's own parser takes them, and a configuration that only scontrol shows."""

from operator import attrgetter

import pytest

from tests.pipelines.readers.slurm.exports import job, read, sacct
from whywait._systems.policies import load_policy
from whywait._systems.site import site_policy
from whywait._systems.slurm.conf import parse_conf

CONFIG = """\
Configuration data as of 2026-01-01T00:00:00
AccountingStorageEnforce = associations,limits
AuthInfo                = socket=/run/munge
BOOT_TIME               = 2026-01-01T00:00:00
ClusterName             = c
JobSubmitPlugins        = (null)
KillWait                = 30 sec
PreemptMode             = OFF
PreemptType             = (null)
PriorityDecayHalfLife   = 14-00:00:00
PriorityFlags           =
PriorityType            = priority/multifactor
PriorityWeightAge       = 1000
SchedulerParameters     = bf_interval=7
SchedulerTimeSlice      = 30 sec
SelectType              = select/linear
SlurmctldHost[0]        = head(10.0.0.1)

Slurmctld(primary) at head is UP
"""
PARTITIONS = """\
PartitionName=gpu
   AllowGroups=ALL Default=YES QoS=N/A
   DefaultTime=NONE MaxTime=UNLIMITED
   Nodes=g[1-2]
   PriorityJobFactor=1 PriorityTier=5 OverSubscribe=NO PreemptMode=OFF
   State=UP TotalCPUs=128 TotalNodes=2 SelectTypeParameters=NONE
   TRES=cpu=128,gres/gpu=16

PartitionName=empty
   Nodes=(null) PriorityTier=1 TotalNodes=0

"""
WRITTEN = """\
AccountingStorageEnforce=associations,limits
PriorityDecayHalfLife=14-0
PriorityWeightAge=1000
SchedulerParameters=bf_interval=7
SelectType=select/linear
PartitionName=gpu Default=YES Nodes=g[1-2] PriorityTier=5
PartitionName=empty
"""


@pytest.mark.parametrize(
    ("line", "setting", "value"),
    [
        ("PriorityWeightAge=10k", "order.multifactor.age", 10_240),
        ("PriorityWeightAge=0x10", "order.multifactor.age", 16),
        ("PriorityWeightAge=010", "order.multifactor.age", 8),
        ("PriorityWeightAge=INFINITE", "order.multifactor.age", 2**32 - 1),
        ("PriorityWeightTRES=GRES/gpu=1e3", "order.multifactor.gpus", 1000),
        ("PriorityWeightTRES=GRES/gpu=2048K", "order.multifactor.gpus", 2),
        ("PriorityFavorSmall=up", "order.multifactor.favor_small", True),
        ("PriorityMaxAge=0", "order.multifactor.max_age_s", 1),
        ("PriorityMaxAge=UNLIMITED", "order.multifactor.max_age_s", 2**32 - 1),
        ("PriorityMaxAge=2-", "order.multifactor.max_age_s", 172_800),
        ("PriorityCalcPeriod=0:30", "order.period_s", 60),
        ("PreemptExemptTime=0:30", "preemption.min_run_s", 30),
        ("AccountingStorageEnforce=2", "sharing.mode", "hard"),
        ("SchedulerParameters=bf_interval=5,bf_interval=9", "blocking.backfill_every_s", 5),
        ('SchedulerParameters="defer bf_interval=5"', "blocking.backfill_every_s", 5),
        ("PreemptMode=ON,GANG", "preemption.when", ()),
        ("PartitionName=a Priority=7 PriorityTier=2\nPartitionName=b", "order.pool_tiers", {"a": 7, "b": 1}),
    ],
)
def test_what_slurm_accepts(site, line, setting, value):
    assert attrgetter(setting)(site.policy(f"ClusterName=c\n{line}\n")) == value


def test_what_slurm_accepts_of_a_partition(site):
    pool = site.policy("ClusterName=c\nPartitionName=p TRESBillingWeights=Mem=0.25GB Exclusive=NODE").pools[
        "p"
    ]
    assert (pool.billing.memory, pool.exclusive) == (0.25, True)


@pytest.mark.parametrize(
    ("line", "setting", "value", "words"),
    [
        ("SchedulerParameters=bf_window=0", "blocking.horizon_s", 86_400, "which Slurm resets to 1440"),
        ("SchedulerParameters=bf_window=43201", "blocking.horizon_s", 86_400, "which Slurm resets to 1440"),
        ("SchedulerParameters=bf_window=2-0", "blocking.horizon_s", 120, "which Slurm reads as 2"),
        ("SchedulerParameters=bf_interval=0", "blocking.backfill_every_s", 30, "which Slurm resets to 30"),
        ("SchedulerParameters=bf_resolution=7200", "blocking.resolution_s", 60, "which Slurm resets to 60"),
        ("SchedulerParameters=bf_max_job_test=all", "blocking.depth", 500, "which Slurm resets to 500"),
        ("PriorityWeightTRES=GRES/gpu=-500", "order.multifactor.gpus", 0, "replayed as 0"),
        ("SchedulerType=sched/hold", "blocking.backfill_every_s", 30, "replayed as sched/backfill"),
    ],
)
def test_a_value_that_does_not_hold_is_named(site, line, setting, value, words):
    policy = site.policy(f"ClusterName=c\n{line}\n")
    assert attrgetter(setting)(policy) == value
    assert f"{line}, {words}" in policy.leaves_out


@pytest.mark.parametrize(
    ("given", "key", "kept"),
    [
        ("RealMemory=500k", "realmemory", "512000"),
        ("RealMemory=100 MemSpecLimit=100", "memspeclimit", "0"),
        ("CPUs=0", "cpus", "1"),
        ("CPUs=64", "cpus", "64"),
        ("CPUs=32 Sockets=2 CoresPerSocket=16 ThreadsPerCore=2", "cpus", "32"),
        ("CPUs=60 Sockets=2 CoresPerSocket=16 ThreadsPerCore=2", "cpus", "64"),
        ("Boards=2 Sockets=1 SocketsPerBoard=2", "sockets", "4"),
    ],
)
def test_a_node_is_as_slurm_keeps_it(given, key, kept):
    assert parse_conf(f"NodeName=g1 {given}", "slurm.conf").nodes["g1"][key] == kept


def test_a_file_of_includes_with_a_comment_in_another_encoding(tmp_path):
    (tmp_path / "slurm.conf").write_bytes("# für\x0calle\nInclude /etc/slurm/more.conf\n".encode("latin-1"))
    (tmp_path / "more.conf").write_text("PriorityWeightAge=5\n")
    assert load_policy(str(tmp_path / "slurm.conf")).order.multifactor.age == 5


def settings(policy):
    return policy.model_dump(exclude={"name", "summary"})


@pytest.mark.parametrize("given", ["a", "b", "."])
@pytest.mark.parametrize("first", [CONFIG, CONFIG + PARTITIONS])
def test_what_scontrol_shows_is_a_configuration(site, tmp_path, given, first):
    (folder := tmp_path / "shown").mkdir()
    (folder / "a").write_text(first)
    (folder / "b").write_text(PARTITIONS)
    assert settings(load_policy(str(folder / given))) == settings(site.policy(WRITTEN))


def test_an_export_without_a_slurm_conf_has_the_shown_one(site, tmp_path):
    (folder := tmp_path / "export").mkdir()
    trace = read(folder, sacct(job("1")), CONFIG, PARTITIONS)
    assert settings(site_policy(trace.site)) == settings(site.policy(WRITTEN))


@pytest.mark.parametrize(("more", "age"), [("", 0), ("Include absent.conf\n", 1000)])
def test_what_is_shown_fills_in_what_the_file_lacks(tmp_path, more, age):
    conf = {"slurm.conf": f"ClusterName=c\nSchedulerParameters=bf_interval=9\n{more}"}
    policy = site_policy(read(tmp_path, sacct(job("1")), CONFIG, named=conf).site)
    assert (policy.blocking.backfill_every_s, policy.placement.exclusive) == (9, True)
    assert policy.order.multifactor.age == age
