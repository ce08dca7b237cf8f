"""Chromium, for the tests that need to see a page as a person would."""

import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def open_chromium():
    """Skips the test where there is none."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def open_page(browser, path, **options):
    """Fails if the page logs an error, opens a dialog or asks for anything but itself."""
    trouble, address = [], path.as_uri()
    with browser.new_page(**options) as page:
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        yield page
    assert trouble == []
