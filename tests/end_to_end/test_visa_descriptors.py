"""§6.1's VXI-11 and USBTMC descriptors: served, called through stock PyVISA-py, and put through `conform`."""

import json

import pytest

from otdp_host import BlockingDriver, OpenError
from tests.clients import cli
from tests.otdp_host.rig import document

SCPI = {"write_termination": "lf", "read_termination": "transport_eom", "max_response_bytes": 99}
TRANSPORTS = {
    "vxi11": {"transport.settings": {"protocol": "vxi11", "port": 111, **SCPI}},
    "usbtmc": {"transport.type": "usbtmc", "transport.settings": {"vid": 0x1209, "pid": 1, **SCPI}},
}


@pytest.fixture(params=TRANSPORTS)
def descriptor(request, tmp_path):
    edited = document("psu", TRANSPORTS[request.param] | {"identity.model": "supply"})
    for vectors in edited["provenance"]["test_vectors"]:
        (tmp_path / vectors["path"]).write_text('[{"note": "S14 needs a file here"}]')
    (path := tmp_path / "supply.json").write_text(json.dumps(edited))
    return path


@pytest.fixture
def supply(start, descriptor):
    bench = start(descriptor, clock="real")
    return bench[next(iter(bench))]


def test_it_is_served_and_called(descriptor, supply):
    written = cli(
        "call", descriptor, "--at", supply.endpoint.url, "write", "parameter=voltage_setpoint", "value=4"
    )
    assert written.exit_code == 0, written.output
    assert supply.get("voltage_setpoint") == 4
    with BlockingDriver(descriptor, f"visa:{supply.endpoint.visa}") as driver:
        assert driver.call("read", parameter="voltage_setpoint").data.value == 4
        assert driver.call("get_errors").data.entries == []


@pytest.mark.parametrize(
    ("fault", "settings", "outcome"),
    [
        ("replace", {"data": "2.5"}, 2.5),  # The bus's END is enough.
        ("replace", {"data": "2.5\n7\n"}, "PROTOCOL_ERROR"),  # A line feed is not.
        ("oversize", {"size": 100}, "PROTOCOL_ERROR"),
        ("truncate", {"keep": 1}, "TIMEOUT"),
        ("disconnect", {"how": "reset"}, "TRANSPORT_ERROR"),  # PyVISA-py takes a clean close for a timeout.
    ],
)
def test_the_bus_alone_ends_a_reply(descriptor, supply, fault, settings, outcome):
    with BlockingDriver(descriptor, supply.endpoint.url) as driver:
        supply.inject(fault, on="VOLT?", **settings)
        result = driver.call("read", parameter="voltage_setpoint")
    assert (result.data.value if result.ok else result.error.code) == outcome


def test_it_conforms(descriptor):
    result = cli("conform", descriptor, "--seeds", 30)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("form", ["{url}", "visa:{visa}"])
def test_a_raw_socket_has_no_end_of_message(start, descriptor, form):
    at = form.format(**vars(start("reference-psu")["psu"].endpoint))
    with pytest.raises(OpenError, match="S12: transport_eom needs"):
        BlockingDriver(descriptor, at).open()


@pytest.mark.parametrize("link", ["tcp://127.0.0.1:0", "hislip://127.0.0.1:0", "pty:"])
def test_any_descriptor_is_called_through_visa(start, link):
    psu = start("reference-psu", links={"psu": link})["psu"]
    psu.set("voltage_measured", 1.25)
    result = cli(
        "call", "reference-psu", "--at", f"visa:{psu.endpoint.visa}", "read", "parameter=voltage_measured"
    )
    assert json.loads(result.stdout)["data"]["value"] == 1.25


def test_a_name_that_visa_cannot_open_is_explained():
    result = cli("call", "reference-psu", "--at", "visa:nonsense", "identify")
    assert result.exit_code == 2
    assert "visa:nonsense" in result.stderr
