"""What must work on Windows and macOS, with stock clients. On Linux, run it with OTDP_SIM_PORTABLE=1.

It uses nothing of the other tests, which assume Linux.
"""

import json
import socket
import subprocess
import sys
from urllib.request import urlopen

import can
import pytest
import pyvisa
import serial

from otdp_host import BlockingDriver
from sims import Bench, BenchError, ModelError
from sims.control.server import ControlServer
from sims.otdp.descriptors import VECTORS, descriptor_path
from virtual_bus.proxy import proxy_for

PATIENCE = 60
IDENTITY = "OTDP Reference,reference-psu,SIM001,1.0"
OTDP_SIM = [sys.executable, "-m", "sims"]
ASK = """import os, pyvisa
print(pyvisa.ResourceManager().open_resource({}, read_termination='\\n').query('*IDN?'))"""


@pytest.fixture(autouse=True)
def runtime_directory(monkeypatch, tmp_path_factory):
    """Keeps each test's running benches apart from the developer's own."""
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("run")))
    monkeypatch.delenv("OTDP_SIM_CONTROL", raising=False)
    monkeypatch.delenv("OTDP_SIM_TOKEN", raising=False)


def otdp_sim(*words, status=0):
    done = subprocess.run([*OTDP_SIM, *map(str, words)], capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == status, done.stderr.decode()
    return (done.stderr if status == 2 else done.stdout).decode()


def open_visa(name, library="@py"):
    return pyvisa.ResourceManager(library).open_resource(name, read_termination="\n", timeout=PATIENCE * 1000)


@pytest.mark.parametrize("scheme", ["tcp", "vxi11", "hislip"])
def test_pyvisa_reaches_the_supply(scheme):
    with Bench("reference-psu", links={"psu": f"{scheme}://127.0.0.1:0"}) as bench:
        with open_visa(bench["psu"].endpoint.visa) as psu:
            assert psu.query("VOLT 5;:OUTP ON;:MEAS:VOLT?") == "5"
        assert bench["psu"].get("voltage_measured") == 5


@pytest.mark.sim_bench(clock="stepped")
def test_the_plugin_gives_a_stepped_bench_with_faults(sim_bench):
    with open_visa(sim_bench["psu"].endpoint.visa) as psu:
        sim_bench["psu"].inject("delay", ms=300, on="*IDN?")
        psu.write("*IDN?")
        sim_bench.advance(0.3)
        assert psu.read() == IDENTITY


def test_a_disconnection_and_a_port_in_use_are_seen_as_such():
    with Bench("reference-psu") as bench:
        at = bench["psu"].endpoint
        with pytest.raises(BenchError, match="is in use"):
            Bench("reference-psu", links={"psu": at.url})
        bench["psu"].inject("disconnect", on="*IDN?")
        with socket.create_connection((at.host, at.port), PATIENCE) as client:
            client.sendall(b"*IDN?\n")
            assert client.recv(1) == b""


def test_udp():
    with Bench("reference-psu", links={"psu": "udp://127.0.0.1:0"}) as bench:
        at = bench["psu"].endpoint
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(PATIENCE)
            client.sendto(b"*IDN?\n", (at.host, at.port))
            assert client.recv(100).decode() == f"{IDENTITY}\n"


def test_a_serial_device_is_on_rfc2217_for_pyserial_and_for_the_host(sim_bench):
    url = sim_bench["capture_device"].endpoint.url
    assert url.startswith("rfc2217://")
    with serial.serial_for_url(url, 115200, timeout=PATIENCE) as port:
        port.write(b"V?\n")
        assert port.readline() == b"3300\n"
    with BlockingDriver(descriptor_path("reference-capture"), url) as driver:
        assert driver.call("read", parameter="voltage").data.value == 3.3


def test_python_can_hears_the_sensor_under_the_real_clock():
    with Bench("reference-can") as bench, can.Bus(**bench[next(iter(bench))].endpoint.python_can) as bus:
        assert len({bus.recv(PATIENCE).arbitration_id for _ in range(3)}) == 1


@pytest.mark.parametrize("name", ["GPIB0::22::INSTR", "COM3"])
def test_an_instrument_answers_to_a_hard_coded_name(name):
    with (
        Bench("dmm", values={"dmm": {"input": 1.5}}, known_as={"dmm": name}),
        open_visa(name, "@otdp") as dmm,
    ):
        assert dmm.query("MEAS:VOLT?") == "+1.50000000E+00"


@pytest.mark.parametrize("link", ["pty:", "socat:PTY", "socketcan:vcan0"])
def test_a_link_that_needs_linux_says_so_in_one_line(link):
    model, name = ("reference-can", "can_sensor") if "can" in link else ("reference-psu", "psu")
    (line,) = otdp_sim("up", model, "--link", f"{name}={link}", status=2).splitlines()
    assert "needs Linux; use " in line


def test_isolation_says_that_it_needs_linux():
    assert "--isolate needs Linux" in otdp_sim("run", "--isolate", "--", sys.executable, "-V", status=2)


def test_a_command_is_run_recorded_replayed_and_verified(tmp_path):
    script, file = (
        [sys.executable, "-c", ASK.format("os.environ['OTDP_SIM_DEVICE_VISA']")],
        tmp_path / "a.jsonl",
    )
    with Bench("reference-psu") as bench:
        assert IDENTITY in otdp_sim("record", "--to", bench["psu"].endpoint.url, "-o", file, "--", *script)
    assert IDENTITY in otdp_sim("replay", file, "--", *script)
    assert otdp_sim("verify", file, "--model", "reference-psu").startswith("ok")
    known = ["--known-as", "psu=GPIB0::8::INSTR", "--", sys.executable, "-c", ASK.format("'GPIB0::8::INSTR'")]
    assert IDENTITY in otdp_sim("run", "reference-psu", *known)


def test_a_proxy_lets_its_own_user_in_and_refuses_a_client_that_cannot_be_traced(caplog):
    with (
        Bench("reference-psu") as real,
        Bench(devices={"device": {"model": proxy_for(real["psu"].endpoint.url)}}) as bench,
        ControlServer(bench) as control,
    ):
        at = bench["device"].endpoint

        def write_and_leave():
            with socket.create_connection((at.host, at.port), PATIENCE) as client:
                client.sendall(b"VOLT 5\n")

        bench.engine.call(write_and_leave)  # On the bench's thread, so it has gone before it is accepted.
        with open_visa(at.visa) as psu:
            assert float(psu.query("VOLT?")) == 0
        with urlopen(f"{control.url}/api/v1/status", timeout=PATIENCE) as answer:
            assert "input was lost" in json.load(answer)["devices"]["device"]["failure"]
        with pytest.raises(ModelError, match="input was lost"):
            bench.check()
    assert "refused a client" in caplog.text


def test_our_recordings_verify():
    assert otdp_sim("verify", VECTORS / "recordings").startswith("ok")


def test_a_port_without_a_descriptor_is_recorded(sim_bench, tmp_path):
    script = (
        "import os, serial; port = serial.serial_for_url(os.environ['OTDP_SIM_DEVICE_URL'], timeout=60)\n"
    )
    script += "port.write(b'V?\\n'); print(port.readline())"
    words = ["--to", sim_bench["capture_device"].endpoint.url, "-o", tmp_path / "a.jsonl"]
    assert "3300" in otdp_sim("record", *words, "--", sys.executable, "-c", script)


def test_conform_sweeps_in_two_processes():
    assert json.loads(otdp_sim("conform", "dmm", "--seeds", 60, "--jobs", 2, "--json"))["passed"]


def test_conform_interrupts_an_adapter_that_spins(tmp_path):
    document = json.loads(descriptor_path("reference-capture").read_text())
    document["integration"]["adapter"]["entry_point"] = "spinning:Adapter"
    document["provenance"]["test_vectors"][0]["path"] = "descriptor.json"
    (tmp_path / "descriptor.json").write_text(json.dumps(document))
    source = "from reference_capture.adapter import CaptureAdapter\nclass Adapter(CaptureAdapter):\n"
    (tmp_path / "spinning.py").write_text(
        source + "    async def open(self, *_):\n        while True: pass\n"
    )
    assert "never-blocks" in otdp_sim("conform", tmp_path / "descriptor.json", status=1)


def test_a_detached_bench_serves_its_page_and_the_control_commands():
    control = json.loads(otdp_sim("up", "--detach", "--free-ports", "--json"))["control"]
    try:
        otdp_sim("set", "psu.voltage_setpoint", 2)
        assert otdp_sim("get", "psu.voltage_setpoint").strip() == "2.0"
        with urlopen(control, timeout=PATIENCE) as page:
            assert page.headers.get_content_type() == "text/html"
        with urlopen(f"{control}/main.js", timeout=PATIENCE) as script:
            assert script.headers.get_content_type() == "text/javascript"
    finally:
        otdp_sim("down", "--control", control)


def test_text_outside_the_consoles_code_page_is_printed(tmp_path):
    (tmp_path / "b.toml").write_text('[devices.psu]\nmodel = "Ω"\n', encoding="utf-8")
    assert "Ω" in otdp_sim("check", tmp_path / "b.toml", status=1)


PATIENT_PROGRAM = """
import asyncio, threading, time
import can, pyvisa, serial

began = time.monotonic()
supply = pyvisa.ResourceManager().open_resource("GPIB0::8::INSTR", read_termination="\\n", timeout=600_000)
try:
    supply.read()
except pyvisa.VisaIOError:
    print(supply.query("*IDN?"))
with serial.Serial("COM99", timeout=600) as port:
    port.write(b"V?\\n")
    print(port.readline().strip().decode(), port.readline())
with can.Bus(interface="pcan", channel="PCAN_USBBUS1") as bus:
    print(len([bus.recv(1) for _ in range(50)]))
threading.Event().wait(600)
asyncio.run(asyncio.sleep(600))
print(round((time.monotonic() - began) / 60))
"""


def test_an_unedited_program_on_the_clock_auto():
    names = ["psu=GPIB0::8::INSTR", "capture_device=COM99", "can_sensor=can:PCAN_USBBUS1"]
    options = [f"--known-as={name}" for name in names] + ["--clock=auto", "--allow=unread-errors"]
    printed = otdp_sim("run", *options, "--", sys.executable, "-c", PATIENT_PROGRAM)
    assert printed.splitlines() == [IDENTITY, "3300 b''", "50", "40"]


def test_the_clock_auto_in_this_process():
    with Bench("reference-psu", clock="auto") as bench, open_visa(bench["psu"].endpoint.visa) as supply:
        bench["psu"].inject("delay", ms=50_000)
        assert (supply.query("*IDN?"), bench.now) == (IDENTITY, 50)
