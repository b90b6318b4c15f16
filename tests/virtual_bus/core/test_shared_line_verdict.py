"""On a shared line, a request counts as refused only if every device ignores it."""

import minimalmodbus
import pytest

from sims import ModelError
from tests.clients import open_port
from virtual_bus import LineDevice, command

DEFINITION = """
spec: "1.1"
devices:
  heater:
    eom: {ASRL INSTR: {q: "\\n", r: "\\n"}}
    dialogues: [{q: HEAT}]
resources:
  ASRL1::INSTR: {device: heater}
"""


class Lamp(LineDevice):
    @command("LIGHT")
    def light(self):
        pass


class Fan(LineDevice):
    @command("SPIN")
    def spin(self):
        pass


def on_one_line(**models):
    return {name: {"model": model, "bus": "rs485", "link": "pty:"} for name, model in models.items()}


def send(bench, data):
    with open_port(bench["lamp"].endpoint) as port:
        port.write(data)


def test_only_the_command_that_every_device_ignores_fails_the_run(start, tmp_path):
    (tmp_path / "heater.yaml").write_text(DEFINITION)
    bench = start(devices=on_one_line(lamp=Lamp, fan=Fan, heater=str(tmp_path / "heater.yaml")), clock="auto")
    send(bench, b"LIGHT\nSPIN\nSPINN\nHEAT\n\n")
    with pytest.raises(ModelError, match=r"error:\n  SPINN  ->  no device on its line takes it.*\nIf that"):
        bench.check(finished=True)


def test_a_command_that_a_fault_keeps_from_its_device_does_not_count(start):
    bench = start(devices=on_one_line(lamp=Lamp, fan=Fan), clock="auto")
    bench["fan"].inject("replace", direction="request", data="SPINN")
    send(bench, b"SPIN\n")
    bench.check(finished=True)


def test_a_modbus_scan_of_absent_units_passes(start):
    registers = [{"name": "a", "address": 40001, "value": 7}]
    devices = on_one_line(left="modbus", right="modbus")
    for unit, device in enumerate(devices.values(), 1):
        device["options"] = {"unit": unit, "registers": registers}
    bench = start(devices=devices, clock="auto")
    with open_port(bench["left"].endpoint) as port:
        assert minimalmodbus.Instrument(port, 2).read_register(0) == 7
        with pytest.raises(minimalmodbus.NoResponseError):
            minimalmodbus.Instrument(port, 3).read_register(0)
    bench.check(finished=True)
