import pytest

from tests.pipelines.readers.batch import logs
from tests.pipelines.readers.batch.logs import column, grid, grid_json, limits, placed, qstat_xml, times
from whywait._systems.site import site_policy


def test_univa_counts_milliseconds_and_records_the_command(files):
    later = ":NONE:NONE:0:0:login:NONE:qsub -hold_jid 1 job.sh:100.0"
    trace = files.read(
        files.write(
            "log", "# Version: 8.6\n" + grid(1, scale=1000) + grid(2, 0, 130, 140, scale=1000, more=later)
        )
    )
    assert times(trace) == {"1": [(0, 10, 110)], "2": [(110, 130, 140)]}


@pytest.mark.parametrize(
    ("command", "eligible"),
    [
        ("qsub -N a -h x", 50),
        ("qsub -hold_jid other x", 50),
        ("qsub -l h_rt=9 x.sh -h", 0),
        ("qsub x.sh -h", 0),
    ],
)
def test_a_hold_of_unknown_length_is_no_wait(command, eligible, files):
    trace = files.read(files.write("log", grid_json(1, 0, 50, 60, submit_cmd_line=command)))
    assert times(trace)["1"] == [(eligible, 50, 60)]


@pytest.mark.parametrize(
    ("asks", "consumable", "gpus"),
    [
        ("-l gpu=1", "YES", 4),
        ("-l gpu=1", "JOB", 1),
        ("-l gpu=1", None, 4),
        ("-l gpu=2", None, 2),  # The host has 4.
        ("-l gpus=0.25", None, 1),
        ("-l gpu_card=1(a b),h_rt=1:00:00", None, 4),
        ("-l h_rt=9 -soft -l gpu=1", "YES", 0),
    ],
)
def test_gpus_count_for_each_slot_or_for_the_job(asks, consumable, gpus, files):
    files.write("log", grid(1, asks=f"{asks} -pe smp 4", pe="smp", slots=4))
    files.write("hosts", logs.GRID_HOSTS)
    if consumable:
        files.write("complexes", logs.COMPLEXES.format(consumable))
    assert column(files.read(), "gpus", "cpus") == {"1": (gpus, 4)}


def test_hosts_and_what_jobs_ask_of_them(files):
    files.write("log", grid(1, asks="-l gpu=1,h_rt=1:00:00,mem_free=2G,model=A100,colour=é", slots=2, task=3))
    files.write("hosts", logs.GRID_HOSTS)
    trace = files.read()
    assert column(trace, "time_limit_s", "memory_gb", "constraint", "tenant") == {
        "1.3": (3600, 4, "model=a100", "red")
    }
    assert trace.nodes.select("gpus", "cpus", "memory_gb").rows() == [(4, 16, 64)] * 2
    assert placed(trace) == [("1.3", "g1.example.org", 2)]


def test_a_job_over_several_hosts_is_one_job_without_a_placement(files):
    job = {"pe": "fill", "slots": 6}
    trace = files.read(
        files.write("log", grid(1, 0, 12, 90, host="g2", part="1.g2", **job) + grid(1, **job) + grid(2))
    )
    assert (times(trace)["1"], column(trace, "gpus")["1"], placed(trace)) == (
        [(0, 10, 110)],
        6,
        [("2", "g1", 1)],
    )


def test_a_rescheduled_job_keeps_its_runs(files):
    trace = files.read(
        files.write("log", grid(1, failed=25) + grid(1, 110, 200, 250) + grid(2, None, None, None, failed=11))
    )
    assert (times(trace), column(trace, "duration_s")) == ({"1": [(0, 10, 110), (110, 200, 250)]}, {"1": 50})
    assert "Records without times" in files.notes(trace)


def test_qstat_adds_what_runs_and_waits_and_qhost_shows_only_free_gpus(files):
    files.write("log", grid(1))
    files.write("qstat", qstat_xml((1, "r", 10), (2, "r", 120), (3, "qw", 130), (4, "hqw", 100)))
    files.write("qhost", logs.QHOST)
    trace = files.read()
    assert times(trace) == {
        "1": [(0, 10, 110)],
        "4": [(130, None, None)],
        "2": [(120, 120, None)],
        "3": [(130, None, None)],
    }
    assert (column(trace, "carried")["2"], trace.pending_jobs["job_id"].to_list()) == (True, ["4"])
    assert trace.nodes.select("node", "gpus", "cpus", "pool").rows() == [("g1", 4, 12, "gpu.q")]


def test_a_listing_in_another_zone_is_noticed(files):
    files.write("log", grid(1) + grid(4, 20, 30, 40))
    files.write("qstat", qstat_xml((2, "qw", 3605), (3, "qw", 3606)))
    assert "--timezone" in files.refusal()
    assert times(files.read(timezone="Europe/Berlin"))["2"] == [(5, None, None)]


def test_the_first_rule_of_each_quota_set_counts(files):
    files.write(
        "log", grid(1) + grid(2, user="bob") + grid(3, user="bob", queue="long.q") + grid(4, project="blue")
    )
    files.write("quotas", logs.QUOTA_SETS)
    trace = files.read()
    assert limits(trace) == [
        {"user": "ann", "gpus": 8},
        {"user": "bob", "gpus": 2},
        {"tenant": "red", "qos": "gpu.q", "gpus": 6, "cpus": 40},
    ]
    assert "user, tenant or queue: 2." in files.notes(trace)


def test_the_schedulers_settings_adjust_the_preset(files):
    files.write("log", grid(1))
    files.write(
        "scheduler", "algorithm default\nschedule_interval 0:1:0\nmaxujobs 5\nweight_tickets_share 0\n"
    )
    trace = files.read()
    policy = site_policy(trace.site)
    assert (policy.blocking.round_s, policy.order.by, limits(trace)) == (
        60,
        "arrival",
        [{"user": "ann", "jobs": 5}],
    )


def test_a_listing_without_times_is_refused(files):
    files.write("log", grid(1))
    files.write("qstat", qstat_xml((2, "qw", 5)).replace("JB_submission_time", "tickets"))
    assert "-ext -urg" in files.refusal()


@pytest.mark.parametrize(
    ("asks", "gpus"),
    [
        ("-U bio-software -q all-soft -l gpu=2", 2),
        ("-l gpu=2 -soft -q a -l gpu=4", 2),
        ("-scope global -soft -l gpu=4 -scope global -hard -l gpu=2", 2),
        ("-soft -l gpu=4", 0),
    ],
)
def test_only_hard_requests_count(asks, gpus, files):
    assert column(files.read(files.write("log", grid(1, asks=asks))), "gpus") == {"1": gpus}


def test_a_resource_that_may_be_gpus_is_not_passed_over_in_silence(files):
    asked = ["gpu=1,gpu_mem=8G", "gpu_a100=2", "gpu=TRUE", "gpu=0", "gpu=FALSE"]
    text = "".join(grid(n, asks=f"-l {asks}") for n, asks in enumerate(asked, 1))
    assert "is not known to count them: 2." in files.notes(files.read(files.write("log", text)))


@pytest.mark.parametrize(("scope", "gpus"), [("master", 1), ("global", 4)])
def test_what_only_the_master_task_asks_for_counts_once(scope, gpus, files):
    files.write("complexes", logs.COMPLEXES.format("YES"))
    files.write("log", grid(1, asks=f"-scope {scope} -hard -l gpu=1", pe="smp", slots=4))
    assert column(files.read(), "gpus") == {"1": gpus}
