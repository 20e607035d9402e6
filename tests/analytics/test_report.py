import html
import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from tests.analytics.worlds import HOUR, QUEUE, catalog, cluster, job, make_trace, replay, world
from whywait_analytics.report import render_index, render_report
from whywait_analytics.summary import short_summary

HOSTILE = """</script><!--<script><img src=x onerror="console.error(1)">'{{7*7}}$trace"""


def text_of(page):
    """What a reader sees, with nothing unfolded."""
    visible = re.sub(r"<(script|style|details)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", visible)).split())


def report(con):
    text = text_of(render_report(con, "t"))
    assert not re.search(r"\b(nan|inf)\b|\bNone\b(?! [A-Z])", text)
    return text


@pytest.fixture(scope="module")
def crowded():
    """Thirty policies and hundreds of tenants, with markup in every kind of name."""
    jobs = [
        job(f"{HOSTILE}{n}", n * 60, HOUR, 1 + n % 4, f"{n % 300}{HOSTILE}", user=HOSTILE) for n in range(900)
    ]
    trace = replace(make_trace(jobs, [{"node": HOSTILE, "gpus": 64}]), name=HOSTILE, credit=HOSTILE)
    runs = [replay(trace, "fifo"), replay(trace, "greedy")]
    renamed = [replace(runs[n % 2], policy=f"{n}{HOSTILE}", summary=HOSTILE) for n in range(30)]
    return render_report(catalog([trace], renamed), HOSTILE)


def test_the_page_the_index_and_the_terminal_open_with_the_same_answer():
    con = world(QUEUE, cluster(4), policies=["greedy", "fifo"])
    answer = (
        "In a replay under fifo, GPU jobs waited 1 h on average, and the largest cause was capacity: "
        "100% of 3 job-hours of waiting (100% of 6 GPU-hours)."
    )
    assert answer in report(con)[:300]
    assert answer in text_of(render_index(con, {"t": "t.html"}))
    assert " ".join(short_summary(con, "t").split()).startswith(f"t: {answer}")


def test_a_comparison_says_what_it_gains_and_what_it_rests_on():
    text = report(world(QUEUE, cluster(4), policies=["fifo", "greedy", "sjf"]))
    assert "Changing from fifo to greedy cuts the replayed mean wait by 67%, from 1 h to 20 min." in text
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
    assert text.index("No replay is close to history") < text.index("Changing from fifo to greedy")


def test_it_says_when_gpu_hours_point_to_another_cause():
    # Four small jobs queue for a quota of one GPU: 6 job-hours. The wide one waits 4 hours for 16 GPUs.
    jobs = [*(job(name, 0, HOUR, 1) for name in "abcd"), job("wide", 0, HOUR, 16, "blue")]
    text = report(world(jobs, cluster(16), [{"tenant": "red", "gpus": 1}], policies=["greedy"]))
    assert "the largest cause was fair-share (quota): 60%" in text
    assert "capacity comes first, with 91%" in text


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


def test_the_demo_is_labelled_repeatable_and_shows_sql_that_runs(demo):
    page = render_report(demo, "demo")
    assert "of this synthetic trace" in text_of(page)
    assert page == render_report(demo, "demo")
    queries = re.findall(r"Data and SQL</summary>\s*<pre>(.*?)</pre>", page, re.DOTALL)
    assert len(queries) == page.count("<figure>") > 8
    assert all(demo.execute(html.unescape(sql)).fetchall() for sql in queries)


def test_a_crowded_page_is_small_and_names_stay_text(crowded):
    assert len(crowded.encode()) < 2_000_000
    assert "<img src=x" not in crowded and "<!--<script>" not in crowded
    assert HOSTILE in text_of(crowded) and "288 other tenants" in crowded


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 375])
def test_a_browser_draws_every_chart_with_no_error_and_no_request(demo, crowded, tmp_path, width):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, content in (("demo", render_report(demo, "demo")), ("crowded", crowded)):
            file = tmp_path / f"{name}.html"
            file.write_text(content, encoding="utf-8")
            page = browser.new_page(viewport={"width": width, "height": 800})
            events = []
            page.on("console", lambda message, events=events: events.append(message.text))
            page.on("pageerror", lambda error, events=events: events.append(str(error)))
            page.on("request", lambda request, events=events: events.append(request.url))
            page.goto(file.as_uri())
            charts = page.locator(".chart").all()
            assert len(charts) == 6
            for chart in charts:
                marks = chart.locator(".role-mark:is(.mark-rect, .mark-symbol)")
                marks.locator("path").first.wait_for(state="attached")
                assert marks.bounding_box()["width"] > width / 3
            bars = page.locator("#policies .mark-rect path").all()
            max(bars[:6], key=lambda bar: bar.bounding_box()["width"]).hover()
            assert "job-hour" in page.locator("#vg-tooltip-element").inner_text()
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert events == [file.as_uri()]
