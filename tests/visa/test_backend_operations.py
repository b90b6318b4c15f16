"""What `@otdp` does with events, locks and the attributes of a transfer. Codes are those of VPP-4.3."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import pyvisa
from pyvisa.constants import (
    AccessModes,
    EventMechanism,
    EventType,
    IOProtocol,
    ResourceAttribute,
    SerialTermination,
    StatusCode,
)

from tests.clients import PATIENCE, PSU_IDENTITY, open_visa
from virtual_bus import StreamDevice

SRQ, QUEUE = EventType.service_request, EventMechanism.queue
ERROR, MAV, ESB, RQS = 4, 16, 32, 64
BUSES = ["vxi11://127.0.0.1:0", "hislip://127.0.0.1:0"]
STREAMS = ["tcp://127.0.0.1:0", "pty:"]
on_buses = pytest.mark.parametrize("link", BUSES)
on_any_link = pytest.mark.parametrize("link", BUSES + STREAMS)
on_real_links = pytest.mark.parametrize("clock", ["stepped"])


class Echo(StreamDevice):
    def handle(self, request):
        return request.replace(b"|", b"\n")


class Rig:
    """A bench with one device, which any number of sessions can open by its name."""

    def __init__(self, bench, manager, name):
        self.bench, self.device, self._manager, self._name = bench, bench["device"], manager, name

    def open(self, **settings):
        defaults = {"timeout": PATIENCE * 1000, "read_termination": "\n", "write_termination": "\n"}
        return self._manager.open_resource(self._name, **defaults | settings)


@pytest.fixture(params=["stepped", "virtual"])
def clock(request):
    """The clock "stepped" has real links, and "virtual" has memory links in their place."""
    return request.param


@pytest.fixture
def rig(start, link, clock):
    manager = pyvisa.ResourceManager("@otdp")

    def rig(model="reference-psu", name="GPIB::8"):
        devices = {"device": {"model": model, "known_as": name, "link": link}}
        return Rig(start(devices=devices, clock=clock), manager, name)

    yield rig
    manager.close()


@contextmanager
def refused(code):
    with pytest.raises(pyvisa.VisaIOError) as refusal:
        yield
    assert refusal.value.error_code == code


# Events


@pytest.fixture
def armed(rig):
    """A supply that requests service at *OPC."""
    psu = rig().open()
    psu.write("*CLS;*ESE 1;*SRE 32")
    return psu


@on_buses
def test_a_wait_needs_the_event_enabled(armed):
    armed.write("*OPC")
    with refused(StatusCode.error_not_enabled):
        armed.wait_on_event(SRQ, 0)
    armed.enable_event(SRQ, QUEUE)
    armed.disable_event(SRQ, QUEUE)
    with refused(StatusCode.error_not_enabled):
        armed.wait_on_event(EventType.all_enabled, 0)


@on_buses
@pytest.mark.parametrize("timeout", [None, float("inf"), pyvisa.constants.VI_TMO_INFINITE])
def test_a_wait_may_have_no_limit(armed, timeout):
    armed.enable_event(SRQ, QUEUE)
    armed.write("*OPC")
    assert armed.wait_on_event(SRQ, timeout).event.event_type == SRQ
    assert [armed.read_stb(), armed.read_stb()] == [RQS | ESB, ESB]


@on_buses
def test_a_service_request_is_no_other_kind_of_event(armed):
    armed.enable_event(SRQ, QUEUE)
    armed.write("*OPC")
    with refused(StatusCode.error_invalid_event):
        armed.wait_on_event(EventType.io_completion, 0)


@on_buses
def test_a_discarded_event_does_not_come_but_still_shows_in_the_status_byte(armed):
    armed.enable_event(SRQ, QUEUE)
    armed.write("*OPC")
    armed.discard_events(SRQ, QUEUE)
    assert armed.wait_on_event(SRQ, 0, capture_timeout=True).timed_out
    assert armed.read_stb() == RQS | ESB


@on_buses
def test_the_drivers_own_poll_does_not_lose_the_event(armed):
    armed.enable_event(SRQ, QUEUE)
    armed.write("*OPC")
    assert armed.read_stb() == RQS | ESB
    assert [armed.wait_on_event(SRQ, 0, capture_timeout=True).timed_out for _ in range(2)] == [False, True]


# Locks


@on_any_link
def test_opening_with_an_exclusive_lock_keeps_others_out_until_the_close(rig):
    rig = rig()
    owner, other = rig.open(access_mode=AccessModes.exclusive_lock), rig.open()
    assert other.lock_state == AccessModes.exclusive_lock
    for attempt in (
        lambda: other.write("OUTP ON"),
        other.read,
        other.clear,
        lambda: other.lock_excl(20),
        lambda: rig.open(access_mode=AccessModes.exclusive_lock),
    ):
        with refused(StatusCode.error_resource_locked):
            attempt()
    assert owner.query("OUTP?") == "0"
    owner.close()
    other.lock_excl()
    assert other.query("*IDN?") == PSU_IDENTITY


@on_real_links
@pytest.mark.parametrize("link", BUSES[:1])
def test_a_lock_holds_against_a_client_with_another_library_and_the_other_way_round(rig, closing):
    rig = rig()
    ours, theirs = rig.open(access_mode=AccessModes.exclusive_lock), closing(open_visa(rig.device.endpoint))
    with refused(StatusCode.error_resource_locked):
        theirs.lock_excl()
    ours.unlock()
    theirs.lock_excl()
    for attempt in (lambda: ours.write("OUTP ON"), ours.read, lambda: ours.lock_excl(0)):
        with refused(StatusCode.error_resource_locked):
            attempt()


@on_real_links
@pytest.mark.parametrize("link", BUSES[1:])
def test_a_hislip_lock_holds_back_a_client_with_another_library(start, link, clock, closing):
    psu = start("reference-psu", links={"psu": link}, clock=clock)["psu"]
    manager = pyvisa.ResourceManager("@otdp")
    ours = closing(manager.open_resource(psu.endpoint.visa, access_mode=AccessModes.exclusive_lock))
    theirs = closing(open_visa(psu.endpoint))
    theirs.write("VOLT 3;VOLT?")
    assert psu.get("voltage_setpoint") == 0
    ours.unlock()
    assert float(theirs.read()) == 3


@on_any_link
def test_a_shared_lock_admits_those_with_its_key(rig):
    rig = rig()
    first, second, stranger = rig.open(), rig.open(), rig.open()
    key = first.lock()
    assert second.lock(requested_key=key) == key
    assert [first.query("OUTP?"), second.query("OUTP?")] == ["0", "0"]
    for attempt in (
        lambda: stranger.write("OUTP ON"),
        lambda: stranger.lock(0),
        lambda: stranger.lock_excl(0),
    ):
        with refused(StatusCode.error_resource_locked):
            attempt()
    with second.lock_context(), refused(StatusCode.error_resource_locked):
        first.write("OUTP ON")
    first.unlock()
    second.unlock()
    assert (stranger.lock_state, stranger.query("OUTP?")) == (AccessModes.no_lock, "0")


@on_any_link
def test_locks_nest_and_a_rival_waits_for_the_last_unlock(rig):
    rig = rig()
    owner, rival = rig.open(), rig.open()
    owner.lock_excl()
    owner.lock_excl()
    owner.unlock()
    with refused(StatusCode.error_resource_locked):
        rival.lock_excl(0)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(rival.lock_excl)
        assert owner.query("OUTP?") == "0"
        owner.unlock()
        waiting.result()
    with refused(StatusCode.error_session_not_locked):
        owner.unlock()


@pytest.mark.parametrize("link", [None])
def test_what_cannot_be_honoured_is_refused(rig):
    rig = rig()
    with refused(StatusCode.error_invalid_access_mode):
        rig.open(access_mode=AccessModes.shared_lock)
    psu = rig.open(primary_address=8)
    with refused(StatusCode.error_nonsupported_attribute_state):
        psu.primary_address = 9


# The ends of messages


@on_buses
def test_without_send_end_a_message_goes_on_in_the_next_write(rig):
    psu = rig().open(send_end=False, write_termination="")
    psu.write("*ID")
    psu.send_end = True
    assert psu.query("N?") == PSU_IDENTITY


@on_buses
def test_without_send_end_a_terminator_still_ends_a_message(rig):
    psu = rig().open(send_end=False)
    psu.write("*IDN?")
    assert psu.query("SYST:ERR?").startswith("-410,")


@on_any_link
def test_a_read_ends_at_the_termination_character(rig):
    echo = rig(Echo).open()
    assert [echo.query("one|two|"), echo.read()] == ["one", "two"]


@on_any_link
def test_a_suppressed_end_does_not_end_a_read(rig):
    psu = rig().open(read_termination=None)
    psu.set_visa_attribute(ResourceAttribute.suppress_end_enabled, True)
    psu.write("OUTP?")
    psu.timeout = 100
    with refused(StatusCode.error_timeout):
        psu.read()


@on_buses
def test_a_reply_that_is_read_in_part_is_interrupted(rig):
    psu = rig().open()
    psu.write("*IDN?")
    assert (psu.read_bytes(4), psu.read_stb()) == (b"OTDP", MAV)
    assert psu.query("SYST:ERR?").startswith("-410,")


@pytest.mark.parametrize("link", STREAMS)
def test_a_serial_port_appends_its_termination_character_only_with_send_end(rig):
    port = rig(name="COM3").open(write_termination="", send_end=False)
    port.end_output = SerialTermination.termination_char
    port.write("*ID")
    port.send_end = True
    assert port.query("N?") == PSU_IDENTITY


@pytest.mark.parametrize("link", STREAMS)
def test_a_serial_port_can_discard_nulls(rig):
    assert rig(Echo, "COM3").open(discard_null=True).query("a\0b|") == "ab"


# Bus events


@on_buses
def test_a_trigger_a_poll_and_a_clear_work_after_an_interrupted_query(rig):
    rig = rig("dmm")
    dmm = rig.open()
    dmm.write("READ?")
    dmm.write("TRIG:SOUR BUS;:INIT")
    rig.bench.advance(1)
    dmm.assert_trigger()
    rig.bench.advance(1)
    assert (dmm.read_stb(), dmm.query("*OPC?")) == (ERROR, "1")
    dmm.write("*IDN?")
    dmm.clear()
    assert dmm.query("SYST:ERR:ALL?") == '-410,"Query INTERRUPTED"'


@pytest.mark.parametrize(("link", "name"), [(None, "COM3"), (None, "TCPIP::dmm.invalid::5025::SOCKET")])
def test_a_stream_can_use_488_strings_for_bus_events(rig, name):
    rig = rig("dmm", name)
    dmm = rig.open(io_protocol=IOProtocol.protocol4882_strs)
    dmm.write("BOGUS")
    assert dmm.read_stb() == ERROR
    dmm.clear()
    dmm.assert_trigger()
    assert rig.device.traffic.requests == [b"BOGUS", b"*STB?", b"*CLS", b"*TRG"]
