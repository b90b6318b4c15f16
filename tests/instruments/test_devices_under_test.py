"""What a scope, a meter and an analyser see behind a formula, a computed value or a state."""

import math

import numpy as np
import pytest

from sims import Bench, ModelError
from tests.virtual_bus.model.plants import delay, follow, formula, integrate, lowpass
from virtual_bus import LineDevice, Value


class Amplifier(LineDevice):
    input = Value(0.0, measured=True)
    gain = Value(10.0)

    output = Value.computed(float)(lambda self: min(max(self.gain * self.input, -4), 4))
    hum = Value.computed(float)(lambda self: math.sin(math.tau * 50 * self.now))


AMPLIFIERS = [
    {"model": Amplifier, "values": {"input": follow("generator.output")}},
    {"model": "plant", "values": {"gain": 10, "output": formula("clip(dut.gain * generator.output, -4, 4)")}},
]


class Rig:
    """A generator of 1 Vpp at 1 kHz, a device under test, and three instruments on one of its values."""

    def __init__(self, closing, dut, output="dut.output"):
        devices = {
            "generator": {"model": "function-generator"},
            "dut": dut,
            "scope": {"model": "oscilloscope", "values": {"ch1": follow(output)}},
            "dmm": {"model": "dmm", "values": {"input": follow(output)}},
            "analyser": {"model": "spectrum-analyser", "values": {"input": follow(output)}},
        }
        self.bench = closing(Bench(devices=devices, clock="virtual"))
        self.clients = {name: self.bench[name].connect() for name in devices if name != "dut"}
        self.tell("generator", "APPL:SIN 1000,1,0")

    def tell(self, name, line, seconds=0):
        self.clients[name].write(f"{line}\n".encode())
        self.bench.advance(seconds)

    def ask(self, name, line, seconds=0.2):
        self.tell(name, line, seconds)
        return float(self.clients[name].read())

    def trace(self):
        shown = self.bench["scope"].get("trace")
        return np.array(shown["x"]), np.array(shown["lines"]["ch1"])


@pytest.mark.parametrize("dut", AMPLIFIERS, ids=["computed", "formula"])
def test_an_amplifier_clips_a_sine(closing, dut):
    rig = Rig(closing, dut)
    vpp = "CHAN1:RANG 19.9;:TIM:RANG 0.002;:DIG CHAN1;:MEAS:VPP? CHAN1"
    assert rig.ask("scope", vpp) == pytest.approx(8)
    clipped = np.clip(5 * np.sin(np.linspace(0, math.tau, 100_000, endpoint=False)), -4, 4)
    assert rig.ask("dmm", "MEAS:VOLT:AC?") == pytest.approx(clipped.std(), rel=1e-5)
    assert rig.ask("dmm", "MEAS:FREQ?") == pytest.approx(1000)
    rig.bench["dut"].set("gain", 2)
    assert rig.ask("scope", vpp) == pytest.approx(2)


@pytest.mark.parametrize(
    ("values", "hertz", "rms"),
    [
        ({"output": formula("abs(generator.output)")}, 2000, 0.5 * math.sqrt(0.5 - 4 / math.pi**2)),
        ({"output": formula("sin(2 * pi * 77 * t)")}, 77, 0.5**0.5),
        ({"output": formula("sin(2 * pi * 4 * t)")}, 4, 0.5**0.5),
        ({"output": delay("generator.output", 1e-4)}, 1000, 0.5 / 2**0.5),
        ({"output": lowpass("generator.output", 1 / (math.tau * 1000))}, 1000, 0.25),
        (
            {"output": integrate("100 * dut.v", 1), "v": integrate("-100 * dut.output")},
            100 / math.tau,
            0.5**0.5,
        ),
    ],
)
def test_the_meter_finds_the_frequency_and_the_rms(closing, values, hertz, rms):
    rig = Rig(closing, {"model": "plant", "values": values})
    rig.bench.advance(0.1)
    assert rig.ask("dmm", "CONF:FREQ;:DET:BAND 3;:READ?") == pytest.approx(hertz, rel=1e-4)
    assert rig.ask("dmm", "CONF:VOLT:AC;:DET:BAND 3;:READ?") == pytest.approx(rms, rel=1e-4)


def test_the_rms_of_a_modulated_carrier_takes_in_its_envelope(closing):
    output = formula("sin(2 * pi * 1000 * t) * sin(2 * pi * 10 * t)")
    rig = Rig(closing, {"model": "plant", "values": {"output": output}})
    assert rig.ask("dmm", "MEAS:VOLT:AC?") == pytest.approx(0.5, rel=2e-3)


def test_a_computed_value_may_read_the_time(closing):
    rig = Rig(closing, {"model": Amplifier}, "dut.hum")
    assert rig.ask("scope", "CHAN1:RANG 3.98;:TIM:RANG 0.04;:DIG CHAN1;:MEAS:VPP? CHAN1") == pytest.approx(2)


def test_noise_passes_through_a_computed_value(closing):
    rig = Rig(closing, {"model": Amplifier, "values": {"input": {"noise": 0.01}}})
    assert rig.ask("dmm", "MEAS:VOLT:AC?") == pytest.approx(0.1, rel=0.4)


def test_the_scope_keeps_the_charging_of_a_capacitor_whatever_happens_later(closing):
    rig = Rig(closing, {"model": "plant", "values": {"u": 0, "output": lowpass("dut.u", 1)}})
    rig.tell("scope", "CHAN1:RANG 2;:TIM:RANG 4;:TRIG:SWE NORM;LEV 0.5;:SING", 10)
    rig.bench["dut"].set("u", 1)
    rig.bench.advance(10)
    rig.bench["dut"].set("u", 0)
    rig.bench.advance(10)
    times, volts = rig.trace()
    assert volts == pytest.approx(np.maximum(1 - 0.5 * np.exp(-times), 0), abs=0.025)


def test_the_analyser_sees_the_harmonics_of_clipping(closing):
    rig = Rig(
        closing, {"model": "plant", "values": {"output": formula("0.1 if generator.output > 0 else -0.1")}}
    )
    rig.tell("generator", "FREQ 1e6")
    rig.tell("analyser", "FREQ:CENT 3e6;SPAN 1e5;:INIT", 5)
    third = 4 / math.pi * 0.1 / 3 / 2**0.5
    peak = max(next(iter(rig.bench["analyser"].get("trace")["lines"].values())))
    assert peak == pytest.approx(10 * math.log10(1000 * third**2 / 50), abs=0.05)


def test_a_spectrum_that_cannot_be_worked_out_fails_by_name(closing):
    rig = Rig(
        closing, {"model": "plant", "values": {"output": formula("sin(1e7 * t) + sin(2**0.5 * 1e7 * t)")}}
    )
    rig.tell("analyser", "INIT", 5)
    with pytest.raises(ModelError, match="analyser: cannot work out the spectrum"):
        rig.bench.check()
