"""A CAN node that keeps sending the one frame that a descriptor lays out (OTDP §6.3)."""

import math
from fractions import Fraction

from otdp_host import Descriptor
from otdp_host.descriptor.connection import CanSettings
from otdp_host.descriptor.parameter import PackedBinding, Parameter
from otdp_host.shapes import MAX_INTEGER
from sims.sources.descriptor.values import Described, described_spec
from virtual_bus import CanDevice, CanFrame, Option
from virtual_bus.model.spec import DeviceSpec

_USUAL_PERIOD_MS = 20.0


def _raw_range(parameter: Parameter, packed: PackedBinding, scale: Fraction) -> tuple[int, int]:
    """The raw range that a field's bits can hold, narrowed to the parameter's range if the two overlap."""
    magnitude_bits = packed.width - 1 if packed.signed else packed.width
    most = min(2**magnitude_bits - 1, MAX_INTEGER)
    if parameter.type == "int":
        # The scaled value must not exceed `MAX_INTEGER` either.
        most = min(most, MAX_INTEGER // abs(int(scale)))
    least = max(-most - 1, -MAX_INTEGER) if packed.signed else 0
    if parameter.range:
        low, high = sorted(Fraction(str(bound)) / scale for bound in parameter.range)
        least_in_range = max(least, math.ceil(low))
        most_in_range = min(most, math.floor(high))
        if least_in_range <= most_in_range:
            return least_in_range, most_in_range
    return least, most


class _Field(Described):
    """A value that holds only what its bits can carry, and what the parameter's range allows."""

    def __init__(self, parameter: Parameter) -> None:
        packed = parameter.binding
        assert isinstance(packed, PackedBinding)
        self.packed = packed
        scale = Fraction(str(packed.scale))
        least, most = _raw_range(parameter, packed, scale)
        low, high = sorted([float(least * scale), float(most * scale)])  # The scale may be negative.
        super().__init__(parameter, (low, high), abs(packed.scale))

    def pack(self, level: float, payload: bytearray) -> None:
        """Write `level` into this field's bits of `payload`, and leave the other bits as they are."""
        packed = self.packed
        where = slice(packed.byte_offset, packed.byte_offset + packed.length_bytes)
        shift = packed.bit_offset or 0
        mask = ((1 << packed.width) - 1) << shift
        around = int.from_bytes(payload[where], packed.endianness) & ~mask
        bits = (round(level / packed.scale) << shift) & mask
        payload[where] = (around | bits).to_bytes(packed.length_bytes, packed.endianness)


class DescribedCan(CanDevice):
    period_ms: float

    def __init__(self, blank: CanFrame, fields: list[_Field]) -> None:
        self.blank = blank
        self.fields = sorted(fields, key=lambda field: -field.packed.width)

    def start(self) -> None:
        self.every(self.period_ms / 1000, self.report)

    def report(self) -> None:
        payload = bytearray(self.blank.data)
        # Where fields overlap, as a status byte and its flags do, the last to be packed wins: a field that
        # has been set, and otherwise the narrowest.
        for field in sorted(self.fields, key=lambda field: self.is_set(field.name)):
            field.pack(field.read(self), payload)
        self.send(self.blank._replace(data=bytes(payload)))


def build(descriptor: Descriptor) -> DeviceSpec:
    frame = descriptor.transport.settings
    assert isinstance(frame, CanSettings)
    fields = [_Field(parameter) for parameter in descriptor.parameters]
    # The frame comes often enough that a read is never kept waiting past its deadline.
    reading = descriptor.operations.read
    period_ms = min(_USUAL_PERIOD_MS, reading.timeout_ms / 2) if reading else _USUAL_PERIOD_MS
    blank = CanFrame(frame.receive_id, bytes(frame.payload_length), frame.extended, frame.fd)
    spec = described_spec(DescribedCan, descriptor, fields).with_arguments(blank, fields)
    return spec.with_options(period_ms=Option(period_ms, minimum=0.1, maximum=86_400_000))
