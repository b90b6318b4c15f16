"""The verdict and the recording cover a program's last requests, however late they reach the device."""

import json

import pytest
import pyvisa
import serial

from sims import Bench, ModelError
from tests.clients import Socket, ask

PACED = {"psu": "pty:?baud=9600"}


def send_and_leave(bench, data, baud=9600):
    with serial.Serial(bench["psu"].endpoint.path, baud) as port:
        port.write(data)


@pytest.mark.parametrize("clock", ["auto", "stepped", "real"])
def test_a_mistake_that_is_still_on_the_serial_line_fails_the_run(clock):
    with Bench("reference-psu", links=PACED, clock=clock) as bench:
        send_and_leave(bench, b"VOLT 5\n" * 20 + b"OUTPP 0\n")
        with pytest.raises(ModelError, match="OUTPP 0  ->  -113"):
            bench.check(finished=True)


def test_a_mistake_that_waits_behind_a_slow_command_fails_the_run():
    with Bench("dmm", known_as={"dmm": "GPIB0::22::INSTR"}, clock="virtual") as bench:
        with pyvisa.ResourceManager("@otdp").open_resource("GPIB0::22::INSTR") as meter:
            meter.write("VOLT:NPLC 10;:INIT;*WAI")
            meter.write("DISPP ON")
        with pytest.raises(ModelError, match="DISPP ON  ->  -113"):
            bench.check(finished=True)


def test_a_recording_has_the_request_that_was_still_on_the_line(tmp_path):
    with Bench("reference-psu", links=PACED, clock="auto", record=tmp_path / "r.jsonl") as bench:
        send_and_leave(bench, b"OUTP 1\n")
        bench.check(finished=True)
        assert bench.now == pytest.approx(7 * 10 / 9600, abs=1e-5)  # Seven bytes of ten bits each.
    events = map(json.loads, (tmp_path / "r.jsonl").read_text().splitlines())
    assert "".join(event.get("in", "") for event in events) == "OUTP 1\n"


def test_a_device_that_waits_for_ever_does_not_hold_up_the_verdict():
    with Bench("dmm", "reference-can", clock="virtual") as bench:
        bench["dmm"].connect().write(b"TRIG:SOUR BUS;:INIT;*WAI\n\n")
        bench.check(finished=True)
        assert 9.9 < bench.now <= 10


def test_a_mistake_behind_a_minute_of_measurements_fails_the_run():
    with Bench("dmm", clock="virtual") as bench:
        bench["dmm"].connect().write(b"TRIG:DEL 60;:INIT;*WAI\nDISPP ON\n")
        with pytest.raises(ModelError, match="DISPP ON  ->  -113"):
            bench.check(finished=True)


def test_a_request_behind_a_trigger_that_never_comes_fails_the_run():
    with Bench("dmm", clock="virtual") as bench:
        bench["dmm"].connect().write(b"TRIG:SOUR BUS;:INIT;*WAI\nABOR\n")
        with pytest.raises(ModelError, match="ABOR  ->  it never had its turn"):
            bench.check(finished=True)


def test_a_mistake_at_the_end_of_a_long_upload_on_a_slow_line_fails_the_run():
    with Bench("reference-psu", links={"psu": "pty:?baud=300"}, clock="auto") as bench:
        send_and_leave(bench, b"VOLT 5\n" * 100 + b"OUTPP 0\n", baud=300)  # It takes 24 s.
        with pytest.raises(ModelError, match="OUTPP 0  ->  -113"):
            bench.check(finished=True)


@pytest.mark.parametrize("closes", [True, False])
def test_a_last_request_without_its_terminator_fails_the_run(start, closing, closes):
    bench = start("reference-psu")
    client = closing(Socket(bench["psu"].endpoint))
    client.write(b"OUTP 1\nOUTP 0")
    if closes:
        client.close()
    with pytest.raises(ModelError, match="OUTP 0  ->  it has no terminator"):
        bench.check(finished=True)


def test_a_stray_line_end_is_no_request(start, closing):
    bench = start("reference-psu")
    closing(Socket(bench["psu"].endpoint)).write(b"OUTP 1\n\r")
    bench.check(finished=True)
    assert bench["psu"].get("output_enabled")


def test_commands_at_a_wrong_baud_rate_fail_the_run():
    with Bench("reference-psu", links=PACED, clock="auto") as bench:
        send_and_leave(bench, b"OUTP 1\n", baud=19200)
        with pytest.raises(ModelError, match="check the baud rate"):
            bench.check(finished=True)


def test_a_program_that_tries_baud_rates_until_one_works_passes():
    with Bench("reference-psu", links=PACED, clock="auto") as bench:
        for baud, reply in ((115200, b""), (9600, b"0\n")):
            with serial.Serial(bench["psu"].endpoint.path, baud, timeout=1) as port:
                port.write(b"VOLT?\n")
                assert port.readline() == reply
        bench.check(finished=True)


@pytest.mark.parametrize("last", [b"", b"BOGUS\n"])
def test_more_requests_than_a_session_holds_are_all_judged(start, closing, last):
    bench = start("dmm", links={"dmm": "tcp://127.0.0.1:0"}, clock="stepped")
    client = closing(Socket(bench["dmm"].endpoint))
    client.write(b"VOLT:NPLC 10;:INIT;*WAI\n" + b"TRIG:SOUR IMM\n" * 1500 + last)
    if last:
        with pytest.raises(ModelError, match="BOGUS  ->  -113"):
            bench.check(finished=True)
    else:
        bench.check(finished=True)


def test_the_real_clock_goes_on_from_where_the_last_requests_ended(start, closing):
    bench = start("dmm", links={"dmm": "tcp://127.0.0.1:0"}, clock="real")
    client = closing(Socket(bench["dmm"].endpoint))
    client.write(b"VOLT:NPLC 100;:INIT;*WAI\n")
    bench.check(finished=True)
    ended = bench.now
    assert ask(client, "*OPC?")
    assert bench.now > ended > 1


def test_stray_bytes_on_a_line_whose_protocol_has_no_terminator_pass():
    unit = {"model": "modbus", "link": "pty:", "options": {"registers": [{"name": "a", "address": 40001}]}}
    with Bench(devices={"psu": unit}, clock="auto") as bench:
        send_and_leave(bench, b"*IDN?\n")
        bench.check(finished=True)
