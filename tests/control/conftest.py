import pytest

from sims.control.server import ControlServer
from tests.control.browser import Page, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium("about:blank") as browser:
        yield browser


@pytest.fixture
def visit(browser, closing):
    """Opens the page of a bench, or one at a URL. No script on it may fail."""
    page = Page(browser)

    def visit(bench):
        page.resize(1400)
        browser.get(bench if isinstance(bench, str) else closing(ControlServer(bench)).url)
        page.until(lambda: page.texts(".device, #login"))
        return page

    yield visit
    browser.get("about:blank")
    assert [text for text in page.complaints() if "Failed to load" not in text and "net::" not in text] == []


@pytest.fixture
def page(visit, bench):
    return visit(bench)
