import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def browse():
    """Opens a file in Chromium, and fails if the page fetches anything or logs an error."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("it needs Chromium on the PATH")
    trouble = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)

        def opened(path, width=1100):
            page = browser.new_page(viewport={"width": width, "height": 800})
            own = (path.as_uri(), "data:")
            page.on("request", lambda each: each.url.startswith(own) or trouble.append(each.url))
            page.on("console", lambda message: trouble.append(message.text))
            page.goto(path.as_uri())
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield opened
        browser.close()
    assert trouble == []
