import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("Chromium is not on PATH. On Debian: apt-get install chromium")
    from playwright.sync_api import sync_playwright

    # For one module only: while it is open, Playwright keeps an event loop running in this thread.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs anything, raises, or asks for any other address."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(20_000)
    complaints = []

    def open_page(path, fragment="", ready="body[data-ready]"):
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or complaints.append(request.url))
        page.goto(path.as_uri() + fragment)
        page.wait_for_selector(ready)
        return page

    yield open_page
    context.close()
    assert complaints == []
