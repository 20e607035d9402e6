"""Limits, in the order in which Slurm resolves them, and under its names for them."""

import pytest

from tests.pipelines.readers.slurm.site import CONF, Site, associations, qos, ran

FIRST, HELD = ran("1", 4, 0, 0, 600), ran("2", 4, 100, 600, 700)
AT_ONCE = ran("2", 4, 100, 100, 700)
WITH_QOS = CONF.replace("Default=YES", "Default=YES QOS=part")


def assert_held_by(site, name, size, until=600):
    for schedule in (site.history, site.replay):
        assert schedule.causes("2") == {"fair_share": until - 100}
        assert schedule.evidence("2", "limit_name", "limit_size") == [(name, size)]


@pytest.mark.parametrize(
    ("limits", "name", "size"),
    [
        (qos(normal={"MaxTRESPU": "gres/gpu=6"}), "QOSMaxGRESPerUser", 6),
        (qos(normal={"MaxTRESPA": "cpu=7"}), "MaxCpuPerAccount", 7),
        (qos(normal={"MaxJobsPU": 1}), "QOSMaxJobsPerUserLimit", 1),
        (qos(normal={"GrpTRES": "gres/gpu=25", "Flags": "Relative"}), "QOSGrpGRES", 4),
        (associations({"GrpTRES": "mem=12G"}), "AssocGrpMemLimit", 12),
        (associations(user={"MaxJobs": 1}), "AssocMaxJobsLimit", 1),
        (associations(user={"Partition": "gpu", "GrpTRES": "gres/gpu=4"}), "AssocGrpGRES", 4),
    ],
)
def test_a_limit_has_slurms_name(tmp_path, limits, name, size):
    assert_held_by(Site(tmp_path, [FIRST, HELD], limits), name, size)


def test_a_users_limit_in_another_partition_holds_nothing(tmp_path):
    limits = associations(user={"Partition": "other", "GrpTRES": "gres/gpu=4"})
    assert Site(tmp_path, [FIRST, AT_ONCE], limits).replay["2"]["wait_s"] == 0


def test_a_partitions_qos_overrides_the_jobs(tmp_path):
    limits = qos(part={"MaxTRESPU": "gres/gpu=8"}, normal={"MaxTRESPU": "gres/gpu=4"})
    assert Site(tmp_path, [FIRST, AT_ONCE], limits, whole_conf=WITH_QOS).replay["2"]["wait_s"] == 0


def test_unless_the_jobs_is_flagged_to_come_first(tmp_path):
    limits = qos(part={"MaxTRESPU": "gres/gpu=8"}, normal={"MaxTRESPU": "gres/gpu=4", "Flags": "OverPartQOS"})
    assert_held_by(Site(tmp_path, [FIRST, HELD], limits, whole_conf=WITH_QOS), "QOSMaxGRESPerUser", 4)


def test_a_qos_overrides_only_the_like_limit_of_an_association(tmp_path):
    account = associations({"GrpTRES": "gres/gpu=4"})
    like, unlike = (qos(normal={key: "gres/gpu=8"}) for key in ("GrpTRES", "MaxTRESPU"))
    assert Site(tmp_path, [FIRST, AT_ONCE], account, like).replay["2"]["wait_s"] == 0
    assert_held_by(Site(tmp_path, [FIRST, HELD], account, unlike), "AssocGrpGRES", 4)


def test_a_limit_factor_multiplies_an_associations_limit(tmp_path):
    limits = associations({"GrpTRES": "gres/gpu=12"}), qos(normal={"LimitFactor": 0.5})
    assert_held_by(Site(tmp_path, [FIRST, HELD], *limits), "AssocGrpGRES", 6)


def test_a_node_counts_once_however_many_jobs_it_has(tmp_path):
    limits = associations({"GrpTRES": "node=1"})
    assert Site(tmp_path, [FIRST, AT_ONCE], limits).replay["2"]["wait_s"] == 0
    assert_held_by(Site(tmp_path, [FIRST, ran("2", 8, 100, 600, 700)], limits), "AssocGrpNodeLimit", 1)


def test_licences(tmp_path):
    tres = dict.fromkeys(("ReqTRES", "AllocTRES"), "cpu=4,gres/gpu=4,license/matlab=2,mem=8G,node=1")
    assert_held_by(Site(tmp_path, [FIRST | tres, HELD | tres], conf="Licenses=matlab:3\n"), "Licenses", 3)


def test_running_minutes_come_free_period_by_period(tmp_path):
    """Each job is promised 80 GPU-minutes. After five minutes the first has 60 left."""
    site = Site(
        tmp_path, [FIRST, ran("2", 4, 100, 300, 700)], associations({"GrpTRESRunMins": "gres/gpu=140"})
    )
    assert_held_by(site, "AssocGrpGRESRunMinutes", 140, until=300)


def test_used_minutes_hold_a_job_until_they_have_faded(tmp_path):
    """By 300 s, 20 GPU-minutes are used. They halve in each period of five minutes."""
    jobs = [ran("1", 4, 0, 0, 300), ran("2", 4, 400, 900, 1000)]
    site = Site(tmp_path, jobs, associations({"GrpTRESMins": "gres/gpu=8"}), conf="PriorityDecayHalfLife=5\n")
    for schedule in (site.history, site.replay):
        assert schedule.causes("2") == {"fair_share": 500}
        assert schedule.evidence("2", "limit_name") == [("AssocGrpGRESMinutes",)]


@pytest.mark.parametrize(
    "changes",
    [{"listing": qos(normal={"MaxTRESPU": "gres/gpu=2"})}, {"conf": CONF.replace("gpu:8", "gpu:2")}],
)
def test_a_job_that_ran_is_never_unschedulable(tmp_path, changes):
    site = Site(
        tmp_path, [FIRST], changes.get("listing", associations()), whole_conf=changes.get("conf", CONF)
    )
    assert site.replay["1"]["status"] == site.under("fifo")["1"]["status"] == "finished"
