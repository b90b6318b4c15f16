"""IEEE 488.2 §6.3.2.3 on every instrument bus, and IVI-6.1 §3.1.1 for what HiSLIP says of it."""

import time
from contextlib import closing as closed_after

import pytest
from pyvisa_py.protocols.hislip import AsyncInterrupted, AsyncServiceRequest, Instrument, Interrupted

from sims import Bench
from tests.clients import PATIENCE, cli, is_quiet, open_visa
from tests.usb_host import UsbHost
from virtual_bus.proxy import proxy_for

IDENTITY = "otdp-sim,dmm,SIM001,1.0"
INTERRUPTED, NO_ERROR = '-410,"Query INTERRUPTED"', '+0,"No error"'
SLOW_READING = "VOLT:APER 0.5;:READ?"
ERROR, MAV, ESB, RQS = 4, 16, 32, 64


class Vxi11Client:
    def __init__(self, endpoint):
        visa = open_visa(endpoint)
        self.write, self.read, self.close = visa.write, visa.read, visa.close
        self.trigger, self.poll = visa.assert_trigger, visa.read_stb


class HislipClient:
    def __init__(self, endpoint):
        self.wire = wire = Instrument("127.0.0.1", port=endpoint.port, timeout=PATIENCE)
        self.trigger, self.poll, self.close = wire.trigger, wire.async_status_query, wire.close

    def write(self, line):
        self.wire.send(f"{line}\n".encode())

    def read(self):
        return self.wire.receive().decode().strip()


class UsbtmcClient:
    def __init__(self, endpoint):
        self.host = host = UsbHost(endpoint)
        self.trigger, self.poll = host.trigger, host.status_byte

    def close(self):
        self.host.__exit__(None, None, None)

    def write(self, line):
        self.host.send(line.encode())

    def read(self):
        return self.host.receive().decode().strip()


CLIENTS = {"vxi11": Vxi11Client, "hislip": HislipClient, "usbtmc": UsbtmcClient}
only_hislip = pytest.mark.parametrize("link", ["hislip"])


@pytest.fixture(params=CLIENTS)
def link(request):
    return request.param


@pytest.fixture
def bench(start, link):
    return start("dmm", links={"dmm": f"{link}://127.0.0.1:0"})


@pytest.fixture
def dmm(bench, link, closing):
    return closing(closed_after(CLIENTS[link](bench["dmm"].endpoint)))


def ask(client, line):
    client.write(line)
    return client.read()


@pytest.mark.parametrize("lines", [[SLOW_READING], ["INIT;*OPC?"], ["INIT;*WAI", "FETC?"]])
def test_a_query_that_is_at_work_is_interrupted(bench, dmm, lines):
    for line in [*lines, "*IDN?"]:
        dmm.write(line)
    bench.advance(1)
    assert [dmm.read(), ask(dmm, "SYST:ERR:ALL?")] == [IDENTITY, INTERRUPTED]


def test_each_interrupted_query_is_reported_and_its_line_takes_effect(bench, dmm):
    for line in (f"{SLOW_READING};:SAMP:COUN 2", "READ?", "SAMP:COUN?"):
        dmm.write(line)
    bench.advance(2)
    assert [dmm.read(), ask(dmm, "SYST:ERR:ALL?")] == ["+2", f"{INTERRUPTED},{INTERRUPTED}"]


@pytest.mark.parametrize("line", ["INIT;*WAI", "INIT;*WAI;BOGUS?"])
def test_a_line_that_makes_no_response_is_not_interrupted(bench, dmm, line):
    dmm.write(line)
    dmm.write("SYST:ERR:ALL?")
    bench.advance(1)
    assert "-410" not in dmm.read()
    assert dmm.poll() == 0


@pytest.mark.parametrize("direction", ["reply", "request"])
def test_a_query_that_a_fault_delays_is_interrupted(bench, dmm, direction):
    bench["dmm"].inject("delay", ms=500, times=1, direction=direction)
    dmm.write("SAMP:COUN?")
    dmm.write("*IDN?")
    bench.advance(1)
    assert [dmm.read(), ask(dmm, "SYST:ERR:ALL?")] == [IDENTITY, INTERRUPTED]


def test_the_rest_of_a_reply_in_slow_pieces_is_dropped(bench, dmm):
    bench["dmm"].inject("split", size=4, ms=100, times=1)
    dmm.write("*IDN?")
    bench.advance(0.25)
    dmm.write("SAMP:COUN?")
    bench.advance(1)
    assert [dmm.read(), ask(dmm, "SYST:ERR:ALL?")] == ["+1", INTERRUPTED]


def test_a_trigger_interrupts_an_unread_reply(dmm):
    dmm.write("TRIG:SOUR BUS;:INIT;*IDN?")
    assert dmm.poll() == MAV
    dmm.trigger()
    assert [dmm.poll(), ask(dmm, "SYST:ERR:ALL?")] == [ERROR, INTERRUPTED]


def test_a_trigger_interrupts_a_query_that_is_at_work(bench, dmm, link):
    dmm.write(SLOW_READING)
    dmm.trigger()
    bench.advance(1)
    if link == "hislip":
        assert not is_quiet(dmm.wire._async)
        AsyncInterrupted(dmm.wire._async)
    assert [dmm.poll(), ask(dmm, "SYST:ERR?")] == [ERROR, INTERRUPTED]


@pytest.mark.parametrize("link", ["vxi11"])
def test_a_clear_forgets_an_interruption(bench):
    with open_visa(bench["dmm"].endpoint) as dmm:
        dmm.write(SLOW_READING)
        dmm.write("*IDN?")
        dmm.clear()
        assert dmm.query("SYST:ERR?") == NO_ERROR


@only_hislip
def test_hislip_names_the_interrupting_message_on_both_channels(bench, dmm):
    dmm.write(SLOW_READING)
    dmm.write("*IDN?")
    bench.advance(1)
    second_message = 0xFFFF_FF02
    assert Interrupted(dmm.wire._sync).message_id == second_message
    assert AsyncInterrupted(dmm.wire._async).message_id == second_message
    assert dmm.read() == IDENTITY


@only_hislip
def test_hislip_says_nothing_of_a_reply_that_it_had_sent(dmm):
    dmm.write("*IDN?")
    assert dmm.poll() == MAV
    assert ask(dmm, "SYST:ERR?") == INTERRUPTED
    assert is_quiet(dmm.wire._async)


@pytest.mark.parametrize(
    ("line", "status"), [("*ESE 32;*SRE 32;BOGUS", RQS | ESB | ERROR), ("*SRE 16;*IDN?", RQS | MAV)]
)
def test_a_hislip_service_request_carries_the_status_byte_and_is_no_poll(start, closing, line, status):
    bench = start("dmm", links={"dmm": "hislip://127.0.0.1:0?srq=true"})
    dmm = closing(closed_after(HislipClient(bench["dmm"].endpoint)))
    dmm.write(line)
    bench.advance(0)
    assert [AsyncServiceRequest(dmm.wire._async).server_status, dmm.poll()] == [status, status]


@pytest.mark.parametrize("order", ["strict", "any"])
def test_a_recording_of_interrupted_queries_replays_and_verifies(start, link, order, tmp_path):
    def converse(bench):
        with closed_after(CLIENTS[link](bench["dmm"].endpoint)) as dmm:
            dmm.write("SAMP:COUN?")
            dmm.trigger()
            assert dmm.poll() == ERROR
            dmm.write(SLOW_READING)
            dmm.write("*IDN?")
            bench.advance(1)
            assert dmm.read() == IDENTITY
            assert ask(dmm, "SYST:ERR:ALL?") == f'{INTERRUPTED},-211,"Trigger ignored",{INTERRUPTED}'

    path = tmp_path / "r.jsonl"
    with start("dmm", links={"dmm": f"{link}://127.0.0.1:0"}, record=path) as bench:
        converse(bench)
    assert cli("verify", path).exit_code == 0
    with start(devices={"dmm": {"model": str(path), "options": {"order": order}}}) as replay:
        converse(replay)
        replay.check(finished=True)


RECORDED_WITHOUT_THESE_RULES = r"""
{"otdp_sim_recording": 2, "devices": {"dmm": {"link": "vxi11", "model": "dmm"}}}
{"time": 0.0, "device": "dmm", "connection": 1, "open": true}
{"time": 0.0, "device": "dmm", "connection": 1, "in": "SAMP:COUN?\r\n"}
{"time": 0.0, "device": "dmm", "connection": 1, "out": "1\n"}
{"time": 0.0, "device": "dmm", "connection": 1, "in_event": "query interrupted"}
{"time": 0.0, "device": "dmm", "connection": 1, "in": "*IDN?\r\n"}
{"time": 0.0, "device": "dmm", "connection": 1, "out": "otdp-sim,dmm,SIM001,1.0\n"}
{"time": 0.0, "device": "dmm", "connection": 1, "in_event": "trigger"}
{"time": 0.0, "device": "dmm", "connection": 1, "in": "READ?\r\n"}
{"time": 0.0, "device": "dmm", "connection": 1, "in": "*OPT?\r\n"}
{"time": 0.02, "device": "dmm", "connection": 1, "out": "0\n"}
{"time": 0.02, "device": "dmm", "connection": 1, "out": "0\n"}
{"time": 1.0, "device": "dmm", "connection": 1, "close": "host"}
{"time": 1.0, "end": true}
"""


def test_a_recording_in_which_only_unread_replies_were_interrupted_still_replays(start, tmp_path):
    path = tmp_path / "r.jsonl"
    path.write_text(RECORDED_WITHOUT_THESE_RULES.lstrip())
    replay = start(path)
    with open_visa(replay["dmm"].endpoint) as dmm:
        dmm.write("SAMP:COUN?")
        dmm.write("*IDN?")
        dmm.assert_trigger()
        assert dmm.read() == IDENTITY
        dmm.write("READ?")
        assert [dmm.query("*OPT?"), dmm.read()] == ["0", "0"]
    replay.check(finished=True)


@pytest.mark.parametrize("link", ["vxi11"])
def test_a_proxy_drops_the_late_reply_to_an_interrupted_query(bench, closing, monkeypatch):
    monkeypatch.setenv("PYVISA_LIBRARY", "@py")
    device = {"model": proxy_for(f"visa:{bench['dmm'].endpoint.visa}"), "link": "hislip://127.0.0.1:0"}
    proxy = closing(Bench(devices={"dmm": device}))
    with closed_after(HislipClient(proxy["dmm"].endpoint)) as dmm:
        dmm.write(SLOW_READING)
        dmm.write("*IDN?")
        proxy.check()
        deadline = time.monotonic() + PATIENCE
        while not bench["dmm"].traffic.requests:  # The proxy's own thread sends it.
            assert time.monotonic() < deadline
        bench.advance(1)
        assert dmm.read() == IDENTITY
