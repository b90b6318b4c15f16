"""Checks that a dataset is what a standard action asked for (OTDP rules C09, M05, M06 and M09-M13)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from otdp_host.datasets.checks import skew_problems
from otdp_host.datasets.manifest import Dataset, DatasetError, Variable
from otdp_host.profiles import inputs
from otdp_host.profiles.invocation import Invocation
from otdp_host.profiles.lifecycle import Lifecycle

# The units that each quantity may be in. A quantity that isn't listed may have any unit.
_UNITS = {
    "voltage": ["V"],
    "current": ["A"],
    "power": ["W", "dBm"],
    "resistance": ["Ohm"],
    "capacitance": ["F"],
    "frequency": ["Hz"],
    "time": ["s"],
    "phase": ["deg"],
    "digital_level": ["1"],
    "continuity": ["1"],
    "connection_state": ["1"],
    "scattering_parameter": ["1"],
}
_HEX = re.compile(r"([0-9a-f]{2})*")


class Need(NamedTuple):
    """A variable that a channel must have. A `dtype` of None allows any datatype."""

    quantity: str
    unit: str
    dtype: str | None = "float64"

    def is_met_by(self, variable: Variable) -> bool:
        is_same = (variable.quantity, variable.unit) == (self.quantity, self.unit)
        return is_same and self.dtype in (None, variable.dtype)


class Expected(NamedTuple):
    """A dataset must be one of `kinds`, meet each channel's `needs`, and have axes of `length`, if set."""

    kinds: tuple[str, ...]
    needs: dict[str, list[Need]]
    length: int | None = None


_POWER = [Need("voltage", "V"), Need("current", "A"), Need("power", "W")]
_SMU = [Need("voltage", "V"), Need("current", "A"), Need("compliance_active", "1", "bool")]


def check_answer(call: Invocation, lifecycle: Lifecycle, dataset: Dataset) -> None:
    """Raise DatasetError if a standard action's dataset is not what was asked for."""
    if not call.contract.takes:  # A vendor's action has no input type. Only its schema checks it.
        return
    for problem in _problems(call, lifecycle, dataset):
        raise DatasetError(problem)


def _problems(call: Invocation, lifecycle: Lifecycle, dataset: Dataset) -> Iterator[str]:
    """Yield what is wrong. Take only the first problem, as each check assumes that earlier ones passed."""
    typed = call.typed
    settings = None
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
        if unasked := set(variable.channel_ids) - set(expected.needs):
            yield f"M10: {', '.join(sorted(unasked))} was not asked for"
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
    """What the action's dataset must contain. `settings` is the configuration behind it, if there is one."""

    def per_channel(*needs: Need) -> dict[str, list[Need]]:
        """Give these needs to each channel that the action names, or else to each configured channel."""
        channels = call.typed.channel_ids() or (settings or call.typed).channel_ids()
        return {channel: list(needs) for channel in channels}

    match call.contract.name, settings:
        case "telemetry", _:
            return Expected(("scalar_set", "table"), per_channel())
        case "decode" | "decode_annotated", _:
            return Expected(("event_log",), per_channel())
        case "measure", inputs.Multimeter(function=function):
            dtype = "bool" if function == "continuity" else "float64"
            return Expected(("scalar_set",), per_channel(Need(*inputs.DMM_FUNCTIONS[function], dtype)))
        case "measure", _:
            return Expected(
                ("scalar_set",), per_channel(*(_SMU if call.contract.device_class == "smu" else _POWER))
            )
        case _, inputs.Scope(sample_count=count):
            return Expected(("waveform",), per_channel(Need("voltage", "V")), count)
        case _, inputs.Logic(sample_count=count):
            return Expected(("digital_trace",), per_channel(Need("digital_level", "1", "logic")), count)
        case _, inputs.Sweep(points=points):
            return Expected(("table",), per_channel(*_SMU), len(points))
        case _, inputs.Daq(channels=channels, sample_count=count):
            dtypes = {"digital_level": "logic"}
            needs = {c.channel: [Need(c.quantity, c.unit, dtypes.get(c.quantity))] for c in channels}
            return Expected(("waveform", "table"), needs, count)
        case _, inputs.Spectrum(span_hz=span, points=count):
            return Expected(("spectrum" if span else "waveform",), per_channel(Need("power", "dBm")), count)
    assert isinstance(settings, inputs.Vna)
    return Expected(("network_parameters",), per_channel(), settings.points)


def _contents(dataset: Dataset, expected: Expected) -> Iterator[str]:
    """Yield a problem for each variable that a channel lacks, and for each axis of the wrong length."""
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
    if not expected.length:
        return
    for axis in dataset.axes:
        is_cut_short = dataset.status == "partial" and axis.length < expected.length
        if axis.length != expected.length and not is_cut_short:
            yield f"M05: the axis {axis.id} has {axis.length} points, but {expected.length} were configured"


def _class_rules(dataset: Dataset, settings: inputs.Triggered) -> Iterator[str]:
    """Yield the problems that only a fetch from a DAQ, a VNA or an SMU's sweep can have."""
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
            of_quantity = [variable for variable in dataset.variables if variable.quantity == quantity]
            if len(of_quantity) < 2:
                yield f"M13: a sweep needs the commanded {quantity} beside the measured one"


def _decoded(dataset: Dataset, request: inputs.Decode) -> Iterator[str]:
    """Yield a problem if decoded events lack a column, or have a bad payload or bad times (M13)."""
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
