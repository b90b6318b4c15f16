"""A program for the `canopen` library, with its channel in its code, runs unedited."""

import sys

import pytest

from tests.clients import otdp_sim
from tests.sources.eds.master import HEATER

PROGRAM = """
import sys, time
import canopen

with canopen.Network().connect(interface="socketcan", channel="{channel}", bitrate=250000) as network:
    node = network.add_node(5, sys.argv[1])
    node.sdo.RESPONSE_TIMEOUT = 10
    node.nmt.state = "RESET"
    node.nmt.wait_for_bootup(10)
    print(node.sdo["Manufacturer device name"].raw)

    firmware = bytes(range(250)) * 4
    with node.sdo["Firmware"].open("wb", size=len(firmware), block_transfer=True) as file:
        file.write(firmware)
    with node.sdo["Firmware"].open("rb", block_transfer=True) as file:
        read_in_blocks = file.read()
    print(read_in_blocks == firmware == node.sdo["Firmware"].raw)
    try:
        node.sdo["Power"].raw = 2000
    except canopen.SdoAbortedError as error:
        print(hex(error.code))

    node.tpdo.read()
    node.rpdo.read()
    node.tpdo[2].clear()
    node.tpdo[2].add_variable("Temperature")
    node.tpdo[2].add_variable("Enabled")
    node.tpdo[2].trans_type = 254
    node.tpdo[2].event_timer = 20
    node.tpdo.save()
    node.nmt.state = "OPERATIONAL"
    node.rpdo[1]["Power"].raw = 1000
    node.rpdo[1]["Enabled"].raw = True
    node.rpdo[1].transmit()
    while not node.emcy.active:
        time.sleep(0.05)
    node.tpdo[2].wait_for_reception(10)
    print(hex(node.emcy.active[0].code), node.tpdo[2]["Temperature"].raw > 300, node.tpdo[2]["Enabled"].raw)
    print(node.nmt.wait_for_heartbeat(10))
"""
BENCH = """
[devices.heater]
model = '{model}'
{where}
options = {{ node_id = 5, boot_ms = 200 }}
values.Temperature = {{ signal = "integrate", start = 200, rate = "heater.Power * {gain}" }}
values.emergency = {{ signal = "formula", expression = "0x4210 if heater.Temperature > 300 else 0" }}
"""


@pytest.mark.parametrize(
    ("clock", "channel", "where", "gain"),
    [
        ("auto", "can0", 'known_as = "can:can0"', 0.01),
        pytest.param("real", "vcan0", 'link = "socketcan:vcan0"', 1, marks=pytest.mark.vcan),
    ],
    ids=["auto", "vcan"],
)
def test_a_stock_client_configures_and_runs_the_node(tmp_path, clock, channel, where, gain):
    (program := tmp_path / "program.py").write_text(PROGRAM.format(channel=channel))
    (bench := tmp_path / "bench.toml").write_text(BENCH.format(model=HEATER, where=where, gain=gain))
    result = otdp_sim("run", bench, "--clock", clock, "--", sys.executable, program, HEATER)
    assert result.returncode == 0, result.stderr
    expected = ["Example heater", "True", "0x6090031", "0x4210 True True", "OPERATIONAL"]
    assert result.stdout.splitlines() == expected
