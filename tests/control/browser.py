"""Headless Chromium, and the live page in it."""

import os
import shutil
from contextlib import contextmanager, suppress

from selenium import webdriver
from selenium.common import StaleElementReferenceException, TimeoutException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from tests.clients import PATIENCE, need

MOST_TABS = 60
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--window-size=1400,900",
)


@contextmanager
def chromium(url):
    need("chromium")
    need("chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in FLAGS + ("--no-sandbox",) * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, Service(shutil.which("chromedriver"))) as browser:
        browser.get(url)
        yield browser


class Page:
    """The live page, as a user works it."""

    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def until(self, condition):
        wait = WebDriverWait(self.browser, PATIENCE, 0.02, [StaleElementReferenceException])
        return wait.until(lambda _: condition())

    def becomes(self, look, expected):
        with suppress(TimeoutException):
            self.until(lambda: look() == expected)
            return
        assert look() == expected

    def find(self, selector):
        return self.until(lambda: self.browser.find_element(By.CSS_SELECTOR, selector))

    def shows(self, selector, text):
        self.until(lambda: text in self.find(selector).text)

    def holds(self, selector, text):
        self.becomes(lambda: self.find(selector).get_property("value"), text)

    def texts(self, selector):
        """Of the elements that are displayed."""
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
        )
        return self.run(f"{script}.map((each) => each.textContent)", selector)

    def rows(self):
        """The traffic that is listed, without the times."""
        return self.run(
            "return [...document.querySelectorAll('#traffic li:not([hidden])')]"
            ".map((row) => [...row.children].slice(1).map((cell) => cell.textContent))"
            ".map((cells) => cells.filter(Boolean).join(' '))"
        )

    def type(self, selector, *keys):
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, *keys)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def tab_to(self, selector):
        """Reaches an element with the Tab key alone."""
        target = self.find(selector)
        for _ in range(MOST_TABS):
            if self.run("return document.activeElement === arguments[0]", target):
                return
            self.press(Keys.TAB)
        raise AssertionError(f"Tab does not reach {selector}")

    def choose(self, selector, value):
        self.find(f"{selector} option[value='{value}']").click()

    def open_tool(self, selector):
        self.find(selector).find_element(By.XPATH, "../summary").click()

    def resize(self, width, height=900):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def complaints(self):
        return [entry["message"] for entry in self.browser.get_log("browser")]
