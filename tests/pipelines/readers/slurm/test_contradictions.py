"""Where today's settings, or a job's own words, disagree with what Slurm did, what it did counts."""

import pytest

import whywait
from tests.pipelines.readers.slurm.exports import T0, assumed
from tests.pipelines.readers.slurm.site import CONF, Site, associations, qos, ran, reservation, waits

LAST = ran("99", 1, 9000, 9000, 9010, "g2", User="zed", Account="blue")
FULL = [ran("1", 4, 0, 0, 600), ran("3", 4, 0, 0, 600, User="bo"), ran("4", 8, 0, 0, 600, "g2", User="cy")]


def listed(job_id, state, reason="None", submit=0):
    times = f"SubmitTime={T0 + submit} EligibleTime={T0 + submit}"
    return f"JobId={job_id} JobName=x\n   JobState={state} Reason={reason}\n   {times}\n"


@pytest.mark.parametrize("conf", ["", "PriorityDecayHalfLife=0\n", "AccountingStorageEnforce=safe\n"])
def test_a_start_beyond_a_budget_shows_that_it_was_reset(tmp_path, conf):
    jobs = [ran("1", 4, 0, 0, 1800), ran("2", 4, 2500, 2500, 2600), LAST]
    site = Site(tmp_path, jobs, associations({"GrpTRESMins": "gres/gpu=100"}), conf=conf)
    assert (site.replay["2"]["status"], site.replay["2"]["wait_s"]) == ("finished", 0)
    assert "taken to begin afresh then: 1" in assumed(site.trace)


@pytest.mark.parametrize(
    ("changes", "listing", "conf", "reason"),
    [
        ({"Reason": "QOSMaxGRESPerJob"}, "", "", "QOSMaxGRESPerJob"),
        (
            {"Timelimit": "9-00:00:00"},
            "",
            "PartitionName=gpu Nodes=g[1-2] MaxTime=60\n",
            "PartitionTimeLimit",
        ),
        ({"Partition": "old"}, "", "PartitionName=old Nodes=g[1-2] State=DOWN\n", "PartitionDown"),
        ({}, listed(2, "PENDING", "JobHeldUser"), "", "JobHeldUser"),
    ],
)
def test_a_job_that_slurm_would_not_start_holds_nobody_back(tmp_path, changes, listing, conf, reason):
    site = Site(
        tmp_path,
        [waits("2", 16, 0, **changes), ran("3", 1, 10, 10, 100)],
        *filter(None, [listing]),
        conf=conf,
    )
    assert site.trace.excluded.rows() == [("2", f"Slurm would not start it, whatever was free: {reason}")]
    assert site.replay["3"]["wait_s"] == 0


@pytest.mark.parametrize("reason", ["QOSMaxGRESPerUser", "QOSMaxNodePerUserLimit", "JobHeldUser", "Priority"])
def test_a_passing_reason_in_accounting_bars_nothing(tmp_path, reason):
    assert Site(tmp_path, [waits("2", 1, 0, Reason=reason), LAST]).trace.excluded.is_empty()


def test_limits_that_slurm_does_not_enforce_are_no_cause(tmp_path):
    limits, lax = qos(normal={"MaxTRESPU": "gres/gpu=4"}), CONF.replace("=limits", "=associations")
    site = Site(tmp_path, [*FULL, ran("2", 4, 100, 600, 700)], limits, associations(), whole_conf=lax)
    assert site.history.causes("2") == site.under("greedy").causes("2") == {"capacity": 500}


def test_licences_hold_all_the_same_and_add_up(tmp_path):
    jobs = [
        ran(n, 1, 0, start, start + 600, SubmitLine="sbatch --lic=m:2 a")
        for n, start in (("1", 0), ("3", 0), ("2", 600))
    ]
    site = Site(
        tmp_path, jobs, associations(), whole_conf=CONF.replace("=limits", "=qos") + "Licenses=m:2,m:2\n"
    )
    assert site.history.causes("2") == site.replay.causes("3") == {"fair_share": 600}


def test_a_limit_on_a_type_holds_only_jobs_that_name_it(tmp_path):
    typed = dict.fromkeys(("ReqTRES", "AllocTRES"), "cpu=4,gres/gpu=4,gres/gpu:a100=4,node=1")
    jobs = [ran("1", 4, 0, 0, 600), ran("2", 4, 9, 9, 600), ran("3", 4, 9, 600, 700, **typed)]
    limits = qos(normal={"MaxTRESPU": "gres/gpu:a100=4"})
    site = Site(tmp_path, jobs, limits, whole_conf=CONF.replace("gpu:8", "gpu:a100:8"))
    assert (site.replay.causes("2"), site.replay.causes("3")) == ({}, {"fair_share": 591})


def test_a_listing_without_a_column_does_not_erase_it(tmp_path):
    users = "User|Account|Partition|Share|MaxJobs\nann|red||1|\n"
    site = Site(tmp_path, FULL[:1], associations(user={"GrpTRES": "gres/gpu=4"}), users)
    assert site.trace.quotas.filter(user="ann")["gpus"].to_list() == [4]


def test_a_start_in_a_reservation_releases_only_its_own_node(tmp_path):
    jobs = [ran("2", 16, 0, 2000, 2100, "g[1-2]"), ran("3", 1, 1500, 1500, 1510, User="root")]
    site = Site(tmp_path, jobs, reservation("g[1-2]", 1000, 2000))
    assert site.history.causes("2") == site.replay.causes("2") == {"capacity": 2000}


def test_a_start_ends_an_outage_that_was_left_open(tmp_path):
    events = f"NodeName|TimeStart|TimeEnd|State|Reason\ng1|{T0}|Unknown|DOWN|fan\n"
    site = Site(tmp_path, [ran("2", 8, 0, 50, 99, SubmitLine="sbatch -w g1 a"), LAST], events)
    assert site.history["2"]["capacity_downtime_s"] == site.replay["2"]["wait_s"] == 50


@pytest.mark.parametrize(
    ("listings", "conf"), [([listed(2, "RUNNING")], ""), ([], "OverTimeLimit=UNLIMITED\n")]
)
def test_a_job_that_may_really_be_running_is_no_runaway(tmp_path, listings, conf):
    jobs = [ran("2", 4, 0, 0, "Unknown", State="RUNNING"), LAST]
    assert Site(tmp_path, jobs, *listings, conf=conf).history["2"]["status"] == "running"


def test_a_dependency_that_was_lifted_does_not_hold(tmp_path):
    early = ran("2", 1, 0, 100, 200, Eligible=100, SubmitLine="sbatch --depend=afterok:1 a")
    assert Site(tmp_path, [ran("1", 1, 0, 0, 1000), early]).replay["2"]["start_s"] == 100


def test_a_job_behind_a_held_one_stays_out_of_replays(tmp_path):
    held, after = (waits(n, 1, 0, Eligible="Unknown") for n in "12")
    site = Site(tmp_path, [held, after | {"SubmitLine": "sbatch -d afterok:1 a"}, LAST])
    assert site.replay["2"]["start_s"] is None


def test_a_throttle_that_was_raised_does_not_hold(tmp_path):
    tasks = [ran(f"7_{n}", 1, 0, 0, 1000, SubmitLine="sbatch -a 1-4%1 a") for n in range(1, 5)]
    assert Site(tmp_path, tasks).replay["7_4"]["start_s"] == 0


def test_a_job_that_lost_its_node_and_is_listed_again_is_pending(tmp_path):
    site = Site(tmp_path, [ran("2", 8, 0, 0, 900, State="NODE_FAIL"), LAST], listed(2, "PENDING", submit=900))
    assert (site.history["2"]["status"], site.history["2"]["lost_gpu_s"]) == ("pending", 7200)


@pytest.mark.parametrize(
    "text",
    [
        listed(1, "RUNNING").replace(f"SubmitTime={T0}", "SubmitTime=Ystday"),
        "ReservationName=m StartTime=Tomorr EndTime=Tomorr Nodes=g1\n",
        "NodeName|TimeStart|TimeEnd|State|Reason\ng1|Ystday|Unknown|DOWN|fan\n",
    ],
)
def test_a_listing_whose_times_cannot_be_read_stops_nothing(tmp_path, caplog, text):
    assert "were not read: file1" in assumed(Site(tmp_path, FULL[:1], text).trace)
    assert "is not a time" in caplog.text


def test_scontrols_topology_lists_nodes_for_upper_switches_too(tmp_path):
    text = "SwitchName=top Nodes=g[1-2] Switches=a,b\nSwitchName=a Nodes=g1\nSwitchName=b Nodes=g2\n"
    assert Site(tmp_path, FULL[:1], text).trace.nodes["rack"].to_list() == ["top/a", "top/b"]


def test_a_job_that_named_several_nodes_is_told_which_was_full(tmp_path):
    tres = dict.fromkeys(("ReqTRES", "AllocTRES"), "cpu=4,gres/gpu=2,node=2")
    jobs = [
        ran("1", 8, 0, 0, 600),
        ran("2", 2, 9, 600, 700, "g[1-2]", SubmitLine="sbatch -w g1,g2 a", **tres),
    ]
    story = whywait.replay(Site(tmp_path, jobs).trace, "recorded", ranges=False).explain("2")
    assert "each of the nodes that it named, and found 0 on g1" in " ".join(story.split())
