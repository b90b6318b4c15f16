"""Whether a dataset is the one that a standard action asked for (C09, with M05, M06 and M09-M13)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from otdp_host.datasets.checks import skew_problems
from otdp_host.datasets.manifest import Dataset, DatasetError, Variable
from otdp_host.profiles import inputs
from otdp_host.profiles.invocation import Invocation
from otdp_host.profiles.lifecycle import Lifecycle

_UNITS = {
    "voltage": ["V"],
    "current": ["A"],
    "power": ["W", "dBm"],
    "resistance": ["Ohm"],
    "capacitance": ["F"],
    "frequency": ["Hz"],
    "time": ["s"],
    "phase": ["deg"],
} | {name: ["1"] for name in ("digital_level", "continuity", "connection_state", "scattering_parameter")}
_HEX = re.compile(r"([0-9a-f]{2})*")


class Need(NamedTuple):
    """A variable that each channel must have."""

    quantity: str
    unit: str
    dtype: str | None = "float64"

    def is_met_by(self, variable: Variable) -> bool:
        is_same = (variable.quantity, variable.unit) == (self.quantity, self.unit)
        return is_same and self.dtype in (None, variable.dtype)


class Expected(NamedTuple):
    kinds: tuple[str, ...]
    needs: dict[str, list[Need]]
    length: int | None = None


_POWER = [Need("voltage", "V"), Need("current", "A"), Need("power", "W")]
_SMU = [Need("voltage", "V"), Need("current", "A"), Need("compliance_active", "1", "bool")]


def check_answer(call: Invocation, lifecycle: Lifecycle, dataset: Dataset) -> None:
    """Raise DatasetError at the first breach."""
    for problem in _problems(call, lifecycle, dataset) if call.contract.takes else ():
        raise DatasetError(problem)


def _problems(call: Invocation, lifecycle: Lifecycle, dataset: Dataset) -> Iterator[str]:
    typed, settings = call.typed, None
    if isinstance(typed, inputs.OnAcquisition):
        settings = lifecycle.acquisition(call).configuration.effective
    elif isinstance(typed, inputs.Measure) and (name := typed.configuration_id or dataset.configuration_id):
        if name not in lifecycle.configurations:
            yield "M10: the dataset's configuration_id is not a current one"
        settings = lifecycle.configurations[name].effective
    if settings and dataset.configuration_id != settings.configuration_id:
        yield "M10: the dataset has another configuration_id"
    if dataset.acquisition_id != call.input.get("acquisition_id"):
        yield "M10: the dataset has another acquisition_id"
    expected = _expected(call, settings)
    if dataset.kind not in expected.kinds:
        yield f"M06: the dataset must be a {' or a '.join(expected.kinds)}"
    for variable in dataset.variables:
        if strangers := set(variable.channel_ids) - set(expected.needs):
            yield f"M10: {', '.join(sorted(strangers))} was not asked for"
        if variable.unit not in (units := _UNITS.get(variable.quantity, [variable.unit])):
            yield f"M06: {variable.id} is a {variable.quantity}, and must be in {' or '.join(units)}"
    yield from _contents(dataset, expected)
    if isinstance(typed, inputs.Fetch):
        assert isinstance(settings, inputs.Triggered)
        if dataset.status == "partial" and not typed.allow_partial:
            yield "M05: the dataset is partial, which the request does not allow"
        if dataset.trigger.source not in ("unknown", settings.trigger.kind):
            yield f"M09: the trigger was configured as {settings.trigger.kind}, not {dataset.trigger.source}"
        yield from _class_rules(dataset, settings)
    elif isinstance(typed, inputs.Decode):
        yield from _decoded(dataset, typed)


def _expected(call: Invocation, settings: inputs.Configure | None) -> Expected:
    def each(*needs: Need) -> dict[str, list[Need]]:
        channels = call.typed.channel_ids() or (settings or call.typed).channel_ids()
        return {channel: list(needs) for channel in channels}

    match call.contract.name, settings:
        case "telemetry", _:
            return Expected(("scalar_set", "table"), each())
        case "decode" | "decode_annotated", _:
            return Expected(("event_log",), each())
        case "measure", inputs.Multimeter(function=function):
            dtype = "bool" if function == "continuity" else "float64"
            return Expected(("scalar_set",), each(Need(*inputs.DMM_FUNCTIONS[function], dtype)))
        case "measure", _:
            return Expected(("scalar_set",), each(*(_SMU if call.contract.device_class == "smu" else _POWER)))
        case _, inputs.Scope(sample_count=count):
            return Expected(("waveform",), each(Need("voltage", "V")), count)
        case _, inputs.Logic(sample_count=count):
            return Expected(("digital_trace",), each(Need("digital_level", "1", "logic")), count)
        case _, inputs.Sweep(points=points):
            return Expected(("table",), each(*_SMU), len(points))
        case _, inputs.Daq(channels=channels, sample_count=count):
            dtypes = {"digital_level": "logic"}
            needs = {c.channel: [Need(c.quantity, c.unit, dtypes.get(c.quantity))] for c in channels}
            return Expected(("waveform", "table"), needs, count)
        case _, inputs.Spectrum(span_hz=span, points=count):
            return Expected(("spectrum" if span else "waveform",), each(Need("power", "dBm")), count)
    assert isinstance(settings, inputs.Vna)
    return Expected(("network_parameters",), each(), settings.points)


def _contents(dataset: Dataset, expected: Expected) -> Iterator[str]:
    for channel, needs in expected.needs.items():
        own = [variable for variable in dataset.variables if variable.channel_ids == [channel]]
        if not own and dataset.kind in ("scalar_set", "table"):
            yield f"M06: the dataset has nothing of {channel}"
        for need in needs:
            met = [variable for variable in own if need.is_met_by(variable)]
            if not met:
                yield f"M06: {channel} needs {need.quantity} in {need.unit}, as {need.dtype or 'any dtype'}"
            if expected.length and not any(variable.dimensions for variable in met):
                yield f"M06: the {need.quantity} of {channel} must lie along an axis"
    for axis in dataset.axes if expected.length else ():
        is_short = dataset.status == "partial" and axis.length < (expected.length or 0)
        if axis.length != expected.length and not is_short:
            yield f"M05: the axis {axis.id} has {axis.length} points, but {expected.length} were configured"


def _class_rules(dataset: Dataset, settings: inputs.Triggered) -> Iterator[str]:
    match settings:
        case inputs.Daq(sampling=sampling):
            if dataset.context.get("sampling", sampling) != sampling:
                yield f"M12: the sampling was configured as {sampling}"
            if sampling == "multiplexed":
                yield from skew_problems(dataset)
        case inputs.Vna(parameters=pairs):
            found = [variable for variable in dataset.variables if variable.port_pair]
            if {variable.port_pair for variable in found} != set(pairs):
                yield "M13: the port pairs are not those that were configured"
            if not all(map(Need("scattering_parameter", "1", "complex128").is_met_by, found)):
                yield "M06: each port pair needs a complex128 scattering_parameter"
        case inputs.Sweep(source_function=quantity):
            if sum(variable.quantity == quantity for variable in dataset.variables) < 2:
                yield f"M13: a sweep needs the commanded {quantity} beside the measured one"


def _decoded(dataset: Dataset, request: inputs.Decode) -> Iterator[str]:
    columns = {"start_s": "float64", "end_s": "float64", "payload_hex": "string", "status": "string"}
    if request.protocol == "i2c":
        columns |= {"address": "uint64", "direction": "string"}
    found = {variable.id: variable for variable in dataset.variables}
    for name, dtype in columns.items():
        if name not in found or found[name].dtype != dtype:
            yield f"M13: decoded events need the {dtype} variable {name}"
    if not all(_HEX.fullmatch(text or "") for text in found["payload_hex"].values or ()):
        yield "M13: payload_hex must be whole bytes in lowercase hexadecimal"
    times = zip(found["start_s"].values or (), found["end_s"].values or (), strict=False)
    if any(end < start for start, end in times if None not in (start, end)):
        yield "M13: an event ends before it starts"
