"""Take docs/report.png: the top of the demo's report. It needs Chromium on the PATH, or Playwright's own."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1056  # the page's own
ONLY_THE_FIRST_CHART = """
    nav, section:not(#causes), #causes > :not(figure:has(.chart)) { display: none }
    #causes { margin: 0; padding: 0; border: 0 }
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as workspace, sync_playwright() as playwright:
        subprocess.run(
            [Path(sys.executable).with_name("whywait"), "-w", workspace, "run"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(Path(workspace, "reports", "demo.html").as_uri())
        page.wait_for_selector("body[aria-busy=false]")
        page.add_style_tag(content=ONLY_THE_FIRST_CHART)
        chart = page.locator("#causes figure:has(.chart)")
        bottom = chart.evaluate("figure => figure.getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + 24}
        page.screenshot(path=Path(__file__).with_name("report.png"), full_page=True, clip=clip)


if __name__ == "__main__":
    main()
