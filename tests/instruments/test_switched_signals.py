"""Signals through the switch matrix."""

import math

import pytest
from pymeasure.instruments.agilent import Agilent34410A
from pymeasure.instruments.keithley import Keithley2750

from sims import Bench
from tests.instruments.remote import Remote, drive

SINE = {"signal": "sine", "amplitude": 2, "period_s": 0.001}
WIRING = {
    "switch": {"c1": 1.5, "c2": -3.0, "c3": SINE},
    "dmm": {"input": {"signal": "follow", "source": "switch.r1"}},
}
OVERLOADS = [9.9e37] * 3


@pytest.fixture
def remotes(start, closing):
    bench = start("switch-matrix", "dmm", values=WIRING)
    return Remote(bench, "switch", closing), Remote(bench, "dmm", closing)


def readings(dmm):
    return dmm.numbers("MEAS:VOLT:DC?;AC?;:MEAS:FREQ?", after_s=2)


@pytest.mark.filterwarnings("ignore:It is not known whether this device support SCPI")
def test_unedited_drivers_scan_several_sources_with_one_meter(start, closing):
    bench = start("switch-matrix", "dmm", values=WIRING, clock="real", speed=100)
    switch, dmm = drive(Keithley2750, bench["switch"], closing), drive(Agilent34410A, bench["dmm"], closing)
    scanned = []
    for relay in (101, 102):
        switch.open_all()
        switch.close(relay)
        assert switch.complete == "1"
        scanned.append(dmm.voltage_dc)
    assert scanned == [1.5, -3]


def test_a_waveform_passes_and_an_open_path_overloads(remotes):
    switch, dmm = remotes
    assert readings(dmm) == OVERLOADS
    switch.tell("ROUT:CLOS (@103)", after_s=0.00525)
    assert switch.device.get("r1") == pytest.approx(2)
    assert readings(dmm) == pytest.approx([0, math.sqrt(2), 1000], abs=1e-6)


def test_a_relay_carries_nothing_until_it_has_settled(remotes):
    switch, _ = remotes
    switch.visa.write("ROUT:CLOS (@101)")
    switch.bench.advance(0.0049)
    assert switch.device.get("r1") == 9.9e37
    switch.bench.advance(0.0001)
    assert switch.device.get("r1") == 1.5


def test_a_signal_takes_any_path_in_either_direction_on_any_card(start, closing):
    bench = start("switch-matrix", options={"switch": {"wired_cards": 2}}, values={"switch": {"card2_r6": 4}})
    Remote(bench, "switch", closing).tell("ROUT:CLOS (@248,208,201,501)", after_s=0.005)
    assert [bench["switch"].get(line) for line in ("card2_c8", "card2_c1", "c1")] == [4, 4, 9.9e37]


def test_two_sources_that_are_shorted_fail_the_run():
    bench = Bench("switch-matrix", "dmm", values=WIRING, clock="virtual")
    client = bench["switch"].connect()
    with (
        pytest.raises(AssertionError, match="switch: the relays short the sources c1 and c2") as failure,
        bench,
    ):
        client.write(b"ROUT:CLOS (@101,109,110)\n")
    assert "never read" not in str(failure.value)


def test_a_short_that_is_allowed_overloads_the_meter():
    options = {"switch": {"allow_shorts": True}}
    with Bench("switch-matrix", "dmm", values=WIRING, options=options, clock="virtual") as bench:
        bench["switch"].connect().write(b"ROUT:CLOS (@101,109,110)\n")
        bench.advance(0.005)
        assert bench["dmm"].get("input") == 9.9e37
        bench.check(finished=True)


def test_a_short_that_a_stuck_relay_causes_is_not_held_against_the_program(remotes):
    switch, _ = remotes
    switch.tell("ROUT:CLOS (@101)", after_s=0.01)
    switch.device.inject("failed_break")
    switch.tell("ROUT:CLOS (@102)", after_s=0.01)
    assert switch.device.get("r1") == 9.9e37
    switch.bench.check(finished=True)


def scan(fault, *lines, **aim):
    """Close 101, arm a fault, send some lines, and give the verdict."""
    with Bench("switch-matrix", "dmm", values=WIRING, clock="virtual") as bench:
        client = bench["switch"].connect()
        client.write(b"ROUT:MULT:CLOS (@101)\n")
        bench.advance(0.1)
        armed = bench["switch"].inject(fault, times=1, **aim)
        client.write("".join(f"{line}\n" for line in lines).encode())
        bench.advance(1)
        assert armed.hits == 1


@pytest.mark.parametrize(
    ("fault", "lines"),
    [
        ("drop", ["*OPC?", "ROUT:MULT:CLOS (@102)"]),
        ("stuck_contact", ["ROUT:MULT:CLOS (@148)", "ROUT:MULT:CLOS (@102)"]),
        ("failed_break", ["ROUT:OPEN:ALL", "ROUT:MULT:CLOS (@110,111)"]),
        ("failed_break", ["ROUT:OPEN:ALL", "ROUT:OPEN:ALL", "ROUT:MULT:CLOS (@101,102)"]),
        ("front_panel", ["ROUT:MULT:CLOS (@102)"]),
    ],
)
def test_a_fault_does_not_excuse_a_short_that_the_program_asks_for(fault, lines):
    with pytest.raises(AssertionError, match="the relays short the sources"):
        scan(fault, *lines)


@pytest.mark.parametrize(
    ("fault", "aim"),
    [("ignore_write", {}), ("reject", {}), ("drop", {"direction": "request"}), ("front_panel", {"after": 1})],
)
def test_a_fault_that_keeps_a_relay_closed_excuses_the_short(fault, aim):
    scan(fault, "ROUT:OPEN (@101)", "ROUT:MULT:CLOS (@102)", **aim)


def test_two_lines_on_one_source_are_no_short(remotes):
    switch, _ = remotes
    switch.device.set("c2", 1.5)
    switch.tell("ROUT:CLOS (@101,102)", after_s=0.005)
    assert switch.device.get("r1") == 1.5


def test_a_filter_behind_an_open_relay_rests_at_zero_and_then_charges(start, closing):
    filtered = {"signal": "lowpass", "source": "switch.r1", "cutoff_hz": 1 / math.tau}
    bench = start("switch-matrix", "dmm", values=WIRING | {"dmm": {"input": filtered}})
    assert bench["dmm"].get("input") == 0
    Remote(bench, "switch", closing).tell("ROUT:CLOS (@101)", after_s=1.005)
    assert bench["dmm"].get("input") == pytest.approx(1.5 * (1 - math.exp(-1)))
