"""The live page's jobs, in a real browser."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from sims import Bench, ModelError
from sims.control.server import ControlServer
from tests.clients import PSU_IDENTITY, Socket, ask, cli

PSU = "[data-device=psu]"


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

    page.open_tool(f"{card} .arm")
    page.choose(f"{card} .arm", "replace")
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
    assert ["400" in message for message in page.complaints()] == [True]


@pytest.mark.parametrize("hidden", [False, True], ids=["in view", "hidden"])
def test_after_a_restart_the_page_shows_the_new_bench(hidden, start, visit, closing, monkeypatch):
    old, new = (
        start(devices={name: {"model": "reference-psu", "link": "tcp://:0"}}, private=False) for name in "ab"
    )
    hide = "Object.defineProperty(document, 'hidden', {configurable: true, value: arguments[0]});"
    hide += "document.dispatchEvent(new Event('visibilitychange'))"
    monkeypatch.setattr("sims.control.server.USUAL_PORT", 0)
    with ControlServer(old) as server:
        page = visit(server.url)
        for volts in range(5):
            old["a"].set("voltage_setpoint", volts)
        page.choose("#traffic", "a")
        page.becomes(lambda: len(page.rows()), 5)
        page.find("#traffic [name=clear]").click()
        page.run(hide, hidden)
    monkeypatch.setattr("sims.control.server.USUAL_PORT", int(server.url.rpartition(":")[2]))
    closing(Socket(new["b"].endpoint))
    closing(ControlServer(new))
    if hidden:
        page.run(hide, False)
    page.shows("#devices", new["b"].endpoint.url)
    page.becomes(page.rows, ["b#1 open"])
    assert page.texts("#alert") == []


def test_a_device_that_has_failed_says_so_until_it_is_reset(bench, page, closing):
    bench["psu"].inject("drop", match="^(A|AA)+$", direction="request")
    closing(Socket(bench["psu"].endpoint)).write(b"A" * 80 + b"!\n")
    page.shows("[data-device=psu] .failure", "fault 1 (drop) is off")
    with pytest.raises(ModelError):
        bench.check()
    bench.reset()
    page.until(lambda: not page.find("[data-device=psu] .failure").is_displayed())


def pasted(page):
    """What Ctrl-V gives."""
    area = page.run("return document.body.appendChild(document.createElement('textarea'))")
    area.send_keys(Keys.CONTROL, "v")
    return page.run("arguments[0].remove(); return arguments[0].value", area)


def test_the_page_asks_for_the_token_and_keeps_it_over_a_reload(bench, visit, monkeypatch):
    monkeypatch.setenv("OTDP_SIM_TOKEN", "s3cret")
    page = visit(bench)
    assert page.texts(".device") == []
    page.type("#login input", "guess\n")
    page.shows("#alert", "not the bench's token")
    page.type("#login input", "s3cret\n")
    page.find(PSU)
    page.browser.refresh()
    page.type(f"{PSU} [name=voltage_setpoint]", "4\n")
    page.becomes(lambda: bench["psu"].get("voltage_setpoint"), 4)
    assert page.texts("#login, #alert") == []


def test_the_bench_pushes_changes_and_the_page_does_not_poll(bench, page):
    page.run("window.asked = 0; const real = fetch; window.fetch = (...call) => (asked++, real(...call))")
    for volts in (1, 2, 3):
        bench["psu"].set("voltage_setpoint", volts)
        page.holds(f"{PSU} [name=voltage_setpoint]", str(volts))
    assert page.run("return asked") == 0


def test_among_thirty_devices_a_few_keys_reach_any_value_and_the_traffic(start, visit):
    bench = start(devices={f"psu{number}": {"model": "reference-psu"} for number in range(30)})
    page = visit(bench)
    page.press("/", "PSU2")
    page.becomes(lambda: page.texts(".device h2"), ["psu2", *(f"psu2{digit}" for digit in range(10))])
    page.press(Keys.ENTER, Keys.DOWN, Keys.DOWN, Keys.TAB, Keys.TAB, "7", Keys.ENTER)
    page.becomes(lambda: [name for name in bench if bench[name].get("voltage_setpoint") == 7], ["psu21"])
    page.press(Keys.ESCAPE, Keys.ESCAPE, "x")
    page.shows("#unfound", "No device matches")
    page.browser.refresh()
    page.find(".device")
    page.press(Keys.TAB, Keys.ENTER)
    assert page.browser.switch_to.active_element == page.find("#traffic [name=text]")


def test_a_long_list_of_values_is_folded_except_for_those_that_matter(start, visit):
    bench = start(devices={"scope": {"model": "oscilloscope", "values": {"offset3": {"noise": 1}}}})
    page, names = visit(bench), list(bench.status()["devices"]["scope"]["values"])
    names.remove("trace")
    main = ["ch1", "ch2", "ch3", "ch4", "timebase_scale", "trigger_sweep", "acquisition"]
    assert page.texts(".name") == [*main, "offset3"]
    page.type("#search", "probe4")
    page.becomes(lambda: page.texts(".name")[7:], ["offset3", "probe4"])
    page.find(".fold").click()
    assert page.texts(".name") == [*main, *(name for name in names if name not in main)]


def test_each_form_of_an_address_has_a_button_that_copies_it(bench, page):
    at, tool = bench["controller"].endpoint, "[data-device=controller] .addresses"
    page.open_tool(tool)
    page.find(f"{tool} button")
    copied = []
    for button in page.browser.find_elements(By.CSS_SELECTOR, f"{tool} button"):
        button.click()
        copied.append(pasted(page))
    assert copied[:3] == [f"serial:{at.path}", at.path, f"ASRL{at.path}::INSTR"]
    assert copied[-1] == f'serial.Serial("{at.path}", 115200, timeout=1)'


def test_a_signal_is_set_from_a_form_and_plotted_with_a_scale(bench, page):
    card = "[data-device=can_sensor]"
    page.open_tool(f"{card} .drive")
    page.choose(f"{card} .drive", "current")
    page.choose(f"{card} .drive", "ramp")
    page.type(f"{card} [name=start]", "-1")
    page.type(f"{card} [name=stop]", "5\n")
    page.shows(f"{card} .error", '"duration_s" is missing')
    page.type(f"{card} .drive [name=duration_s]", "4\n")
    page.shows(f"{card} .driven .held", "ramp")
    bench.advance(2)
    page.holds(f"{card} [name=current]", "2")
    assert page.texts(f"{card} .driven .plot span") == ["2", "-10", "-2 s", "now"]  # It began at -10 A.
    page.find(f"{card} .driven .held").click()
    page.holds(f"{card} [name=current]", "-10")


def test_the_box_sends_a_command_or_a_frame(bench, page, closing):
    page.open_tool(f"{PSU} .send")
    page.type(f"{PSU} [name=message]", "VOLT 4;*IDN?\n")
    page.shows(f"{PSU} .send output", PSU_IDENTITY)
    page.holds(f"{PSU} [name=voltage_setpoint]", "4")
    card = "[data-device=can_sensor]"
    page.open_tool(f"{card} .send")
    page.type(f"{card} [name=message]", "hello\n")
    page.shows(f"{card} .error", "not a CAN frame")
    page.type(f"{card} [name=message]", "1b0#01ff\n")
    page.becomes(lambda: page.rows()[-1], "can_sensor ← 1B0#01FF")


def test_copied_traffic_pastes_as_lines(bench, page, closing):
    ask(closing(Socket(bench["psu"].endpoint)), "VOLT?")
    bench.advance(0.1)
    page.becomes(lambda: len(page.rows()), 4)
    first, last = page.find("#traffic .in .time"), page.find("#traffic li:last-child .text")
    ActionChains(page.browser).click_and_hold(first).release(last).perform()
    ActionChains(page.browser).key_down(Keys.CONTROL).send_keys("c").key_up(Keys.CONTROL).perform()
    assert pasted(page).splitlines() == [
        r"0.000  psu#1  ←  VOLT?\n",
        r"0.000  psu#1  →  0\n",
        "0.020  can_sensor  →  1A2#04D2FF9C  \N{MULTIPLICATION SIGN}5",
    ]


def test_the_traffic_is_saved_as_a_recording_that_verifies(bench, page, closing, tmp_path):
    page.browser.execute_cdp_cmd(
        "Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    bench["psu"].set("voltage_setpoint", 2)
    ask(closing(Socket(bench["psu"].endpoint)), "VOLT?")
    bench.advance(0.1)
    page.find("#traffic [name=save]").click()
    page.until(lambda: (file := tmp_path / "bench.jsonl").exists() and b'"end"' in file.read_bytes())
    assert "6 messages matched" in cli("verify", tmp_path / "bench.jsonl").stdout


def test_an_instruments_last_trace_is_plotted_with_a_scale(start, visit, closing):
    values = {"ch1": {"signal": "sine", "amplitude": 1.9, "period_s": 0.001}, "ch2": 1}
    bench = start(devices={"scope": {"model": "oscilloscope", "values": values}})
    page, client = visit(bench), closing(Socket(bench["scope"].endpoint))
    page.shows(".trace", "No trace yet")
    client.write(b"CHAN1:RANG 4;:CHAN2:RANG 4;DISP 1;:TIM:RANG 0.002;:INIT\n")
    bench.advance(1)
    page.becomes(lambda: page.texts(".trace figcaption span"), ["ch1", "ch2"])
    assert page.texts(".trace .y span") == ["2 V", "1 V", "0 V", "-1 V", "-2 V"]
    assert page.texts(".trace .x span")[::2] == ["-1 ms", "992 µs"]  # The last of 250 stretches.
    boxes = "return [...document.querySelectorAll('.trace path[class^=line]')].map((path) => path.getBBox())"
    sine, level = ([box[key] for key in ("x", "width", "y", "height")] for box in page.run(boxes))
    assert sine == pytest.approx([0, 1000, 2.5, 95], abs=1)  # The frame is 1000 by 100, and y runs down.
    assert level == pytest.approx([0, 1000, 25, 0], abs=1)
    assert "trace" not in page.texts(".name")
    bench.reset()
    page.shows(".trace", "No trace yet")


def test_a_plant_has_values_to_edit_and_no_tools_for_a_link(visit, closing):
    bench = closing(Bench("plant", values={"plant": {"mass": 3}}, clock="stepped"))
    page, card = visit(bench), "[data-device=plant]"
    page.shows(f"{card} .address", "No link")
    page.type(f"{card} [name=mass]", "4.5\n")
    page.until(lambda: bench["plant"].get("mass") == 4.5)
    assert page.texts(f"{card} details:not([hidden]) summary") == ["Signal"]
