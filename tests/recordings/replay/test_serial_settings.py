"""A replay is reached as its device was: at the same serial settings, and on the same kind of link."""

import json
import sys
import time

import pytest
import pyvisa
import serial

from sims import Bench, BenchError, ModelError
from tests.clients import cli, otdp_sim

EXCHANGE = [{"in": "OUTP?\n"}, {"out": "0\n"}]
EVEN = {"note": "serial settings: baud=9600&parity=even"}


def recording(folder, *lines, link="pty", known_as="COM3"):
    header = {"otdp_sim_recording": 2, "devices": {"psu": {"link": link, "known_as": [known_as]}}}
    path = folder / "r.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in (header, *lines)))
    return path


def answers(*settings, **named):
    with serial.Serial("COM3", *settings, timeout=1, **named) as port:
        port.write(b"OUTP?\n")
        return port.readline() == b"0\n"


def test_a_session_from_a_real_port_replays_only_at_the_settings_of_that_port(start, tmp_path):
    real = start("reference-psu", links={"psu": "pty:"}, clock="real")["psu"].endpoint.path
    path = tmp_path / "r.jsonl"
    program = (
        "import serial; port = serial.Serial('COM3', 9600, timeout=30);"
        r"port.write(b'OUTP?\n'); assert port.readline() == b'0\n'"
    )
    wiring = "--to", f"serial:{real}?baud=9600", "--known-as", "COM3"
    assert otdp_sim("record", *wiring, "-o", path, "--", sys.executable, "-c", program).returncode == 0
    assert cli("verify", path, "--model", "reference-psu").exit_code == 0
    with Bench(path, clock="auto") as bench:
        assert answers(9600)
        bench.check(finished=True)
    for baud, parity in ((115200, "N"), (9600, "E")):
        with Bench(path, clock="auto") as bench:
            assert not answers(baud, parity=parity)
            with pytest.raises(ModelError, match="not at 9600 baud, 8N1"):
                bench.check(finished=True)


def test_the_settings_of_a_model_are_kept_in_a_note_that_survives_a_conversion(tmp_path):
    path, copy = tmp_path / "r.jsonl", tmp_path / "copy.jsonl"
    with Bench("reference-psu", links={"psu": "pty:?baud=9600&parity=even"}, record=path):
        pass
    assert cli("convert", path, copy).exit_code == 0
    header, *events = map(json.loads, copy.read_text().splitlines())
    assert header["otdp_sim_recording"] == 1
    assert header["devices"] == {"psu": {"link": "pty", "model": "reference-psu"}}
    assert [event for event in events if "note" in event] == [{"device": "psu", **EVEN}]


@pytest.mark.parametrize("link", ["pty", "rfc2217"])
def test_a_driver_may_search_for_the_settings_and_its_replies_take_no_time(tmp_path, link):
    with Bench(recording(tmp_path, EVEN, *EXCHANGE, link=link), clock="auto") as bench:
        assert not answers(9600)
        with serial.Serial("COM3", bench["psu"].endpoint.baud, parity="E", timeout=1) as port:
            began = time.monotonic()
            port.write(b"OUTP?\n")
            port.flush()
            assert port.readline() == b"0\n"
            assert time.monotonic() - began < 1e-4
        bench.check(finished=True)


def test_the_settings_count_in_virtual_time_too(tmp_path):
    with Bench(recording(tmp_path, EVEN, *EXCHANGE), clock="virtual") as bench:
        with pyvisa.ResourceManager("@otdp").open_resource("COM3", write_termination="\n") as psu:
            with pytest.raises(pyvisa.VisaIOError, match="VI_ERROR_TMO"):
                psu.query("OUTP?")
            psu.parity = pyvisa.constants.Parity.even
            assert psu.query("OUTP?") == "0\n"
        bench.check(finished=True)


def test_a_recording_without_settings_takes_any(tmp_path):
    with Bench(recording(tmp_path, {"note": "from the lab"}, *EXCHANGE), clock="auto"):
        assert answers(300, parity="O")


def test_the_settings_of_a_given_link_outrank_the_recorded_ones(tmp_path):
    with Bench(recording(tmp_path, EVEN, *EXCHANGE), links={"psu": "pty:?baud=19200"}, clock="auto"):
        assert answers(19200)


def test_mistyped_settings_are_refused_with_their_line(tmp_path):
    with pytest.raises(BenchError, match=r'r.jsonl:2: .*did you mean "baud"'):
        Bench(recording(tmp_path, {"note": "serial settings: buad=9600"}, *EXCHANGE))


@pytest.mark.parametrize("clock", ["auto", "virtual"])
@pytest.mark.parametrize("link", ["tcp://127.0.0.1:0", "pty:"])
def test_a_stream_device_with_a_gpib_name_replays_on_its_own_link(tmp_path, link, clock):
    def converse():
        with pyvisa.ResourceManager("@otdp").open_resource("GPIB0::5::INSTR") as psu:
            psu.write("VOLT?\nOUTP?")
            return [psu.read(), psu.read()]

    path = tmp_path / "r.jsonl"
    wiring = {"links": {"psu": link}, "known_as": {"psu": "GPIB0::5::INSTR"}}
    with Bench("reference-psu", **wiring, clock=clock, record=path):
        assert converse() == ["0\n", "0\n"]
    with Bench(path, clock=clock) as bench:
        assert converse() == ["0\n", "0\n"]
        bench.check(finished=True)


def test_an_update_keeps_the_settings(tmp_path):
    path = recording(tmp_path, EVEN, {"in": "OUTP?\n"}, {"out": "1\n"})
    assert cli("verify", path, "--model", "reference-psu", "--update").exit_code == 0
    assert EVEN["note"] in path.read_text()
    assert '"out": "0' in path.read_text()


def test_a_driver_may_change_its_rate_as_soon_as_its_last_request_has_left(tmp_path):
    path = recording(tmp_path, {"note": "serial settings: baud=9600"}, *EXCHANGE, {"in": "OUTP 0\n"})
    with Bench(path) as bench, serial.Serial("COM3", 9600, timeout=30) as port:
        port.write(b"OUTP?\n")
        assert port.readline() == b"0\n"
        port.baudrate = 115200  # This is what the bench finds, if it reads the pty late.
        port.write(b"OUTP 0\n")
        bench.check(finished=True)
