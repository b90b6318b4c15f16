"""What each standard action takes, with the rules that tie one setting to another (OTDP rule C03)."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from otdp_host.datasets.manifest import PortPair, TriggerKind
from otdp_host.shapes import (
    AboveZero,
    AtLeastZero,
    Closed,
    Distinct,
    Name,
    NonEmpty,
    Number,
    Omittable,
    OnlyTrue,
    Positive,
    Scalar,
    Text,
    Whole,
)

SampleCount = Whole[Annotated[int, Field(ge=1, le=1_000_000)]]
# For each protocol: the lines and the settings that its decoder takes, all of them and no others.
_DECODERS: dict[str, tuple[set[str], set[str]]] = {
    "uart": ({"rx"}, {"baud", "data_bits", "parity", "stop_bits"}),
    "i2c": ({"scl", "sda"}, set()),
    "spi": ({"clk", "cs", "mosi", "miso"}, {"cpol", "cpha", "bit_order", "word_bits"}),
}
# For each function of a multimeter: the quantity that it measures, and the unit.
DMM_FUNCTIONS = {
    "voltage_dc": ("voltage", "V"),
    "voltage_ac": ("voltage", "V"),
    "current_dc": ("current", "A"),
    "current_ac": ("current", "A"),
    "resistance_2w": ("resistance", "Ohm"),
    "resistance_4w": ("resistance", "Ohm"),
    "capacitance": ("capacitance", "F"),
    "frequency": ("frequency", "Hz"),
    "temperature": ("temperature", "K"),
    "continuity": ("continuity", "1"),
    "diode": ("voltage", "V"),
}


class Input(Closed):
    """An action's input, or a part of one."""

    def channel_ids(self) -> list[str]:
        """The channels that the action works on."""
        return []

    def conflict(self) -> str | None:
        """Why these settings can't go together, if they can't."""
        return None

    @model_validator(mode="after")
    def _has_no_conflict(self) -> Self:
        if conflict := self.conflict():
            raise ValueError(conflict)
        return self

    def _lacks(self, by: str, *keys: str) -> str | None:
        """A message that lists the missing `keys`, or None if none is missing. `by` names what needs them."""
        missing = [key for key in keys if getattr(self, key) is None]
        return f"{by} needs {', '.join(missing)}" if missing else None


class OnChannel(Input):
    channel: Name

    def channel_ids(self) -> list[str]:
        return [self.channel]


class Trigger(Input):
    kind: TriggerKind
    source_channel: Omittable[Name] = None
    slope: Omittable[Literal["rising", "falling"]] = None
    level_v: Omittable[Number] = None

    def conflict(self) -> str | None:
        needs = {"edge": ["source_channel", "slope", "level_v"], "external": ["source_channel"]}
        return self._lacks(f"an {self.kind} trigger", *needs.get(self.kind, []))


class Range(Input):
    mode: Literal["auto", "fixed"]
    value: Omittable[AboveZero] = None

    def conflict(self) -> str | None:
        agrees = (self.mode == "fixed") == (self.value is not None)
        return None if agrees else "a fixed range has a value, and an auto range has none"


class Configure(Input):
    configuration_id: Text


class Triggered(Configure):
    """The configuration of an acquisition."""

    trigger: Trigger


class Sampled(Triggered):
    channels: list[Any]
    sample_rate_hz: AboveZero
    sample_count: SampleCount

    def channel_ids(self) -> list[str]:
        return [each.channel for each in self.channels]


class Output(OnChannel):
    enabled: bool
    configuration_id: Omittable[Text] = None

    def conflict(self) -> str | None:
        return self._lacks("enabling", "configuration_id") if self.enabled else None


# The input of `telemetry`, which is only a list of channels. `Measure` builds on it.
class Telemetry(Input):
    channels: NonEmpty[Distinct[Name]]

    def channel_ids(self) -> list[str]:
        return self.channels


class Measure(Telemetry):
    configuration_id: Omittable[Text] = None


class MeasureConfigured(Measure):
    """A measurement that has no meaning without a configuration, as on a multimeter."""

    configuration_id: Text


class OnAcquisition(Input):
    acquisition_id: Text


class Arm(OnAcquisition):
    configuration_id: Text
    max_duration_ms: Positive


class Fetch(OnAcquisition):
    max_bytes: Positive
    allow_partial: bool


class Supply(OnChannel, Configure):
    voltage_v: Number
    current_limit_a: AboveZero
    ovp_v: AboveZero
    ocp_a: AboveZero


class Aperture(Input):
    seconds: Omittable[AboveZero] = None
    nplc: Omittable[AboveZero] = None
    line_frequency_hz: Omittable[Whole[Literal[50, 60]]] = None

    def conflict(self) -> str | None:
        agrees = self.model_fields_set in ({"seconds"}, {"nplc", "line_frequency_hz"})
        return None if agrees else "give either seconds, or nplc and line_frequency_hz"


class Multimeter(OnChannel, Configure):
    function: Literal[*DMM_FUNCTIONS]  # type: ignore[valid-type]
    range: Range
    aperture: Aperture
    autozero: bool


class ScopeChannel(OnChannel):
    coupling: Literal["ac", "dc", "ground"]
    range_v: AboveZero
    offset_v: Number
    probe_ratio: AboveZero


class Scope(Sampled):
    channels: NonEmpty[list[ScopeChannel]]
    pretrigger_fraction: Annotated[Number, Field(ge=0, le=1)]
    averaging_count: Omittable[Whole[Annotated[int, Field(ge=1, le=64)]]] = None


class LogicChannel(OnChannel):
    threshold_v: Number


class Logic(Sampled):
    channels: NonEmpty[list[LogicChannel]]


class DecoderSettings(Input):
    baud: Omittable[Positive] = None
    data_bits: Omittable[Whole[Literal[5, 6, 7, 8, 9]]] = None
    parity: Omittable[Literal["none", "even", "odd"]] = None
    stop_bits: Omittable[Annotated[Number, Field(ge=1, le=2, multiple_of=0.5)]] = None
    cpol: Omittable[Whole[Literal[0, 1]]] = None
    cpha: Omittable[Whole[Literal[0, 1]]] = None
    bit_order: Omittable[Literal["msb_first", "lsb_first"]] = None
    word_bits: Omittable[Positive] = None


class Decode(OnAcquisition):
    protocol: Literal["uart", "i2c", "spi"]
    line_map: dict[str, Name]
    settings: DecoderSettings

    def channel_ids(self) -> list[str]:
        return list(self.line_map.values())

    def conflict(self) -> str | None:
        lines, settings = _DECODERS[self.protocol]
        if (set(self.line_map), self.settings.model_fields_set) != (lines, settings):
            return f"{self.protocol} takes the lines {sorted(lines)} and the settings {sorted(settings)}"
        if self.settings.word_bits and self.settings.word_bits % 8 != 0:
            return "an SPI word must be whole bytes"
        return None


class DecodeAnnotated(OnAcquisition):
    decoder: Name
    channel_map: NonEmpty[dict[str, Name]]
    options: dict[str, Any]

    def channel_ids(self) -> list[str]:
        return list(self.channel_map.values())


class Generator(OnChannel, Configure):
    function: Literal["sine", "square", "ramp", "pulse", "noise", "dc", "arbitrary"]
    frequency_hz: AtLeastZero
    amplitude_vpp: AtLeastZero
    offset_v: Number
    phase_deg: Number
    load_ohm: AboveZero | None
    duty_cycle: Omittable[Annotated[Number, Field(gt=0, lt=1)]] = None
    waveform_id: Omittable[Text] = None

    def conflict(self) -> str | None:
        if self.function == "dc" and (self.frequency_hz or self.amplitude_vpp):
            return "dc has a frequency and an amplitude of zero"
        needs = {"square": ["duty_cycle"], "pulse": ["duty_cycle"], "arbitrary": ["waveform_id"]}
        return self._lacks(self.function, *needs.get(self.function, []))


class Upload(OnChannel):
    dataset_id: Text
    sample_rate_hz: AboveZero


class Load(OnChannel, Configure):
    # The load holds a constant current, voltage, resistance or power, and `setpoint` is that quantity.
    mode: Literal["cc", "cv", "cr", "cp"]
    setpoint: AtLeastZero
    min_voltage_v: AtLeastZero
    max_current_a: AboveZero
    max_power_w: AboveZero

    def conflict(self) -> str | None:
        return "a resistance must be above zero" if self.mode == "cr" and not self.setpoint else None


# The settings that a source-measure unit's fixed level (`Smu`) and its sweep (`Sweep`) have in common.
class Sourcing(OnChannel, Configure):
    source_function: Literal["voltage", "current"]
    compliance_abs: AboveZero
    sense: Literal["two_wire", "four_wire"]


class Smu(Sourcing):
    level: Number
    range: Range


class SweepPoint(Input):
    level: Number
    dwell_s: AboveZero


class Sweep(Sourcing, Triggered):
    points: NonEmpty[list[SweepPoint]]


class DaqChannel(OnChannel):
    quantity: Text
    unit: Text
    range: Range


class Daq(Sampled):
    channels: NonEmpty[list[DaqChannel]]
    sampling: Literal["simultaneous", "multiplexed"]


class SetControl(OnChannel):
    parameter: Name
    value: Scalar


class Connection(Input):
    from_: Name = Field(alias="from")
    to: Name

    def conflict(self) -> str | None:
        return "a channel can't be connected to itself" if self.from_ == self.to else None


class Route(Configure):
    connections: Distinct[Connection]
    break_before_make: OnlyTrue

    def channel_ids(self) -> list[str]:
        return list(dict.fromkeys(end for each in self.connections for end in (each.from_, each.to)))


class Spectrum(OnChannel, Triggered):
    centre_hz: AboveZero
    span_hz: AtLeastZero
    rbw_hz: AboveZero
    vbw_hz: AboveZero
    detector: Literal["peak", "rms", "average"]
    reference_level_dbm: Number
    attenuation_db: AtLeastZero
    preamp_enabled: bool
    points: Positive


class Vna(Triggered):
    ports: NonEmpty[Distinct[Name]]
    start_hz: AboveZero
    stop_hz: AboveZero
    points: Positive
    if_bandwidth_hz: AboveZero
    source_power_dbm: Number
    parameters: NonEmpty[list[PortPair]]

    def channel_ids(self) -> list[str]:
        return self.ports

    def conflict(self) -> str | None:
        if any(not {pair.response, pair.stimulus} <= set(self.ports) for pair in self.parameters):
            return "each port of a pair must be among the ports"
        return "stop_hz must be above start_hz" if self.stop_hz <= self.start_hz else None
