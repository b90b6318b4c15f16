"""Unmodified clients, against a bench in another process."""

import json
import subprocess

import pytest
from pymeasure.instruments import Instrument, SCPIMixin

from tests.clients import PATIENCE, PSU_IDENTITY, ask, need, open_bus, open_port, open_visa, request, served


@pytest.fixture(scope="module")
def bench():
    with served("up", "--free-ports") as bench:
        yield bench


class Supply(SCPIMixin, Instrument):
    voltage = Instrument.control("VOLT?", "VOLT %g", "The setpoint.")
    enabled = Instrument.control(
        "OUTP?", "OUTP %d", "The output.", values={True: 1, False: 0}, map_values=True
    )
    measured = Instrument.measurement("MEAS:VOLT?", "The voltage at the terminals.")


def test_pyvisa_over_tcp(bench):
    with open_visa(bench.psu) as psu:
        assert psu.query("*IDN?") == PSU_IDENTITY
        psu.write("VOLT 2.5")
        assert psu.query_ascii_values("VOLT?") == [2.5]


def test_pyvisa_over_a_pty(bench):
    with open_visa(bench.capture_device) as digitiser:
        digitiser.write_termination = "\n"
        assert digitiser.query_ascii_values("CAP? 3") == [1, 2, 3]


def test_a_pymeasure_instrument(bench):
    psu = Supply(bench.psu.visa, "supply", visa_library="@py", read_termination="\n", timeout=PATIENCE * 1000)
    psu.reset()
    psu.voltage, psu.enabled = 3.3, True
    assert (psu.id, psu.enabled, psu.measured) == (PSU_IDENTITY, True, 3.3)
    psu.voltage = 12
    assert [error[0] for error in psu.check_errors()] == [-222]
    psu.adapter.close()


def test_lxi(bench):
    need("lxi")
    command = ["lxi", "scpi", "--raw", "--address", bench.psu.host, "--port", str(bench.psu.port), "*IDN?"]
    assert (
        subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout.strip()
        == PSU_IDENTITY
    )


def test_pyserial(bench):
    with open_port(bench.controller) as controller, open_port(bench.capture_device) as digitiser:
        assert (
            json.loads(ask(controller, request("read", parameter="battery_voltage")))["data"]["value"] == 4.01
        )
        assert ask(digitiser, "V?") == "3300"


@pytest.mark.parametrize(
    "link", ["slcan://127.0.0.1:0", pytest.param("socketcan:vcan0", marks=pytest.mark.vcan)]
)
def test_python_can(link):
    with (
        served("up", "reference-can", f"--link=can_sensor={link}") as bench,
        open_bus(bench.can_sensor) as bus,
    ):
        frame = bus.recv(PATIENCE)
    assert (frame.arbitration_id, frame.data.hex()) == (0x1A2, "04d2ff9c")
