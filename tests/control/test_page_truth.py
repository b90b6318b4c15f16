"""Steps after which the live page could show one thing while the bench does another, in a real browser."""

import signal

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.clients import PATIENCE, Socket, ask, cli, open_bus, served

PSU, CAN = "[data-device=psu]", "[data-device=can_sensor]"
SETPOINT, MEASURED = f"{PSU} [name=voltage_setpoint]", f"{PSU} [name=voltage_measured]"
FILTER, HOLD = "#traffic [name=text]", "#traffic [name=hold]"
TIMES = "\N{MULTIPLICATION SIGN}"
EXCHANGE = [r"psu#1 ← MEAS:VOLT?\n", r"psu#1 → 0\n"]


@pytest.fixture
def client(bench, closing):
    return closing(Socket(bench["psu"].endpoint))


def arm(page, card, kind, **keys):
    page.choose(f"{card} .arm", kind)
    for key, text in keys.items():
        page.type(f"{card} .arm [name={key}]", text)
    page.find(f"{card} .arm button").click()


def test_a_long_advance_shows_the_delayed_reply_and_every_frame(bench, page, client):
    bench.set_clock("real")
    page.shows("#traffic ol", TIMES)
    page.find("#pause").click()
    page.shows("#pause", "Run")
    before = len(bench["can_sensor"].traffic)
    page.open_tool(f"{PSU} .arm")
    arm(page, PSU, "delay", ms="300")
    page.shows(f"{PSU} .faults", "delay")
    client.write(b"MEAS:VOLT?\n")
    page.type("#advance input", "60\n")
    page.becomes(lambda: page.texts("#traffic .out .count")[0], f"{TIMES}{before + 3000}")
    assert page.rows()[-1] == EXCHANGE[1]


def test_frames_that_all_differ_do_not_push_out_a_reply(bench, page, client):
    bench["can_sensor"].set("voltage", {"signal": "ramp", "start": 0, "stop": 60, "duration_s": 60})
    ask(client, "MEAS:VOLT?")
    bench.advance(60)
    page.becomes(lambda: page.rows()[-1:], ["can_sensor → 1A2#1770FF9C"])
    assert (page.rows()[:3], len(page.rows())) == (["psu#1 open", *EXCHANGE], 503)
    page.shows(".gaps", "Only the newest 500 rows of can_sensor")


def test_the_filter_finds_an_old_exchange_and_knows_the_devices_names(bench, page, client):
    ask(client, "MEAS:VOLT?")
    ask(client, "OUTP?")
    bench.advance(45)
    page.type(FILTER, "MEAS")
    page.becomes(page.rows, EXCHANGE)
    page.type(FILTER, "can_sensor")
    page.becomes(page.rows, [f"can_sensor → 1A2#04D2FF9C {TIMES}2250"])


def test_held_rows_are_narrowed_even_after_the_log_has_lost_them(bench, page, client):
    ask(client, "MEAS:VOLT?")
    ask(client, "OUTP?")
    bench.advance(1)
    page.shows("#traffic ol", f"{TIMES}50")
    held = page.rows()
    page.find(HOLD).click()
    bench.reset()
    ask(client, "VOLT 1;MEAS:VOLT?")
    page.holds(SETPOINT, "1")
    page.type(FILTER, "meas")
    page.becomes(page.rows, EXCHANGE)
    page.type(FILTER, Keys.DELETE)
    page.becomes(page.rows, held)
    page.choose("#traffic", "psu")
    page.becomes(page.rows, held[:-1])
    page.find(HOLD).click()
    page.becomes(page.rows, [r"psu#1 ← VOLT 1;MEAS:VOLT?\n", EXCHANGE[1]])


def test_an_overridden_value_says_so_and_can_be_given_back(page, client):
    page.type(MEASURED, "3\n")
    client.write(b"VOLT 5;OUTP 1\n")
    page.holds(SETPOINT, "5")
    page.becomes(lambda: page.texts(".held"), [f"overridden {TIMES}"])
    page.holds(MEASURED, "3")
    assert "voltage_measured = 3.0 V  (overridden)" in cli("status").stdout
    page.find(".overridden .held").click()
    page.holds(MEASURED, "5")
    assert (page.texts(".held"), ask(client, "MEAS:VOLT?")) == ([], "5")


def test_a_field_follows_the_device_after_its_own_value_was_entered_again(page, client):
    client.write(b"VOLT 5\n")
    page.holds(SETPOINT, "5")
    page.type(SETPOINT, "5\n")
    page.shows("#traffic ol", '"to": 5')
    client.write(b"VOLT 3\n")
    page.holds(SETPOINT, "3")
    page.type(SETPOINT, "5\n")
    page.becomes(lambda: ask(client, "VOLT?"), "5")
    page.holds(SETPOINT, "5")


@pytest.mark.parametrize("keys", [[], [Keys.ENTER]], ids=["typed", "entered"])
def test_run_takes_the_speed_that_was_typed_however_slow_its_request_is(bench, page, keys):
    page.run("""
        const real = fetch, tapped = new Promise((done) => addEventListener("click", () => setTimeout(done)));
        window.fetch = (url, call) =>
            (call.body?.includes("speed") ? tapped.then(() => real(url, call)) : real(url, call));
    """)
    changes, set_clock = [], bench.set_clock
    bench.set_clock = lambda *to: (set_clock(*to), changes.append((bench.clock, bench.status()["speed"])))[0]
    page.type("#speed", "7", *keys)
    page.find("#pause").click()
    page.becomes(lambda: changes, [("stepped", 7), ("real", 7)])


def test_run_does_not_start_with_a_speed_that_was_refused(bench, page):
    page.type("#speed", "fast")
    page.find("#pause").click()
    page.shows("#error", '"fast"')
    page.holds("#speed", "1")
    assert bench.clock == "stepped"


def test_a_fault_is_read_as_on_the_command_line(bench, page, client, closing):
    page.open_tool(f"{PSU} .arm")
    arm(page, PSU, "replace", data=r"\xff\n")
    page.shows(f"{PSU} .faults", "replace")
    client.write(b"VOLT?\n")
    assert client.readline() == b"\xff\n"

    page.open_tool(f"{CAN} .arm")
    arm(page, CAN, "other_id", can_id="1E2")
    refusal = cli("fault", "can_sensor", "other_id", "can_id=1E2").stderr.removeprefix("Error: ").strip()
    page.becomes(lambda: page.texts(f"{CAN} .error"), [refusal])
    assert ("can_id" in refusal, bench["can_sensor"].faults) == (True, [])
    arm(page, CAN, "other_id", can_id="0x1E2")
    page.shows(f"{CAN} .faults", "other_id")
    bus = closing(open_bus(bench["can_sensor"].endpoint))
    bench.advance(0.02)
    assert bus.recv(PATIENCE).arbitration_id == 0x1E2


def test_an_infinite_number_is_refused(bench, page):
    bench["psu"].set("voltage_setpoint", 5)
    page.type(SETPOINT, "1e999\n")
    page.shows(f"{PSU} .error", "expected a finite number")
    page.holds(SETPOINT, "5")
    assert bench["psu"].get("voltage_setpoint") == 5


def test_escape_drops_an_edit(bench, page):
    page.type(SETPOINT, "9", Keys.ESCAPE, Keys.TAB, " ")  # The next field switches the output on.
    page.until(lambda: bench["psu"].get("output_enabled"))
    page.holds(SETPOINT, "0")
    assert bench["psu"].get("voltage_setpoint") == 0


def test_a_double_click_arms_one_fault(bench, page):
    page.open_tool(f"{PSU} .arm")
    page.choose(f"{PSU} .arm", "drop")
    button = page.find(f"{PSU} .arm button")
    ActionChains(page.browser).double_click(button).perform()
    page.shows(f"{PSU} .faults", "drop")
    # The second click of a slow double click comes after the answer to the first.
    page.run("arguments[0].dispatchEvent(new MouseEvent('click', {detail: 2, cancelable: true}))", button)
    page.type(SETPOINT, "1\n")  # Calls keep their order, so after this no fault is on its way.
    page.until(lambda: bench["psu"].get("voltage_setpoint"))
    assert len(bench["psu"].faults) == 1


def test_a_suspended_bench_gets_a_banner_in_view_and_no_late_edits(visit):
    with served("up", "--free-ports", "--clock", "stepped") as bench:
        page = visit(bench.addresses["control"])
        page.resize(390, 700)
        bench.process.send_signal(signal.SIGSTOP)
        try:
            page.run("scrollTo(0, document.body.scrollHeight)")
            page.shows("#alert", "does not answer")
            assert page.run("return [scrollY > 700, document.elementFromPoint(100, 5).id]") == [True, "alert"]
            page.type(SETPOINT, "9\n")
            page.shows(f"{PSU} .error", "Not sent")
        finally:
            bench.process.send_signal(signal.SIGCONT)
        page.becomes(lambda: page.texts("#alert"), [])
        assert cli("get", "psu.voltage_setpoint").stdout == "0.0\n"


@pytest.mark.parametrize("width", [1400, 960, 390])
def test_the_traffic_is_readable_in_a_narrow_window(page, client, width):
    page.resize(width)
    ask(client, "*IDN?")
    page.find("#traffic .out .text")
    columns = page.run("""
        const cell = document.querySelector("#traffic .in .text"), text = new Range();
        text.selectNodeContents(cell);
        return cell.offsetWidth / (text.getBoundingClientRect().width / cell.textContent.length);
    """)
    assert columns >= 30
    assert page.run("return document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("how", ["button", "button while held", "command"])
def test_reset_all_empties_the_traffic_and_the_errors(bench, page, client, how):
    ask(client, "VOLT?")
    bench.advance(1)
    page.type(SETPOINT, "11\n")
    page.shows(f"{PSU} .error", "outside")
    page.shows("#traffic ol", f"{TIMES}50")
    if how == "command":
        cli("reset")
    else:
        page.type("#advance input", "-1\n")
        page.shows("#error", "advance takes")
        if "held" in how:
            page.find(HOLD).click()
        page.find("#reset").click()
    page.becomes(lambda: (page.rows(), page.texts("[role=alert]")), ([], []))
    bench.advance(0.04)
    page.becomes(page.rows, [f"can_sensor → 1A2#04D2FF9C {TIMES}2"])
