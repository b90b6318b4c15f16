"""The spectrum analyser, on the generator. A sine of 0.632 Vpp is 0 dBm in 50 ohms."""

import numpy as np
import pytest
from pymeasure.instruments.agilent import AgilentE4408B

from sims import Bench
from tests.instruments.remote import Remote, drive, round_trip
from virtual_bus.errors import ModelError

WIRED = {"analyser": {"input": {"signal": "follow", "source": "generator.output"}}}


def wired(start, closing, line, **settings):
    bench = start("function-generator", "spectrum-analyser", values=WIRED, **settings)
    assert closing(Remote(bench, "generator", closing).visa).query(f"{line};*OPC?") == "1"
    return bench


@pytest.fixture
def analyser(start, closing):
    remote = Remote(wired(start, closing, "APPL:SQU 1e6,2,0"), "analyser", closing)
    remote.tell("FREQ:STAR 0;STOP 4 MHZ;:BAND 10 KHZ")
    return remote


def test_the_agilent_e4408b_driver_sets_and_reads_every_property(start, closing):
    bench = wired(start, closing, "APPL:SIN 2.5e6,0.632456,0", clock="real")
    driver = drive(AgilentE4408B, bench["analyser"], closing)
    assert not round_trip(driver, start_frequency=1e6, stop_frequency=3e6, center_frequency=3e6)
    assert not round_trip(driver, frequency_points=201, frequency_step=1e4, sweep_time=0.05)
    assert (driver.start_frequency, driver.stop_frequency) == (2e6, 4e6)
    levels = driver.trace()
    assert (driver.frequencies[levels.argmax()], levels.max()) == (2.5e6, 0)
    assert (len(driver.trace_df()), driver.check_errors()) == (201, [])


def test_a_square_wave_has_its_odd_harmonics_over_the_floor(analyser):
    levels = np.array(analyser.numbers("TRAC?", after_s=1))
    rms = 4 / np.pi / np.sqrt(2) / np.array([1, 3])
    assert levels[[100, 300]] == pytest.approx(10 * np.log10(rms**2 / 50 / 1e-3), abs=0.01)
    assert levels[101] == pytest.approx(levels[100] - 4 * 3.0103, abs=0.01)  # Twice as far out as -3 dB.
    assert 10 * np.log10(np.mean(10 ** (levels[110:190] / 10))) == pytest.approx(-150 + 40 + 10, abs=1.5)
    assert analyser.numbers("CALC:MARK:MAX;X?;Y?", after_s=1) == [1e6, levels[100]]


def test_the_floor_follows_the_seed(start, closing):
    def floor(seed):
        return Remote(start("spectrum-analyser", seed=seed), "analyser", closing).ask("TRAC?", after_s=1)

    assert floor(1) == floor(1) != floor(2)


def test_zero_span_shows_one_frequency_against_time(analyser):
    levels = analyser.numbers("FREQ:CENT 1.005 MHZ;SPAN 0;:TRAC?", after_s=1)
    assert levels == pytest.approx([12.098 - 3.01] * 401, abs=0.01)
    assert analyser.device.get("trace")["x_unit"] == "s"


def test_a_single_sweep_takes_its_time(analyser):
    analyser.tell("INIT:CONT OFF;:TRAC?", -230)
    analyser.tell("SWE:TIME 4.01;:INIT", after_s=1.001)
    assert len(analyser.numbers("ABOR;:TRAC?")) == 100


@pytest.mark.parametrize(
    ("fault", "answer"), [("overload", "+8;DBM"), ("uncalibrated", "+256;DBM"), ("wrong_unit", "+0;DBMV")]
)
def test_a_sweep_goes_wrong(analyser, fault, answer):
    analyser.device.inject(fault)
    assert analyser.ask("INIT;*WAI;:STAT:QUES:COND?;:UNIT:POW?", after_s=1) == answer


def test_too_little_attenuation_overloads_the_mixer(analyser):
    assert analyser.ask("POW:ATT 0;:INIT;*WAI;:STAT:QUES:COND?", after_s=1) == "+8"


def test_the_marker_of_a_free_running_analyser_follows_its_input(start, closing):
    wired = {"analyser": {"input": {"signal": "follow", "source": "generator.output"}}}
    bench = start("function-generator", "spectrum-analyser", values=wired)
    generator, analyser = (Remote(bench, name, closing) for name in ("generator", "analyser"))
    generator.tell("APPL:SIN 1e6,2,0")
    assert analyser.numbers("FREQ:SPAN 1e5;CENT 1e6;:CALC:MARK:MAX;Y?", after_s=1) == [10]
    generator.tell("VOLT 0.2")
    assert analyser.numbers("CALC:MARK:Y?", after_s=1) == [-10]
    assert analyser.numbers("FREQ:CENT DEF;SPAN DEF;STAR?;STOP?") == [0, 26.5e9]


def test_integers_are_thousandths_of_a_dbm_whatever_the_unit(analyser):
    analyser.tell("INIT:CONT OFF;:INIT", after_s=1)
    dbm = np.array(analyser.numbers("TRAC?"))
    assert analyser.numbers("UNIT:POW V;:TRAC?")[100] == pytest.approx(4 / np.pi / np.sqrt(2), rel=1e-3)
    analyser.visa.write("FORM INT,32;:TRAC?")
    analyser.bench.advance(0)
    assert analyser.visa.read_binary_values("i", is_big_endian=True) == np.rint(1000 * dbm).tolist()
    analyser.tell("FORM INT,16", -224)


def test_settings_come_in_steps_and_are_coupled(analyser):
    assert analyser.numbers("BAND 25 KHZ;BAND?;BAND:VID?;:POW:ATT 12;ATT?") == [30e3, 30e3, 15]
    assert analyser.numbers("*RST;:FREQ:SPAN 1e6;:BAND?;:SWE:TIME?") == [10e3, 0.025]
    assert analyser.numbers("DISP:WIND:TRAC:Y:RLEV 20;:POW:ATT?") == [30]
    analyser.tell("SWE:POIN 100", -222)


def test_a_sweep_that_is_too_fast_for_its_filter_is_uncalibrated(analyser):
    assert analyser.ask("SWE:TIME 0.01;:INIT;*WAI;:STAT:QUES:COND?", after_s=1) == "+256"


@pytest.mark.parametrize(
    ("detector", "loss_db"),
    # The line is half an RBW from its point. A Gaussian filter's noise bandwidth is 1.0645 RBW.
    [("POS", 0), ("SAMP", 3.01), ("RMS", -10 * np.log10(1.0645 * 1e3 / 1e4))],
)
def test_only_the_peak_detector_is_right_between_the_points(analyser, detector, loss_db):
    line = f"FREQ:STAR 500;STOP 4000500;:BAND 1000;:DET {detector};:TRAC?"
    assert analyser.numbers(line, after_s=20)[100] == pytest.approx(12.098 - loss_db, abs=0.01)


def test_the_e4408b_has_no_preamplifier_and_no_narrowest_filters(start, closing):
    analyser = Remote(start("spectrum-analyser:E4408B"), "analyser", closing)
    assert "E4408B" in analyser.ask("*IDN?")
    analyser.tell("POW:GAIN ON;:BAND 10", -241, -222)


@pytest.mark.parametrize(
    ("line", "what"), [("TRAC1:MODE MAXH;:TRAC?", "MAXHold"), ("AVER ON;:CALC:MARK:MAX", "averaging")]
)
def test_what_is_not_simulated_fails_by_name(start, line, what):
    bench = start("spectrum-analyser", clock="virtual")
    bench["analyser"].connect().write(line.encode() + b"\n")
    bench.advance(1)
    with pytest.raises(ModelError, match=f"{what} is not simulated"):
        bench.check()


@pytest.mark.parametrize(
    ("signal", "loss_db"), [({"signal": "follow"}, 0), ({"signal": "lowpass", "cutoff_hz": 1e6}, 3.01)]
)
def test_the_inputs_noise_shows_with_the_filters_that_it_has_passed(start, closing, signal, loss_db):
    values = {"analyser": {"input": {**signal, "source": "generator.output"}}}
    bench = start("function-generator", "spectrum-analyser", values=values)
    Remote(bench, "generator", closing).tell("APPL:NOIS DEF,6,0")
    analyser = Remote(bench, "analyser", closing)
    levels = analyser.numbers("FREQ:CENT 1 MHZ;SPAN 1 KHZ;:BAND 10 KHZ;:BAND:VID 10;:TRAC?", after_s=1)
    # 1 V RMS in 50 ohms is 13.01 dBm, of which 10.645 kHz out of 10 MHz passes the filter.
    assert np.mean(levels) == pytest.approx(13.01 - 29.73 - loss_db, abs=0.05)


@pytest.mark.parametrize(
    ("signal", "line", "what"),
    [
        ({"signal": "follow", "source": "generator.output"}, "APPL:SQU 100,2,0", "first 8192 harmonics"),
        ({"signal": "formula", "expression": "abs(generator.output)"}, "APPL:NOIS", "through a formula"),
    ],
)
def test_a_spectrum_that_cannot_be_worked_out_fails_by_name(signal, line, what):
    values = {"analyser": {"input": signal}}
    bench = Bench("function-generator", "spectrum-analyser", values=values, clock="virtual")
    bench["generator"].connect().write(f"{line}\n".encode())
    with pytest.raises(ModelError, match=what), bench:
        bench["analyser"].connect().write(b"FREQ:STAR 1 MHZ;STOP 1.1 MHZ;:TRAC?\n")
