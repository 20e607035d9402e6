import re
from dataclasses import replace

import altair as alt
import pytest

from tests.analytics.pages import HOSTILE, index_of, queries_in, render_report, report, short_summary, text_of
from tests.analytics.worlds import HOUR, QUEUE, catalog, cluster, job, make_trace, replay, world
from whywait_analytics.charts import with_rows
from whywait_analytics.facts import Facts
from whywait_analytics.report import report_page


def test_the_page_the_index_and_the_terminal_open_with_the_same_answer():
    con = world(QUEUE, cluster(4), policies=["greedy", "fifo"])
    answer = (
        "In a replay under fifo, GPU jobs waited 1 h on average, and the largest cause was capacity: "
        "100% of 3 job-hours of waiting (100% of 6 GPU-hours)."
    )
    page = render_report(con)
    assert answer.partition(":")[0] in text_of(page)[:300]
    assert answer in index_of(page)
    assert " ".join(short_summary(con, "t").split()).startswith(f"t: {answer}")


def test_a_comparison_says_what_it_gains_and_what_it_rests_on():
    text = report(world(QUEUE, cluster(4), policies=["fifo", "greedy", "sjf"]))
    assert "to greedy cuts the replayed mean wait of the 3 jobs compared by 67%, from 1 h to 20 min." in text
    assert "green 2 h shorter" in text
    assert "one replay of each policy" in text and "starts with an empty cluster" in text
    assert "sjf oracle" in text


def test_an_oracle_is_never_the_change_to_make():
    jobs = [job("long", 0, 9 * HOUR, 4), job("short", 0, HOUR, 4)]
    text = report(world(jobs, cluster(4), policies=["fifo", "sjf"]))
    assert "Changing from" not in text
    assert "The oracle sjf reaches 30 min" in text


def test_a_policy_that_drops_jobs_is_never_the_change_to_make():
    jobs = [job("wide", 0, HOUR, 4), job("small", 0, HOUR, 1, "blue")]
    trace = make_trace(jobs, cluster(4))
    capped = replace(
        replay(trace, "fifo", "sharing.user_gpus=2", 'sharing.quotas=[{tenant="red", gpus=2}]'),
        policy="capped",
    )
    text = report(catalog([trace], [replay(trace, "fifo"), capped]))
    assert "1 left out" in text and "Changing from" not in text


def test_history_leads_and_an_unfaithful_replay_is_flagged_before_the_comparison():
    jobs = [row | {"start_time": (5 + 2 * n) * HOUR} for n, row in enumerate(QUEUE)]
    text = report(world(jobs, cluster(4), policies=["fifo", "greedy", "recorded"]))
    assert "In the recorded history, GPU jobs waited 7 h on average" in text
    assert "placements are inferred" in text and "the trace lacks something" in text
    assert (
        text.index("No replay is close") < text.index("In the recorded") < text.index("No gain is promised")
    )
    assert "Changing from" not in text


def test_it_says_when_gpu_hours_point_to_another_cause():
    # Four small jobs queue for a quota of one GPU: 6 job-hours. The wide one waits 4 hours for 16 GPUs.
    jobs = [*(job(name, 0, HOUR, 1) for name in "abcd"), job("wide", 0, HOUR, 16, "blue")]
    text = report(world(jobs, cluster(16), [{"tenant": "red", "gpus": 1}], policies=["greedy"]))
    assert "the largest cause was fair-share (quota)" in text and "60% of job-hours" in text
    assert "the largest cause is capacity, with 91%" in text


def test_it_says_when_a_larger_quota_alone_would_not_help():
    jobs = [job(name, 0, HOUR, 4, pool="red") for name in "ab"]
    pages = [
        report(world(jobs, cluster(gpus, pool="red"), [{"tenant": "red", "gpus": 4}])) for gpus in (4, 8)
    ]
    assert ["raising quotas alone would change little" in page for page in pages] == [True, False]


def test_a_dominant_tenant_and_a_growing_backlog_are_pointed_out_only_where_they_are():
    def arrivals(gap, tenants):
        jobs = [job(str(n), n // 4 * gap, 100, 4, tenants[n % 4]) for n in range(400)]
        return report(world(jobs, cluster(4)))

    overloaded, steady = arrivals(250, "aaab"), arrivals(400, "abba")
    assert "One tenant, a, has" in overloaded and "The backlog keeps growing" in overloaded
    assert "One tenant" not in steady and "backlog" not in steady


@pytest.mark.parametrize(
    ("jobs", "policies", "expected"),
    [
        (QUEUE[:1], ["fifo", "greedy"], "no GPU job had to wait."),
        (QUEUE, ["fifo"], "Only one policy was replayed"),
        ([job(name, 0, HOUR, 0, cpus=8) for name in "ab"], ["fifo", "greedy"], "fifo, jobs waited 30 min"),
        ([job("huge", 0, HOUR, 64)], ["fifo", "greedy"], "No job finished under every policy"),
        ([job("instant", 0, 0, 1)], ["fifo"], "no GPU job had to wait."),
        ([job("late", 0, HOUR, 1, start_time=60)], ["recorded"], "No policy was replayed"),
        (QUEUE, [], "no schedule yet"),
    ],
    ids=["nobody waited", "one policy", "no GPU jobs", "none finished", "no time", "only history", "no runs"],
)
def test_thin_traces_read_well(jobs, policies, expected):
    con = world(jobs, cluster(4, cpus=8), policies=policies)
    assert expected in report(con)
    assert expected in " ".join(short_summary(con, "t").split())


def test_the_demo_is_labelled_repeatable_and_shows_sql_that_runs(demo, demo_page):
    page = report_page(Facts(demo, "demo"))
    assert "of this synthetic trace" in text_of(demo_page)
    assert not re.search(r"\bused\b(?! it)", text_of(demo_page))
    assert page.html == demo_page
    queries = queries_in(demo_page)
    assert len(queries) == demo_page.count("<figure>") > 8
    assert sorted(queries) == sorted(figure.table.sql for figure in page.figures)
    for _, table, _ in page.figures:
        assert len(demo.execute(table.sql).fetchall()) == len(table.rows) > 0


@pytest.mark.slow
def test_every_chart_is_valid_vega_lite(demo):
    for figure in report_page(Facts(demo, "demo")).figures:
        if figure.spec:
            alt.Root.validate(with_rows(figure.spec, replace(figure.table, rows=figure.table.rows[:3])))


def test_a_crowded_page_is_small_offers_every_tenant_and_names_stay_text(crowded_page):
    assert len(crowded_page.encode()) < 3_000_000
    assert "<img src=x" not in crowded_page and "<!--<script>" not in crowded_page
    assert HOSTILE[:70] in text_of(crowded_page)
    assert len(re.findall(r'<option value="\d+">', crowded_page)) == 300


@pytest.mark.slow
def test_a_page_stays_under_five_megabytes_and_says_which_tenants_it_left_out():
    # Each `<` takes six bytes in a script, and four in a page.
    long = "<" * 2000
    jobs = [
        job(f"{n}{long}", n * 60, HOUR, 2 ** (n % 7), f"{n % 1200}{long}", user=long) for n in range(6000)
    ]
    nodes = [{"node": f"{n}{long}", "gpus": 8} for n in range(80)]
    trace = make_trace(jobs, nodes, name=long[:200])
    run = replay(trace, "fifo")
    page = render_report(catalog([trace], [replace(run, policy=f"{n}{long}") for n in range(30)]), trace.name)
    assert len(page.encode()) < 5_000_000
    offered = len(re.findall(r'<option value="\d+">', page))
    assert offered > 100 and f"{1200 - offered:,} more tenants waited less" in page
