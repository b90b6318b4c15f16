"""Example inputs for the standard actions. They add to any inputs in a driver package's test vectors."""

from typing import Any

from otdp_host import Descriptor
from otdp_host.profiles.catalog import catalog_of
from otdp_host.profiles.invocation import channels_of

Json = dict[str, Any]

_AUTO = {"mode": "auto"}
_NOW = {"trigger": {"kind": "immediate"}}
_SAMPLED = {"sample_rate_hz": 10_000, "sample_count": 100, **_NOW}
_SOURCING = {"source_function": "voltage", "compliance_abs": 0.01, "sense": "two_wire"}


def examples(descriptor: Descriptor, action: str) -> list[Json]:
    """Return example inputs for an action, or none if the descriptor has no channel of the action's class.

    The inputs leave out configuration and acquisition IDs. The caller adjusts them to the descriptor's limits
    with `fitted`.
    """
    contract = catalog_of(descriptor).actions[action]
    if not (channels := channels_of(descriptor, contract.device_class)):
        return []
    pair = channels[:2]
    first = channels[0]
    if contract.name == "configure":
        return [_configuration(descriptor, contract.device_class, pair, size) for size in (1, 2)]
    points = [{"level": level, "dwell_s": 0.01} for level in (0.1, 0.2, 0.4, 0.5)]
    connections = [{"from": first, "to": other} for other in (channels[-1], pair[-1])]
    uart = {"baud": 1200, "data_bits": 8, "parity": "none", "stop_bits": 1}
    known: dict[str, list[Json]] = {
        "configure_sweep": [{"channel": first, **_SOURCING, "points": points, **_NOW}],
        "output": [{"channel": first, "enabled": enabled} for enabled in (True, False)],
        **{name: [{"channels": [first]}] for name in ("measure", "telemetry")},
        "arm": [{"max_duration_ms": 10_000}],
        "fetch": [{"max_bytes": 1 << 20, "allow_partial": False}],
        "decode": [{"protocol": "uart", "line_map": {"rx": first}, "settings": uart}],
        "upload": [{"channel": first, "dataset_id": "a-waveform", "sample_rate_hz": 4000}],
        "route": [{"connections": [each], "break_before_make": True} for each in connections],
        "set_control": [
            {"channel": channel.id, "parameter": name, "value": value}
            for channel in descriptor.channels or ()
            for name in channel.parameter_names
            for value in reversed(
                descriptor.by_name[name].range or descriptor.by_name[name].enum_values or (True, False)
            )
        ],
    }
    return known.get(contract.name, [{}])


def _configuration(descriptor: Descriptor, device_class: str, channels: list[str], size: int) -> Json:
    """An input for `configure`. `size` is 1 or 2, and scales a setting so that the two inputs differ."""
    one = {"channel": channels[0]}

    def each(**settings: Any) -> Json:
        return {"channels": [{"channel": name, **settings} for name in channels], **_SAMPLED}

    known: dict[str, Json] = {
        "dc_psu": one | {"voltage_v": size, "current_limit_a": 0.1, "ovp_v": 3, "ocp_a": 0.5},
        "dmm": one
        | {"function": "voltage_dc", "range": _AUTO, "autozero": True}
        | {"aperture": {"nplc": 10 ** (size - 1), "line_frequency_hz": 50}},
        "oscilloscope": each(coupling="dc", range_v=8 * size, offset_v=0, probe_ratio=1)
        | {"pretrigger_fraction": 0},
        "logic_analyser": each(threshold_v=0.7 * size),
        "function_generator": one
        | {"function": "sine", "frequency_hz": 500 * size, "amplitude_vpp": 1}
        | {"offset_v": 0, "phase_deg": 0, "load_ohm": 50},
        "electronic_load": one
        | {"mode": "cc", "setpoint": size / 10, "min_voltage_v": 0, "max_current_a": 1, "max_power_w": 10},
        "smu": one | _SOURCING | {"level": size / 2, "range": _AUTO},
        "daq": each(quantity="voltage", unit="V", range={"mode": "fixed", "value": 5 * size})
        | {"sampling": "simultaneous"},
        "spectrum_analyser": one
        | {"centre_hz": 1e7 * size, "span_hz": 1e6, "rbw_hz": 1e4, "vbw_hz": 1e4, "detector": "peak"}
        | {"reference_level_dbm": 0, "attenuation_db": 10, "preamp_enabled": False, "points": 101, **_NOW},
        "vna": {"ports": channels, "parameters": [{"response": channels[-1], "stimulus": channels[0]}]}
        | {"start_hz": 1e6, "stop_hz": 1e8 * size, "points": 11, "if_bandwidth_hz": 1000}
        | {"source_power_dbm": -5, **_NOW},
    }
    return known[device_class]


def fitted(value: Any, schema: Any) -> Any:
    """Adjust `value` to fit a JSON schema's `const`, `enum`, `minimum`, `maximum` and `maxItems`."""
    if not isinstance(schema, dict):
        return value
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if choices and value not in choices:
        return choices[0]
    if isinstance(value, dict):
        return {key: fitted(each, schema.get("properties", {}).get(key)) for key, each in value.items()}
    if isinstance(value, list):
        return [fitted(each, schema.get("items")) for each in value[: schema.get("maxItems")]]
    if type(value) in (int, float):
        return min(max(value, schema.get("minimum", value)), schema.get("maximum", value))
    return value
