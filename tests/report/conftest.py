import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(cli, browser):
    """Writes a report and opens it. The page may log nothing and load nothing."""
    events = []
    page = browser.new_page(has_touch=True)
    for name in ("console", "pageerror", "dialog"):
        page.on(name, lambda event: events.append(str(event)))
    page.on(
        "request", lambda request: request.is_navigation_request() or events.append(request.url)
    )

    def open_report(*arguments, width=1280):
        cli("report", *arguments, "--out=report.html")
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield open_report
    page.close()
    assert events == []
