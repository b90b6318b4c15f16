"""Values that depend on each other with no state between them, and long chains of values."""

import math
from typing import ClassVar

import numpy as np
import pytest
from scipy.optimize import brentq

from sims import Bench, BenchError, ModelError
from tests.virtual_bus.model.plants import follow, formula, plant
from virtual_bus import LineDevice, Value

THERMAL_V = 0.02585


class Diode(LineDevice):
    volts = Value(0.0, measured=True)

    @Value.computed(float)
    def ohms(self):
        return self.volts / (1e-12 * math.expm1(self.volts / THERMAL_V)) if self.volts else 1e12


class Converter(LineDevice):
    """It steps its input down by half with no loss, but gives at most 5 V."""

    input = Value(0.0, measured=True)
    drawn = Value(0.0, measured=True)

    output = Value.computed(float)(lambda self: min(5, self.input / 2))
    ohms = Value.computed(float)(lambda self: self.input**2 / self.drawn if self.drawn else 1e12)


class Stage(LineDevice):
    readings: ClassVar = []
    input = Value(1.0, measured=True)

    @Value.computed(float)
    def output(self):
        self.readings.append(self)
        return (self.input + self.input) / 2 + 1


@pytest.mark.parametrize("y", [follow("p.x", -0.5, 10), formula("10 - p.x / 2")])
def test_two_values_that_follow_each_other(y):
    with plant(x=follow("p.y", -0.5, 10), y=y) as bench:
        assert [bench["p"].get("x"), bench["p"].get("y")] == pytest.approx([20 / 3] * 2, rel=1e-9)


@pytest.mark.parametrize("amps", [1e-9, 1e-3, 1])
def test_an_smu_forces_a_current_into_a_diode_that_is_wired_as_a_loop(amps):
    devices = {
        "smu": {"model": "smu", "values": {"load_ohms": follow("diode.ohms")}},
        "diode": {"model": Diode, "values": {"volts": follow("smu.output")}},
    }
    with Bench(devices=devices, clock="virtual") as bench:
        bench["smu"].connect().write(f":SOUR:FUNC CURR;CURR {amps};:OUTP ON\n".encode())
        volts = THERMAL_V * math.log1p(amps / 1e-12)
        assert [bench["smu"].get("output"), bench["diode"].get("volts")] == pytest.approx([volts] * 2)


@pytest.mark.parametrize(("amps", "watts"), [(1, 5), (4, 0)])
def test_a_converter_passes_on_no_more_power_than_it_gets(amps, watts):
    devices = {
        "psu": {"model": "dc-psu", "values": {"load_ohms2": follow("converter.ohms")}},
        "converter": {
            "model": Converter,
            "values": {"input": follow("psu.output2"), "drawn": follow("load.power")},
        },
        "load": {"model": "electronic-load", "values": {"input": follow("converter.output")}},
    }
    with Bench(devices=devices, clock="virtual") as bench:
        bench["psu"].connect().write(b"APPL CH2,12,1;:OUTP ON\n")
        bench["load"].connect().write(b"CURR %d;:INP ON\n" % amps)
        powers = bench["psu"].get("power2"), bench["load"].get("power")
    # The overloaded converter pulls the supply down until the load is a plain resistor of 0.05 ohms.
    assert powers == pytest.approx([watts or 0.2] * 2)


def test_an_op_amp_with_feedback():
    with plant(u=0.25, x=formula("clip(1e6 * (p.u - p.x / 10), -12, 12)")) as bench:
        assert bench["p"].get("x") == pytest.approx(0.25e6 / (1 + 1e5), rel=1e-9)


def test_a_ladder_of_resistors_needs_many_cuts():
    nodes = {f"v{n}": formula(f"(p.v{n - 1} + p.v{n + 1}) / 2") for n in range(1, 10)}
    with plant(v0=10, v10=0, **nodes) as bench:
        assert [bench["p"].get(name) for name in nodes] == pytest.approx(np.arange(9, 0, -1))


def test_a_nonlinear_loop_is_solved_at_each_moment_of_a_waveform():
    values = {"u": {"signal": "sine", "amplitude": 1, "period_s": 1}, "x": formula("p.u - 5 * p.x**3")}
    with plant(**values) as bench:
        bench.advance(0.1)
        expected = brentq(lambda x: math.sin(0.2 * math.pi) - 5 * x**3 - x, 0, 1)
        assert bench["p"].get("x") == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("p.y + 1", "has no solution"),
        ("0 if p.y > 0.5 else 1", "has no solution"),
        ("p.y", "holds at any level"),
    ],
)
def test_a_loop_without_one_solution_is_refused_with_its_members(x, message):
    with plant(x=formula(x), y=follow("p.x")) as bench:
        with pytest.raises(ModelError, match=f"the loop of p.x, p.y {message}"):
            bench["p"].get("y")
        with pytest.raises(ModelError):
            bench.check()


def test_a_circle_of_wires_is_refused_at_once():
    with pytest.raises(BenchError, match="circle"):
        plant(x=follow("p.y", 2), y=follow("p.x", 0.5))


def test_a_chain_of_computed_values_is_worked_out_about_once():
    devices = {"s0": {"model": Stage}}
    devices |= {
        f"s{n}": {"model": Stage, "values": {"input": follow(f"s{n - 1}.output")}} for n in range(1, 1000)
    }
    with Bench(devices=devices, clock="virtual") as bench:
        Stage.readings.clear()
        assert bench["s999"].get("output") == 1001
    assert len(Stage.readings) <= 2 * 1000
