"""The source-measure unit, into 1 kΩ."""

import contextlib
import math

import pytest
from pymeasure.instruments.keithley import Keithley2400

from tests.instruments.remote import Remote, drive

NAN = 9.91e37
# A reading of voltage and current from a voltage source: front terminals, automatic ohms and remote sense.
STATUS = 2**2 + 2**10 + 2**11 + 2**12 + 2**14 + 2**22
SETTINGS = {
    **{name: [True, False] for name in vars(Keithley2400) if name.endswith("_enabled")},
    "source_mode": ["voltage", "current"],
    "source_voltage_range": [2.1, 210],
    "source_current_range": [1.05e-6, 1.05],
    "source_voltage": [-210, 1.5],
    "source_current": [-1.05, 0.001],
    "compliance_voltage": [0.5, 210],
    "compliance_current": [1.05, 0.001],
    "voltage_range": [21, 0.21],
    "resistance_range": [210e6, 210],
    "voltage_nplc": [0.01, 10],
    "current_nplc": [0.01, 10],
    "resistance_nplc": [0.01, 10],
    "source_delay": [999, 0.5],
    "trigger_delay": [999, 0.25],
    "arm_timer": [0.001, 50],
    "trigger_count": [2500, 2],
    "arm_count": [1250, 3],
    "filter_count": [1, 100],
    "buffer_points": [2, 1024],
    "wires": [4, 2],
    "line_frequency": [60, 50],
    "output_off_state": ["disconnected", "normal", "zero", "guard"],
    "trigger_source": ["trigger_link", "immediate"],
    "arm_source": ["trigger_link", "timer", "manual", "bus", "immediate"],
    "trigger_output_event": ["source", "delay", "sense", "none"],
    "arm_output_event": ["trigger_enter", "trigger_exit", "none"],
    **{f"{layer}_{way}_line": [4, 3] for layer in ("trigger", "arm") for way in ("input", "output")},
}
# These are older names for some of the above.
DEPRECATED = {"source_delay_auto", "auto_zero", "auto_output_off", "filter_state", "filter_type"}
DEPRECATED |= {"line_frequency_auto"}


@pytest.fixture
def driver(start, closing):
    driver = drive(Keithley2400, start("smu", clock="real", speed=100)["smu"], closing)
    yield driver
    assert driver.check_errors() == []


@pytest.fixture
def smu(start, closing):
    smu = Remote(start("smu"), "smu", closing)
    smu.tell("CURR:PROT 0.01;:FUNC 'VOLT';:SOUR:DEL 0;:FORM:ELEM VOLT,CURR;:OUTP ON")
    return smu


def test_the_keithley_2400_driver_sets_and_reads_back_every_setting(driver):
    members = {name: getattr(Keithley2400, name) for name in dir(Keithley2400)}
    documented = {
        name for name, each in members.items() if (each.__doc__ or "").strip().startswith("Control")
    }
    assert {name for name in documented if isinstance(members[name], property)} - DEPRECATED <= {
        *SETTINGS,
        "current_range",
    }
    for name, settings in SETTINGS.items():
        for setting in settings:
            setattr(driver, name, setting)
            assert (name, getattr(driver, name), driver.check_errors()) == (name, setting, [])
    # No setting has changed another.
    assert {name: getattr(driver, name) for name in SETTINGS} == {n: each[-1] for n, each in SETTINGS.items()}
    driver.source_mode, driver.current_range = "voltage", 1e-6
    assert driver.current_range == 1.05e-6


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_drivers_methods_and_older_names_are_understood(driver):
    for name in DEPRECATED - {"filter_state", "filter_type"}:
        for setting in (True, False):
            setattr(driver, name, setting)
            assert getattr(driver, name) == setting
    driver.filter_state, driver.filter_type = "ON", "MOV"
    assert (driver.filter_enabled, driver.filter_type) == (True, "MOV")
    methods = """apply_current measure_voltage measure_resistance apply_voltage measure_current auto_zero_once
        trigger_on_external output_trigger_on_external trigger_on_bus clear_trigger reset_trigger reset_buffer
        sample_continuously use_rear_terminals enable_source shutdown"""
    for method in methods.split():
        getattr(driver, method)()
        assert (method, driver.check_errors()) == (method, [])
    driver.beep(440, 0.1)
    assert not driver.source_enabled


@pytest.mark.parametrize(
    ("mode", "level", "volts", "amps", "limited"),
    [
        ("voltage", 2, 2, 0.002, False),
        ("voltage", -8, -5, -0.005, True),
        ("current", -0.001, -1, -0.001, False),
        ("current", 0.004, 3, 0.003, True),
    ],
)
def test_the_driver_sources_and_measures_within_compliance(driver, mode, level, volts, amps, limited):
    driver.source_mode, driver.compliance_current, driver.compliance_voltage = mode, 0.005, 3
    setattr(driver, f"source_{mode}", level)
    driver.resistance_mode_auto_enabled = False
    driver.enable_source()
    assert (driver.voltage, driver.current, driver.resistance) == (volts, amps, 1000)
    assert bool(driver.measure_all()["status"] & 8) == limited
    tripped = driver.ask("CURR:PROT:TRIP?;:VOLT:PROT:TRIP?")
    assert tripped == f"{limited and mode == 'voltage':d};{limited and mode == 'current':d}"


def test_the_driver_buffers_a_sweep(driver):
    driver.compliance_current = 0.1
    driver.write("SOUR:VOLT:MODE SWE;STAR 1;STOP 5;STEP 1")
    driver.write("RES:MODE MAN;:FUNC:ALL")
    driver.config_buffer(5)
    driver.enable_source()
    assert not driver.is_buffer_full()
    driver.start_buffer()
    driver.wait_for_buffer(timeout=10, interval=0.01)
    assert driver.buffer_data.reshape(5, 5)[:, :3].tolist() == [[n, n / 1000, 1000] for n in range(1, 6)]
    assert (driver.min_voltage, driver.mean_voltage, driver.max_current) == (1, 3, 0.005)
    assert driver.standard_devs == pytest.approx([math.sqrt(2.5), math.sqrt(2.5) / 1000, 0])


@pytest.mark.parametrize(
    ("sweep", "volts"),
    [
        ("MODE SWE;STAR -1;STOP 1;:SOUR:SWE:POIN 3", [-1, 0, 1, -1]),
        ("MODE SWE;STAR 0;STOP 0.3;STEP 0.1;:SOUR:SWE:DIR DOWN", [0.3, 0.2, 0.1, 0]),
        ("MODE SWE;STAR 0.01;STOP 10;:SOUR:SWE:POIN 4;SPAC LOG", [0.01, 0.1, 1, 10]),
        ("MODE LIST;:SOUR:LIST:VOLT 500 mV,-2,12,3", [0.5, -2, 10, 3]),
    ],
)
def test_sweeps(smu, sweep, volts):
    smu.tell(f"TRIG:COUN 4;:SOUR:VOLT:{sweep}")
    assert smu.numbers("READ?", after_s=0.08) == pytest.approx([x for v in volts for x in (v, v / 1000)])
    assert smu.device.get("trace")["x"] == volts


def test_lists_and_steps_read_back(smu):
    smu.tell("SOUR:LIST:CURR 0.1,-0.2;CURR 0,2", -222)
    assert smu.ask("SOUR:LIST:CURR?;:FORM:ELEM?") == "1.000000E-01,-2.000000E-01;VOLT,CURR"
    assert smu.ask("SOUR:CURR:STOP 1;STEP 0.26;STEP?;:SOUR:SWE:POIN?") == "2.500000E-01;5"
    assert smu.ask("*RST;SOUR:LIST:CURR?;:FORM:ELEM?") == "0.000000E+00;VOLT,CURR,RES,TIME,STAT"


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("SOUR:VOLT:STOP 1;STEP 0", -221),
        ("SOUR:VOLT:STOP 1;STEP 1e-4", -221),
        ("SOUR:VOLT:MODE SWE;STOP 1;:SOUR:SWE:SPAC LOG;:INIT", -221),
        ("SOUR:VOLT:MODE LIST;:SOUR:LIST:VOLT 1,2,3;DWEL 1,2;:INIT", -226),
        ("ARM:COUN 51;:TRIG:COUN 50;:INIT", -221),
        ("ARM:SOUR BUS;:READ?", -215),
        ("FETC?", -230),
    ],
)
def test_what_cannot_be_swept_is_refused(smu, line, error):
    smu.tell(line, error)
    assert smu.ask("ACQ:STAT?") == "IDLE"


@pytest.mark.parametrize(
    ("settings", "times"),
    [
        ("TRIG:COUN 2", [0.02, 0.04]),
        ("SYST:LFR 60;:VOLT:NPLC 3;:AVER ON;AVER:COUN 4", [0.2]),
        ("TRIG:COUN 2;DEL 0.1;:SOUR:DEL 0.2;VOLT:MODE LIST;:SOUR:LIST:VOLT 1,2;DWEL 1,2", [1.32, 3.64]),
        ("ARM:SOUR TIM;TIM 1;COUN 2;:TRIG:COUN 2", [0.02, 0.04, 1.02, 1.04]),
        ("ARM:SOUR TLIN", [0.53]),
        ("TRIG:SOUR TLIN;COUN 2", [0.53, 2.03]),
    ],
)
def test_readings_take_their_time(smu, settings, times):
    smu.device.set("external_trigger", {"signal": "steps", "steps": [[0.51, 5], [1, 0], [2.01, 5]]})
    assert smu.numbers(f"{settings};:FORM:ELEM TIME;:READ?", after_s=4) == pytest.approx(times)


def test_it_sinks_current_from_a_battery(smu):
    smu.device.set("load_volts", 9)
    assert smu.numbers("SOUR:VOLT 4;:MEAS?", after_s=0.02) == [4, -0.005]
    assert smu.numbers("SOUR:VOLT -4;:MEAS?", after_s=0.02) == [-1, -0.01]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("OUTP OFF;:READ?", 803),
        ("OUTP OFF;:INIT", 803),
        ("VOLT:RANG 2", 823),
        ("CURR:RANG 0.1", 824),
        ("FUNC 'RES';:SOUR:VOLT 1", 825),
        ("CURR:PROT 1;:SOUR:VOLT 200;:CURR:RANG 1", 826),
        ("SOUR:VOLT:RANG 2;LEV 2.2", -222),
        ("FUNC:CONC OFF;:FUNC 'VOLT','CURR'", -221),
        ("FORM REAL,64", -224),
    ],
)
def test_what_the_product_refuses_gets_its_error_and_no_reply(smu, line, error):
    smu.numbers("READ?", after_s=0.02)
    smu.tell(f"*CLS;{line}", error, after_s=1)
    assert smu.ask("*ESR?") == "16"


@pytest.mark.parametrize(
    ("line", "volts", "amps", "bit"),
    [
        ("SOUR:VOLT 5", 1, 0.01, 3),
        ("SOUR:VOLT 5;:CURR:RANG 1e-3", 0.105, 1.05e-3, 16),
        ("CURR:PROT 1;:SOUR:VOLT 200", 10.5, 0.105, 16),
        ("VOLT:PROT 200;:SOUR:FUNC CURR;CURR 1", 21, 0.21, 16),
    ],
)
def test_the_compliance_a_fixed_range_or_the_power_limit_holds_the_output(smu, line, volts, amps, bit):
    smu.device.set("load_ohms", 100)
    *reading, status = smu.numbers(f"{line};:FORM:ELEM VOLT,CURR,STAT;:READ?", after_s=0.02)
    assert (reading, int(status) & (2**3 + 2**16)) == ([volts, amps], 2**bit)


def test_after_a_reset_the_voltage_is_its_setting_and_there_is_no_resistance(smu):
    reading = smu.ask("*RST;SOUR:VOLT 5;:OUTP ON;:READ?", after_s=1)
    assert reading == "+5.000000E+00,+1.050000E-04,+9.910000E+37,+2.100000E-02,+2.151600E+04"


def test_a_lower_range_lowers_the_level(smu):
    assert smu.numbers("SOUR:VOLT -5;VOLT:RANG 2;RANG?;LEV?;:VOLT:RANG?") == [2.1, -2.1, 2.1]


def test_a_sweep_on_a_fixed_range_stops_at_its_full_scale(smu):
    smu.tell("SOUR:VOLT:RANG 2;MODE LIST;:SOUR:LIST:VOLT 1;VOLT:APP 5;:SOUR:SWE:RANG FIX;:TRIG:COUN 2")
    assert smu.numbers("FORM:ELEM VOLT;:READ?", after_s=1) == [1, 2.1]


@pytest.mark.parametrize(
    ("data_format", "hexadecimal"), [("SRE", "40000000"), ("REAL,32;:FORM:BORD SWAP", "00000040")]
)
def test_binary_readings_follow_the_header_of_an_indefinite_block(smu, data_format, hexadecimal):
    smu.tell(f"SOUR:VOLT 2;:FORM:ELEM VOLT;DATA {data_format};:INIT", after_s=1)
    smu.visa.write("FETC?")
    assert smu.visa.read_bytes(7) == b"#0" + bytes.fromhex(hexadecimal) + b"\n"
    assert smu.ask("*RST;FORM?") == "ASC"


@pytest.mark.parametrize(("kind", "times"), [("ABS", [0, 0.02, 0.04]), ("DELT", [0, 0.02, 0.02])])
def test_the_buffer_counts_time_from_its_own_readings(smu, kind, times):
    smu.tell("TRAC:POIN 3;FEED SENSE1;FEED:CONT NEXT;:TRIG:COUN 3;:INIT", after_s=1)
    assert smu.numbers(f"FORM:ELEM TIME;:TRAC:TST:FORM {kind};:TRAC:DATA?") == times


SWEEP = "SOUR:CLE:AUTO ON;:OUTP OFF;:SOUR:VOLT:MODE LIST;:SOUR:LIST:VOLT 1,2;DWEL 0.98;:TRIG:COUN 2"


@pytest.mark.parametrize("stuck", [False, True])
def test_an_aborted_sweep_keeps_its_readings_and_switches_off(smu, stuck):
    smu.tell(f"{SWEEP};:ARM:SOUR BUS;:INIT", after_s=5)
    assert smu.ask("ACQ:STAT?;:OUTP?") == "ARMED;0"
    smu.tell("*TRG", after_s=1.5)
    assert smu.device.get("output") == 2
    if stuck:
        smu.device.inject("stuck_output")
    assert smu.ask("ABOR;ACQ:STAT?;:OUTP?;FETC?") == f"ABORTED;{stuck:d};+1.000000E+00,+1.000000E-03"


@pytest.mark.parametrize(
    ("fault", "state", "readings", "errors"),
    [
        ("compliance", "COMPLETE", [0, 0.01, 1, 8 + STATUS, 2, 0.002, 2, STATUS], []),
        ("sense_failure", "COMPLETE", [NAN, 0.001, 1, 2**18 + STATUS, 2, 0.002, 2, STATUS], []),
        ("slow_sweep", "COMPLETE", [1, 0.001, 2, STATUS, 2, 0.002, 4, STATUS], []),
        ("interrupted", "ABORTED", [1, 0.001, 1, STATUS], []),
        ("truncated_transfer", "COMPLETE", [1, 0.001, 1, STATUS], []),
        ("output_refused", "ABORTED", None, [-221]),
        ("no_trigger", "ARMED", None, []),
    ],
)
def test_faults(smu, fault, state, readings, errors):
    smu.device.inject(fault, times=1)
    smu.tell(f"{SWEEP};:SYST:RSEN ON;:FORM:ELEM VOLT,CURR,TIME,STAT;:INIT", *errors, after_s=4)
    assert smu.ask("ACQ:STAT?;:OUTP?") == f"{state};0"
    if readings:
        assert smu.numbers("FETC?") == pytest.approx(readings, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("ohms", [0.5, 4700, 1e8])
def test_automatic_ohms_need_no_source_setting(start, closing, ohms):
    smu = Remote(start("smu", values={"smu": {"load_ohms": ohms}}), "smu", closing)
    smu.tell('FUNC "RES";:FORM:ELEM RES;:OUTP ON')
    assert smu.numbers("READ?", after_s=1) == [ohms]
    assert smu.ask('FUNC?;FUNC:OFF:ALL;:FUNC "VOLT";FUNC?') == '"CURR:DC","RES";"VOLT:DC"'


def test_the_qcodes_driver_reads_every_parameter_and_resets(start, closing, caplog):
    from qcodes.instrument_drivers.Keithley import Keithley2400

    smu = Keithley2400(
        "smu", start("smu:2400", clock="real")["smu"].endpoint.visa, visalib="@py", device_clear=False
    )
    closing(contextlib.closing(smu))
    smu.mode("VOLT"), smu.volt(0.05), smu.output(True)
    found = {name: parameter() for name, parameter in smu.parameters.items()}
    assert (found["curr"], found["resistance"], found["sense"]) == (5e-5, 1000, '"CURR:DC"')
    smu.rangev(2)
    assert smu.rangev() == 2.1
    with caplog.at_level("WARNING", logger="qcodes"):
        snapshot = smu.snapshot(update=True)
    assert (snapshot["parameters"]["volt"]["value"], caplog.records) == (0.05, [])
    assert smu.IDN()["model"] == "2400"
    smu.reset()
    assert (smu.output(), smu.ask("SYST:ERR?")) == (False, '0,"No error"')


def test_measure_resets_the_compliance_of_the_product_and_read_does_not(start, closing):
    smu = Remote(start("smu:2400"), "smu", closing)
    smu.tell("SOUR:VOLT 2;:SENS:CURR:PROT 1E-6;NPLC 0.1;:FORM:ELEM CURR;:OUTP ON")
    assert smu.numbers("READ?", after_s=1) == [1e-6]
    assert smu.numbers("MEAS:CURR?;:SENS:CURR:PROT?;NPLC?", after_s=1) == [105e-6, 105e-6, 1]


def test_the_plain_model_keeps_its_compliance_and_warns_once(start, closing, caplog):
    smu = Remote(start("smu"), "smu", closing)
    smu.tell("SOUR:VOLT 2;:SENS:CURR:PROT 1E-6;:FORM:ELEM CURR;:OUTP ON")
    assert (smu.numbers("READ?", after_s=1), caplog.messages) == ([1e-6], [])
    assert smu.numbers("MEAS:CURR?;CURR?", after_s=1) == [1e-6, 1e-6]
    [warning] = caplog.messages
    assert "resets its compliance from 1e-06 A to 0.000105 A" in warning
