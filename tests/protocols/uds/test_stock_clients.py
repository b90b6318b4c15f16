"""udsoncan and can-isotp, in a program that has its channel hard-coded."""

import json
import subprocess

import pytest

from tests.client.programs import output_of, python, run
from tests.clients import OTDP_SIM
from tests.protocols.uds.conftest import IDENTIFIERS, ROUTINES, VIN

PROGRAM = """
    import time, can, isotp, udsoncan
    from udsoncan.client import Client
    from udsoncan.connections import IsoTPSocketConnection, PythonIsoTpConnection

    config = dict(udsoncan.configs.default_client_config, use_server_timing={is_timed}, p2_timeout=5)
    config["data_identifiers"] = {{0xF190: udsoncan.AsciiCodec(17), 0xF186: "B", 0x0200: "300s"}}
    config["security_algo"] = lambda level, seed, params: bytes(byte ^ 0xFF for byte in seed)
    address = isotp.Address(isotp.AddressingMode.Normal_{bits}bits, txid={request_id}, rxid={response_id})
    channel = "{channel}"
    bus = can.Bus(interface="socketcan", channel=channel, fd=True)
    with bus, Client({connection}, config=config) as client:
        print(client.read_data_by_identifier_first(0xF190))
        client.change_session(2)
        client.unlock_security_access(1)
        table = bytes(range(100)) * 3
        client.write_data_by_identifier(0x0200, table)
        print(client.read_data_by_identifier_first(0x0200) == (table,))
        print([hex(dtc.id) for dtc in client.get_dtc_by_status_mask(0x08).service_data.dtcs])
        client.clear_dtc()
        print(client.get_number_of_dtc_by_status_mask(0xFF).service_data.dtc_count)
        with client.suppress_positive_response:
            client.tester_present()
        if {is_timed}:
            began = time.monotonic()
            client.config["request_timeout"] = 10
            client.start_routine(0xFF00)
            assert 7 <= time.monotonic() - began < 7.1
            time.sleep(5.1)
        else:
            client.change_session(1)
        print(client.read_data_by_identifier_first(0xF186))
        try:
            client.request_seed(1)
        except udsoncan.exceptions.NegativeResponseException as refusal:
            print(refusal.response.code_name)
        client.ecu_reset(1)
"""
PRINTED = [VIN, "True", "['0x30100', '0xc10000']", "0", "(1,)", "ServiceNotSupportedInActiveSession"]
STANDARD = {"bits": 11, "request_id": 0x7E0, "response_id": 0x7E8}
EXTENDED = {"bits": 29, "request_id": 0x18DA10F1, "response_id": 0x18DAF110}
STACK = "PythonIsoTpConnection(isotp.CanStack(bus, address=address, params=dict(%s)))"
# udsoncan starts to count P2 when `send` returns, so a request that STmin slows down must block.
CLASSIC = STACK % "blocking_send=True, stmin=1"
FD = STACK % "can_fd=True, tx_data_length=64"


def as_toml(item):
    if isinstance(item, dict):
        return "{ " + ", ".join(f"{key} = {as_toml(value)}" for key, value in item.items()) + " }"
    return f"[{', '.join(map(as_toml, item))}]" if isinstance(item, list) else json.dumps(item)


def diagnose(folder, clock, link, connection, ids):
    options = {"identifiers": IDENTIFIERS, "routines": ROUTINES, "request_id": ids["request_id"]}
    options |= {"block_size": 4, "st_min_ms": 2}
    if clock != "auto":  # A busy machine must not decide the result.
        options |= {"frame_timeout_ms": 60_000, "session_timeout_ms": 60_000}
    # vcan0 is outside the test's own network. There, the program names a channel that no real bus has.
    channel = "can0" if clock == "auto" else "simulated0"
    (file := folder / "bench.toml").write_text(
        f'clock = "{clock}"\n[devices.ecu]\nmodel = "uds"\nlink = "{link}"\nknown_as = "can:{channel}"\n'
        f'values.dtcs = "P0301 U0100"\noptions = {as_toml(options)}\n'
    )
    program = PROGRAM.format(connection=connection, is_timed=clock == "auto", channel=channel, **ids)
    if clock == "auto":
        return output_of(run(file, *python(program)))
    command = [*OTDP_SIM, "run", file, *python(program)]
    return output_of(subprocess.run(command, capture_output=True, text=True))


@pytest.mark.parametrize(("connection", "ids"), [(CLASSIC, STANDARD), (FD, EXTENDED)], ids=["classic", "fd"])
def test_udsoncan_on_the_clock_auto(tmp_path, connection, ids):
    assert diagnose(tmp_path, "auto", "can:", connection, ids) == PRINTED


@pytest.mark.vcan
def test_udsoncan_on_vcan(tmp_path):
    assert diagnose(tmp_path, "real", "socketcan:vcan0", CLASSIC, STANDARD) == PRINTED
