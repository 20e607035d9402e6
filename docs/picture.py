"""Take docs/overview.png: the demo in the web app. It needs Chromium on the PATH, or Playwright's own."""

import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1056  # the page's own


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with tempfile.TemporaryDirectory() as workspace, sync_playwright() as playwright:
        whywait = [Path(sys.executable).with_name("whywait"), "-w", workspace]
        subprocess.run([*whywait, "run"], check=True, stdout=subprocess.DEVNULL)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        with subprocess.Popen([*whywait, "ui", "--port", port], stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(server.stdout.readline().split()[-1], timeout=0)
                page.wait_for_selector("body[aria-busy=false]")
            finally:
                server.terminate()
        bottom = page.locator(".chart").evaluate("chart => chart.getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + 4}
        page.screenshot(path=Path(__file__).with_name("overview.png"), full_page=True, clip=clip)


if __name__ == "__main__":
    main()
