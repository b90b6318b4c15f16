"""An unedited COMMAND reaches the bench by its hard-coded names, through each library."""

import pytest

from tests.client.programs import isolated, output_of, python, run
from tests.clients import OTDP_SIM, PSU_IDENTITY

PORT = "psu=/dev/ttyLAB0?vid=0403&pid=6001&serial=A1"
on_each_system = pytest.mark.parametrize("portable", ["", "1"], ids=["pty", "rfc2217"])


@on_each_system
def test_pyserial_and_what_builds_on_it(portable):
    program = r"""
        import asyncio, os, sys
        assert not {"serial", "can", "pyvisa"} & set(sys.modules)
        import pytest, pyvisa, serial, serial_asyncio
        from serial.tools.list_ports import comports

        class Supply(serial.Serial):
            pass

        [found] = comports()
        assert tuple(found) == ("/dev/ttyLAB0", "psu", "USB VID:PID=0403:6001 SER=A1")
        for opener in (serial.Serial, serial.serial_for_url, Supply):
            with opener(found.device, 9600, bytesize=7, parity="E", timeout=30) as port:
                port.dtr = port.rts = False
                port.parity = "O"
                assert (port.name, port.parity, port.dtr, port.cts) == ("/dev/ttyLAB0", "O", False, True)
                port.write(b"*IDN?\n")
                print(port.readline().decode().strip())
                assert port.in_waiting == 0

        async def ask():
            reader, writer = await serial_asyncio.open_serial_connection(url="/dev/ttyLAB0")
            writer.write(b"*IDN?\n")
            print((await reader.readline()).decode().strip())
            writer.close()
            await writer.wait_closed()
        asyncio.run(ask())

        manager = pyvisa.ResourceManager("@py")
        assert "ASRL/dev/ttyLAB0::INSTR" in manager.list_resources()
        print(manager.open_resource("ASRL/dev/ttyLAB0::INSTR").query("*IDN?").strip())

        with pytest.raises(serial.SerialException, match="not on the bench, which has /dev/ttyLAB0"):
            serial.Serial(os.ttyname(os.openpty()[1]))
    """
    result = run("reference-psu", "--known-as", PORT, *python(program), OTDP_SIM_PORTABLE=portable)
    assert output_of(result) == [PSU_IDENTITY] * 5


def test_a_model_with_modem_lines_sees_the_programs_dtr(tmp_path):
    (model := tmp_path / "modem.py").write_text(
        "from virtual_bus import LineDevice, ModemLine\n"
        "class Modem(LineDevice):\n"
        "    powered = ModemLine('DTR')\n"
        "    ready = ModemLine('CTS', False)\n"
        "    def lines_changed(self):\n"
        "        self.ready = self.powered\n"
    )
    program = """
        import serial
        port = serial.Serial("COM3")
        for port.dtr in (True, False, True):
            print(port.cts)
    """
    result = run(f"{model}:Modem", "--known-as", "modem=COM3", *python(program))
    assert output_of(result) == ["True", "False", "True"]


def test_another_port_opens_if_hardware_is_allowed():
    program = """
        import os, serial
        far, near = os.openpty()
        serial.Serial(os.ttyname(near)).write(b"real")
        print(os.read(far, 4).decode())
    """
    result = run("reference-psu", "--known-as", PORT, "--allow", "hardware", *python(program))
    assert output_of(result) == ["real"]


@on_each_system
def test_modbus_clients_reach_two_units_on_one_port(tmp_path, portable):
    (tmp_path / "bench.toml").write_text(
        "".join(
            f'[devices.unit{unit}]\nmodel = "modbus"\nbus = "rs485"\nknown_as = "COM3"\n'
            f"options.unit = {unit}\n"
            f'options.registers = [{{ name = "x", table = "holding", address = 0, value = {unit}55 }}]\n'
            for unit in (1, 2)
        )
    )
    program = """
        import minimalmodbus
        from pymodbus.client import ModbusSerialClient
        unit = minimalmodbus.Instrument("COM3", 1)
        unit.serial.timeout, unit.serial.parity = 30, "E"
        print(unit.read_register(0))
        unit.serial.close()
        with ModbusSerialClient("COM3", parity="E", timeout=30) as client:
            print(client.read_holding_registers(0, device_id=2).registers[0])
    """
    result = run(tmp_path / "bench.toml", *python(program), OTDP_SIM_PORTABLE=portable)
    assert output_of(result) == ["155", "255"]


def test_sockets_event_loops_and_pyvisa_reach_a_host_that_is_never_looked_up():
    program = r"""
        import asyncio, socket, pytest, pyvisa, uvloop

        for host in ("Supply.test", socket.gethostbyname("supply.test"), "192.0.2.7"):
            with socket.create_connection((host, 5025)) as client:
                assert client.getpeername() == (socket.gethostbyname(host), 5025)
                client.sendall(b"*IDN?\n")
                print(client.makefile().readline().strip())

        async def ask():
            reader, writer = await asyncio.open_connection("supply.test", 5025)
            writer.write(b"*IDN?\n")
            print((await reader.readline()).decode().strip())
            writer.close()
        asyncio.run(ask())
        uvloop.run(ask())

        manager = pyvisa.ResourceManager("@ivi")
        print(manager.open_resource("TCPIP::supply.test::5025::SOCKET", read_termination="\n").query("*IDN?"))
        with pytest.raises(ConnectionRefusedError, match="which has tcp://supply.test:5025"):
            socket.socket().connect(("supply.test", 80))
    """
    names = "--known-as", "psu=tcp://supply.test:5025", "--known-as", "psu=tcp://192.0.2.7:5025"
    assert output_of(run("reference-psu", *names, *python(program))) == [PSU_IDENTITY] * 6


def test_a_datagram_is_answered_from_the_address_that_it_went_to():
    program = r"""
        import socket
        client = socket.socket(type=socket.SOCK_DGRAM)
        client.sendto(b"*IDN?\n", ("192.0.2.7", 7001))
        reply, sender = client.recvfrom(100)
        print(reply.decode().strip(), *sender)
    """
    result = run("reference-psu", "--known-as", "psu=udp://192.0.2.7:7001", *python(program))
    assert output_of(result) == [f"{PSU_IDENTITY} 192.0.2.7 7001"]


def test_python_can_reaches_the_bus_by_any_interface():
    program = """
        import can, pytest
        from can.interfaces.pcan import PcanBus
        from can.interfaces.socketcan import SocketcanBus

        class Own(SocketcanBus):
            def __init__(self, **settings):
                super().__init__("can0", **settings)

        settings = dict(receive_own_messages=True, can_filters=[{"can_id": 0x7A5, "can_mask": 0x7FF}])
        for open_bus in (
            lambda: can.Bus(interface="socketcan", channel="can0", **settings),
            lambda: can.interface.Bus("can0", "vector", bitrate=500_000, app_name="Lab", **settings),
            lambda: can.ThreadSafeBus(interface="kvaser", channel="can0", **settings),
            lambda: can.Bus(**can.detect_available_configs("pcan")[0], **settings),
            lambda: can.Bus(**settings),
            lambda: PcanBus(**settings),
            lambda: Own(**settings),
        ):
            with open_bus() as bus:
                for identifier in (0x7A4, 0x7A5):
                    bus.send(can.Message(arbitration_id=identifier, is_extended_id=False))
                print(hex(bus.recv(30).arbitration_id))
        with Own() as bus:
            assert isinstance(bus, Own) and bus.recv(30).channel == "can0"
        with pytest.raises(can.CanInitializationError, match="which has can:can0, can:PCAN_USBBUS1"):
            can.Bus(interface="socketcan", channel="can1")
    """
    names = "--known-as", "can_sensor=can:can0", "--known-as", "can_sensor=can:PCAN_USBBUS1"
    assert output_of(run("reference-can", *names, *python(program))) == ["0x7a5"] * 7


def test_devices_with_one_can_name_share_a_bus(start):
    names = {"first": "can:can0", "second": "can:CAN0", "apart": "can:can1"}
    bench = start(devices={name: {"model": "reference-can", "known_as": names[name]} for name in names})
    assert bench["first"].endpoint.url == bench["second"].endpoint.url != bench["apart"].endpoint.url


def test_record_and_replay_lead_the_same_program_to_its_port(tmp_path):
    program = python(r"""
        import serial
        port = serial.Serial("COM7", timeout=30)
        port.write(b"*IDN?\n")
        print(port.readline().decode().strip())
    """)
    file = tmp_path / "supply.jsonl"
    record = *OTDP_SIM, "record", "--to", "tcp://127.0.0.1:5025", "--known-as", "COM7", "-o", file
    recorded = run("reference-psu", "--link", "psu=tcp://127.0.0.1:5025", "--", *record, *program)
    assert output_of(recorded) == output_of(isolated(*OTDP_SIM, "replay", file, *program)) == [PSU_IDENTITY]


def test_a_bus_that_was_opened_without_fd_neither_sends_nor_hears_fd():
    program = """
        import can, pytest
        from can.interfaces.pcan import PcanBus
        only = dict(can_filters=[{"can_id": 0x7A0, "can_mask": 0x7F0}])
        for open_classic in (lambda: can.Bus("can0", "socketcan", **only), lambda: PcanBus("can0", **only)):
            with open_classic() as classic, can.Bus("can0", "socketcan", fd=True) as flexible:
                flexible.send(can.Message(arbitration_id=0x7A1, is_fd=True))
                flexible.send(can.Message(arbitration_id=0x7A2))
                print(hex(classic.recv(30).arbitration_id))
                with pytest.raises(can.CanOperationError, match="fd=True"):
                    classic.send(can.Message(arbitration_id=0x7A3, is_fd=True))
    """
    result = run("reference-can", "--known-as", "can_sensor=can:can0", *python(program))
    assert output_of(result) == ["0x7a2"] * 2
