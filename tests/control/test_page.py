import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from sims import ModelError
from sims.control.server import ControlServer
from tests.clients import PATIENCE, Socket, ask
from tests.control.browser import chromium


class Page:
    def __init__(self, browser):
        self.browser = browser

    def until(self, condition):
        return WebDriverWait(self.browser, PATIENCE, 0.02).until(lambda _: condition())

    def find(self, selector):
        return self.until(lambda: self.browser.find_element(By.CSS_SELECTOR, selector))

    def shows(self, selector, text):
        self.until(lambda: text in self.find(selector).text)

    def type(self, selector, text):
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, text)


@pytest.fixture
def page(bench, closing):
    return Page(closing(chromium(closing(ControlServer(bench)).url)))


def test_an_engineer_edits_a_value_arms_a_fault_and_sees_the_traffic(bench, page, closing):
    psu, card = bench["psu"], "[data-device=psu]"
    client = closing(Socket(psu.endpoint))
    page.shows(card, psu.endpoint.url)

    page.type(f"{card} [name=voltage_setpoint]", "7.5\n")
    page.find(f"{card} [name=output_enabled]").click()
    page.until(lambda: page.find(f"{card} [name=voltage_measured]").get_property("value") == "7.5")
    assert ask(client, "MEAS:VOLT?") == "7.5"

    page.type(f"{card} [name=voltage_setpoint]", "11\n")
    page.shows(f"{card} .error", "11 is outside 0 to 10 V")

    page.find(f"{card} summary").click()
    page.find(f"{card} option[value=replace]")
    Select(page.find(f"{card} [name=kind]")).select_by_value("replace")
    page.type(f"{card} [name=data]", r"<img src=x onerror=alert(1)>\n")
    page.type(f"{card} [name=on]", "MEAS\n")
    page.shows(f"{card} .faults", "0 hits")
    assert ask(client, "MEAS:VOLT?") == "<img src=x onerror=alert(1)>"
    page.shows(f"{card} .faults", "1 hit")
    page.shows("#traffic ol", r"MEAS:VOLT?\n")
    page.shows("#traffic ol .out:last-child", r"<img src=x onerror=alert(1)>\n")
    assert page.browser.find_elements(By.CSS_SELECTOR, "main img") == []

    page.find(f"{card} .faults button").click()
    page.until(lambda: not psu.faults)

    page.type("#advance input", "2\n")
    page.shows("#now", "2.000 s")
    page.shows("#traffic ol", "1A2#04D2FF9C")
    page.shows("#traffic ol", "\N{MULTIPLICATION SIGN}100")
    page.find("#pause").click()
    page.until(lambda: bench.clock == "real")

    # The refused value is the only complaint: no script failed, and nothing outside was asked for.
    assert ["400" in entry["message"] for entry in page.browser.get_log("browser")] == [True]


def test_a_page_that_was_hidden_during_a_restart_shows_the_new_bench(start, closing, monkeypatch):
    old, new = (start("reference-psu", private=False, links={"psu": "tcp://127.0.0.1:0"}) for _ in range(2))
    monkeypatch.setattr("sims.control.server.USUAL_PORT", 0)
    with ControlServer(old) as server:
        page = Page(closing(chromium(server.url)))
        page.shows(".address", old["psu"].endpoint.url)
        page.browser.execute_async_script(
            # Only the page's next poll asks, so by then its last one is over.
            "Object.defineProperty(document, 'hidden', {configurable: true, get: () => !arguments[0]()})"
        )
    monkeypatch.setattr("sims.control.server.USUAL_PORT", int(server.url.rpartition(":")[2]))
    closing(ControlServer(new))
    page.browser.execute_script("delete document.hidden")
    page.shows("#devices", new["psu"].endpoint.url)


def test_a_device_that_has_failed_says_so_until_it_is_reset(bench, page, closing):
    bench["psu"].inject("drop", match="^(A|AA)+$", direction="request")
    closing(Socket(bench["psu"].endpoint)).write(b"A" * 80 + b"!\n")
    page.shows("[data-device=psu] .failure", "fault 1 (drop) is off")
    with pytest.raises(ModelError):
        bench.check()
    bench.reset()
    page.until(lambda: not page.find("[data-device=psu] .failure").is_displayed())
