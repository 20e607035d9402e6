"""The pages in headless Chromium."""

import csv
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from tests.analytics.pages import HOSTILE, render_report, violations
from tests.analytics.worlds import HOUR, cluster, job, world
from whywait_analytics import words
from whywait_analytics.charts.style import duration_text
from whywait_analytics.facts import Facts
from whywait_analytics.periods import Period
from whywait_analytics.report.comparison import Comparison, Side

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 375, "height": 667}
PATIENCE_MS = 120_000
MARKS = ".role-mark:is(.mark-rect, .mark-symbol, .mark-line)"


@pytest.fixture(scope="module")
def opened(program, tmp_path_factory):
    """Opens a page, and fails if it writes to the console or makes a request."""

    @contextmanager
    def open_page(content, viewport=DESKTOP, unfolded=True, **options):
        file = tmp_path_factory.mktemp("page") / "page.html"
        file.write_text(content, encoding="utf-8")
        page, events = browser.new_page(viewport=viewport, **options), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("request", lambda request: events.append(request.url))
        page.goto(file.as_uri())
        page.eval_on_selector_all(
            ".fold", "(folds, open) => folds.forEach(fold => fold.open = open)", unfolded
        )
        settle(page)
        yield page
        assert events == [file.as_uri()]
        page.close()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield open_page


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")


def choose(page, tenant="", size=""):
    page.select_option("#tenant", label=tenant or "All tenants")
    page.select_option("#size", label=size or "All job sizes")
    settle(page)


def figure(page, name):
    return page.locator(f"figure:has([data-name={name}])").first


def saved(page, name, kind):
    with page.expect_download() as download:
        figure(page, name).get_by_role("button", name=kind).click()
    return Path(download.value.path())


def assert_drawn(page, charts):
    width = page.viewport_size["width"]
    widths = page.eval_on_selector_all(
        ".chart",
        """(charts, marks) => charts.map(chart =>
            Math.max(...[...chart.querySelectorAll(marks)].map(it => it.getBoundingClientRect().width)))""",
        MARKS,
    )
    assert len(widths) == charts and min(widths) > width / 5
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def assert_rows_are_those_of_their_sql(page, con):
    names = ["causes", "arrivals", "sizes", "tenants", "longest_waits", "quotas"]
    shown = page.evaluate("names => FIGURES.filter(f => names.includes(f.name)).map(f => f.shown)", names)
    assert len(shown) == len(names)
    for table in shown:
        expected = con.sql(table["sql"])
        for row, theirs in zip(table["rows"], expected.fetchall(), strict=True):
            assert list(row) == expected.columns
            assert tuple(row.values()) == pytest.approx(theirs)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.slow
def test_the_first_screen_holds_the_answer_and_every_chart_is_drawn(opened, demo_page, viewport):
    with opened(demo_page, viewport) as page:
        tiles = page.locator(".tiles")
        assert tiles.locator("dt").all_inner_texts() == [
            "Mean wait",
            "Main cause",
            "Unallocated while jobs waited",
            "What would help",
            "How far to trust it",
        ]
        box = tiles.bounding_box()
        assert box["y"] + box["height"] <= viewport["height"]
        assert_drawn(page, 12)


@pytest.mark.slow
def test_the_report_opens_folded_and_can_be_read_on_a_dark_phone_and_by_keyboard(opened, studied):
    with opened(render_report(studied._con), PHONE, unfolded=False, color_scheme="dark") as page:
        assert page.evaluate("document.body.scrollHeight") < 4 * PHONE["height"]
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 29)"
        page.locator(".tiles a[href='#advice']").first.click()
        for cell in page.locator(".recommendation").first.locator("td").all():
            box = cell.bounding_box()
            assert box["x"] + box["width"] <= PHONE["width"]

        page.click("#measures summary")
        wide = page.locator("#measures .scroll").first
        assert wide.evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 0
        assert wide.locator("tbody th").first.bounding_box()["x"] == wide.bounding_box()["x"]

        page.focus("#trust summary")
        for _ in range(12):
            page.keyboard.press("Shift+Tab")
            bar = page.locator("#narrow").bounding_box()
            assert page.locator(":focus").bounding_box()["y"] >= bar["y"] + bar["height"] - 1
        assert violations(page) == []


@pytest.mark.slow
def test_long_names_that_differ_only_at_the_end_read_differently_on_a_phone(opened):
    names = [f"department-of-computer-science-and-engineering-{end}" for end in ("vision", "speech")]
    jobs = [job(f"{n}{name}", 0, 60, 4, name) for name in names for n in range(2)]
    with opened(render_report(world(jobs, cluster(4))), PHONE) as page:
        for chart in ("tenants", "quotas"):
            drawn = figure(page, chart).locator(".chart").text_content()
            assert "vision" in drawn and "speech" in drawn


@pytest.mark.slow
def test_every_chart_has_tooltips_and_its_rows_a_click_away(opened, demo_page):
    with opened(demo_page) as page:
        for chart in page.locator("figure:has(.chart)").all():
            mark = chart.locator(f"{MARKS} path").first
            mark.dispatch_event("pointermove")
            assert page.locator("#vg-tooltip-element.visible td.value").count() >= 2
            assert "undefined" not in page.locator("#vg-tooltip-element").inner_text()
            mark.dispatch_event("pointerout")
        figure(page, "sizes").get_by_text("Data and SQL").click()
        figure(page, "sizes").locator(".raw td", has_text="over 32 GPUs").wait_for()


@pytest.mark.slow
def test_narrowing_shows_what_sql_gives_for_a_tenant_a_size_and_both(opened, demo, demo_page):
    with opened(demo_page) as page:
        whole = page.inner_text("main")
        assert "not narrowed" not in whole
        for tenant, size in (("speech", ""), ("", "5-8 GPUs"), ("language", "over 32 GPUs")):
            choose(page, tenant, size)
            assert_rows_are_those_of_their_sql(page, demo)
            chosen = f"FROM outcomes WHERE '{tenant}' IN ('', tenant) AND '{size}' IN ('', job_size)"
            mean, p90, longest = demo.sql(
                f"SELECT avg(wait_s), quantile_cont(wait_s, 0.9), max(wait_s) {chosen} AND policy = 'fifo'"
            ).fetchall()[0]
            (after,) = demo.sql(f"SELECT avg(wait_s) {chosen} AND policy = 'borrow'").fetchall()[0]
            for slot, seconds in (("mean", mean), ("p90", p90), ("after", after)):
                assert page.inner_text(f"[data-fill={slot}]") == words.duration(seconds)
            assert page.inner_text("#narrowed-longest").startswith(words.duration(longest))
        assert figure(page, "sizes").locator(".mark-text.role-mark").text_content() == words.duration(mean)
        assert "not narrowed" in page.inner_text("#idle h2") and "all job sizes" in page.inner_text("#quotas")

        choose(page, "speech", "over 32 GPUs")
        assert "no job of over 32 GPUs from speech started or queued" in page.inner_text(".answer.narrowed")
        assert page.inner_text("[data-fill=waited]") == "No such job"
        assert "None of these jobs waited" in figure(page, "arrivals").inner_text()

        page.get_by_role("button", name="Clear").click()
        settle(page)
        assert page.inner_text("main") == whole


@pytest.mark.slow
def test_jobs_without_gpus_count_only_when_their_size_is_chosen(opened):
    jobs = [job(f"c{n}", 0, HOUR, 0, cpus=8) for n in range(3)] + [
        job(f"g{n}", 4 * HOUR, 60, 4, tenant, cpus=1) for n, tenant in enumerate(["blue", "red"])
    ]
    con = world(jobs, cluster(4, cpus=8))
    with opened(render_report(con)) as page:
        for size, mean in (("", "1 min"), ("no GPU", "1 h")):
            choose(page, "red", size)
            assert page.inner_text("[data-fill=mean]") == mean
            assert_rows_are_those_of_their_sql(page, con)


@pytest.mark.slow
def test_a_crowded_page_with_hostile_names_is_drawn_narrowed_and_saved(opened, crowded, crowded_page):
    with opened(crowded_page, PHONE) as page:
        assert_drawn(page, 12)
        assert "288 other tenants" in figure(page, "tenants").text_content()
        policies = figure(page, "measures")
        assert policies.locator("tbody tr:visible").count() == 12
        policies.get_by_role("button", name="Show all 30 rows").click()
        assert policies.locator("tbody tr:visible").count() == 30

        choose(page, size="1 GPU")
        assert_rows_are_those_of_their_sql(page, crowded)
        page.select_option("#tenant", index=1)
        settle(page)
        assert HOSTILE in page.inner_text(".answer.narrowed") and page.locator("img").count() == 0
        page.select_option("#size", index=0)
        settle(page)
        assert_rows_are_those_of_their_sql(page, crowded)

        with saved(page, "tenants", "CSV").open(newline="") as file:
            (row,) = csv.DictReader(file)
        assert row["tenant"].startswith(f"'{HOSTILE}")
        assert HOSTILE in "".join(ElementTree.parse(saved(page, "tenants", "SVG")).getroot().itertext())
        assert saved(page, "tenants", "PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_sweeps_and_a_comparison_are_drawn(opened, studied, demo):
    with opened(render_report(studied._con)) as page:
        assert_drawn(page, 16)
    facts = Facts(demo, "demo")
    middle = facts.trace["first_submit_s"] + 14 * words.DAY
    sides = [Side(HOSTILE, Period.of(facts, None, middle)), Side("later", Period.of(facts, middle))]
    with opened(Comparison(sides).page().html, PHONE) as page:
        assert_drawn(page, 3)


@pytest.mark.slow
def test_in_print_nothing_is_cut_off_or_folded(opened, crowded_page):
    with opened(crowded_page) as page:
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins
        page.wait_for_function("document.documentElement.scrollWidth <= 680")
        assert figure(page, "measures").locator("tbody tr:visible").count() == 30
        assert page.locator("button:visible, select:visible").count() == 0


@pytest.mark.slow
def test_the_script_and_the_charts_word_figures_as_python_does(opened):
    seconds = [0, 0.3, 0.5, 1.5, 59.6, 90, 3599.5, 3600, 12_030, 172_769, 172_800, 9e6]
    amounts = [0, 0.0004, 0.0567, 0.999, 1, 1.005, 12.34, 99.96, 100.5, 1234567.8]
    shares = [0, 0.004, 0.125, 0.5, 0.995, 1]
    with opened(render_report(world([job(name, 0, 60, 4) for name in "ab"], cluster(4)))) as page:
        for word, values in ((words.duration, seconds), (words.number, amounts), (words.percent, shares)):
            assert page.evaluate(f"values => values.map({word.__name__})", values) == list(map(word, values))
        for calendar in (True, False):
            assert page.evaluate("c => moment(1767571546, c)", calendar) == words.moment(1767571546, calendar)
        plain = [value for value in seconds if value not in (0.5, 12_030)]  # Vega rounds a half up
        spec = {
            "signals": [{"name": "texts", "update": f"[{', '.join(duration_text(str(s)) for s in plain)}]"}]
        }
        charted = page.evaluate(
            "async spec => (await vegaEmbed(element('div'), spec, {mode: 'vega'})).view.signal('texts')",
            spec,
        )
        assert charted == list(map(words.duration, plain))
