"""FMUs as plants. The expected values are the closed forms of a first-order lag and of an integrator."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import fmpy
import pytest
from fmpy.fmi3 import FMU3Slave

from sims import Bench, BenchError, ModelError
from sims.sources.fmu import archive

DESCRIPTION = """<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="3.0" modelName="Lag" instantiationToken="lag">
  <CoSimulation modelIdentifier="lag"/>
  <DefaultExperiment stepSize="0.1"/>
  <ModelVariables>
    <Float64 name="u" valueReference="0" causality="input" start="0" unit="W"/>
    <Float64 name="gain" valueReference="1" causality="parameter" variability="tunable" start="1"/>
    <Float64 name="tau" valueReference="2" causality="parameter" variability="fixed" start="2"/>
    <Float64 name="y" valueReference="3" causality="output" unit="K"/>
    <Float64 name="w" valueReference="4" causality="parameter" start="3 4"><Dimension start="2"/></Float64>
  </ModelVariables>
  <ModelStructure><Output valueReference="3"/></ModelStructure>
</fmiModelDescription>
"""
TANK = """
from pythonfmu import Boolean, Fmi2Causality, Fmi2Slave, Fmi2Variability, Real, String

class Tank(Fmi2Slave):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.flow, self.level, self.open, self.state = 0.0, 0.0, True, "empty"
        discrete = Fmi2Variability.discrete
        self.register_variable(Real("flow", causality=Fmi2Causality.input))
        self.register_variable(Boolean("open", causality=Fmi2Causality.input, variability=discrete))
        self.register_variable(Real("level", causality=Fmi2Causality.output))
        self.register_variable(String("state", causality=Fmi2Causality.output, variability=discrete))

    def do_step(self, now, step):
        self.level += self.flow * step * self.open
        self.state = "filling"
        return self.flow >= 0
"""
BINARY = f"binaries/{fmpy.platform_tuple}/lag{fmpy.sharedLibraryExtension}"


def pack(path, files):
    with zipfile.ZipFile(path, "w") as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return path


@pytest.fixture(scope="module")
def lag(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("lag")
    code = Path(__file__).with_name("lag.c").read_text()
    # A binary must have every function of FMI. Those that the lag has no use for return "error".
    unused = [name for name in dir(FMU3Slave) if name.startswith("fmi3") and f"{name}(" not in code]
    (source := folder / "lag.c").write_text(
        code + "".join(f"int {name}() {{ return 3; }}\n" for name in unused)
    )
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "binary", "-lm"], check=True)
    files = {"modelDescription.xml": DESCRIPTION, BINARY: (folder / "binary").read_bytes()}
    return pack(folder / "Lag.fmu", files)


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    before = os.getcwd()
    yield
    assert (list(temporary.glob("*fmu*")), os.getcwd()) == ([], before)


def start(path, **values):
    return Bench(path, values={"lag": values}, clock="virtual")


@pytest.mark.parametrize("advances", [1, 7, 300])
def test_a_step_response_is_exact_however_time_is_cut_up(lag, advances):
    with start(lag, tau=3) as bench:
        bench["lag"].set("u", 10)
        for _ in range(advances):
            bench.advance(2.1 / advances)
            bench["lag"].get("y")
        assert bench["lag"].get("y") == pytest.approx(10 * (1 - math.exp(-2.1 / 3)), rel=1e-12)
        assert bench["lag"].describe("y")["unit"] == "K"


def test_a_signal_drives_a_tunable_parameter(lag):
    with start(lag, u=1, gain={"signal": "steps", "steps": [[0, 0], [1, 5]]}) as bench:
        bench.advance(3)
        assert bench["lag"].get("y") == pytest.approx(5 * (1 - math.exp(-1)))


def test_a_reset_starts_the_fmu_anew(lag):
    with start(lag, u=1) as bench:
        bench.advance(5.03)
        bench.reset()
        assert bench["lag"].get("y") == 0
        bench.advance(2)
        assert bench["lag"].get("y") == pytest.approx(1 - math.exp(-1))


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_two_devices_from_one_file_stay_apart_in_either_order(lag, order):
    values = {"a": {"u": 1}, "b": {"u": {"signal": "follow", "source": "a.y"}}}
    devices = {name: {"model": str(lag), "values": values[name], "options": {"step_s": 1}} for name in order}
    with Bench(devices=devices, clock="virtual") as bench:
        bench.advance(2)
        assert bench["a"].get("y") == pytest.approx(1 - math.exp(-1))
        assert bench["b"].get("y") == pytest.approx((1 - math.exp(-0.5)) ** 2)


def test_what_an_fmu_prints_goes_to_stderr(lag, capfd):
    with start(lag, u=17) as bench:
        bench.advance(0.2)
    assert tuple(capfd.readouterr()) == ("", "chatter\nchatter\n")


def test_a_reset_restarts_an_fmu_that_has_crashed(lag):
    with Bench(lag, values={"lag": {"u": 1}}, clock="auto") as bench:
        bench["lag"].set("u", 15)
        bench.advance(1)
        with pytest.raises(ModelError, match="crashed"):
            bench.check()
        bench.reset()
        bench.advance(2)
        assert bench["lag"].get("y") == pytest.approx(1 - math.exp(-1))


def test_a_step_that_never_returns_fails_the_device(lag):
    bench = Bench(lag, values={"lag": {"u": 18}}, options={"lag": {"timeout_s": 2}}, clock="virtual")
    with pytest.raises(ModelError, match=r"lag: the FMU's step to 0\.1 s .* not returned within 2 s"), bench:
        bench.advance(1)


def test_an_array_is_a_value_for_each_element(lag):
    with start(lag, **{"w[2]": 9}) as bench:
        assert [bench["lag"].get(name) for name in ("w[1]", "w[2]")] == [3, 9]


@pytest.mark.parametrize(
    ("name", "message"), [("y", "can only be read"), ("tau", "only as a constant at its")]
)
def test_what_the_fmu_cannot_take_is_refused(lag, name, message):
    with start(lag) as bench, pytest.raises(BenchError, match=f"lag: {name}: .*{message}"):
        bench["lag"].set(name, 1)
    with pytest.raises(BenchError, match=f"lag: {name}: .*{message}"):
        start(lag, **{name: {"signal": "constant", "value": 1}})


def test_an_fmu_that_cannot_initialise_is_refused(lag):
    with pytest.raises(BenchError, match='cannot start: fmi3ExitInitializationMode returned "error"'):
        start(lag, tau=-1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"u": 13}, 'fmi3DoStep returned "error": the input is unlucky'),
        ({"u": 14}, "it has ended its simulation"),
        ({"u": 15}, r"its code has crashed \(Killed"),
        ({"u": 16}, "its code has ended its process, with exit status 0"),
        ({"u": 1e300, "gain": 1e300}, "its output y is -?nan"),
    ],
)
def test_a_step_that_fails_fails_the_device(lag, values, message):
    failure = f"lag: the FMU's step to 0.1 s failed: {message}"
    with pytest.raises(ModelError, match=failure), start(lag, **values) as bench:
        bench.advance(1)


@pytest.mark.parametrize(
    ("description", "binary", "message"),
    [
        (DESCRIPTION.replace("CoSimulation", "ModelExchange"), BINARY, "only model exchange"),
        (DESCRIPTION, "binaries/vax/lag.so", r"the binary for this platform \(it has binaries for vax\)"),
        (DESCRIPTION[:200], BINARY, "it is damaged"),
        (DESCRIPTION.replace('Dimension start="2"', 'Dimension start="999999999"'), BINARY, "at most 100000"),
        (DESCRIPTION, BINARY, "cannot load the binary of lag.fmu"),
    ],
    ids=["model exchange", "platform", "description", "array", "binary"],
)
def test_an_fmu_that_cannot_run_is_refused(tmp_path, description, binary, message):
    path = pack(tmp_path / "lag.fmu", {"modelDescription.xml": description, binary: "no code"})
    with pytest.raises(BenchError, match=message):
        start(path)


def test_a_cut_or_huge_archive_is_refused(lag, tmp_path, monkeypatch):
    (cut := tmp_path / "lag.fmu").write_bytes(lag.read_bytes()[:-100])
    with pytest.raises(BenchError, match=r"lag\.fmu: it is damaged"):
        start(cut)
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    with pytest.raises(BenchError, match="may unpack to at most"):
        start(lag)


def test_check_loads_no_fmu_and_allows_formulas_that_name_it(tmp_path):
    (tmp_path / "oven.fmu").write_text("never opened")
    (tmp_path / "bench.toml").write_text(
        'devices.oven.model = "oven.fmu"\n'
        'devices.psu = { model = "reference-psu", faults = [{ kind = "drop", when = "oven.y > 1" }] }'
    )
    command = [sys.executable, "-m", "sims", "check", tmp_path / "bench.toml"]
    assert "no code is imported, so oven" in subprocess.check_output(command, text=True)


def test_an_fmu_of_fmi_2_runs_until_a_step_fails(tmp_path):
    (tmp_path / "tank.py").write_text(TANK)
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "tank.py"], cwd=tmp_path, check=True)
    bench = Bench(tmp_path / "Tank.fmu", values={"tank": {"flow": 2}}, clock="stepped")
    tank = bench["tank"]
    bench.advance(3)
    tank.set("open", False)
    bench.advance(3)
    assert (tank.get("level"), tank.get("state")) == (pytest.approx(6), "filling")
    tank.set("flow", -1)
    with pytest.raises(ModelError, match=r"step to 6\.01 s failed: fmi2DoStep returned"), bench:
        bench.advance(1)
