"""Every value, option and fault of the release 599f3ec can still be set, and keeps its meaning.

`format2/settings.jsonl` lists what that release declared for each built-in model: each choice, or else the
limits and the default. That release also recorded `format2/settings-set.jsonl`. Never rewrite either file.
"""

from pathlib import Path

import pytest

from sims import Bench
from sims.instruments.settings import Coupled
from tests.clients import cli
from tests.release.test_promises import events

FILES = Path(__file__).parent / "format2"
RELEASED = events(FILES / "settings.jsonl")
each_model = pytest.mark.parametrize("released", RELEASED, ids=lambda released: released["model"])


def bench_of(model, **settings):
    return Bench(devices={"it": {"model": model, **settings}}, clock="virtual")


def ask(bench, line, after_s=0):
    client = bench["it"].connect()
    client.write(f"{line}\n".encode())
    bench.advance(after_s)
    return client.read().decode().strip()


@each_model
def test_a_bench_starts_with_any_released_level(released):
    for position in (0, 1, -1):
        values = {
            name: levels[position % len(levels)] for name, levels in released["values"].items() if levels
        }
        options = {name: levels[-1] for name, levels in released["options"].items() if levels}
        with bench_of(released["model"], values=values, options=options) as bench:
            assert set(released["values"]) <= set(bench.status()["devices"]["it"]["values"])
            assert set(released["faults"]) <= set(bench["it"].fault_kinds)


@each_model
def test_each_released_level_is_taken_unchanged_unless_it_is_a_status_or_a_view(released):
    with bench_of(released["model"]) as bench:
        spec = bench.engine.runners["it"].spec
        for name, levels in released["values"].items():
            if name in spec.fixed_values or isinstance(spec.values[name], Coupled):
                for level in levels:  # tests/instruments/test_outside_settings.py pins what `set` does.
                    bench["it"].repeat_set(name, level)
                bench.reset()
                continue
            for level in levels:
                bench["it"].set(name, level)
                assert (name, bench["it"].get(name)) == (name, level)
            bench["it"].set(name, None)


def test_a_recording_that_sets_former_values_verifies():
    result = cli("verify", FILES / "settings-set.jsonl")
    assert (result.exit_code, result.stdout) == (
        0,
        f"ok {FILES / 'settings-set.jsonl'}: 2 messages matched\n",
    )


def test_the_four_wire_range_still_overloads_a_reading_even_after_a_power_cycle():
    values = {"function": "FRESistance", "fresistance_range": 100, "fresistance_range_auto": False}
    with bench_of("dmm", values=values | {"input_ohms": 500}) as bench:
        assert ask(bench, "READ?", 1) == "+9.90000000E+37"
        assert ask(bench, "*RST;:FRES:RANG 1E4;*OPC?") == "1"
        assert bench["it"].get("fresistance_range") == 1e4
        bench["it"].inject("power_cycle", times=1)
        ask(bench, "*OPC?", 10)
        assert ask(bench, "READ?", 1) == "+9.90000000E+37"


def test_a_signal_on_a_former_value_drives_its_successor():
    values = {"trigger_level": {"signal": "follow", "source": "it.ch2"}, "ch2": 0.25}
    with bench_of("oscilloscope", values=values) as bench:
        bench["it"].set("ch2", 0.75)
        assert ask(bench, "TRIG:LEV?") == "+7.500000000000E-01"


def test_nplc_still_times_every_function_that_the_bench_gives_no_time_of_its_own():
    with bench_of("dmm", values={"resistance_nplc": 2, "nplc": 10}) as bench:
        assert ask(bench, "CURR:NPLC?;:RES:NPLC?") == "+1.00000000E+01;+2.00000000E+00"


def test_the_trigger_level_still_holds_for_every_channel_until_a_reset():
    with bench_of("oscilloscope", values={"trigger_level": 0.5}) as bench:
        assert ask(bench, "TRIG:SOUR CHAN3;LEV?") == "+5.000000000000E-01"
        assert ask(bench, "TRIG:LEV 2;*OPC?") == "1"
        assert bench["it"].get("trigger_level") == 2
        assert ask(bench, "*RST;:TRIG:LEV?") == "+0.000000000000E+00"


def test_a_sweep_below_the_analysers_band_is_still_made():
    with bench_of("vna", values={"start_hz1": 10, "stop_hz1": 1000}) as bench:
        assert ask(bench, "SENS:SWE:POIN 2;:SENS:FREQ:DATA?") == "+1.00000000000E+001,+1.00000000000E+003"


@pytest.mark.parametrize(
    ("model", "values", "line", "released_reply"),
    [
        ("dmm", {"voltage_range_auto": False, "input": 50}, "READ?", [50]),
        ("dmm", {"fresistance_range_auto": False}, "FRES:RANG?", [1e8]),
        ("dmm", {"voltage_range": 1, "voltage_range_auto": False}, "VOLT:RANG?", [1]),
        ("vna", {"power1": -40}, "SENS:SWE:POIN 11;:SOUR:POW?", [-40]),
        ("vna", {"sweep_time1": 0.001, "sweep_time_auto1": False}, "SENS:SWE:TIME?", [0.001]),
        (
            "spectrum-analyser",
            {"vbw": 5e6, "sweep_time": 1.5, "attenuation": 30, "points": 11},
            "FREQ:SPAN 1E6;:BAND:VID?;:SWE:TIME?;POIN?;:POW:ATT?",
            [5e6, 1.5, 11, 30],
        ),
    ],
)
def test_a_products_defaults_and_couplings_leave_a_benchs_settings_alone(model, values, line, released_reply):
    with bench_of(model, values=values) as bench:
        assert list(map(float, ask(bench, line, 1).split(";"))) == released_reply


@pytest.mark.parametrize(
    ("model", "line", "reply"),
    [
        ("oscilloscope", "TIM:RANG MIN;RANG?", "+5.000000000000E-08"),
        ("oscilloscope", "TIM:SCAL MIN;SCAL?", "+5.000000000000E-09"),
        ("vna", "SENS:FREQ:STAR 10;STAR?", "+3.00000000000E+005"),
        ("oscilloscope", "TIM:RANG 1E-9\nSYST:ERR?", '-222,"Data out of range"'),
        ("dmm", "VOLT:AC:RES 5\nSYST:ERR?", '-222,"Data out of range"'),
        ("spectrum-analyser", "BAND:VID 5E6\nSYST:ERR?", '-222,"Data out of range"'),
    ],
)
def test_commands_keep_to_the_products_limits(model, line, reply):
    with bench_of(model) as bench:
        assert ask(bench, line) == reply


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ({"diode_resolution": 0.1}, "it.diode_resolution has no effect"),
        (
            {"fresistance_range": 100, "resistance_range": 1e4},
            "it.fresistance_range gives way to resistance_",
        ),
    ],
)
def test_a_setting_that_cannot_keep_its_meaning_is_reported(values, warning, caplog):
    with bench_of("dmm", values=values):
        assert warning in caplog.text
