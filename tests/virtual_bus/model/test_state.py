"""Integrators, filters and delays, against closed forms and SciPy."""

import math
import random

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import gammainc

from sims import BenchError, ModelError
from tests.virtual_bus.model.plants import delay, follow, formula, integrate, lowpass, plant
from virtual_bus import LineDevice, Value

OVEN = integrate("(20 + 0.8 * p.power - p.x) / 600", 20)
SAWTOOTH = {"signal": "ramp", "start": 0, "stop": 1, "duration_s": 0.001, "repeat": True}


def close(expected):
    """The accuracy that the manual states."""
    return pytest.approx(expected, rel=1e-5, abs=0)


def after(bench, seconds, name="x"):
    bench.advance(seconds)
    return bench["p"].get(name)


def test_a_lowpass_starts_settled_and_remembers():
    with plant(x=lowpass("p.power", 600), power=10) as bench:
        assert after(bench, 0) == 10
        bench["p"].set("power", 110)
        assert after(bench, 0) == 10
        assert after(bench, 600) == close(110 - 100 / math.e)
        bench["p"].set("power", 0)
        assert after(bench, 600) == close((110 - 100 / math.e) / math.e)


@pytest.mark.parametrize("stages", [2, 6, 40])
def test_equal_filters_answer_a_step_with_the_gamma_distribution(stages):
    chain = {f"x{n + 1}": lowpass(f"p.x{n}", 3) for n in range(stages)}
    with plant(x0=0, **chain) as bench:
        bench["p"].set("x0", 1)
        assert after(bench, 3 * stages, f"x{stages}") == close(gammainc(stages, stages))


@pytest.mark.parametrize("lag_s", [1e-5, 1e-3, 600])
def test_a_sawtooth_through_six_equal_filters_is_its_fourier_series(lag_s):
    chain = {f"x{n + 1}": lowpass(f"p.x{n}", lag_s) for n in range(6)}
    k = np.arange(1, 5000)
    with plant(x0=SAWTOOTH, **chain) as bench:
        for _ in range(5):
            level = after(bench, 700.00013, "x6")
            turns = 2j * np.pi * k * 1000
            harmonics = np.exp(2j * np.pi * k * (bench.now * 1000 % 1)) / (1 + turns * lag_s) ** 6
            assert level == close(0.5 - (harmonics.imag / (np.pi * k)).sum())


def test_a_filter_takes_a_clipped_input_as_clipped():
    sine = {"signal": "sine", "amplitude": 1, "period_s": 1e-3}
    with plant(sine=sine, rectified=formula("max(p.sine, 0)"), x=lowpass("p.rectified", 1000)) as bench:
        assert after(bench, 5) == close(1 / math.pi)


def test_a_fast_signal_can_drive_a_slow_state_through_a_filter():
    with plant(pwm=SAWTOOTH, power=lowpass("p.pwm", 100), x=OVEN) as bench:
        assert after(bench, 0.05) == close(20 + 0.4 * -math.expm1(-0.05 / 600))


@pytest.mark.parametrize(
    ("values", "seconds", "expected"),
    [
        ({"power": 100, "x": OVEN}, 600, 100 - 80 / math.e),
        ({"x": integrate("p.v", 1), "v": integrate("-p.x")}, 100, math.cos(100)),
        ({"x": integrate("cos(t)")}, 50, math.sin(50)),
        ({"x": integrate("-p.x", 1000)}, 12, 1000 * math.exp(-12)),
        ({"x": integrate(2)}, 86_400, 172_800),
        ({"x": integrate("1e6 * (sin(t) - p.x)")}, 100, math.sin(100 - 1e-6)),
        ({"x": integrate("-sqrt(max(p.x, 0))", 4)}, 3, 0.25),
        ({"x": integrate("0 if p.x >= 5 else 1")}, 100, 5),
        ({"x": integrate("1000 if 50 < t < 50.001 else 0")}, 100, 1),
        ({"x": integrate("100 if t % 10 < 0.01 else 0")}, 95, 10),
        ({"x": integrate("p.u"), "u": {"signal": "steps", "steps": [[900, 1e6], [900.000001, 0]]}}, 999, 1),
        ({"x": integrate("p.u"), "u": {**SAWTOOTH, "duration_s": 7}}, 700, 350),
        # Pulses that are far shorter than the solver's steps would be.
        ({"x": integrate("t % 1 < p.duty"), "duty": 0.03}, 10, 0.3),
        ({"x": integrate("p.u"), "u": formula("t % (1 / 50) < p.width"), "width": 0.002}, 1, 0.1),
        (
            {"x": integrate("p.u > cos(0.01)"), "u": {"signal": "sine", "amplitude": 1, "period_s": 1}},
            10,
            0.1 / math.pi,
        ),
        ({"x": integrate("3.3 < t - 1 < 3.31")}, 10, 0.01),
        ({"x": integrate("sin(2 * pi * t) > cos(0.01 * pi)")}, 5, 0.05),
        ({"x": integrate("max(0, 1 - abs(p.y - 700))"), "y": integrate(1)}, 1000, 1),
        (
            {"x": integrate("p.u"), "u": formula("exp(-(p.y - 700)**2)"), "y": integrate(1)},
            1000,
            math.pi**0.5,
        ),
        ({"x": integrate("p.on"), "on": True}, 5, 5),
        ({"x": integrate("p.e", 1), "e": formula("-p.y"), "y": follow("p.x", 2)}, 1, math.exp(-2)),
        ({"x": lowpass("p.y", 1e-4), "y": integrate("cos(t)")}, 100, math.sin(100 - 1e-4)),
        ({"x": delay("p.y", 3), "y": integrate("cos(t)")}, 10, math.sin(7)),
        ({"x": delay("p.y", 3), "y": delay("p.z", 2), "z": formula("sin(t)")}, 10, math.sin(5)),
        # The method of steps gives 1 - t + (t - 1)^2 / 2 - (t - 2)^3 / 6 from 2 s to 3 s.
        ({"x": integrate("-p.late", 1), "late": delay("p.x", 1)}, 3, -1 / 6),
        ({"x": formula("p.late + 1"), "late": delay("p.x", 0.1)}, 20.05, 201),
    ],
)
def test_closed_forms(values, seconds, expected):
    with plant(**values) as bench:
        assert after(bench, seconds) == close(expected)


@pytest.mark.parametrize("unit", [1e-18, 1e-12, 1e9])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"x": integrate("p.v"), "v": integrate("p.on - p.x")}, 1 - math.cos(8)),
        ({"x": integrate("p.on * cos(t)")}, math.sin(8)),
        ({"x": lowpass("p.on", 3)}, 1 - math.exp(-8 / 3)),
        ({"x": lowpass("p.off", 0.5)}, math.exp(-16)),
    ],
)
def test_accuracy_does_not_depend_on_the_unit(values, expected, unit):
    with plant(on=0, off=unit, **values) as bench:
        bench["p"].set("on", unit)
        bench["p"].set("off", 0)
        assert after(bench, 8) == close(expected * unit)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"x": integrate("sin(t)**2 + cos(t)**2 - 1")}, 0),
        (
            {"x": integrate("p.a - p.b / 3"), "a": integrate("-p.a / 9", 20), "b": integrate("-p.b / 9", 60)},
            0,
        ),
        ({"x": integrate("exp((t / 100)**4) - 1")}, 1e-3 / 5 + 1e-7 / 18),
    ],
)
def test_a_rate_that_is_all_rounding_does_not_stop_the_solver(values, expected):
    with plant(**values) as bench:
        assert after(bench, 10) == pytest.approx(expected, rel=1e-5, abs=1e-10)


def test_a_lowpass_starts_settled_on_the_first_of_several_steps():
    with plant(u={"signal": "steps", "steps": [[0, 20], [5, 30]]}, x=lowpass("p.u", 2)) as bench:
        assert [after(bench, 1), after(bench, 6)] == close([20, 30 - 10 / math.e])


def test_a_stiff_oscillator_agrees_with_scipy():
    with plant(x=integrate("p.v", 2), v=integrate("50 * (1 - p.x**2) * p.v - p.x")) as bench:
        level = after(bench, 100)
    exact = solve_ivp(
        lambda _, y: [y[1], 50 * (1 - y[0] ** 2) * y[1] - y[0]],
        (0, 100),
        [2, 0],
        "LSODA",
        rtol=1e-11,
        atol=1e-12,
    )
    assert level == close(exact.y[0, -1])


def test_a_state_moves_on_after_it_has_been_held_stiffly():
    with plant(clamp=1e6, x=integrate("1e-3 - p.clamp * (p.x - 1)", 1)) as bench:
        bench.advance(100)
        bench["p"].set("clamp", 0)
        assert after(bench, 1000) == close(2)


def test_a_delay_gives_each_setting_after_its_dead_time():
    with plant(u=1, x=delay("p.u", 5), y=lowpass("p.x", 2)) as bench:
        bench["p"].set("u", 2)
        bench.advance(1)
        bench["p"].set("u", 3)
        assert [after(bench, seconds) for seconds in (3.999, 0.001, 0.999, 0.001)] == [1, 2, 2, 3]
        assert bench["p"].get("y") == close(2 - math.exp(-0.5))


def test_a_long_delay_outlasts_many_changes():
    with plant(u=0, x=delay("p.u", 6000)) as bench:
        for second in range(6100):
            bench["p"].set("u", second)
            bench.advance(1)
        assert bench["p"].get("x") == 100


def test_results_do_not_depend_on_looks_or_on_the_size_of_an_advance():
    def run(most_ms):
        values = {
            "power": 0,
            "x": integrate("(20 + p.power - p.sensed) / 60 + sin(t)", 20),
            "late": delay("p.x", 0.7),
            "sensed": lowpass("p.late", 0.5),
        }
        meter = {"meter": {"model": "dmm", "values": {"input": follow("p.sensed")}}}
        choice = random.Random(most_ms)
        with plant(meter, **values) as bench:
            client = bench["meter"].connect()
            for power in (100, 0, 50):
                bench["p"].set("power", power)
                left = 10_000
                while left:
                    left -= (step := choice.randint(1, min(most_ms, left)) if most_ms else left)
                    bench.advance(step / 1000)
                    if most_ms:
                        bench.status()
                        bench["p"].set("power", 7)
                        client.write(b"READ?\n")
                        bench["p"].set("power", power)
            return [bench["p"].get(name) for name in values]

    assert run(0) == run(300) == run(5000)


def test_a_plant_outlasts_a_power_cycle_of_its_supply_but_not_a_reset():
    supply = {"psu": {"model": "dc-psu", "values": {"load_ohms1": 2}}}
    with plant(supply, x=integrate("psu.power1")) as bench:
        bench["psu"].connect().write(b"VOLT 4;OUTP ON\n")
        bench.advance(10)
        bench["psu"].inject("power_cycle")
        assert after(bench, 10) == close(80)
        bench.reset()
        assert after(bench, 10) == 0


def test_a_state_may_feed_back_through_what_an_instrument_computes():
    supply = {"psu": {"model": "dc-psu", "values": {"load_ohms1": follow("p.x")}}}
    with plant(supply, x=integrate("psu.power1", 2)) as bench:
        bench["psu"].connect().write(b"VOLT 4;OUTP ON\n")
        assert after(bench, 10) == close(math.sqrt(2**2 + 2 * 16 * 10))


def test_a_loop_of_filters_starts_at_its_steady_state():
    with plant(u=10, x=lowpass("p.e", 2), e=formula("p.u - p.x")) as bench:
        assert after(bench, 0) == close(5)
        bench["p"].set("u", 0)
        assert after(bench, 1) == close(5 / math.e)


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        ("p.x ** 2", r"p\.x diverges at 1 s"),
        ("10 * p.x", r"p\.x diverges at 6\.9"),
        ("1 / (p.x - 1)", r"p\.x: the formula .* divides by zero"),
        ("-1 + 0 * sqrt(p.x)", r"p\.x: the formula .* no real result"),
        ("1 if p.x < 2 else -1", r"p\.x chatters at 1"),
    ],
)
def test_what_cannot_be_worked_out_fails_by_name(rate, message):
    with plant(calm=integrate(1), x=integrate(rate, 1)) as bench:
        bench.advance(10)
        with pytest.raises(ModelError, match=message):
            bench.check()
        with pytest.raises(ModelError, match="the plant has stopped"):
            bench["p"].get("x")
        with pytest.raises(ModelError):
            bench.check()
        bench.reset()
        assert after(bench, 0, "calm") == 0


class Sensor(LineDevice):
    input = Value(0.0, measured=True)

    root = Value.computed(float)(lambda self: math.sqrt(5 - self.input))
    gap = Value.computed(float)(lambda self: math.nan if self.input > 5 else 1.0)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (integrate("sensor.root"), r"sensor\.root could not be computed: ValueError"),
        (lowpass("sensor.gap", 1), r"p\.x: its source is not a finite number"),
    ],
)
def test_a_computed_value_that_stops_the_plant_is_named(x, message):
    sensor = {"model": Sensor, "values": {"input": follow("p.y")}}
    with pytest.raises(ModelError, match=message), plant({"sensor": sensor}, y=integrate(1), x=x) as bench:
        bench.advance(10)


def test_trouble_that_lies_ahead_does_not_count_if_the_program_averts_it():
    with plant(flow=-1, x=integrate("p.flow + 0 * sqrt(p.x)", 10)) as bench:
        bench.advance(9.99)
        bench["p"].set("flow", 1)
        assert after(bench, 1) == close(1.01)


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        (integrate("p.y"), 'unknown value "y"'),
        (integrate("p.mode"), "p.mode is not a number"),
        (delay("p.x", 0), "delay_s"),
    ],
)
def test_mistakes_are_refused_at_the_start(signal, message):
    with pytest.raises(BenchError, match=message):
        plant(mode="idle", x=signal)
