"""Whole jobs on the live page, each done with the mouse and with the keyboard alone."""

import re
from contextlib import closing as closed

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.clients import Socket, ask, request
from tests.control.test_page_traffic import DBC, FILTER
from tests.control.test_readable_traffic import READ, RTU_READ, meter
from tests.pipetting.decks import MANIFEST
from tests.pipetting.test_robot_http import LEFT, Client


class Hands:
    """Works the page's controls in one of the two ways."""

    def __init__(self, page, by):
        self.page, self.by = page, by

    def use(self, selector):
        if self.by == "mouse":
            self.page.find(selector).click()
        else:
            self.page.tab_to(selector)
            self.page.press(Keys.ENTER)

    def write(self, selector, *keys):
        if self.by == "mouse":
            self.page.find(selector).click()
        else:
            self.page.tab_to(selector)
        select_all = ActionChains(self.page.browser).key_down(Keys.CONTROL).send_keys("a")
        select_all.key_up(Keys.CONTROL).send_keys(*keys).perform()

    def send(self, message):
        self.use("details:has(.send) summary")
        self.write("[name=message]", message)
        self.use(".send button")


@pytest.fixture(params=["mouse", "keyboard"])
def sit_at(request, visit):
    def sit_at(bench):
        page = visit(bench)
        return page, Hands(page, request.param)

    return sit_at


def test_a_register_is_read_and_a_can_message_is_found_by_name(start, sit_at):
    bench = start(devices=meter("rtu") | {"vehicle": {"model": str(DBC)}})
    bench.advance(0.1)
    page, hands = sit_at(bench)
    hands.send(RTU_READ)
    page.shows("#traffic ol", f"{READ}  |  {RTU_READ}")
    page.shows("#traffic ol", "voltage = 230.5 V  |  03 03 02 09 01")
    hands.write(FILTER, "EngineState")
    page.becomes(lambda: {row.partition(":")[0] for row in page.rows()}, {"vehicle → EngineState"})


def test_the_filter_keeps_a_request_and_its_reply_still_among_telemetry(start, closing, sit_at):
    bench = start("reference-controller", links={"controller": "tcp://127.0.0.1:0"})
    client = closing(Socket(bench["controller"].endpoint))
    stream = {"subscription_id": "s", "parameters": ["battery_voltage"], "min_interval_ms": 100}
    ask(client, request("stream_subscribe", "op-1", **stream))
    ask(client, request("identify", "op-2"))
    bench.advance(1)
    page, hands = sit_at(bench)
    page.shows("#traffic ol", "telemetry")
    hands.write(FILTER, "op-2")
    page.becomes(lambda: page.texts("#traffic .mark"), ["←", "→"])
    rows = page.rows()
    bench.advance(60)
    page.shows("#now", "61.000")
    assert page.rows() == rows


def test_a_delay_is_armed_and_the_filter_shows_request_fault_and_reply(start, closing, sit_at):
    bench = start("reference-psu")
    page, hands = sit_at(bench)
    hands.use("details:has(.arm) summary")
    hands.write(".arm [name=ms]", "250")
    hands.use(".arm button")
    page.shows("#verdict", "has not fired")
    closing(Socket(bench["psu"].endpoint)).write(b"OUTP?\n")
    hands.write(FILTER, "OUTP?")
    bench.advance(1)
    page.becomes(page.rows, [r"psu#1 ← OUTP?\n", "psu fault delay (fault 1, hit 1)", r"psu#1 → 0\n"])


def test_a_part_of_a_reply_is_marked_and_the_bench_and_its_traffic_are_saved(start, sit_at, tmp_path):
    bench = start("reference-psu")
    bench.reset()
    bench["psu"].set("voltage_setpoint", 7.25)
    bench["psu"].inject("split", size=1, ms=50)
    page, hands = sit_at(bench)
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    hands.use("#save")
    saved = page.until(lambda: (file := tmp_path / "bench.toml").exists() and file.read_text())
    assert "7.25" in saved
    assert "split" in saved
    hands.send("VOLT?")
    page.shows(".send output", "So far → 7 …")
    hands.use("#traffic [name=save]")
    page.shows("#saved", "The recording names no models")


def test_a_setting_takes_effect_and_a_status_has_no_field(start, sit_at):
    bench = start(devices={"generator": {"model": "function-generator"}, "dmm": {"model": "dmm"}})
    page, hands = sit_at(bench)
    hands.write("#search", "generator.high", Keys.ENTER, "1.95", Keys.ENTER)
    page.holds("[name=amplitude]", "2")
    assert page.find("[name=acquisition]").tag_name == "output"


def test_a_clog_shows_on_the_deck_and_in_the_verdict_and_its_long_message_opens(start, closing, sit_at):
    bench = start(MANIFEST)
    client = closing(closed(Client(bench)))
    page, hands = sit_at(bench)
    client.load_tips()
    client.command("pickUpTip", **LEFT, labwareId="r", wellName="0.0")
    client.command("moveToCoordinates", **LEFT, coordinates={"x": 14.38, "y": 74.24, "z": 4})
    bench["robot"].inject("clog")
    client.command("aspirateInPlace", **LEFT, volume=20, flowRate=10)
    page.shows(".deck .verdict", "Failed: 1 error")
    page.shows("#verdict", "Does not fail the run: robot has failed 1 command")
    bench.check(finished=True)
    assert "more bytes" in page.find("#traffic li:has(button)").text
    hands.use("#traffic li button")
    page.until(lambda: "more bytes" not in page.find("#traffic li:has(button)").text)
    hands.use("#reset")
    page.becomes(lambda: page.texts("#verdict li, .deck .verdict"), [])


def test_the_plots_of_a_meter_an_smu_and_a_network_analyser(start, closing, visit):
    devices = {
        "dmm": {"model": "dmm", "values": {"input": 2}},
        "smu": {"model": "smu"},
        "vna": {"model": "vna"},
    }
    bench = start(devices=devices)
    page = visit(bench)
    dmm, smu, vna = (closing(Socket(bench[name].endpoint)) for name in devices)
    page.shows("[data-device=dmm] .trace", "No trace yet")
    dmm.write(b"READ?\n")
    smu.write(b"SOUR:VOLT 0.05;:OUTP 1;:READ?\n")
    vna.write(b"CALC:PAR1:DEF S21;:CALC:DATA:FDAT?\n")
    bench.advance(1)
    page.shows("[data-device=dmm] .trace", "One point: 2 V")
    page.shows("[data-device=smu] .trace", "One point: 0.00005 A")  # The default load is 1 kΩ.
    page.shows("[data-device=vna] .trace .y", "dB")
    vna.write(b"CALC:FORM PHAS\n")
    bench.advance(1)
    page.shows("[data-device=vna] .trace", "S21 phase")
    scale = [float(re.sub("[ °]", "", text)) for text in page.texts("[data-device=vna] .trace .y span")]
    assert scale[-1] <= -88 < 0 <= scale[0]  # A low-pass of 100 MHz lags by 88° at 3 GHz.
