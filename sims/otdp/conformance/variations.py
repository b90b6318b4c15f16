"""Variations on each device class's example configuration, to check a driver under many settings.

No number is 0 or 1 unless it must be, since those hide a wrong sign or factor.
"""

from typing import Any

from otdp_host.profiles.inputs import DMM_FUNCTIONS

Json = dict[str, Any]


def _fixed(value: float) -> Json:
    return {"range": {"mode": "fixed", "value": value}}


def variations(device_class: str, channels: list[str]) -> list[Json]:
    """Each variation holds the fields of `configure` or `configure_sweep` that it replaces."""
    first, last = channels[0], channels[-1]

    def each(*settings: Json) -> Json:
        """Give the first of `settings` to the last channel, the second to the one before it, and so on."""
        named = zip(reversed(channels), settings, strict=False)
        return {"channels": [{"channel": name, **own} for name, own in named]}

    def edge(slope: str) -> Json:
        return {"trigger": {"kind": "edge", "source_channel": last, "slope": slope, "level_v": 0.3}}

    sampled = {"sample_rate_hz": 25_000, "sample_count": 70}
    scope = {"coupling": "dc", "range_v": 6, "offset_v": 0.4, "probe_ratio": 10}
    volts = {"quantity": "voltage", "unit": "V", **_fixed(4)}
    amps = {"quantity": "current", "unit": "A", **_fixed(0.05)}
    kelvins = {"quantity": "temperature", "unit": "K", **_fixed(400)}
    wave = {"frequency_hz": 1300, "amplitude_vpp": 2.6, "offset_v": -0.7, "phase_deg": 35, "load_ohm": 75}
    points = [{"level": level, "dwell_s": 0.02} for level in (0.0007, -0.0003, 0.0011)]
    pairs = [{"response": one, "stimulus": other} for one in (first, last) for other in (last, first)]
    known: dict[str, list[Json]] = {
        "dc_psu": [
            {"channel": name, "voltage_v": 3.3, "current_limit_a": limit, "ovp_v": 4.5, "ocp_a": 0.6}
            for name, limit in ((first, 0.3), (last, 0.007))
        ],
        "dmm": [
            *({"function": name, "range": {"mode": "auto"}} for name in DMM_FUNCTIONS),
            {"function": "voltage_dc", **_fixed(7), "aperture": {"seconds": 0.04}, "autozero": False},
            {"function": "voltage_dc", **_fixed(0.1), "aperture": {"nplc": 2, "line_frequency_hz": 60}},
        ],
        "oscilloscope": [
            each(scope, scope | {"coupling": "ac"}) | sampled | {"pretrigger_fraction": 0.3} | edge("rising"),
            each(scope) | {"sample_count": 5000, "averaging_count": 4} | edge("falling"),
        ],
        "logic_analyser": [
            each({"threshold_v": 0.9}, {"threshold_v": -0.2}, {"threshold_v": 1.6})
            | sampled
            | edge("falling")
        ],
        "function_generator": [
            wave | {"function": "sine"},
            wave | {"function": "square", "duty_cycle": 0.3},
            wave | {"function": "pulse", "duty_cycle": 0.15},
            wave | {"function": "ramp", "load_ohm": None},
        ],
        "electronic_load": [
            {"mode": mode, "setpoint": setpoint, "min_voltage_v": 0.2, "max_current_a": 3, "max_power_w": 25}
            for mode, setpoint in (("cc", 0.7), ("cr", 13), ("cp", 0.9), ("cv", 2.4))
        ],
        "smu": [
            {"level": -1.3, "compliance_abs": 0.02, "sense": "four_wire", **_fixed(2)},
            {"level": 4.4, "compliance_abs": 0.003},
            {"source_function": "current", "level": 0.0007, "compliance_abs": 12},
            {"source_function": "current", "points": points, "compliance_abs": 12},
        ],
        "daq": [
            each(volts, amps, kelvins) | sampled | {"sampling": "multiplexed"} | edge("rising"),
            each(volts | {"range": {"mode": "auto"}}, volts | _fixed(1.5)) | {"sample_count": 5000},
        ],
        "spectrum_analyser": [
            {"centre_hz": 7e6, "span_hz": 3e6, "rbw_hz": 3e4, "vbw_hz": 3e3, "points": 141, "detector": "rms"}
            | {"reference_level_dbm": -10, "attenuation_db": 20, "preamp_enabled": True},
            {"span_hz": 0, "points": 124, "detector": "average"},
        ],
        "vna": [{"ports": [first, last], "parameters": pairs, "start_hz": 3e6, "stop_hz": 7e7, "points": 14}],
    }
    return known.get(device_class, [])
