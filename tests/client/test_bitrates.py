"""A program that opens a CAN bus at another rate than the bus's file states gets nowhere, and fails."""

import sys
from contextlib import ExitStack
from pathlib import Path

import can
import pytest
from can.interfaces.pcan import PcanBus

from sims import Bench
from sims.bench.directory import directory_of
from sims.bench.verdict import FalsePass
from sims.client.redirection import redirect
from tests.clients import PATIENCE, otdp_sim
from tests.sources.eds.master import HEATER
from virtual_bus.errors import BenchError

DBC = """VERSION ""
BU_: Ecu Tester
BO_ 256 Status: 1 Ecu
 SG_ Level : 0|8@1+ (1,0) [0|255] "" Tester
BO_ 512 Command: 1 Tester
 SG_ Level : 0|8@1+ (1,0) [0|255] "" Ecu
BA_DEF_ "Baudrate" INT 0 1000000;
BA_DEF_DEF_ "Baudrate" 125000;
"""
KCD = """<NetworkDefinition xmlns="http://kayak.2codeornot2code.org/1.0"><Document/>
<Bus name="Body" {}><Message id="0x100" name="Status" length="1"/></Bus></NetworkDefinition>"""
EDS = Path(HEATER).read_text()  # It supports 250 and 500 kbit/s.
COMMISSIONED = EDS + "\n[DeviceComissioning]\nNodeID=5\nBaudrate=500\n"
COMMAND = can.Message(arbitration_id=512, is_extended_id=False, data=[7])


@pytest.fixture
def car(tmp_path):
    (path := tmp_path / "car.dbc").write_text(DBC + 'BA_ "Baudrate" 500000;\n')
    return {"model": str(path), "known_as": "can:can0", "options": {"without": "Tester", "cycle_ms": 10}}


def passes(device, open_bus):
    with Bench(devices={"car": device}) as bench:
        open_bus(bench["car"].endpoint).shutdown()
        try:
            bench.check(finished=True)
        except FalsePass as failure:
            if "no frame gets through" not in str(failure):
                raise
            return False
    return True


def at(bitrate):
    return lambda endpoint: can.Bus(endpoint.url, "otdp", bitrate=bitrate)


@pytest.mark.parametrize(
    ("name", "text", "right", "wrong"),
    [
        ("a.dbc", DBC + 'BA_ "Baudrate" 83333;\n', [83_333, 83_300, None], [100_000]),
        ("a.dbc", DBC, [125_000, 500_000], []),
        ("a.dbc", DBC + 'BA_ "Baudrate" 500;\n', [500_000], []),
        ("a.kcd", KCD.format('baudrate="125000"'), [125_000], [500_000]),
        ("a.kcd", KCD.format(""), [125_000], []),
        ("a.eds", COMMISSIONED, [100_000, 250_000, 500_000], [125_000]),
        ("a.eds", EDS.replace("BaudRate_500=1", "BaudRate_100=0"), [250_000], [100_000, 500_000]),
        ("a.eds", EDS.replace("0=1\nBaudRate_500=1", "0=0"), [125_000], []),
        ("a.dcf", COMMISSIONED, [500_000], [250_000]),
    ],
    ids=range(9),
)
def test_only_a_rate_that_the_file_states_counts(tmp_path, name, text, right, wrong):
    (path := tmp_path / name).write_text(text)
    assert [rate for rate in right + wrong if passes({"model": str(path)}, at(rate))] == right


def test_the_option_outranks_the_file(car):
    for option, passing in (250_000, [250_000]), ([], [250_000, 500_000]):
        car["options"]["bitrate"] = option
        assert [rate for rate in (250_000, 500_000) if passes(car, at(rate))] == passing
    car["options"]["bitrate"] = 250
    with pytest.raises(BenchError, match="bitrate: expected a rate from 5000 to 1000000"):
        Bench(devices={"car": car})


def test_a_client_at_the_wrong_rate_neither_hears_nor_is_heard(car, caplog):
    with Bench(devices={"car": car}) as bench:
        url = bench["car"].endpoint.url
        with can.Bus(url, "otdp", bitrate=250_000) as wrong, can.Bus(url, "otdp") as other:
            wrong.send(COMMAND)
            assert [other.recv(PATIENCE).arbitration_id for _ in range(3)] == [256] * 3
            assert wrong.recv(0) is None
        assert bench["car"].get("Command.Level") == 0
    assert "needs 500000 bit/s" in caplog.text


def test_a_program_that_tries_several_rates_passes(car):
    with Bench(devices={"car": car}) as bench:
        for rate in 250_000, 500_000, 1_000_000:
            at(rate)(bench["car"].endpoint).shutdown()
        bench.check(finished=True)


def test_an_slcan_adapter_can_change_its_rate(car):
    assert not passes(car, lambda endpoint: can.Bus(**endpoint.python_can, bitrate=250_000))
    with Bench(devices={"car": car}) as bench:
        with can.Bus(**bench["car"].endpoint.python_can, bitrate=250_000) as bus:
            bus.set_bitrate(500_000)
            bus.send(COMMAND)
            assert bus.recv(PATIENCE).arbitration_id == 256
        bench.check(finished=True)
        assert bench["car"].get("Command.Level") == 7


TIMING = can.BitTiming.from_sample_point(f_clock=8_000_000, bitrate=250_000, sample_point=87.5)


@pytest.mark.parametrize(
    ("open_bus", "is_right"),
    [
        (lambda: can.Bus("can0", "vector", bitrate=250_000), False),
        (lambda: can.Bus("can0", "vector", bitrate=500_000, timing=TIMING), False),
        (lambda: PcanBus("can0", bitrate=250_000), False),
        (lambda: can.Bus("can0", "pcan", bitrate=500_000), True),
        (lambda: can.Bus("can0", "pcan", bitrate=250_000, fd=True), True),
        (lambda: can.Bus("can0", "kvaser", bitrate=-2), True),  # This is canBITRATE_500K.
        (lambda: can.Bus("can0", "socketcan", bitrate=250_000), True),
        (lambda: can.Bus("can0", bitrate=250_000), True),
    ],
)
def test_a_rate_counts_only_if_the_interface_applies_it(car, open_bus, is_right):
    with Bench(devices={"car": car}) as bench, ExitStack() as undo:
        redirect(undo, directory_of(bench.engine))
        open_bus().shutdown()
        assert bool(bench.engine.runners["car"].refusals.unread) != is_right


def test_a_command_fails_by_name(car):
    program = "import can; can.Bus('can0', 'pcan', bitrate=250000).shutdown()"
    result = otdp_sim("run", car["model"], "--known-as", "car=can:can0", "--", sys.executable, "-c", program)
    assert result.returncode == 1
    assert "bitrate=250000  ->  no frame gets through, because the device needs 500000 bit/s" in result.stderr
