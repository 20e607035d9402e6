"""Every page in Chromium, on a desktop and on a dark phone."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.analytics.pages import violations
from tests.pipelines.readers.slurm.exports import T0
from tests.pipelines.web.sites import ODD
from whywait._web.pages import PAGES

DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 390, "height": 844}, "color_scheme": "dark"}
QUERIES = {
    "tenant": {"name": ODD},
    "user": {"name": "ann"},
    "partition": {"name": "gpu"},
    "job": {"id": "3"},
    "compare": {"at": T0 + 600},
}
PATIENCE_MS = 300_000


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])


@pytest.fixture
def visit(browser, app):
    """It signs in through the form, and fails on any error or any request to another host."""
    faults, pages = [], []

    def signed_in(device, token=app.tokens.owner):
        pages.append(page := browser.new_page(**device))
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{app.address}/overview?trace=lab")
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(app.address) or faults.append(request.url))
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        page.wait_for_selector(".masthead")
        assert page.url == f"{app.address}/overview?trace=lab"
        return page

    yield signed_in
    for page in pages:
        page.close()
    assert faults == []


def settle(page):
    page.wait_for_selector("body[aria-busy=false]:not(:has(.busy))")


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_page_fits_is_drawn_and_is_accessible(visit, app, device):
    page, size = visit(device), device["viewport"]
    for name in PAGES:
        assert page.goto(f"{app.address}/{name}?{urlencode(QUERIES.get(name, {}))}").ok
        settle(page)
        assert page.evaluate("document.body.scrollWidth") <= size["width"], name
        if name == "overview":
            assert (
                page.locator(".chart").evaluate("trend => trend.getBoundingClientRect().bottom")
                <= 2 * size["height"]
            )
        assert page.locator(".chart:not(:has(svg)), img, [role=alert]").count() == 0, name
        assert "`" not in page.inner_text("main"), name
        assert violations(page) == [], name


@pytest.mark.slow
def test_a_reader_goes_from_a_tenant_to_a_job_to_its_holder_and_back(visit, app):
    page = visit(PHONE, app.tokens.reader)
    page.get_by_role("link", name="Who").click()
    page.get_by_role("searchbox").fill("onerror")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("link", name=ODD).click()
    expect(page.locator("h1")).to_have_text(f"Tenant {ODD}")
    page.get_by_role("link", name="The whole wait of job 3").click()
    page.locator(".others").get_by_role("link", name="2").click()
    expect(page.locator("h1")).to_have_text("Job 2")
    page.go_back()
    page.go_back()

    page.get_by_text("Choose a period").click()
    page.get_by_label("From (UTC)").fill("2026-01-01T00:10")
    page.get_by_role("button", name="Show", exact=True).click()
    expect(page.locator(".answer")).to_contain_text("no GPU job had to wait")
    expect(page.locator("h1")).to_have_text(f"Tenant {ODD}")


@pytest.mark.slow
def test_a_reader_asks_when_a_job_would_start(visit, app):
    page = visit(DESKTOP, app.tokens.reader)
    page.get_by_role("link", name="Now").click()
    page.get_by_label("Options for sbatch").fill("--gres=gpu:2 -t 5 -A red")
    page.get_by_role("button", name="Forecast").click()
    expect(page.locator("#asked")).to_contain_text("The limit of tenant red", timeout=PATIENCE_MS)


@pytest.mark.slow
def test_the_owner_adds_a_node_and_anyone_can_open_the_result(visit, app):
    page = visit(DESKTOP)
    page.get_by_role("link", name="What if").click()
    page.get_by_role("spinbutton").fill("1")
    page.get_by_role("button", name="Replay it").click()
    expect(page.locator("#result")).to_contain_text("The mean wait is", timeout=PATIENCE_MS)
    settle(page)
    assert violations(page) == []
    result = app.request("GET", f"api/what-if?{page.url.partition('?')[2]}", "reader").json()["result"]
    assert result["gain_s"] > 0 and result["site_lines"].strip() in page.inner_text("#result")
