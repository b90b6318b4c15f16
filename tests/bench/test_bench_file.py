import os
import socket
import threading

import pytest

from sims import Bench, BenchError
from tests.clients import Socket, ask, open_port, request

PSU = '[devices.psu]\nmodel = "reference-psu"\n'

FILE = """\
format = 1
seed = 7
clock = "stepped"
epoch = 2030-05-06T09:00:00+02:00

[devices.supply]
model = "reference-psu"
values = { voltage_setpoint = 5, output_enabled = true }

[devices.digitiser]
model = "reference-capture"
link = "pty:digitiser"
values = { voltage = { signal = "follow", source = "supply.voltage_measured" } }

[devices.controller]
model = "reference-controller"
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "bench.toml"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_bench_file_describes_the_bench(file, encoding, newline):
    file.write_text(FILE, encoding=encoding, newline=newline)
    with Bench.load(file) as bench, open_port(bench["controller"].endpoint) as controller:
        assert (list(bench), bench.seed, bench.clock) == (["supply", "digitiser", "controller"], 7, "stepped")
        assert bench["digitiser"].endpoint.path == str(file.parent / "digitiser")
        assert bench["digitiser"].get("voltage") == 5
        assert "2030-05-06T07:00:00Z" in ask(controller, request("read", parameter="led_state"))


def test_arguments_outrank_the_file(file):
    file.write_text(FILE)
    with Bench.load(file, seed=0, values={"supply": {"voltage_setpoint": 2}}) as bench:
        assert (bench.seed, bench["digitiser"].get("voltage")) == (0, 2)


def test_each_bench_file_finds_the_module_beside_it(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        model = f"from sims import ScpiDevice\nclass Meter(ScpiDevice):\n    identity = {name!r}\n"
        (tmp_path / name / "my_models.py").write_text(model)
        (tmp_path / name / "bench.toml").write_text('[devices.meter]\nmodel = "my_models:Meter"')
        with Bench.load(tmp_path / name / "bench.toml") as bench, Socket(bench["meter"].endpoint) as meter:
            assert ask(meter, "*IDN?") == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PSU + 'lnik = "pty:"', 'devices.psu: unknown key "lnik" (did you mean "link"?)'),
        ("sed = 1\n" + PSU, 'unknown key "sed" (did you mean "seed"?)'),
        (PSU + "seed = 1", 'devices.psu: unknown key "seed"'),
        ("", "there are no devices"),
        ("[devices.psu", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("format = 2\nnew = 1\n" + PSU, "format 2 is unknown"),
        ('clock = "step"\n' + PSU, 'did you mean "stepped"'),
        ("speed = 0\n" + PSU, "speed: expected a number"),
        ("speed = nan\n" + PSU, "speed: expected a number"),
        ("seed = 1.5\n" + PSU, "seed: expected a whole number, found 1.5"),
        ('epoch = "noon"\n' + PSU, "epoch: expected a time"),
        ("[devices]\npsu = 1", "devices.psu: expected a table, found 1"),
        ("[devices.psu]", 'devices.psu: the key "model" is missing'),
        ('[devices."a b"]\nmodel = "reference-psu"', '"a b" cannot name a device'),
        (PSU + PSU.replace("s.psu", "s.PSU"), 'there is a device "psu" already'),
        ('[devices.psu]\nmodel = "reference-pus"', 'did you mean "reference-psu"'),
        ('[devices.psu]\nmodel = "gone.json"', "there is no file"),
        ('[devices.psu]\nmodel = "no_such_module:Psu"', "cannot load no_such_module:Psu"),
        ('[devices.psu]\nmodel = "json:JSONDecoder"', "is not a subclass of"),
        (f'[devices.psu]\nmodel = "{__file__}"', "name the class too"),
        (f'[devices.psu]\nmodel = "{"x" * 300}"', "unknown model"),
        (PSU + f'link = "pty:{"y" * 300}"', "File name too long"),
        (PSU + r'link = "pty:a\u0000"', "holds a NUL character"),
        (PSU + "link = 5555", "link: should be a valid string, found 5555"),
        (PSU + 'link = "tpc://127.0.0.1:0"', 'did you mean "tcp:"'),
        (PSU + 'link = "tcp://127.0.0.1"', "expected tcp://HOST:PORT"),
        (PSU + 'link = "tcp://127.0.0.1:70000"', "a port from 0 to 65535"),
        (PSU + 'link = "can:"', 'a byte-stream device cannot use "can:"'),
        (PSU + 'link = "pty:no/folder/psu"', "cannot create"),
        (PSU + 'link = "serial:missing"', "cannot open the serial port"),
        (PSU + 'link = "serial:missing?bawd=1"', 'did you mean "baud"'),
        (PSU + "values = { voltage = 1 }", 'devices.psu: unknown value "voltage"'),
        (PSU + "values = { voltage_setpoint = 11 }", "voltage_setpoint: 11 is outside 0 to 10 V"),
        (PSU + 'values = { voltage_setpoint = "5" }', 'expected a finite number, found "5"'),
        (PSU + "values = { output_enabled = 1 }", "expected true or false, found 1"),
        (PSU + "options = { stict = true }", 'did you mean "strict"'),
        (PSU + 'faults = [{ kind = "delay" }]', 'devices.psu: faults[0]: the key "ms" is missing'),
    ],
    ids=lambda value: value[-40:],
)
def test_a_mistake_names_the_file_the_place_and_the_remedy(file, text, message):
    file.write_text(text)
    with pytest.raises(BenchError) as raised:
        Bench.load(file)
    assert str(raised.value).startswith(f"{file}: ")
    assert message in str(raised.value)


def test_a_file_in_another_encoding_is_named_as_such(file):
    file.write_text(PSU, encoding="utf-16")
    with pytest.raises(BenchError, match="save it as UTF-8"):
        Bench.load(file)


def test_a_failed_start_leaves_nothing_behind(tmp_path):
    Bench().close()  # The first bench opens descriptors that the process then keeps.
    with socket.create_server(("127.0.0.1", 0)) as busy:
        links = {"psu": f"pty:{tmp_path}/psu", "capture_device": f"tcp://127.0.0.1:{busy.getsockname()[1]}"}
        descriptors, threads = set(os.listdir("/proc/self/fd")), threading.active_count()
        with pytest.raises(BenchError, match=r"capture_device: tcp://.*in use.*--free-ports"):
            Bench(links=links)
        assert len(os.listdir("/proc/self/fd")) <= len(descriptors)
        assert threading.active_count() <= threads
    assert list(tmp_path.iterdir()) == []


def test_a_new_link_leaves_the_other_paths_of_a_bench_file_beside_it(tmp_path, monkeypatch):
    (rig := tmp_path / "rig").mkdir()
    (rig / "map.csv").write_text("name,table,address,value\nvolts,input,0,230\n")
    (rig / "bench.toml").write_text('[devices.meter]\nmodel = "modbus"\noptions = { registers = "map.csv" }')
    monkeypatch.chdir(tmp_path)
    with Bench("rig/bench.toml", links={"meter": "pty:port"}) as bench:
        assert bench["meter"].get("volts") == 230
        assert bench["meter"].endpoint.path == str(tmp_path / "port")


def test_a_new_link_does_not_let_a_recording_replace_the_model_of_its_device(tmp_path, file):
    model = tmp_path / "psu.jsonl"
    model.write_text(recorded := '{"otdp_sim_recording": 1, "devices": {"psu": {}}}\n{"in": "VOLT 1\\n"}\n')
    file.write_text('[devices.psu]\nmodel = "psu.jsonl"')
    with pytest.raises(BenchError, match="which is an input"):
        Bench(file, links={"psu": "memory:"}, record=model, overwrite=True).close()
    assert model.read_text() == recorded
