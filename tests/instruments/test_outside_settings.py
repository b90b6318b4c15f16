"""A setting from a test or the live page takes effect, a status takes none, and a trace is as measured."""

import json
import math

import pytest

from tests.clients import cli
from tests.instruments.remote import Remote
from tests.release.test_settings import ask, bench_of
from virtual_bus.errors import BenchError

VIEWS = [
    ("function-generator", {"high": 3, "low": 1}, "VOLT?;:VOLT:OFFS?", [2, 2]),
    ("function-generator", {"pulse_period": 0.004}, "FREQ?", [250]),
    ("function-generator", {"function_pulse_dcycle": 25}, "PULS:WIDT?", [0.00025]),
    ("function-generator", {"centre_frequency": 2000, "span": 200}, "FREQ:STAR?;STOP?", [1900, 2100]),
    ("spectrum-analyser", {"centre": 1e9, "span": 1e6}, "FREQ:STAR?;STOP?;:BAND?", [999.5e6, 1000.5e6, 1e4]),
    ("oscilloscope", {"scale2": 0.5, "timebase_scale": 0.002}, "CHAN2:RANG?;:TIM:RANG?", [4, 0.02]),
    ("vna", {"centre_hz2": 1e9, "span_hz2": 2e8}, "SENS2:FREQ:STAR?;STOP?", [9e8, 11e8]),
    ("smu", {"source_voltage_stop": 2, "source_voltage_step": 0.5}, "SOUR:SWE:POIN?", [5]),
]


def numbers(bench, line):
    return list(map(float, ask(bench, line, 1).split(";")))


@pytest.mark.parametrize(("model", "values", "line", "expected"), VIEWS)
def test_a_view_changes_the_settings_behind_it(model, values, line, expected):
    with bench_of(model) as bench:
        for name, level in values.items():
            bench["it"].set(name, level)
        assert numbers(bench, line) == expected
    with bench_of(model, values=values) as bench:
        assert numbers(bench, line) == expected
        bench["it"].inject("power_cycle", times=1)
        ask(bench, "*OPC?", 10)
        assert numbers(bench, line) == expected


@pytest.mark.parametrize(("setting", "reason"), [(-10, "offset out of range"), ({"noise": 1}, "no signal")])
def test_a_view_that_cannot_take_effect_is_refused_but_its_bench_file_opens(setting, reason, caplog):
    with bench_of("function-generator", values={"high": setting}) as bench:
        assert reason in caplog.text
        with pytest.raises(BenchError, match=reason):
            bench["it"].set("high", setting)
        assert numbers(bench, "VOLT:HIGH?;LOW?") == [0.05, -0.05]


@pytest.mark.parametrize(
    ("model", "values", "line", "expected"),
    [
        ("dc-psu", {"tracking": True, "voltage3": 4}, "INST:NSEL 2;:VOLT?", [4]),
        ("dmm", {"aperture": 0.01}, "VOLT:APER:ENAB?", [1]),
        ("smu", {"source_voltage": 50}, "SOUR:VOLT:RANG?", [210]),
        ("smu", {"source_voltage": 5, "source_voltage_range": 2.1}, "SOUR:VOLT?", [2.1]),
        ("spectrum-analyser", {"stop_hz": 1e6, "start_hz": 2e6}, "FREQ:STOP?", [2e6]),
        ("vna", {"start_hz1": 2e6, "stop_hz1": 1e6}, "SENS:FREQ:STAR?", [1e6]),
    ],
)
def test_a_setting_carries_along_what_is_tied_to_it(model, values, line, expected):
    with bench_of(model) as bench:
        for name, level in values.items():
            bench["it"].set(name, level)
        assert numbers(bench, line) == expected


def test_a_range_that_is_set_is_not_undone_by_autoranging():
    with bench_of("dmm", values={"input": 5}) as bench:
        bench["it"].set("voltage_range", 1)
        assert numbers(bench, "READ?") == [9.9e37]


@pytest.mark.parametrize(
    ("model", "name", "level"),
    [
        *((model, "acquisition", "RUNNING") for model in ("dmm:34401A", "daq", "oscilloscope", "smu", "vna")),
        *(("dc-psu", name, True) for name in ("limiting1", "ovp_tripped2", "ocp_tripped3")),
        ("electronic-load", "tripped", "none"),
        ("smu", "current_limited", True),
        ("smu", "voltage_limited", True),
    ],
)
def test_a_status_cannot_be_set(model, name, level):
    with bench_of(model) as bench:
        assert bench["it"].describe(name)["read_only"]
        with pytest.raises(BenchError, match=f"{name}: this is a status"):
            bench["it"].set(name, level)


def test_a_tripped_output_cannot_be_switched_on():
    with bench_of("dc-psu") as bench:
        assert numbers(bench, "VOLT:PROT 3\nVOLT 5\nOUTP 1\nVOLT:PROT:TRIP?") == [1]
        with pytest.raises(BenchError, match="the protection has tripped"):
            bench["it"].set("enabled1", True)


def test_a_bench_file_cannot_jam_an_instrument(caplog):
    with bench_of("dmm", values={"acquisition": "RUNNING", "input": 2}) as bench:
        assert numbers(bench, "READ?") == [2]
        assert "it.acquisition has no effect" in caplog.text


def test_a_recording_that_sets_a_status_still_verifies(tmp_path):
    at = {"time": 0.0, "device": "psu"}
    devices = {"psu": {"link": "tcp", "model": "dc-psu"}}
    lines = [
        {"otdp_sim_recording": 1, "seed": 0, "epoch": "2026-01-01T00:00:00Z", "devices": devices},
        at | {"connection": 1, "open": True},
        at | {"set": "ovp_tripped1", "to": True},
        at | {"connection": 1, "in": "VOLT:PROT:TRIP?\n"},
        at | {"connection": 1, "out": "1\n"},
        {"time": 0.0, "end": True},
    ]
    (file := tmp_path / "old.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert "1 message matched" in cli("verify", file).stdout


@pytest.mark.parametrize(
    ("model", "values", "line", "lines"),
    [
        ("dmm", {"input": 2}, "SAMP:COUN 2;:READ?", {"VOLT": [2, 2]}),
        ("smu", {}, "SOUR:VOLT 0.05;:OUTP 1;:READ?", {"current": [5e-5]}),
        ("daq", {"ch1": 500, "sample_count": 2}, "INIT", {"ch1": [math.inf, math.inf]}),
    ],
)
def test_the_trace_holds_what_was_measured(model, values, line, lines):
    with bench_of(model, values=values) as bench:
        ask(bench, line, 1)
        assert lines.items() <= bench["it"].get("trace")["lines"].items()


def test_the_network_analysers_trace_follows_its_format():
    with bench_of("vna", values={"start_hz1": 1e8, "points1": 2}) as bench:
        ask(bench, "CALC:PAR1:DEF S21;:CALC:DATA:FDAT?", 1)
        ask(bench, "CALC:FORM PHAS")
        trace = bench["it"].get("trace")
        assert (trace["lines"]["S21 phase"][0], trace["y_unit"]) == (pytest.approx(-45), "°")  # The corner.


@pytest.mark.parametrize(
    ("values", "line", "expected"),
    [
        ({"voltage_resolution": 1e-6}, "VOLT:NPLC?;RES?", [10, 1e-6]),  # 0.1 ppm of 10 V.
        ({"voltage_resolution": 1e-6, "nplc": 2}, "VOLT:NPLC?", [2]),
        ({"fresistance_range": 100, "fresistance_resolution": 3e-4}, "FRES:NPLC?", [0.02]),
        ({"frequency_resolution": 2e-5}, "FREQ:APER?", [1]),
    ],
)
def test_a_meters_resolution_sets_the_time_of_its_readings(start, closing, values, line, expected):
    assert Remote(start("dmm", values={"dmm": values}), "dmm", closing).numbers(line) == expected
