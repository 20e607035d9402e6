import pytest

from tests.pipelines.policies.sites import job, nodes, starts
from whywait._systems.policies import load_policy

BARE = "ClusterName=c\n"
TIERS = """
    PreemptType=preempt/partition_prio
    PreemptMode=REQUEUE
    PartitionName=low PriorityTier=1 GraceTime=40
    PartitionName=high PriorityTier=2
"""


def test_a_silent_file_gives_slurms_defaults(site):
    policy, preset = site.policy(BARE, "slurm.conf"), load_policy("slurm")
    assert policy.name == "site-slurm"
    assert policy.blocking == preset.blocking.model_copy(update={"cycle_s": 30})
    assert (policy.placement.rule, policy.placement.exclusive) == ("consecutive", False)
    order, weights = policy.order, policy.order.multifactor
    assert (order.by, order.half_life_s, weights.max_age_s) == ("arrival", 604_800, 604_800)
    assert (weights.age, weights.fair_share, weights.size) == (0, 0, 0)
    assert (order.billing.cpus, order.billing.gpus) == (1, 0)
    assert (policy.sharing.mode, policy.preemption.when) == ("none", ())
    assert policy.leaves_out == preset.leaves_out


@pytest.mark.parametrize(
    ("line", "short_start"),
    [
        ("", 30),  # the first backfill cycle
        ("SchedulerParameters=bf_interval=100", 100),
        ("SchedulerParameters=bf_interval=-1", 1200),
        ("SchedulerType=sched/builtin", 1200),
    ],
)
def test_a_short_job_passes_a_wide_one_only_by_backfill(site, line, short_start):
    jobs = [
        job("running", 4, 0, 600, time_limit=600),
        job("wide", 8, 1, 600, time_limit=600),
        job("short", 4, 2, 60, time_limit=60),
    ]
    assert starts(site.run(BARE + line, jobs, nodes(8))) == {"running": 0, "wide": 600, "short": short_start}


@pytest.mark.parametrize(("window", "wide_start"), [(1440, 3600), (30, 7230)])
def test_a_job_beyond_the_window_gets_no_reservation(site, window, wide_start):
    jobs = [
        job("running", 4, 0, 3600, time_limit=3600),
        job("wide", 8, 1, 60, time_limit=60),
        job("long", 4, 2, 7200, time_limit=7200),
    ]
    run = site.run(f"SchedulerParameters=bf_window={window}", jobs, nodes(8))
    assert starts(run)["wide"] == wide_start


@pytest.mark.parametrize(("enforce", "second"), [("associations", 0), ("limits", 1000), ("qos,safe", 1000)])
def test_limits_hold_only_where_enforced(site, enforce, second):
    jobs = [job("a", 4, tenant="t"), job("b", 4, tenant="t")]
    run = site.run(f"AccountingStorageEnforce={enforce}", jobs, nodes(8), [{"tenant": "t", "gpus": 4}])
    assert starts(run)["b"] == second


@pytest.mark.parametrize("line", ["SelectType=select/linear", "PartitionName=p OverSubscribe=EXCLUSIVE"])
def test_exclusive_nodes(site, line):
    assert starts(site.run(line, [job("a"), job("b")], nodes(8))) == {"a": 0, "b": 1000}


@pytest.mark.parametrize(("billing", "first"), [("", "gpu"), ('TRESBillingWeights="GRES/gpu=1"', "cpu")])
def test_gpus_cost_nothing_unless_they_are_billed(site, billing, first):
    """One tenant has used 7 GPUs and 1 CPU, the other 1 GPU and 32 CPUs. The one billed less goes first."""
    jobs = [job("g", 7, tenant="gpu", cpus=1), job("c", 1, tenant="cpu", cpus=32)]
    jobs += [job(tenant, 8, 500, tenant=tenant, cpus=1) for tenant in ("gpu", "cpu")]
    run = site.run(f"PriorityWeightFairshare=1000\nPartitionName=p {billing}", jobs, nodes(8, cpus=64))
    assert starts(run)[first] == 1000


@pytest.mark.parametrize(("flags", "first"), [("", "old"), ("PriorityFlags=NO_NORMAL_PART", "favoured")])
def test_partition_factors_are_divided_by_the_largest(site, flags, first):
    """Factors of 20 and 10 differ by 2,500 points, or by 50,000 undivided. A full age is worth 10,000."""
    conf = f"""
        PriorityWeightPartition=5000 PriorityWeightAge=10000 PriorityMaxAge=10 {flags}
        PartitionName=a PriorityJobFactor=20
        PartitionName=b PriorityJobFactor=10
    """
    jobs = [job("running", 8, pool="a"), job("old", 8, 1, pool="b"), job("favoured", 8, 999, pool="a")]
    assert starts(site.run(conf, jobs, nodes(8, pool="a|b")))[first] == 1000


@pytest.mark.parametrize(("mode", "start"), [("REQUEUE", 140), ("SUSPEND,GANG", 1000), ("OFF", 1000)])
def test_a_higher_tier_preempts_after_the_grace_time(site, mode, start):
    jobs = [job("low", 8, pool="low"), job("next", 8, 50, pool="low"), job("high", 8, 100, pool="high")]
    run = site.run(TIERS.replace("REQUEUE", mode), jobs, nodes(8, pool="low|high"))
    assert starts(run)["high"] == start


def test_a_partition_may_opt_out_of_preemption(site):
    conf = TIERS + "    PartitionName=top PriorityTier=3\n"
    policy = site.policy(conf.replace("PriorityTier=2", "PriorityTier=2 PreemptMode=off"))
    modes = {name: (pool.preempt_mode, pool.grace_s) for name, pool in policy.pools.items()}
    assert (modes, policy.preemption.hold_s) == (
        {"low": ("requeue", 40), "high": ("off", 0), "top": (None, None)},
        121,
    )


def test_each_partition_keeps_its_own_settings_and_the_default_takes_the_rest(site):
    conf = "PartitionName=whole OverSubscribe=EXCLUSIVE Default=YES\nPartitionName=shared"
    jobs = [job(f"{pool}{n}", pool=pool) for pool in ("whole", "shared", "unlisted") for n in (1, 2)]
    cluster = [{"node": pool, "gpus": 8, "pool": pool} for pool in ("whole", "shared", "unlisted")]
    late = {name for name, start in starts(site.run(conf, jobs, cluster)).items() if start}
    assert late == {"whole2", "unlisted2"}


def test_weights_times_and_flags(site):
    policy = site.policy("""
        prioritytype = priority/multifactor  # any case, and spaces
        PriorityDecayHalfLife=14-0
        PriorityCalcPeriod=00:10:00
        PriorityFlags=NO_FAIR_TREE,MAX_TRES
        PriorityFavorSmall=YES
        PriorityWeightQOS=7
        PriorityWeightTRES=GRES/gpu=3000
        NodeName=g1 Gres=gpu:8
        NodeName=c[1-2]
        PartitionName=cpu1 Nodes=c1
        PartitionName=cpu2 Nodes=c2
        PartitionName=gpu Nodes=g1 TRESBillingWeights="CPU=1.0,Mem=0.25G,GRES/gpu=16"
    """)
    order = policy.order
    assert (order.by, order.half_life_s, order.period_s, order.billing_max) == (
        "multifactor",
        1_209_600,
        600,
        True,
    )
    assert policy.pools["gpu"].billing.model_dump() == {"cpus": 1, "memory": 0.25, "gpus": 16}
    weights = order.multifactor
    assert (weights.algorithm, weights.favor_small, weights.priority, weights.gpus) == (
        "classic",
        True,
        7,
        3000,
    )


def test_priority_basic_ignores_weights(site):
    assert site.policy("PriorityType=priority/basic\nPriorityWeightAge=5").order.by == "arrival"


def test_a_default_time_stands_in_for_missing_limits(site):
    policy = site.policy("PartitionName=p DefaultTime=2:00:00 MaxTime=1-0\nPartitionName=q MaxTime=30")
    assert {name: pool.estimate_s for name, pool in policy.pools.items()} == {"p": 7200, "q": 1800}


def test_every_scheduling_setting_that_is_not_modelled_is_named(site):
    site.write("PriorityWeightAssoc=50", "more.conf")
    conf = """
        SlurmctldHost=head
        AccountingStoragePass=hunter2
        AcountingStoragePass=hunter2
        Include /etc/slurm/more.conf
        Include absent.conf
        SchedulerParameters=bf_interval=60,bf_max_job_user=5,defer
        PriorityWeightTRES=CPU=10,GRES/gpu=20
        JobSubmitPlugins=lua
        NodeName=a Weight=5
        NodeName=b
        PartitionName=DEFAULT State=UP MaxTime=INFINITE MaxNodes=4
        PartitionName=p QOS=small
        PartitionName=q
    """
    policy = site.policy(conf)
    assert set(policy.leaves_out) - set(load_policy("slurm").leaves_out) == {
        "AcountingStoragePass, which is not a key that whywait knows",
        "PriorityWeightAssoc=50",
        "Include absent.conf, which is not in the same folder",
        "SchedulerParameters=bf_max_job_user=5,defer",
        "PriorityWeightTRES=CPU=10",
        "JobSubmitPlugins=lua",
        "MaxNodes=4 (partition p, partition q)",
        "The nodes, with their partitions, features and weights: the cluster is the trace's",
    }
    assert "hunter2" not in policy.to_toml()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("PriorityWeightAge=lots", "PriorityWeightAge=lots should be a whole number"),
        ("PriorityWeightAge=1,000", "PriorityWeightAge=1,000 should be a whole number"),
        ("PriorityMaxAge=1 week", "week"),
        ("PriorityMaxAge=7d", "PriorityMaxAge=7d should be minutes, or a time"),
        ("PriorityCalcPeriod=0", "should be a time above zero"),
        ("SchedulerType=sched/magic", "one of sched/backfill, sched/builtin"),
        ("PriorityWeightAge=-1", "PriorityWeightAge=-1 should be a whole number"),
        ("AccountingStorageEnforce=qos, limits # both", "line 2"),
        ("PartitionName=p TRESBillingWeights=CPU=x", "partition p, TRESBillingWeights: CPU=x should be"),
        ("PreemptMode=sometimes", "PreemptMode=sometimes should be OFF"),
        ("just words", "line 2"),
    ],
)
def test_a_bad_value_is_named(site, line, words):
    message = site.refusal(BARE + line, "slurm.conf")
    assert "slurm.conf" in message and words in message
