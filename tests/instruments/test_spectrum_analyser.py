"""The spectrum analyser, on the generator. A sine of 0.632 Vpp is 0 dBm in 50 ohms."""

import numpy as np
import pytest
from pymeasure.instruments.agilent import AgilentE4408B

from tests.instruments.remote import Remote, drive, round_trip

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
    ("fault", "answer"), [("overload", "8;DBM"), ("uncalibrated", "256;DBM"), ("wrong_unit", "0;DBMV")]
)
def test_a_sweep_goes_wrong(analyser, fault, answer):
    analyser.device.inject(fault)
    assert analyser.ask("INIT;*WAI;:STAT:QUES:COND?;:UNIT:POW?", after_s=1) == answer


def test_too_little_attenuation_overloads_the_mixer(analyser):
    assert analyser.ask("POW:ATT 0;:INIT;*WAI;:STAT:QUES:COND?", after_s=1) == "8"


def test_the_marker_of_a_free_running_analyser_follows_its_input(start, closing):
    wired = {"analyser": {"input": {"signal": "follow", "source": "generator.output"}}}
    bench = start("function-generator", "spectrum-analyser", values=wired)
    generator, analyser = (Remote(bench, name, closing) for name in ("generator", "analyser"))
    generator.tell("APPL:SIN 1e6,2,0")
    assert analyser.numbers("FREQ:SPAN 1e5;CENT 1e6;:CALC:MARK:MAX;Y?", after_s=1) == [10]
    generator.tell("VOLT 0.2")
    assert analyser.numbers("CALC:MARK:Y?", after_s=1) == [-10]
    assert analyser.numbers("FREQ:CENT DEF;SPAN DEF;STAR?;STOP?") == [0, 26.5e9]
