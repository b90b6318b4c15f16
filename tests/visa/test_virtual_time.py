"""PyVISA on a bench in virtual time. test_backend*.py hold what it has in common with real links."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import pyvisa
from pyvisa.constants import EventMechanism, EventType, StatusCode

from sims import Bench, BenchError
from tests.clients import PSU_IDENTITY
from tests.visa.test_backend_operations import refused
from virtual_bus import StreamDevice

BUSES = ["GPIB0::8::INSTR", "USB0::0x1AB1::0x0588::DS1::INSTR", "TCPIP::psu.invalid::INSTR"]
STREAMS = ["TCPIP::psu.invalid::5025::SOCKET", "ASRL3::INSTR"]
by_any_name = pytest.mark.parametrize("name", BUSES + STREAMS)
by_each_kind = pytest.mark.parametrize("name", BUSES[:1] + STREAMS)


def open_name(name, **settings):
    defaults = {"read_termination": "\n", "write_termination": "\n"}
    return pyvisa.ResourceManager("@otdp").open_resource(name, **defaults | settings)


@pytest.fixture
def bench(start, name):
    return start("reference-psu", known_as={"psu": name}, clock="virtual")


@pytest.fixture
def psu(bench, name, closing):
    return closing(open_name(name))


@by_any_name
def test_a_read_moves_time_as_far_as_its_reply_or_its_time_out(bench, psu):
    assert (psu.query("*IDN?"), bench.now) == (PSU_IDENTITY, 0)
    bench["psu"].inject("delay", ms=1500, times=1)
    assert (psu.query("OUTP?"), bench.now) == ("0", 1.5)
    bench["psu"].inject("drop", times=1)
    psu.timeout = 60_000
    with refused(StatusCode.error_timeout):
        psu.query("OUTP?")
    assert bench.now == 61.5


@by_each_kind
def test_a_split_reply_is_read_whole(bench, psu):
    split = bench["psu"].inject("split")
    assert (psu.query("*IDN?"), split.hits) == (PSU_IDENTITY, 1)


@by_each_kind
def test_a_device_that_hangs_up_can_be_opened_when_it_is_back(bench, psu, name):
    bench["psu"].inject("disconnect", ms=500)
    with refused(StatusCode.error_connection_lost):
        psu.query("OUTP?")
    with refused(StatusCode.error_resource_not_found):
        open_name(name)
    bench.advance(0.5)
    assert open_name(name).query("OUTP?") == "0"


@pytest.mark.parametrize("name", [BUSES[0], STREAMS[0]])
def test_a_refusal_keeps_out_only_new_sessions(bench, psu, name):
    bench["psu"].inject("refuse")
    with refused(StatusCode.error_resource_not_found):
        open_name(name)
    assert psu.query("OUTP?") == "0"


@pytest.mark.parametrize("name", BUSES)
def test_a_bus_reports_unterminated_and_interrupted_queries(psu):
    with refused(StatusCode.error_timeout):
        psu.read()
    psu.write("*IDN?")
    assert [psu.query("SYST:ERR?")[:4] for _ in range(2)] == ["-420", "-410"]


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_keeps_unread_replies_and_has_no_status_byte(psu):
    psu.write("*IDN?")
    assert [psu.query("*STB?"), psu.read()] == [PSU_IDENTITY, "0"]
    with refused(StatusCode.error_nonsupported_operation):
        psu.read_stb()


@pytest.mark.parametrize("name", STREAMS[:1])
def test_a_socket_needs_a_termination_character(psu):
    psu.read_termination = None
    with refused(StatusCode.error_timeout):
        psu.query("*IDN?")


@pytest.mark.parametrize("name", BUSES[:1])
def test_waits_for_events_and_locks_are_in_simulated_time(bench, psu, name):
    psu.enable_event(EventType.service_request, EventMechanism.queue)
    assert psu.wait_on_event(EventType.service_request, 3000, capture_timeout=True).timed_out
    psu.lock_excl()
    with refused(StatusCode.error_resource_locked):
        open_name(name).lock_excl(4000)
    assert bench.now == 7


@pytest.mark.parametrize("name", STREAMS[1:])
def test_a_read_that_could_never_end_fails_by_name(psu):
    psu.timeout = None
    with pytest.raises(BenchError, match=r"ASRL3::INSTR has waited .* no time-out"):
        psu.read()


@by_each_kind
def test_a_closed_bench_takes_no_writes(bench, psu):
    bench.close()
    with pytest.raises(pyvisa.errors.InvalidSession):
        psu.write("OUTP ON")


@by_each_kind
def test_a_reply_may_be_larger_than_every_queue(start, name):
    model = type("Filler", (StreamDevice,), {"handle": lambda self, request: bytes(3_000_000)})
    start(devices={"filler": {"model": model, "known_as": name}}, clock="virtual")
    with open_name(name) as filler:
        for chunk_size in (20_000, 4_000_000):
            filler.write("?")
            assert filler.read_bytes(3_000_000, chunk_size) == bytes(3_000_000)


def test_a_serial_line_is_paced_and_garbles_at_another_rate(start):
    bench = start("reference-psu", links={"psu": "pty:?baud=1000"}, known_as={"psu": "COM3"}, clock="virtual")
    with open_name("COM3", baud_rate=1000) as port:
        assert (port.query("OUTP?"), bench.now) == ("0", 0.08)  # Eight bytes of ten bits.
        port.baud_rate = 9600
        with refused(StatusCode.error_timeout):
            port.query("OUTP?")


def test_devices_on_one_gpib_bus_are_addressed_apart_even_from_several_threads(start):
    devices = {f"psu{n}": {"model": "reference-psu", "bus": "gpib", "known_as": f"GPIB::{n}"} for n in (1, 2)}
    start(devices=devices, clock="virtual")

    def readings(number):
        with open_name(f"GPIB::{number}") as psu:
            psu.write(f"VOLT {number}")
            return {float(psu.query("VOLT?")) for _ in range(500)}

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(readings, (1, 2))) == [{1}, {2}]


def test_devices_on_one_serial_line_all_hear_a_request(start):
    devices = {name: {"model": "reference-psu", "bus": "rs485", "known_as": "COM3"} for name in ("a", "b")}
    bench = start(devices=devices, clock="virtual")
    open_name("COM3").write("VOLT 2")
    assert [bench[name].get("voltage_setpoint") for name in bench] == [2, 2]


@pytest.mark.parametrize("clock", ["stepped", "virtual"])
def test_a_recording_replays_on_either_kind_of_link(tmp_path, clock):
    def talk():
        with open_name("GPIB::8") as psu:
            psu.write("*IDN?")
            status = psu.read_stb()
            psu.clear()
            return status, psu.query("OUTP?")

    file = tmp_path / "psu.jsonl"
    with Bench("reference-psu", known_as={"psu": "GPIB::8"}, clock="virtual", record=file):
        assert talk() == (16, "0")
    assert '"vxi11"' in file.read_text().splitlines()[0]
    with Bench(file, clock=clock) as replay:
        assert talk() == (16, "0")
        replay.check(finished=True)


@pytest.mark.sim_bench("reference-psu", known_as={"psu": "GPIB::8"}, clock="virtual")
@pytest.mark.parametrize("library", ["", "@py", "@ivi"])
def test_a_test_reaches_the_bench_through_any_library(sim_bench, library):
    assert pyvisa.ResourceManager(library).open_resource("GPIB::8").query("OUTP?") == "0\n"
    assert sim_bench["psu"].traffic.count("OUTP?") == 1
