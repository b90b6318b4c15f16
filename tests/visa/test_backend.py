"""The PyVISA backend `@otdp`, through PyVISA's own interface."""

import subprocess
import sys

import pytest
import pyvisa
from pyvisa.constants import BufferOperation, Parity, RENLineOperation, StatusCode
from pyvisa.resources import GPIBInstrument, SerialInstrument, TCPIPInstrument, TCPIPSocket, USBInstrument

from tests.clients import PATIENCE, PSU_IDENTITY, served
from virtual_bus import StreamDevice

USB = "USB0::0x1AB1::0x0588::DS1::INSTR"


@pytest.fixture
def manager():
    manager = pyvisa.ResourceManager("@otdp")
    yield manager
    manager.close()


@pytest.fixture(params=["stepped", "virtual"])
def clock(request):
    return request.param


@pytest.fixture
def supply(start, manager, clock):
    """Opens a supply that has the given name, on a real link and on a memory link in its place."""

    def supply(name, spelling=None, link=None, model="reference-psu", **settings):
        start(devices={"psu": {"model": model, "known_as": name, "link": link}}, clock=clock)
        return manager.open_resource(spelling or name, timeout=PATIENCE * 1000, **settings)

    yield supply
    for resource in manager.list_opened_resources():
        resource.close()


@pytest.mark.parametrize(
    ("name", "spelling", "kind", "attributes"),
    [
        ("GPIB::8", "GPIB0::08::INSTR", GPIBInstrument, {"resource_name": "GPIB0::8::INSTR"}),
        ("GPIB1::8::2", "gpib1::8::2::instr", GPIBInstrument, {"primary_address": 8, "secondary_address": 2}),
        (USB, "USB::6833::1416::DS1::0::INSTR", USBInstrument, {"model_code": 0x588, "serial_number": "DS1"}),
        ("ASRL3::INSTR", "COM3", SerialInstrument, {"resource_name": "ASRL3::INSTR", "baud_rate": 9600}),
        ("/dev/ttyUSB7", "ASRL/dev/ttyUSB7::INSTR", SerialInstrument, {"bytes_in_buffer": 0}),
        ("TCPIP::scope.invalid", "TCPIP0::scope.invalid::inst0::INSTR", TCPIPInstrument, {"send_end": True}),
        ("TCPIP::scope.invalid::5025::SOCKET", None, TCPIPSocket, {"resource_class": "SOCKET"}),
    ],
)
def test_a_name_opens_as_the_class_that_it_implies(supply, name, spelling, kind, attributes):
    resource = supply(name, spelling, read_termination="\n")
    assert type(resource) is kind
    assert {key: getattr(resource, key) for key in attributes} == attributes
    assert resource.query("*IDN?") == PSU_IDENTITY


@pytest.mark.parametrize("name", ["GPIB::8", "COM3"])
@pytest.mark.parametrize("link", ["tcp://127.0.0.1:0", "pty:", "vxi11://127.0.0.1:0", "hislip://127.0.0.1:0"])
def test_a_read_ends_with_no_terminator_set_on_any_link(supply, name, link):
    resource = supply(name, link=link)
    resource.clear()
    resource.flush(BufferOperation.discard_read_buffer)
    assert resource.query("*IDN?") == f"{PSU_IDENTITY}\n"


@pytest.mark.parametrize("link", [None, "tcp://127.0.0.1:0"])
def test_a_serial_port_takes_settings_that_its_link_lacks(supply, link):
    port = supply("COM3", link=link, baud_rate=19200, data_bits=7, parity=Parity.even)
    assert port.query("OUTP?") == "0\n"
    assert (port.baud_rate, port.data_bits, port.parity) == (19200, 7, Parity.even)


def test_a_gpib_driver_can_wait_for_a_service_request(supply):
    resource = supply("GPIB::8")
    resource.control_ren(RENLineOperation.asrt_address)
    resource.write("*CLS;*ESE 1;*SRE 32")
    with pytest.raises(pyvisa.VisaIOError, match="VI_ERROR_TMO"):
        resource.wait_for_srq(20)
    resource.write("*OPC")
    resource.wait_for_srq(PATIENCE * 1000)
    assert resource.read_stb() == 32  # The poll has cleared RQS, and left the event summary.


def test_a_reply_that_fills_a_read_exactly_ends_it(supply):
    model = type("Filler", (StreamDevice,), {"handle": lambda self, request: bytes(int(request))})
    resource = supply("GPIB::8", model=model)
    for size in (resource.chunk_size, 2 * resource.chunk_size + 1):
        resource.write(str(size))
        assert resource.read_raw() == bytes(size)


def test_it_lists_both_kinds_of_name(start, manager):
    bench = start(known_as={"psu": [USB, "COM3"]})
    own = [bench[name].endpoint.visa for name in ("psu", "controller", "capture_device")]
    assert manager.list_resources("?*") == (USB, "ASRL3::INSTR", *own)
    assert manager.list_resources("USB?*") == (USB,)
    with manager.open_resource(own[0]) as resource:
        assert resource.query("OUTP?") == "0\n"


def test_any_other_name_is_refused_even_if_something_is_there(start, manager):
    with served("up", "reference-psu", "--free-ports") as other:
        start("reference-psu", known_as={"psu": "GPIB::8"})
        for name in (other.psu.visa, "GPIB::9", "GPIB1::8", "GPIB0::INTFC", "nonsense"):
            with pytest.raises(pyvisa.VisaIOError, match="@otdp") as refusal:
                manager.open_resource(name)
            assert refusal.value.error_code == StatusCode.error_resource_not_found


def test_with_no_bench_of_its_own_it_finds_one_as_the_control_commands_do(manager, monkeypatch):
    assert manager.list_resources() == ()
    with pytest.raises(pyvisa.VisaIOError, match="no bench is running"):
        manager.open_resource("GPIB::8")
    up = "up", "reference-psu", "--free-ports", "--known-as"
    with served(*up, "psu=GPIB0::8::INSTR"):
        with manager.open_resource("GPIB::8") as resource:
            assert resource.query("OUTP?") == "0\n"
        with served(*up, "psu=GPIB0::9::INSTR") as second:
            with pytest.raises(pyvisa.VisaIOError, match="choose with OTDP_SIM_CONTROL"):
                manager.open_resource("GPIB::8")
            monkeypatch.setenv("OTDP_SIM_CONTROL", second.addresses["control"])
            assert manager.list_resources("GPIB?*") == ("GPIB0::9::INSTR",)


@pytest.mark.parametrize("clock", ["stepped"])
def test_a_name_that_cannot_be_opened_says_why(supply):
    with pytest.raises(pyvisa.VisaIOError, match="psu is at memory:"):
        supply("GPIB::8", link="memory:")
    with pytest.raises(pyvisa.VisaIOError, match="2 benches in this process"):
        supply("GPIB::8")


def test_a_missing_extra_is_named():
    script = "import sys, pyvisa; sys.modules['pyvisa_py'] = None; pyvisa.ResourceManager('@otdp')"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'otdp-sim[visa]'" in result.stderr
