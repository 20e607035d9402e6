"""Which nodes a job may use: its own choices, reservations and downtime."""

import pytest

from tests.pipelines.readers.slurm.exports import T0, assumed
from tests.pipelines.readers.slurm.site import CONF, Site, ran, reservation

BUSY = ran("1", 8, 0, 0, 1000)


@pytest.mark.parametrize("option", ["-C fast", "--constraint=fast&ib", "-w g1", "--exclude=g2"])
def test_a_job_waits_for_the_nodes_that_it_chose(tmp_path, option):
    site = Site(
        tmp_path,
        [
            BUSY | {"SubmitLine": "sbatch -w g1 a.sh"},
            ran("2", 1, 100, 1000, 1100, SubmitLine=f"sbatch {option} a.sh"),
        ],
    )
    for schedule in (site.history, site.replay, site.under("greedy", "sharing.pools=merge")):
        assert (schedule.causes("2"), schedule.nodes("2")) == ({"capacity": 900}, ["g1"])


def test_a_choice_that_history_contradicts_is_left_out(tmp_path):
    site = Site(tmp_path, [BUSY, ran("2", 1, 100, 100, 200, "g2", SubmitLine="sbatch -C fast a.sh")])
    assert site.replay["2"]["start_s"] == 100
    assert "as they ran on others: 1" in assumed(site.trace)


def test_an_exclusive_job_waits_for_an_empty_node(tmp_path):
    others = [ran(n, 1, 0, 0, 500, f"g{n}", SubmitLine=f"sbatch -w g{n} a.sh") for n in "12"]
    site = Site(tmp_path, [*others, ran("3", 1, 100, 500, 600, SubmitLine="sbatch --exclusive a.sh")])
    assert site.history.causes("3") == site.replay.causes("3") == {"fragmentation": 400}


def test_only_a_job_that_would_run_into_a_reservation_waits_for_it(tmp_path):
    short = ran("short", 1, 0, 0, 60, Timelimit="00:10:00") | {"JobID": "1"}
    site = Site(tmp_path, [short, ran("2", 1, 0, 900, 1000)], reservation("g[1-2]", 600, 900))
    for schedule in (site.history, site.replay):
        assert (schedule["1"]["start_s"], schedule["2"]["start_s"]) == (0, 900)
        assert schedule["2"]["capacity_reserved_s"] == schedule["2"]["capacity_s"] == 900
    assert site.trace.nodes["until_s"].is_null().all()


def test_a_job_in_a_reservation_keeps_to_its_nodes_and_its_time(tmp_path):
    jobs = [ran("1", 1, 0, 0, 60), ran("2", 1, 0, 600, 700, "g2", Reservation="course", Timelimit="00:02:00")]
    replay = Site(tmp_path, jobs, reservation("g2", 600, 900, "course").replace("128", "64")).replay
    assert (replay["2"]["start_s"], replay.nodes("2"), replay.nodes("1")) == (600, ["g2"], ["g1"])


def test_a_draining_node_takes_no_work_while_its_last_job_runs(tmp_path):
    """Slurm dates the event from that job's end."""
    events = f"NodeName|TimeStart|TimeEnd|State|Reason\ng2|{T0 + 500}|{T0 + 2000}|DRAIN|fan\n"
    site = Site(tmp_path, [BUSY, ran("2", 1, 0, 0, 500, "g2"), ran("3", 1, 100, 1000, 1100)], events)
    for schedule in (site.history, site.replay):
        assert schedule["3"]["capacity_downtime_s"] == schedule["3"]["wait_s"] == 900


FOUR = CONF.replace("g[1-2]", "g[1-4]") + "NodeName=g[3-4] CPUs=64 RealMemory=512000 Gres=gpu:8\n"


def test_nodes_are_chosen_as_by_cons_tres(tmp_path):
    """With g3 full, the runs are g1 to g2, and g4. One node's worth fits g4 most tightly."""
    jobs = [ran("1", 8, 0, 0, 900, "g3", SubmitLine="sbatch -w g3 a.sh"), ran("2", 1, 9, 9, 99, "g4")]
    assert Site(tmp_path, jobs, whole_conf=FOUR).replay.nodes("2") == ["g4"]


def test_the_lowest_weight_comes_first(tmp_path):
    conf = CONF.replace("fast,ib", "fast,ib Weight=9")
    assert Site(tmp_path, [ran("1", 1, 0, 0, 9, "g2")], whole_conf=conf).replay.nodes("1") == ["g2"]


def test_a_job_keeps_under_one_switch_of_topology_conf(tmp_path):
    switches = "SwitchName=a Nodes=g[1-2]\nSwitchName=b Nodes=g[3-4]\nSwitchName=top Switches=a,b\n"
    tres = dict.fromkeys(("ReqTRES", "AllocTRES"), "cpu=8,gres/gpu=16,mem=8G,node=2")
    jobs = [BUSY | {"SubmitLine": "sbatch -w g1 a.sh"}, ran("2", 16, 9, 9, 99, "g[3-4]", **tres)]
    site = Site(tmp_path, jobs, switches, conf="TopologyPlugin=topology/tree\n", whole_conf=FOUR)
    assert site.trace.nodes["rack"].n_unique() == 2
    assert sorted(site.replay.nodes("2")) == ["g3", "g4"]
