"""A value's row and its plot show only what has happened, in a real browser."""

import threading

import pytest
from selenium.webdriver import Keys

from tests.clients import PATIENCE, Socket
from virtual_bus import StreamDevice, Value

PSU = "[data-device=psu]"
SETPOINT, SWITCH = f"{PSU} [name=voltage_setpoint]", f"{PSU} [name=output_enabled]"
BOXES = "return [...document.querySelectorAll(arguments[0])].map((path) => path.getBBox())"


class Gauge(StreamDevice):
    level = Value(48.1234567)
    serial = Value(2**64 - 1)
    gear = Value("park", choices=("park", "drive"))

    def start(self):
        self.gear = "7"


@pytest.mark.parametrize("by", ["mouse", "keyboard"])
def test_a_refused_setpoint_stays_in_view_and_holds_the_switch_back_once(bench, page, by):
    def switch():
        return page.find(SWITCH).click() if by == "mouse" else page.press(" ")

    page.type(SETPOINT, "3,3", *[Keys.TAB] * (by == "keyboard"))
    switch()
    page.becomes(lambda: len(page.texts(f"{PSU} .error")), 2)
    page.until(lambda: not page.find(SWITCH).is_selected())
    assert not bench["psu"].get("output_enabled")
    switch()
    page.until(lambda: bench["psu"].get("output_enabled"))
    page.becomes(lambda: ["3,3" in text for text in page.texts(f"{PSU} .error")], [True])


def test_numbers_are_whole_and_a_step_is_not_drawn_as_a_ramp(start, visit):
    bench = start(devices={"gauge": {"model": Gauge}})
    page = visit(bench)
    page.holds("[name=level]", "48.1234567")
    page.holds("[name=serial]", "18446744073709551615")
    assert page.run(
        "const field = arguments[0]; return field.scrollWidth <= field.clientWidth",
        page.find("[name=serial]"),
    )
    page.holds("[name=gear]", "7")
    page.type("[name=serial]", "18446744073709551613\n")
    page.until(lambda: bench["gauge"].get("serial") == 2**64 - 3)

    bench["gauge"].set("level", {"signal": "steps", "steps": [[0, 1], [5, 2]]})
    page.holds("[name=level]", "1")
    bench.advance(10)
    page.holds("[name=level]", "2")
    line, dots = page.run(BOXES, ".driven .plot path")
    assert (line["width"], dots["x"]) == (0, 1000)


def test_a_plot_has_a_gap_for_a_hidden_tab_and_starts_again_at_a_reset(start, visit):
    def strokes():
        return page.find(".value:has([name=level]) .plot path").get_attribute("d").count("M")

    def hide(is_hidden):
        page.run(
            "Object.defineProperty(document, 'hidden', {value: arguments[0], configurable: true});"
            "document.dispatchEvent(new Event('visibilitychange'))",
            is_hidden,
        )

    bench = start(devices={"gauge": {"model": Gauge}})
    bench.set_clock("real")
    page = visit(bench)
    bench["gauge"].set("level", 1)
    page.holds("[name=level]", "1")
    page.becomes(strokes, 1)
    hide(True)
    bench["gauge"].set("level", 2)
    hide(False)
    page.until(lambda: strokes() > 1)
    page.find("#reset").click()
    page.becomes(lambda: page.texts(".value:has([name=level]) .y span"), ["48.12"])


def test_the_form_wires_a_value_and_its_row_leads_to_the_source(start, visit):
    values = {"power": 3.0, "double": 0.0, "energy": 0.0, "late": 0.0}
    bench = start(devices={"rig": {"model": "plant", "values": values}})
    page = visit(bench)
    page.open_tool(".drive")
    for name, kind, keys in [
        ("double", "formula", {"expression": "2 * rig.power"}),
        ("energy", "integrate", {"rate": "rig.double", "start": "1"}),
        ("late", "delay", {"source": "rig.energy", "delay_s": "1"}),
    ]:
        page.choose(".drive", name)
        page.choose(".drive", kind)
        for key, text in keys.items():
            page.type(f".drive [name={key}]", text)
        page.press(Keys.ENTER)
        page.shows(f".value:has([name={name}]) .held", kind)
    bench.advance(2)
    page.holds("[name=double]", "6")
    late = page.find("[name=late]")
    page.becomes(lambda: float(late.get_property("value")), pytest.approx(1 + 6 * (2 - 1)))
    assert page.texts(".sources button") == ["rig.power", "rig.double", "rig.energy"]
    page.find(".sources button").click()
    assert page.browser.switch_to.active_element == page.find("[name=power]")
    page.find(".value:has([name=late]) .sources button").send_keys(Keys.ENTER)
    assert page.browser.switch_to.active_element == page.find("[name=energy]")
    assert bench["rig"].describe("double")["fed_by"] == ["rig.power"]


def test_logic_lines_have_lanes_and_an_over_range_sample_is_not_drawn(start, visit, closing):
    square = {"signal": "sine", "amplitude": 3, "period_s": 0.0002}
    logic = {"model": "logic-analyser", "values": {"ch1": square, "ch2": square}}
    bench = start(devices={"logic": logic, "daq": {"model": "daq", "values": {"ch1": 500}}})
    page = visit(bench)
    closing(Socket(bench["logic"].endpoint)).write(b"ROUT:SCAN (@1,2);:INIT\n")
    closing(Socket(bench["daq"].endpoint)).write(b"ROUT:SCAN (@1);:INIT\n")
    bench.advance(10)
    page.shows("[data-device=daq] .trace", "over range")
    page.becomes(lambda: page.texts(".digital .y span"), ["ch1", "ch2"])
    upper, lower = page.run(BOXES, ".trace path[class^=line]")
    assert 0 < upper["y"] < upper["y"] + upper["height"] < lower["y"] < 100


@pytest.mark.parametrize("by", ["mouse", "keyboard"])
def test_pause_stops_a_long_advance(bench, page, by):
    ended, advance = threading.Event(), bench.advance
    bench.advance = lambda *seconds, **how: (advance(*seconds, **how), ended.set())
    page.type("#advance input", "86400\n")
    page.shows("#pause", "Pause")
    page.until(lambda: bench.now)
    page.find("#pause").click() if by == "mouse" else page.find("#pause").send_keys(Keys.ENTER)
    assert ended.wait(PATIENCE)
    page.shows("#pause", "Run")
    assert (bench.now < 86400, bench.clock, page.texts("#error")) == (True, "stepped", [])
