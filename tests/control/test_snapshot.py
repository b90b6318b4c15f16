"""A bench that is saved comes back as it was, from any folder."""

import shutil
import tomllib
from http.client import HTTPConnection
from urllib.parse import unquote, urlsplit

import pytest

from sims import BenchError
from sims.control.saving import recording
from sims.control.server import ControlServer
from sims.control.snapshot import bench_file
from sims.devices import CLASSES
from sims.sources import find_loader
from tests.clients import PATIENCE, ROOT, Socket, ask
from tests.sources.fmu.test_fmu import TANK
from virtual_bus import LineDevice, Value

SOURCES = """
seed = 7
allow = ["unread-errors"]
[devices]
code = { model = "heater:Heater", link = "pty:port" }
descriptor = { model = "meter.json" }
dbc = { model = "vehicle.dbc", bus = "car", known_as = "can:can0" }
robot = { model = "manifest.json" }
replay = { model = "psu-garbled.jsonl" }
log = { model = "can.log", bus = "other" }
visa = { model = "visa.yaml" }
product = { model = "dmm:34410A", known_as = "GPIB0::22::INSTR" }
meter = { model = "modbus", options.registers = "map.csv" }
smu = { model = "smu", options.load_amps = "v / plant.ohms" }
vna = { model = "vna", options.dut = "through.s2p" }
ecu = { model = "uds", bus = "car", values.dtcs = "P0301" }
node = { model = "heater.eds", bus = "car", options.node_id = 5 }
memory = { model = "scpi-memory", options.replies = { "MEAS?" = "1.5" } }
plant = { model = "plant", values = { ohms = 50, "a.b c" = "x", lit = false } }
"""
HEATER = """
from virtual_bus import LineDevice, Value
class Heater(LineDevice):
    watts = Value(0.0)
"""
DRIVER = """
from pymeasure.instruments import Instrument, SCPIMixin
class Lamp(SCPIMixin, Instrument):
    level = Instrument.control("LEV?", "LEV %g", "")
    def __init__(self, adapter, **settings):
        super().__init__(adapter, "Lamp", **settings)
"""
FILES = {
    "bench.toml": SOURCES,
    "heater.py": HEATER,
    "map.csv": "name,table,address\nflow,holding,3\n",
    "through.s2p": "# MHz S RI R 50\n1 0 0 1 0 1 0 0 0\n1000 0 0 1 0 1 0 0 0\n",
    "visa.yaml": 'spec: "1.1"\ndevices: {d: {dialogues: [{q: "A?", r: "1"}]}}\n'
    'resources: {"GPIB::8::INSTR": {device: d}}\n',
}
COPIED = (
    "examples/descriptors/meter.json",
    "examples/descriptors/meter.vectors.json",
    "examples/vehicle.dbc",
    "examples/heater.eds",
    "examples/pipetting/manifest.json",
    "vectors/recordings/psu-garbled.jsonl",
    "tests/release/files/can.log",
)


class Lamp(LineDevice):
    lit = Value(False)


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def again(start, tmp_path, monkeypatch):
    """Saves a bench in another folder, closes it, and starts what was saved from a third folder."""

    def again(bench):
        (folder := tmp_path / "else where").mkdir()
        (folder / "saved.toml").write_bytes(bench_file(bench).content)
        bench.close()
        monkeypatch.chdir(tmp_path)
        return start(folder / "saved.toml", clock=None)

    return again


def state(bench):
    return {
        name: (device["values"], device["faults"], device.get("known_as"), device["options_fed_by"])
        for name, device in bench.status()["devices"].items()
    }


def test_each_kind_of_source_comes_back_in_another_folder(start, home, again):
    for name, text in FILES.items():
        (home / name).write_text(text)
    for path in COPIED:
        shutil.copy(ROOT / path, home)
    bench = start("bench.toml")
    bench["code"].set("watts", {"signal": "follow", "source": "plant.ohms", "gain": 2})
    bench["meter"].set("flow", 12)
    bench["plant"].set("a.b c", 'a "b" \\ \n \x7f µ \N{THERMOMETER}')
    bench["plant"].set("lit", {"signal": "steps", "steps": [[0, True], [1, False]]})
    bench["dbc"].set(next(iter(state(bench)["dbc"][0])), 1)
    bench["product"].inject("delay", ms=300, on="READ?", when="plant.lit")
    before = state(bench)
    second = again(bench)
    assert state(second) == before
    assert (second.seed, second.clock, second.engine.config.allowed) == (7, "stepped", {"unread-errors"})
    assert second["code"].endpoint.path == str(home / "port")
    assert second["code"].get("watts") == 100


def test_what_a_client_has_set_comes_back(start, closing, again):
    bench = start(devices={model: {"model": model} for model in CLASSES})
    commands = {
        "dc-psu": "APPL CH2,3.3,0.5;:OUTP ON",
        "function-generator": "APPL:SQU 2500,1.5,0.25",
        "dmm": "CONF:RES 1000",
        "oscilloscope": "CHAN2:SCAL 0.5;:TIM:SCAL 0.002",
        "spectrum-analyser": "FREQ:CENT 1e6;SPAN 1e5",
        "smu": "SOUR:VOLT 2;:OUTP ON",
    }
    untouched = state(bench)
    for model, command in commands.items():
        assert ask(closing(Socket(bench[model].endpoint)), f"{command};:SYST:ERR?").lstrip("+")[0] == "0"
    before = state(bench)
    assert [model for model in commands if before[model] == untouched[model]] == []
    second = again(bench)
    assert state(second) == before
    assert float(ask(closing(Socket(second["function-generator"].endpoint)), "FREQ?")) == 2500


def test_a_multiplexer_that_nobody_has_set_goes_on_taking_turns(start, again):
    bench = start(ROOT / "examples/vehicle.dbc")
    bench.advance(1.5)
    copy = again(bench)
    copy.advance(3)
    cells = 0x18FF0100
    assert {frame.data[0] for frame in copy["vehicle"].traffic.output if frame.id == cells} == {1, 2}


def test_an_acquisition_under_way_is_not_saved_as_a_setting(start, closing, again):
    bench = start("daq")
    ask(closing(Socket(bench["daq"].endpoint)), "INIT;*IDN?")
    assert bench["daq"].get("acquisition") != "IDLE"
    assert again(bench)["daq"].get("acquisition") == "IDLE"


def test_a_lewis_device_keeps_what_its_client_has_set(start, closing, again):
    pytest.importorskip("lewis")
    table = {"model": "lewis:lewis.devices.julabo", "options": {"protocol": "julabo-version-1"}}
    bench = start(devices={"bath": table})
    closing(Socket(bench["bath"].endpoint)).write(b"OUT_SP_00 42.5\r")
    assert again(bench)["bath"].get("set_point_temperature") == 42.5


def test_a_device_made_from_a_driver_beside_the_bench_comes_back(start, home, again):
    (home / "lamp_driver.py").write_text(DRIVER)
    bench = start("driver:lamp_driver:Lamp")
    bench["lamp"].set("level", 3)
    assert again(bench)["lamp"].get("level") == 3


def test_an_fmu_keeps_its_inputs_and_starts_its_outputs_afresh(start, home, again):
    builder = pytest.importorskip("pythonfmu").FmuBuilder
    (home / "saved_tank.py").write_text(TANK)
    builder.build_FMU(home / "saved_tank.py", dest=home / "tank.fmu")
    bench = start("tank.fmu")
    bench["tank"].set("flow", 2)
    bench.advance(1)
    second = again(bench)
    assert (second["tank"].get("flow"), second["tank"].get("level")) == (2, 0)


def test_a_class_that_was_given_as_an_object_comes_back(start, again):
    bench = start(Lamp)
    bench["lamp"].set("lit", True)
    assert again(bench)["lamp"].get("lit") is True


def test_a_model_that_no_file_can_name_is_refused(start):
    class Local(Lamp):
        pass

    [replay] = find_loader(str(ROOT / "tests/release/files/can.log")).specs()
    for model in (Local, replay):
        with pytest.raises(BenchError, match="d cannot be saved: its model was made in the running program"):
            bench_file(start(devices={"d": {"model": model}}))


def test_the_file_and_the_answer_name_what_the_file_cannot_hold(start, closing, home):
    (home / "saved_rig").mkdir()
    (home / "saved_rig/__init__.py").write_text(HEATER)
    bench = start("switch-matrix", "saved_rig:Heater", devices={"memory": {"model": "scpi-memory"}})
    ask(closing(Socket(bench["memory"].endpoint)), "FREQ 5;FREQ?")
    closing(Socket(bench["switch"].endpoint)).write(b"ROUT:CLOS (@101)\n")
    bench.advance(1)
    connection = HTTPConnection(urlsplit(closing(ControlServer(bench)).url).netloc, timeout=PATIENCE)
    connection.request("GET", "/api/v1/bench.toml")
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    assert list(tomllib.loads(text)["devices"]) == ["switch", "heater", "memory"]
    for said in (text, unquote(response.headers["Remarks"])):
        assert "cannot hold what switch now has in closed" in said
        assert "cannot hold what memory now has in its memory" in said
        assert f"keep this file in {home}" in said


def test_a_recording_says_why_it_has_lost_its_models(bench):
    assert recording(bench, None).remarks == []
    assert "names no models, because it leaves out the other devices" in recording(bench, "psu").remarks[0]
    bench.reset()
    assert b"names no models, because there has been a reset" in recording(bench, None).content
