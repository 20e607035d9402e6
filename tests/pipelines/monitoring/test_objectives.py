"""Objectives against worked answers: the command, the view, the report and the checks."""

import re
from pathlib import Path

import dagster as dg
import pytest

from tests.pipelines.launchers import services_only
from whywait._dagster.objectives import findings, objectives
from whywait._dagster.resources import resources
from whywait._services.monitoring.verdicts import judge
from whywait._store.objectives_file import read_objectives

# Two nodes of 4 GPUs for 10 h. Jobs 1 and 2 leave a GPU free on each for 4 h, while 3 waits 3 h for two on
# one. 4 waits 1 h. When the export is made, 5 has waited 2 h and 6 not at all.
SACCT = """\
JobID|Account|QOS|Submit|Start|End|State|ReqTRES|AllocTRES|NodeList
1|red|low|00:00|00:00|04:00|COMPLETED|gres/gpu=3,node=1|gres/gpu=3,node=1|n1
2|red|low|00:00|00:00|04:00|PREEMPTED|gres/gpu=3,node=1|gres/gpu=3,node=1|n2
3|blue|high|01:00|04:00|10:00|COMPLETED|gres/gpu=2,node=1|gres/gpu=2,node=1|n1
4|blue|low|06:00|07:00|10:00|COMPLETED|gres/gpu=4,node=1|gres/gpu=4,node=1|n2
5|green|low|08:00|Unknown|Unknown|PENDING|gres/gpu=8,node=2||None assigned
6|green|low|10:00|Unknown|Unknown|PENDING|gres/gpu=8,node=2||None assigned
"""
HOUR = 3600


@pytest.fixture(scope="module")
def stored(site_at, tmp_path_factory):
    site = site_at(tmp_path_factory.mktemp("objectives"))
    (site.folder / "sacct.txt").write_text(re.sub(r"\d\d:00", r"2024-01-01T\g<0>:00", SACCT))
    (nodes := site.folder.with_name("nodes.csv")).write_text("node,gpus\nn1,4\nn2,4\n")
    with services_only():
        site.shell("run", site.folder, "--nodes", nodes, "-p", "fifo")
    return site


@pytest.fixture
def site(stored):
    stored.objectives = stored.shell.workspace.root / "objectives.toml"
    stored.objectives.unlink(missing_ok=True)
    return stored


def values(site, text, policy=None):
    site.objectives.write_text(text)
    return [(row["tenant"], row["value"], row["met"]) for row in judge(site.shell.workspace, policy=policy)]


def wait(percentile, at_most, more=""):
    return f'[[wait]]\npercentile = {percentile}\nat_most = "{at_most}"\n{more}\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (wait(60, "1 h"), [(None, HOUR, True)]),
        (wait(61, "1 h"), [(None, 2 * HOUR, False)]),
        (wait(90, "2h30m", 'qos = "high"'), [(None, 3 * HOUR, False)]),
        (wait(100, "3 hours", 'qos = "high"'), [(None, 3 * HOUR, True)]),
        (
            wait(50, "1 h", 'tenant = "*"'),
            [("green", 2 * HOUR, False), ("blue", HOUR, True), ("red", 0, True)],
        ),
        (wait(50, "5 h", 'tenant = "green"'), [("green", None, None)]),
        ('last = "5 h"\n' + wait(100, "1 h", 'tenant = "blue"'), [("blue", HOUR, True)]),
        (wait(100, "1 h", 'tenant = "blue"\nlast = "7 h"'), [("blue", 3 * HOUR, False)]),
        (wait(100, "1 h", 'tenant = "green"\nlast = "1 min"'), [("green", 2 * HOUR, False)]),
        ("[utilisation]", [(None, 48 / 80, False)]),
        ('[utilisation]\nlast = "3 h"', [(None, 0.75, True)]),
        ('[utilisation]\nlast = "3 h"\nat_most = "70%"', [(None, 0.75, False)]),
        ("[utilisation]\nmeasured = true", [(None, None, None)]),
        ('[preemption]\nat_most = "25%"', [(None, 0.25, True)]),
        ('[preemption]\nat_most = 0.25\ntenant = "red"', [("red", 0.5, False)]),
        ("[fragmentation]\nat_most = 0.05\nlast = '1 d'", [(None, 10 / 80, False)]),
    ],
)
def test_worked_answers(site, text, expected):
    assert values(site, text) == expected


def test_exit_statuses_tell_missed_from_no_data_from_bad_input(site, tmp_path):
    default = site.shell.attempt("check")
    assert default.exit_code == 3
    assert default.stdout.splitlines() == [
        "site (history), up to 2024-01-01 10:00:00 UTC:",
        "  missed: 65% to 85% of GPU time should be allocated (the default objective). It is 60%.",
    ]
    met, unknown, other = wait(50, "1 d"), wait(50, "1 d", 'tenant = "green"'), tmp_path / "other.toml"
    for text, status in [(met, 0), (met + unknown, 4), (unknown + "[utilisation]", 3), ("[wait]", 1)]:
        other.write_text(text)
        assert site.shell.attempt("check", "site", "--objectives", other).exit_code == status
    assert "(replayed under fifo)" in site.shell.attempt("check", "-p", "fifo").stdout
    assert "has no run of 'sjf'" in site.shell.refused("check", "-p", "sjf")
    assert "cannot be read" in site.shell.refused("check", "--objectives", tmp_path / "absent.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[wiat]]", "there is no key 'wiat'. Did you mean 'wait'?"),
        (
            wait(90, "1 h") + "[[wait]]\npercentil = 9",
            "[[wait]] number 2: there is no key 'percentil'. Did you",
        ),
        (wait(90, "1 h", 'tenant = "bleu"'), "has the tenant 'bleu'. Did you mean 'blue'?"),
        (wait(90, "1 h", 'qos = "gold"'), "has the qos 'gold'. Its jobs have 'high' and 'low'."),
        (wait(90, "1 h", "priority = 5"), "has the priority 5."),
        (wait(90, "1 h", 'trace = "sight"'), "no trace named 'sight'"),
        (wait(0.9, "1 h"), "percentile is 0.9, but it should be greater than or equal to 1"),
        (wait(90, "soon"), "at_most is 'soon', but it should be a duration"),
        (wait(90, "1 h") + wait(90, "2 h"), "number 2: an earlier objective is also called 'p90 wait'"),
        ("[wait]\npercentile = 90\nat_most = 4", "at_most is 4, but it should be a duration"),
        (wait(90, "1 h", 'name = ""'), "it should be a name"),
        ("[preemption]", "at_most is missing"),
        ("[preemption]\nat_most = 5", "it should be a share from 0 to 1"),
        ("[fragmentation]\nat_most = nan", "it should be a share from 0 to 1"),
        ("[utilisation]\nat_least = 0.9", "at_least (90%) is above at_most (85%)"),
        ("[utilisation]\nmeasured = true\nlast = '5 min'", "summed by the hour"),
        ("utilisation = 0.7", "utilisation is a table"),
        ("# nothing yet", "has no objective"),
        ("[[wait]\n", "line 1"),
        ("last = " + "[" * 5000, "is nested over"),
    ],
    ids=range(20),
)
def test_one_message_for_a_slip(site, text, message):
    site.objectives.write_text(text)
    assert message in site.shell.refused("check")


def test_the_view_and_the_report_follow_the_file_and_names_stay_text(site):
    site.objectives.write_text(wait(50, "1 h", "name = \"<b>it's</b>\"\ntenant = '*'"))
    found = site.shell.rows("SELECT DISTINCT objective, policy FROM objectives ORDER BY ALL")
    assert found == [("<b>it's</b>", "fifo"), ("<b>it's</b>", "recorded")]
    page = Path(site.shell("report").stdout.split()[0]).read_text()
    assert "1 missed, 2 met" in page
    assert "&lt;b&gt;it&#39;s&lt;/b&gt;: 50% of jobs of tenant green should wait at most 1 h" in page


def test_a_broken_file_stops_neither_queries_nor_runs(site):
    site.objectives.write_text("[[wiat]]")
    site.shell("run", "site", "-p", "fifo")
    assert site.shell.rows("SELECT count(*) FROM jobs") == [("6",)]
    assert site.shell.rows("SELECT DISTINCT met, contains(note, 'wiat') FROM objectives") == [("", "true")]
    assert "No objective was judged" in site.shell.workspace.report("site").read_text()


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        (wait(50, "1 d"), [True, True]),
        (wait(50, "1 d", 'tenant = "green"'), [True, False]),
        ("[[wiat]]", [False, False]),
    ],
)
def test_dagster_checks_warn_and_do_not_block(site, text, passed):
    @dg.asset(partitions_def=next(iter(objectives.check_specs)).partitions_def)
    def report():
        pass

    site.objectives.write_text(text)
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("trace", ["site"])
        given = resources(site.shell.workspace)
        run = dg.materialize([report, objectives], instance=instance, resources=given, partition_key="site")
    assert run.success
    for found in (run.get_asset_check_evaluations(), findings(site.shell.workspace, "site")):
        assert [(each.passed, each.severity.value) for each in found] == [(each, "WARN") for each in passed]


def test_measured_utilisation_needs_half_of_the_period(site):
    text = "[utilisation]\nmeasured = true\nat_least = 0.3\n"
    series = [
        site.series(gpu, [20 * gpu + 10] * 3, 420, 60, Hostname=n) for n in ("n1", "n2") for gpu in range(4)
    ]
    site.measure(*series)
    assert values(site, text) == [(None, None, None)]
    assert "cover 30% of the GPU time" in site.shell.attempt("check").stdout
    assert values(site, text + 'last = "4 h"') == [(None, 0.4, True)]
    assert values(site, text + 'last = "4 h"', "fifo") == [(None, None, None)]
    assert values(site, text + 'last = "6 h 10 min"') == [(None, None, None)]  # 3 h of the 7 from 03:00
    assert "cover 42%" in site.shell.attempt("check").stdout
    assert "Allocated but idle" in site.shell.workspace.report("site").read_text()


@pytest.mark.usefixtures("without_dagster")
def test_what_a_replay_or_a_format_cannot_show_is_not_met(whywait, write_cluster, tmp_path):
    jobs = "job_id,submit_time,start_time,duration,gpus,priority\nfits,0,0,10,1,1\nhuge,5,5,10,99,2\n"
    whywait("run", write_cluster(tmp_path / "lab", jobs), "-p", "fifo")
    (whywait.workspace.root / "objectives.toml").write_text(
        wait(50, "1 h", "priority = 2") + "[preemption]\nat_most = 0"
    )
    assert whywait.rows("SELECT policy, measure, met FROM objectives ORDER BY ALL") == [
        ("fifo", "preemption", "true"),
        ("fifo", "wait", "false"),
        ("recorded", "preemption", ""),
        ("recorded", "wait", "true"),
    ]


def test_the_documented_file_is_valid(tmp_path):
    docs = (Path(__file__).parents[3] / "docs" / "monitoring.md").read_text()
    (tmp_path / "objectives.toml").write_text(re.search(r"```toml\n(.*?)```", docs, re.DOTALL)[1])
    assert len(read_objectives(tmp_path / "objectives.toml", "docs", [])) == 5
