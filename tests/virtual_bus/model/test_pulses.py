"""A state takes in the whole area of a pulse that is far shorter than the solver's steps would be."""

import math
import sys
from functools import cache
from math import cos

import numpy as np
import pytest

from tests.virtual_bus.model.plants import delay, follow, formula, integrate, lowpass, plant
from virtual_bus import LineDevice, Value

SINE = {"signal": "sine", "amplitude": 1, "period_s": 4, "phase_deg": 10}


@cache
def remembered_double(level):
    return 2 * level


class Box(LineDevice):
    input = Value(0.0, measured=True)
    on = Value(False, measured=True)

    same = Value.computed(float)(lambda self: self.input)
    switched = Value.computed(float)(lambda self: float(self.on))
    pwm = Value.computed(float)(lambda self: float((self.now + 1) % 3 < 0.002))
    one_shot = Value.computed(float)(lambda self: float(3.3 <= self.now < 3.302))
    tick = Value.computed(float)(lambda self: float(int(self.now * 10) == 33))
    window = Value.computed(float)(lambda self: float(abs(self.input - 3.3) < 0.001))
    cached = Value.computed(float)(lambda self: remembered_double(self.input))
    math_peak = Value.computed(float)(lambda self: float(math.sin(self.now) > math.cos(0.001)))
    imported_peak = Value.computed(float)(lambda self: float(cos(self.input - 4.33) > cos(0.001)))
    numpy_peak = Value.computed(float)(lambda self: float(np.sin(self.now) > np.cos(0.001)))
    math_bell = Value.computed(float)(lambda self: math.exp(-1e6 * (self.now - 3.33) ** 2))
    math_pwm = Value.computed(float)(lambda self: float(math.fmod(self.now + 1.03, 3) < 0.002))
    numpy_window = Value.computed(float)(lambda self: float(np.where(np.abs(self.now - 3.33) < 0.001, 1, 0)))
    numpy_spike = Value.computed(float)(lambda self: np.clip(1 - 1000 * np.abs(self.now - 3.33), 0, 1))
    numpy_item = Value.computed(float)(lambda self: np.sign(self.now).item() * (abs(self.now - 3.33) < 0.001))
    numpy_sum = Value.computed(float)(lambda self: float(np.sum(self.input * np.array([1, 2]))))

    @Value.computed(float)
    def root(self):
        low, high = 0.0, 1 + self.input
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (middle, high) if middle * middle < self.input else (low, middle)
        return low


def area(box=None, **values):
    """The integral of `p.last` over ten seconds."""
    with plant({"box": {"model": Box, "values": box or {}}}, x=integrate("p.last"), **values) as bench:
        bench.advance(10)
        return bench["p"].get("x")


PULSES = {
    "steps": {"u": {"signal": "steps", "steps": [[3.3, 1], [3.302, 0]]}},
    "formula of t": {"u": formula("(t + 2.7) % 4.5 < p.width"), "width": 0.001},
    "formula of a state": {"u": formula("abs(p.y - 3.3) < 0.001"), "y": integrate(1)},
    "peaks of a sine": {"u": formula("p.sine < -cos(pi / 4000)"), "sine": SINE},
    "state": {"u": integrate("1000 * ((3.3 < t < 3.301) - (3.302 < t < 3.303))")},
    "difference of states": {
        "u": formula("p.a - p.b"),
        "a": integrate("1000 * (3.3 < t < 3.301)"),
        "b": integrate("1000 * (3.302 < t < 3.303)"),
    },
}
"""Each has an area of 0.002, and has a pulse neither at the start nor near the end."""
WAYS = {
    "delay": {"last": delay("p.u", 0.5)},
    "two delays": {"last": delay("p.a1", 0.5), "a1": delay("p.u", 0.7)},
    "lowpass": {"last": lowpass("p.u", 0.001)},
    "computed value": {"last": follow("box.same")},
    "computed value and delay": {"last": delay("box.same", 0.5)},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("pulse", PULSES)
def test_a_pulse_reaches_a_state_by_any_way(pulse, way):
    assert area({"input": follow("p.u")}, **PULSES[pulse], **WAYS[way]) == pytest.approx(0.002, rel=1e-5)


def test_a_pulse_reaches_a_state_through_a_lowpass_and_a_delay():
    values = {"filtered": lowpass("p.u", 0.001), "last": delay("p.filtered", 0.5)}
    assert area(**PULSES["steps"], **values) == pytest.approx(0.002, rel=1e-5)


def test_a_pulse_reaches_a_state_through_a_boolean():
    on = formula("abs(t - 3.3) < 0.001")
    assert area({"on": on}, last=follow("box.switched")) == pytest.approx(0.002, rel=1e-5)


@pytest.mark.parametrize("way", [follow, lambda source: delay(source, 0.5)], ids=["at once", "delayed"])
@pytest.mark.parametrize(
    ("name", "expected"), [("pwm", 0.006), ("one_shot", 0.002), ("tick", 0.1), ("window", 0.002)]
)
def test_a_pulse_that_a_model_makes_in_python(name, expected, way):
    assert area({"input": formula("t")}, last=way(f"box.{name}")) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("math_peak", 0.004),
        ("imported_peak", 0.002),
        ("numpy_peak", 0.004),
        ("math_bell", 0.001772454),  # The root of pi / 1e6.
        ("math_pwm", 0.006),
        ("numpy_window", 0.002),
        ("numpy_spike", 0.001),
        ("numpy_item", 0.002),
        ("numpy_sum", 150),
    ],
)
def test_a_pulse_that_a_model_makes_with_math_or_numpy(name, expected):
    assert area({"input": formula("t")}, last=follow(f"box.{name}")) == pytest.approx(expected, rel=1e-5)
    assert (math, cos) == (sys.modules["math"], sys.modules["math"].cos)


@pytest.mark.parametrize(("name", "expected"), [("cached", 120), ("root", 2 / 3 * (11**1.5 - 1))])
def test_a_model_may_iterate_or_keep_a_cache(name, expected):
    assert area({"input": formula("1 + t")}, last=follow(f"box.{name}")) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"last": formula("p.y > 0.5 * 3.3**2 - 5e-5"), "y": integrate("3.3 - t")}, 0.02),
        ({"last": formula("max(0, 1e-4 - (t - 3.3) * (t - 3.3))")}, 4e-6 / 3),
        ({"last": formula("t * exp(-t / 3.3) > 3.31 * exp(-3.31 / 3.3)")}, 0.02 - 2e-4 / 9.9),
        ({"last": formula("sin(t) + cos(t) > sqrt(2) * cos(0.001)")}, 0.004),
        ({"last": formula("exp(-1e6 * (t - 3.3) * (t - 3.3))")}, 0.001772454),  # The root of pi / 1e6.
    ],
)
def test_a_threshold_that_is_only_just_passed(values, expected):
    assert area(**values) == pytest.approx(expected, rel=1e-5)


def test_a_delay_passes_on_a_pulse_whose_formula_has_since_been_replaced():
    with plant(u=formula("abs(t - 3.3) < 0.001"), late=delay("p.u", 5), x=integrate("p.late")) as bench:
        bench.advance(4)
        bench["p"].set("u", 0)
        bench.advance(6)
        assert bench["p"].get("x") == pytest.approx(0.002, rel=1e-5)
