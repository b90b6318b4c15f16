"""A fixed job for each instrument, which tells whether a mutant of its adapter changes a result.

Nothing here comes from `conform` or from the vectors: this file has its own inputs, levels and comparison.
"""

import json
from contextlib import closing, suppress
from typing import Any

from otdp_host import Descriptor
from sims.bench import Bench
from sims.otdp.virtual_time.driver import VirtualDriver

Json = dict[str, Any]
Call = tuple[str, Json]

SINE = {"signal": "sine", "offset": 0.9, "amplitude": 1.9, "period_s": 0.0021}
NOW = {"kind": "immediate"}
SOFTWARE = {"kind": "software"}
EDGE = {"kind": "edge", "source_channel": "ch2", "slope": "rising", "level_v": 1.1}
AUTO = {"mode": "auto"}
ONE = {"channel": "ch1"}
MEASURE = ("measure", {"channels": ["ch1"]})


def fixed(value: float) -> Json:
    return {"mode": "fixed", "value": value}


def acquired(first: Json, changes: Json, configure: str = "configure") -> list[Call]:
    arm, fetch = ("arm", {"max_duration_ms": 4000}), ("fetch", {})
    calls = [(configure, first), arm, fetch, (configure, first | changes), arm, fetch]
    return [
        *calls,
        (configure, first | {"trigger": SOFTWARE}),
        arm,
        ("trigger", {}),
        fetch,
        arm,
        ("abort", {}),
    ]


def sourced(*configurations: Json, measure: bool = True) -> list[Call]:
    calls: list[Call] = []
    for given in configurations:
        channel = {"channel": given["channel"]}
        calls += [("configure", given), ("output", channel | {"enabled": True})]
        if measure:
            calls.append(("measure", {"channels": [given["channel"]]}))
        calls.append(("output", channel | {"enabled": False}))
    return calls


def metered(function: str, span: Json, **aperture: float) -> list[Call]:
    autozero = function == "resistance_4w"  # A four-wire measurement requires autozero.
    given = ONE | {"function": function, "range": span, "aperture": aperture, "autozero": autozero}
    return [("configure", given), MEASURE]


def inputs(**settings: Any) -> Json:
    channels = [{"channel": name, **settings} for name in ("ch1", "ch2")]
    return {"channels": channels, "sample_rate_hz": 8000, "sample_count": 36, "trigger": NOW}


SUPPLY = ONE | {"voltage_v": 4.2, "current_limit_a": 0.8, "ovp_v": 5.1, "ocp_a": 0.9}
LOAD = ONE | {"mode": "cc", "setpoint": 1.4, "min_voltage_v": 2, "max_current_a": 6, "max_power_w": 70}
WAVE = ONE | {"function": "sine", "frequency_hz": 770, "amplitude_vpp": 3, "offset_v": 0.6, "phase_deg": 20}
WAVE |= {"load_ohm": 60}
SMU = ONE | {"source_function": "voltage", "compliance_abs": 0.004, "sense": "four_wire"}
SWEEP = SMU | {"points": [{"level": each, "dwell_s": 0.03} for each in (-2, 3, 6)], "trigger": NOW}
SPECTRUM = ONE | {"centre_hz": 5e6, "span_hz": 2e6, "rbw_hz": 1e5, "vbw_hz": 1e5, "detector": "rms"}
SPECTRUM |= {"reference_level_dbm": 5, "attenuation_db": 15, "preamp_enabled": False, "points": 101}
NETWORK = {"ports": ["ch1", "ch2"], "start_hz": 2e6, "stop_hz": 9e6, "points": 6, "if_bandwidth_hz": 3000}
NETWORK |= {"parameters": [{"response": port, "stimulus": "ch2"} for port in ("ch1", "ch2")]}
UART = {"protocol": "uart", "line_map": {"rx": "ch1"}}
UART |= {"settings": {"baud": 2000, "data_bits": 8, "parity": "none", "stop_bits": 1}}
LOGIC = acquired(inputs(threshold_v=1.2), {"trigger": EDGE, "sample_rate_hz": 16_000, "sample_count": 300})
TELEMETRY = ("telemetry", {"channels": ["fan", "led", "supply", "sensor"]})
BOTH = {"ch1": SINE, "ch2": SINE | {"amplitude": 0.7}}


def route(*pairs: tuple[str, str]) -> Call:
    return "route", {"connections": [{"from": a, "to": b} for a, b in pairs], "break_before_make": True}


JOBS: dict[str, tuple[Json, list[Call]]] = {
    "dc-psu": ({"load_ohms1": 9, "load_ohms2": 3}, sourced(SUPPLY, SUPPLY | {"channel": "ch2"})),
    "dmm": (
        {"input": -3.6, "input_amps": 0.04, "input_ohms": 4300},
        [
            *metered("voltage_dc", fixed(5), seconds=0.06),
            *metered("voltage_dc", fixed(1), nplc=3, line_frequency_hz=60),
            *metered("current_dc", fixed(0.05), seconds=0.02),
            *metered("resistance_4w", fixed(5000), seconds=0.02),
            *metered("voltage_ac", AUTO, seconds=0.02),
            *metered("continuity", AUTO, seconds=0.02),
        ],
    ),
    "electronic-load": ({"input": 9}, sourced(LOAD, LOAD | {"mode": "cr", "setpoint": 4})),
    "function-generator": (
        {},
        [
            *sourced(WAVE, WAVE | {"function": "square", "duty_cycle": 0.4}, measure=False),
            ("upload", ONE | {"sample_rate_hz": 9000}),
            ("configure", WAVE | {"amplitude_vpp": 19.5}),
        ],
    ),
    "smu": (
        {"load_ohms": 820},
        [
            *sourced(SMU | {"level": -2.5, "range": fixed(20)}, SMU | {"level": 7, "range": AUTO}),
            *acquired(SWEEP, {"sense": "two_wire"}, "configure_sweep"),
        ],
    ),
    "oscilloscope": (
        BOTH,
        acquired(
            inputs(coupling="dc", range_v=5, offset_v=0.2, probe_ratio=2) | {"pretrigger_fraction": 0.25},
            {"trigger": EDGE, "averaging_count": 2},
        ),
    ),
    "logic-analyser": (BOTH, [*LOGIC[:6], ("decode", UART), *LOGIC[6:]]),
    "daq": (
        BOTH,
        acquired(
            inputs(quantity="current", unit="A", range=fixed(0.02)) | {"sampling": "multiplexed"},
            inputs(quantity="voltage", unit="V", range=AUTO) | {"trigger": EDGE},
        ),
    ),
    "spectrum-analyser": (
        {"input": {"signal": "sine", "amplitude": 0.1, "period_s": 2e-7}},
        acquired(SPECTRUM | {"trigger": NOW}, {"span_hz": 0, "points": 121}),
    ),
    "vna": ({}, acquired(NETWORK | {"source_power_dbm": -12, "trigger": NOW}, {"points": 4})),
    "switch-matrix": (
        {},
        [
            route(("r2", "c3"), ("r4", "c7")),
            ("read_routes", {}),
            route(("r4", "c7"), ("r5", "c1")),
            ("read_routes", {}),
            ("open_all", {}),
        ],
    ),
    "embedded-controller": (
        {"supply": 3.1},
        [
            ("set_control", {"channel": "fan", "parameter": "fan_duty", "value": 37}),
            TELEMETRY,
            ("set_control", {"channel": "led", "parameter": "led_enabled", "value": True}),
            TELEMETRY,
        ],
    ),
}


def results(model: str, descriptor: Descriptor, lose_replies_from: int | None = None) -> str:
    """Run a model's job, and return every result and the model's settings after each, as text."""
    values, calls = JOBS[model]
    found: list[Any] = []
    devices = {"it": {"model": model, "values": values}}
    with (
        Bench(devices=devices, clock="virtual", seed=1) as bench,
        closing(VirtualDriver(descriptor, bench, "it")) as driver,
    ):
        declared = bench.engine.runners["it"].device.device_spec().values
        settings = [name for name, each in declared.items() if not each.measured and name != "trace"]
        driver.open()
        for number, (action, given) in enumerate(calls):
            if number == lose_replies_from:
                driver.device.inject("drop")
            if action == "upload":
                given = given | {"dataset_id": driver.add_waveform([0.5, -0.25, 1], 9000)}
            result = driver.invoke(action, **given).to_dict()
            with suppress(KeyError):
                del result["error"]["message"]  # A change of wording is not a change of result.
            found += [result, [driver.device.get(name) for name in settings]]
    return json.dumps(_without_times(found), default=str)


def _without_times(found: Any) -> Any:
    """Leave out the time stamps, which a harmless change in the pace of polling would move."""
    if isinstance(found, dict):
        return {key: _without_times(each) for key, each in found.items() if not key.endswith("_at")}
    return [*map(_without_times, found)] if isinstance(found, list) else found
