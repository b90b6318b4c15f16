"""Unedited programs with hard-coded addresses, as the COMMAND of a bench on the clock `auto`."""

import shlex
import sys
from xml.etree import ElementTree

import pytest

from tests.client.programs import isolated, output_of, python, run
from tests.clients import OTDP_SIM

AUTO = ["--clock", "auto"]
RAMP = '{ signal = "ramp", start = 0, stop = 3600, duration_s = 3600 }'


@pytest.fixture
def thermometer(tmp_path):
    """Writes a bench with a Modbus device whose one register counts the simulated seconds."""

    def thermometer(name):
        (file := tmp_path / "bench.toml").write_text(
            f'clock = "auto"\n[devices.meter]\nmodel = "modbus"\nknown_as = "{name}"\n'
            f"values.seconds = {RAMP}\n"
            'options.registers = [{ name = "seconds", table = "input", address = 0 }]\n'
        )
        return file

    return thermometer


MODBUS_CLIENTS = {
    "minimalmodbus": (
        "/dev/ttyUSB0",
        """
        import time, minimalmodbus
        meter = minimalmodbus.Instrument("/dev/ttyUSB0", 1)
        meter.serial.parity = "E"
        for _ in range(3):
            time.sleep(1000)
            print(meter.read_register(0, functioncode=4))
        """,
    ),
    "pymodbus on a serial port": (
        "COM3",
        """
        import time
        from pymodbus.client import ModbusSerialClient
        with ModbusSerialClient("COM3") as client:
            for _ in range(3):
                time.sleep(1000)
                print(client.read_input_registers(0).registers[0])
        """,
    ),
    "pymodbus": (
        "tcp://plc.test:502",
        """
        import time
        from pymodbus.client import ModbusTcpClient
        with ModbusTcpClient("plc.test") as client:
            for _ in range(3):
                time.sleep(1000)
                print(client.read_input_registers(0).registers[0])
        """,
    ),
    "pymodbus with asyncio": (
        "tcp://plc.test:502",
        """
        import asyncio
        from pymodbus.client import AsyncModbusTcpClient
        async def main():
            async with AsyncModbusTcpClient("plc.test") as client:
                for _ in range(3):
                    await asyncio.sleep(1000)
                    print((await client.read_input_registers(0)).registers[0])
        asyncio.run(main())
        """,
    ),
}


@pytest.mark.parametrize("client", MODBUS_CLIENTS)
def test_a_modbus_client_sees_time_pass_and_gives_the_same_recording_again(thermometer, tmp_path, client):
    name, program = MODBUS_CLIENTS[client]
    recordings = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    for recording in recordings:
        result = run(thermometer(name), "--record", recording, *python(program))
        assert output_of(result) == ["1000", "2000", "3000"]
    assert recordings[0].read_bytes() == recordings[1].read_bytes()


def test_pyserial_times_out_and_its_recording_replays(tmp_path):
    program = python(r"""
        import time, serial
        with serial.Serial("/dev/ttyACM0", timeout=600) as port:
            began = time.monotonic()
            print(port.readline(), round(time.monotonic() - began))
            port.write(b"V?\n")
            print(port.readline())
    """)
    recording = tmp_path / "port.jsonl"
    named = "--known-as", "capture_device=/dev/ttyACM0"
    expected = ["b'' 600", r"b'3300\n'"]
    assert output_of(run("reference-capture", *AUTO, *named, "--record", recording, *program)) == expected
    assert output_of(isolated(*OTDP_SIM, "replay", recording, *AUTO, *program)) == expected


@pytest.mark.parametrize("link", ["tcp://127.0.0.1:0", "pty:", "vxi11://127.0.0.1:0", "hislip://127.0.0.1:0"])
def test_pyvisa_waits_for_a_slow_measurement(link):
    program = r"""
        import time, pyvisa
        meter = pyvisa.ResourceManager("@py").open_resource("GPIB0::22::INSTR", read_termination="\n")
        meter.timeout = 700_000
        began = time.time()
        meter.query("TRIG:DEL 600;:READ?")
        print(round(time.time() - began))
    """
    result = run(
        "dmm", *AUTO, "--link", f"dmm={link}", "--known-as", "dmm=GPIB0::22::INSTR", *python(program)
    )
    assert output_of(result) == ["600"]


def test_a_pymeasure_procedure_in_its_worker(tmp_path):
    program = f"""
        import time
        from pymeasure.experiment import Procedure, Results, Worker
        from pymeasure.instruments.keithley import Keithley2400

        class Soak(Procedure):
            DATA_COLUMNS = ["minutes", "volts"]

            def execute(self):
                smu = Keithley2400("GPIB::24")
                smu.source_mode = "voltage"
                smu.compliance_current = 0.1
                smu.enable_source()
                began = time.time()
                for volts in (1, 2, 3):
                    smu.ramp_to_voltage(volts, steps=10, pause=60)
                    minutes = round((time.time() - began) / 60)
                    self.emit("results", {{"minutes": minutes, "volts": smu.source_voltage}})

        results = Results(Soak(), {str(tmp_path / "soak.csv")!r})
        worker = Worker(results)
        worker.start()
        worker.join(timeout=3600)
        print(results.procedure.status == Procedure.FINISHED, results.data.values.tolist())
    """
    result = run("smu", *AUTO, "--known-as", "smu=GPIB::24", *python(program))
    assert output_of(result) == ["True [[10.0, 1.0], [20.0, 2.0], [30.0, 3.0]]"]


def test_a_qcodes_sweep_with_delays(tmp_path):
    program = rf"""
        import time
        from qcodes.dataset import do1d, initialise_or_create_database_at, load_or_create_experiment
        from qcodes.instrument import VisaInstrument

        initialise_or_create_database_at({str(tmp_path / "runs.db")!r})
        load_or_create_experiment("sweep", "supply")
        psu = VisaInstrument("psu", "TCPIP::psu.test::INSTR", terminator="\n")
        psu.add_parameter("level", set_cmd="VOLT {{}}", post_delay=20)
        psu.add_parameter("volts", get_cmd="MEAS:VOLT?", get_parser=float)
        psu.write("OUTP ON")
        began = time.time()
        data, *_ = do1d(psu.level, 1, 3, 3, 100, psu.volts, do_plot=False, show_progress=True)
        print(data.get_parameter_data()["psu_volts"]["psu_volts"].tolist(), round(time.time() - began, -1))
    """
    result = run("reference-psu", *AUTO, "--known-as", "psu=TCPIP::psu.test::INSTR", *python(program))
    assert output_of(result)[-1] == "[1.0, 2.0, 3.0] 360.0"


def test_python_can_with_a_notifier():
    program = """
        import time, can
        frames = []
        with can.Bus(interface="socketcan", channel="can0") as bus:
            began = time.time()
            notifier = can.Notifier(bus, [frames.append])
            time.sleep(60.01)
            print(len(frames), round(frames[-1].timestamp - began, 3))
            notifier.stop()
    """
    result = run("reference-can", *AUTO, "--known-as", "can_sensor=can:can0", *python(program))
    assert output_of(result) == ["3000 60.0"]


def test_a_thread_that_outlasts_the_main_thread_stays_on_the_clock():
    program = """
        import atexit, threading, time
        atexit.register(lambda: print(time.strftime("%H", time.gmtime())))
        threading.Timer(3600, print, ["late"]).start()
    """
    assert output_of(run("reference-psu", *AUTO, *python(program))) == ["late", "01"]


def test_programs_have_the_clock_one_after_another():
    one = shlex.join([sys.executable, "-c", "import time; time.sleep(3600); print(time.gmtime().tm_hour)"])
    assert output_of(run("reference-psu", *AUTO, "--", "sh", "-c", f"{one}; {one}")) == ["1", "2"]


def test_a_child_that_leaves_the_bench_alone_runs_on_the_real_clock():
    program = """
        import subprocess, sys
        child = "import time; print(time.gmtime().tm_year > 2001)"
        subprocess.run([sys.executable, "-c", child], timeout=100)
    """
    assert output_of(run("reference-psu", *AUTO, "--epoch", "2001-01-01", *python(program))) == ["True"]


CONNECT = "import socket; socket.create_connection(('psu.test', 5025)).recv(1)"


def test_a_second_process_on_the_bench_is_refused():
    program = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {CONNECT!r}])"
    result = run("reference-psu", *AUTO, "--known-as", "psu=tcp://psu.test:5025", *python(program))
    assert result.returncode == 2
    assert "second process" in result.stderr
    assert "--speed" in result.stderr


@pytest.mark.parametrize("script", ["true", "exec 3<>/dev/tcp/127.0.0.1/$OTDP_SIM_PSU_PORT; cat <&3"])
def test_a_program_in_another_language_is_refused(script):
    result = run("reference-psu", *AUTO, "--", "bash", "-c", script)
    assert result.returncode == 2
    assert "--speed" in result.stderr


def test_up_has_no_program_to_follow():
    result = isolated(*OTDP_SIM, "up", *AUTO)
    assert result.returncode == 2
    assert "put its command after --" in result.stderr


def test_a_hang_fails_the_run_even_if_the_program_would_go_on():
    program = f"""
        while True:
            try:
                {CONNECT}
            except BaseException:
                pass
    """
    result = run("reference-psu", *AUTO, "--known-as", "psu=tcp://psu.test:5025", *python(program))
    assert result.returncode == 1
    assert "waits for ever" in result.stderr
    assert 'File "<string>", line 4' in result.stderr


def test_a_replay_takes_the_clock_and_an_otdp_driver_refuses_it(pytester):
    header = '{"otdp_sim_recording": 1, "devices": {"device": {"link": "tcp"}}}'
    pytester.makefile(
        ".jsonl", slow=f'{header}\n{{"time": 0, "in": "A?\\n"}}\n{{"time": 600, "out": "1\\n"}}'
    )
    pytester.makepyfile("""
        import socket, time, pytest

        @pytest.mark.sim_replay("slow.jsonl", clock="auto")
        def test_a_replay(sim_replay):
            with socket.create_connection((sim_replay.endpoint.host, sim_replay.endpoint.port)) as link:
                time.sleep(3600)
                link.sendall(b"A?\\n")
                assert link.recv(9) == b"1\\n"

        @pytest.mark.sim_bench(clock="auto")
        def test_a_driver(sim_driver):
            sim_driver("psu")
    """)
    result = pytester.runpytest_subprocess("--timeout", "60")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*sim_driver runs in virtual time*"])


def test_pytest_and_its_time_out_stay_on_the_real_clock(pytester):
    pytester.makepyfile("""
        import time, pytest

        pytestmark = pytest.mark.sim_bench("reference-psu", clock="auto")

        def test_an_hour():
            time.sleep(3600)

        @pytest.mark.timeout(60, method="thread", func_only=True)
        def test_another_hour():
            time.sleep(3600)

        @pytest.mark.timeout(0.5)
        def test_for_ever():
            while True:
                time.sleep(1)
    """)
    result = pytester.runpytest_subprocess("-n", "1", "--timeout", "60", "--durations", "0")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*Timeout*", "*slowest*", "*s call*test_for_ever"])
    result.stdout.no_re_match_line(r"\d{4,}\.\d+s call")


def test_pytest_as_the_command_stays_on_the_real_clock(tmp_path):
    (test := tmp_path / "test_day.py").write_text("import time\ndef test_day(): time.sleep(86400)\n")
    report = tmp_path / "report.xml"
    options = "--timeout", "60", "--junitxml", report, "--rootdir", tmp_path
    output_of(run("reference-psu", *AUTO, "--", sys.executable, "-m", "pytest", *options, test))
    assert float(ElementTree.parse(report).find(".//testcase").get("time")) < 86400
