"""Devices made from drivers, used by those drivers on real links."""

import logging
import socket
from pathlib import Path

import pytest

from sims import Bench
from sims.bench.verdict import FalsePass
from tests.client.programs import output_of, python, run
from tests.sources.driver.own_drivers import Oven, Source
from virtual_bus.errors import BenchError, ModelError

OWN = f"driver:{Path(__file__).with_name('own_drivers.py')}"


@pytest.fixture
def bench():
    with Bench(devices={"oven": {"model": f"{OWN}:Oven"}}, clock="auto") as bench:
        yield bench


@pytest.fixture
def oven(bench):
    oven = Oven(bench["oven"].endpoint.visa, visa_library="@py")
    yield oven
    oven.adapter.close()


def test_settings_read_back_and_are_values_in_the_drivers_units(bench, oven):
    oven.setpoint, oven.mode, oven.heating, oven.label = 62.5, "ramp", True, "batch 7"
    assert (oven.setpoint, oven.mode, oven.heating, oven.label) == (62.5, "ramp", True, "batch 7")
    levels = [bench["oven"].get(name) for name in ("setpoint", "mode", "heating", "label")]
    assert levels == [62.5, "ramp", True, "batch 7"]
    assert oven.ask("SETP?") == "625"


def test_channels_stay_apart(bench, oven):
    oven.ch_1.power, oven.ch_2.power = 10, 90
    assert (oven.ch_1.power, oven.ch_2.power, bench["oven"].get("ch_2.power")) == (10, 90, 90)


@pytest.mark.parametrize(
    ("name", "level"),
    [("temperature", 21.5), ("door_open", True), ("state", "fault"), ("inlet", 3.5), ("outlet", -2.0)],
)
def test_the_driver_reads_what_the_bench_sets(bench, oven, name, level):
    bench["oven"].set(name, level)
    assert getattr(oven, name) == pytest.approx(level)
    assert type(getattr(oven, name)) is type(level)


def test_values_that_share_a_reply_keep_their_columns(bench, oven):
    bench["oven"].set("inlet", 1.5)
    bench["oven"].set("outlet", 2.5)
    assert oven.ask("FLOW?") == "1.5,2.5"


def test_one_measurement_does_not_answer_for_another_while_no_function_is_chosen(bench, oven):
    assert oven.current == 0
    bench.check()
    bench["oven"].set("voltage", 4.7)
    oven.ask("READ?")
    with pytest.raises(ModelError, match=r'current and voltage with READ\?.*options.function = "voltage"'):
        bench.check()


def test_the_option_function_holds_at_first_and_after_a_reset():
    device = {"model": f"{OWN}:Oven", "options": {"function": "voltage"}}
    with Bench(
        devices={"oven": device | {"values": {"voltage": 4.7, "current": 0.1}}}, clock="auto"
    ) as bench:
        oven = Oven(bench["oven"].endpoint.visa, visa_library="@py")
        assert [oven.ask(each) for each in ("READ?", "CONF:CURR;:READ?", "*RST;READ?")] == [
            "4.7",
            "0.1",
            "4.7",
        ]
        oven.adapter.close()
        bench.check(finished=True)
    with pytest.raises(BenchError, match='function: unknown measurement "voltag"'):
        Bench(devices={"oven": device | {"options": {"function": "voltag"}}})


def test_two_names_for_one_measurement_agree_until_they_are_set_apart(bench, oven):
    bench["oven"].set("moisture", 40)
    assert (oven.humidity, oven.moisture) == (40, 40)
    bench.check()
    bench["oven"].set("humidity", 50)
    oven.ask("HUM?")
    with pytest.raises(ModelError, match=r"humidity and moisture are both set, .* with HUM\?"):
        bench.check()


@pytest.mark.parametrize(
    ("command", "reading"), [("CONF:VOLT:AC 10", "230"), ("CONF:VOLT:DC", "4.7"), ("CONF:CURR:AC", "0.1")]
)
def test_ac_has_its_own_measurement_if_the_driver_has_one(bench, oven, command, reading):
    for name, level in {"voltage": 4.7, "voltage_ac": 230, "current": 0.1}.items():
        bench["oven"].set(name, level)
    oven.write(command)
    assert oven.ask("READ?") == reading
    bench.check(finished=True)


@pytest.mark.parametrize(
    "command", [":SENS:FUNC 'CURR';:SENS:CURR:NPLC 1", "CONFigure:CURRent:DC 1,0.001", 'func "current:dc"']
)
def test_the_measuring_function_says_which_measurement_a_query_takes(bench, oven, command):
    bench["oven"].set("current", 0.01)
    bench["oven"].set("voltage", 4.7)
    oven.write(command)
    assert oven.current == 0.01
    oven.write("CONF:VOLT")
    assert oven.voltage == 4.7
    bench.check(finished=True)


def test_an_unset_function_is_listed_and_does_not_borrow_another_reading(bench, oven, caplog):
    bench["oven"].set("voltage", 4.7)
    oven.write("CONF:CURR")
    assert oven.current == 0
    bench.check(finished=True)
    assert caplog.messages == ["oven: these were read, but nobody had set them:\n  current  ->  0.0"]


def test_a_switch_that_only_a_method_sets_follows_on_and_off_and_a_reset(oven):
    found = []
    for command in ("FAN ON", "FAN OFF", "FAN 1", "*RST"):
        oven.write(command)
        found.append(oven.fan_runs)
    assert found == [True, False, True, False]


def test_a_reset_leaves_a_measurement_as_the_bench_set_it(bench, oven):
    oven.write("FAN OFF")
    bench["oven"].set("fan_runs", True)
    oven.reset()
    assert oven.fan_runs is True


def test_a_conversion_that_is_not_linear_gives_no_value(bench):
    with pytest.raises(BenchError, match="pressure"):
        bench["oven"].set("pressure", 1.0)


def test_a_measurement_follows_a_formula_of_a_setting(bench, oven):
    bench["oven"].set("temperature", {"signal": "formula", "expression": "20 + oven.ch_1.power / 2"})
    oven.ch_1.power = 50
    assert oven.temperature == pytest.approx(45)


def test_another_spelling_and_a_reset_reach_the_same_setting(oven):
    oven.write(":heater:state ON")
    assert oven.heating is True
    oven.reset()
    assert oven.heating is False


@pytest.mark.parametrize(("command", "code"), [("SETP 3001", -222), ("MODE 7", -224), ("ZONE1:POW -1", -222)])
def test_a_value_that_the_driver_would_not_send_is_refused(bench, oven, command, code):
    oven.setpoint = 40
    oven.write(command)
    assert [error[0] for error in oven.check_errors()] == [code]
    assert (oven.setpoint, oven.mode, oven.ch_1.power) == (40, "hold", 0)
    bench.check(finished=True)


def test_a_refusal_that_nobody_reads_fails_the_run(bench, oven):
    oven.write("SETP 3001")
    with pytest.raises(FalsePass, match="SETP 3001"):
        bench.check(finished=True)


def test_only_measurements_that_were_read_and_not_set_are_listed(bench, oven, caplog):
    bench["oven"].set("door_open", False)
    assert (oven.door_open, oven.setpoint, oven.state) == (False, 0, "idle")
    with caplog.at_level(logging.WARNING):
        bench.check(finished=True)
    assert caplog.messages == ["oven: these were read, but nobody had set them:\n  state  ->  idle"]


def test_the_option_replies_answers_what_the_table_lacks():
    device = {"model": f"{OWN}:Oven", "options": {"replies": {"BOTH?": "{inlet},{outlet}"}}}
    with Bench(devices={"oven": device | {"values": {"inlet": 1, "outlet": 2}}}, clock="auto") as bench:
        oven = Oven(bench["oven"].endpoint.visa, visa_library="@py")
        assert oven.values("BOTH?") == [1, 2]
        oven.adapter.close()


def test_a_qcodes_driver_gets_the_model_that_it_demands_and_its_own_scale():
    with Bench(devices={"source": {"model": f"{OWN}:Source"}}, clock="auto") as bench:
        source = Source("source", bench["source"].endpoint.visa, visalib="@py")
        try:
            source.level(0.25)
            bench["source"].set("current", 0.004)
            assert (source.level(), source.current(), bench["source"].get("level")) == (0.25, 0.004, 0.25)
            assert (source.ask("LEV?"), source.IDN()["model"]) == ("250", "QS200")
            source.p(4)
            source.i(5)
            assert (source.p(), source.i(), bench["source"].get("i")) == (4, 5, 5)
        finally:
            source.close()


@pytest.mark.parametrize("way", ["socket", "file", "serial"])
def test_a_constructor_cannot_reach_outside(tmp_path, way):
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempt = {
            "socket": f"socket.create_connection({server.getsockname()})",
            "file": f"open({str(tmp_path / 'port')!r}, 'w')",
            "serial": f"serial.Serial({str(tmp_path / 'port')!r})",
        }[way]
        (tmp_path / "eager.py").write_text(
            "import serial, socket\nfrom pymeasure.instruments import Instrument\n"
            f"class Eager(Instrument):\n    def __init__(self, adapter):\n        {attempt}\n"
        )
        with pytest.raises(BenchError, match="may only talk through PyVISA"):
            Bench(f"driver:{tmp_path / 'eager.py'}:Eager")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not (tmp_path / "port").exists()


@pytest.mark.parametrize(
    ("source", "reason"),
    [("driver:no_such_module:Meter", "No module named"), ("driver:fractions:Fraction", "not a subclass")],
)
def test_a_wrong_name_is_explained(source, reason):
    with pytest.raises(BenchError, match=reason):
        Bench(source)


def test_a_pymeasure_procedure_runs_in_a_loop_with_a_plant(tmp_path):
    (tmp_path / "bench.toml").write_text("""
        clock = "auto"
        [devices.smu]
        model = "driver:pymeasure.instruments.keithley:Keithley2400"
        known_as = "GPIB0::24::INSTR"
        values.voltage = { signal = "formula", expression = "470 * smu.source_current * smu.source_enabled" }
    """)
    program = """
        import time
        from pymeasure.experiment import Procedure
        from pymeasure.instruments.keithley import Keithley2400

        class Curve(Procedure):
            def execute(self):
                smu = Keithley2400("GPIB::24")
                smu.reset()
                smu.source_mode = "current"
                smu.enable_source()
                for amps in (0.001, 0.002):
                    smu.source_current = amps
                    time.sleep(600)
                    self.emit("results", smu.voltage)
                smu.shutdown()

        curve = Curve()
        curve.emit = lambda topic, volts: print(round(volts, 6))
        curve.execute()
    """
    assert output_of(run(tmp_path / "bench.toml", *python(program))) == ["0.47", "0.94"]


def test_a_qcodes_sweep_meets_a_fault(tmp_path):
    (tmp_path / "bench.toml").write_text("""
        clock = "auto"
        [devices.lockin]
        model = "driver:qcodes.instrument_drivers.stanford_research:SR830"
        known_as = "GPIB0::8::INSTR"
        values.X = { signal = "formula", expression = "lockin.frequency / 1000" }
        faults = [{ kind = "drop", on = "OUTP? 1", when = "lockin.frequency == 200" }]
    """)
    program = """
        import pyvisa
        from qcodes.instrument_drivers.stanford_research import SR830

        lockin = SR830("lockin", "GPIB0::8::INSTR")
        for hertz in (100, 200, 300):
            lockin.frequency(hertz)
            try:
                print(lockin.X())
            except pyvisa.VisaIOError:
                print("timeout")
    """
    assert output_of(run(tmp_path / "bench.toml", *python(program)))[-3:] == ["0.1", "timeout", "0.3"]


def test_a_class_name_of_one_word_is_the_model(oven):
    assert oven.id.split(",")[1] == "Oven"
