"""Readable traffic, and Send, in Chromium."""

from pathlib import Path

from selenium.webdriver import ActionChains, Keys

from tests.control.test_readable_traffic import READ, RTU_READ, meter

DBC = Path(__file__).parents[2] / "examples" / "vehicle.dbc"
FILTER, PSU = "#traffic [name=text]", "[data-device=psu]"


def test_modbus_and_can_rows_say_what_they_mean_and_are_found_by_it(start, visit):
    bench = start(devices=meter("rtu") | {"vehicle": {"model": str(DBC)}})
    bench.advance(0.1)
    page = visit(bench)
    page.open_tool("[data-device=meter] .send")
    page.type("[data-device=meter] [name=message]", RTU_READ, Keys.ENTER)
    page.shows("[data-device=meter] .send output", "voltage = 230.5 V")
    page.type(FILTER, "voltage meter")
    page.becomes(lambda: (len(page.rows()), page.rows()[:1]), (2, [f"meter#1 ← {READ}  |  {RTU_READ}"]))
    page.type(FILTER, "EngineState")
    page.becomes(lambda: {row.split()[2].rstrip(":") for row in page.rows()}, {"EngineState"})
    assert "Speed" in page.rows()[0]


def test_send_sends_once_and_tells_of_a_part_and_the_held_filter_keeps_the_fault(bench, page):
    bench["psu"].set("voltage_setpoint", 7.25)
    bench["psu"].inject("split", size=1, ms=50)
    page.open_tool(f"{PSU} .send")
    page.type(f"{PSU} [name=message]", "VOLT?")
    ActionChains(page.browser).double_click(page.find(f"{PSU} .send button")).perform()
    page.shows(f"{PSU} .send output", "So far → 7 … The device has not finished.")
    bench.advance(1)
    page.shows("#traffic ol", "close")
    assert bench["psu"].traffic.requests == [b"VOLT?"]
    page.find("#traffic [name=hold]").send_keys(Keys.SPACE)
    page.type(FILTER, "VOLT?")
    pieces = [f"psu#1 → {piece}" for piece in (*"7.25", r"\n")]
    page.becomes(page.rows, [r"psu#1 ← VOLT?\n", "psu fault split (fault 1, hit 1)", *pieces])


def test_a_long_message_opens_by_mouse_and_closes_by_keyboard(page):
    page.open_tool(f"{PSU} .send")
    page.type(f"{PSU} [name=message]", "VOLT 1;" * 45 + "*IDN?", Keys.ENTER)
    page.shows("#traffic .in", "(21 more bytes)")
    page.find("#traffic .in button").click()
    page.shows("#traffic .in", r"VOLT 1;*IDN?\n")
    page.press(Keys.ENTER)
    page.shows("#traffic .in", "(21 more bytes)")
