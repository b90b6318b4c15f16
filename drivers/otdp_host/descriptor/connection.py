"""A descriptor's `transport`: the kind of wire and its fixed settings. It never holds an address (§3)."""

from typing import Annotated, Literal

from pydantic import Field

from otdp_host.descriptor.pins import Provider
from otdp_host.shapes import Extensible, Name, Omittable, Positive, Text, Whole

TERMINATORS = {"lf": b"\n", "crlf": b"\r\n"}
CAN_CLASSIC_LENGTHS = range(9)
CAN_FD_LENGTHS = (*CAN_CLASSIC_LENGTHS, 12, 16, 20, 24, 32, 48, 64)
MAX_STANDARD_ID = 2**11 - 1
MAX_EXTENDED_ID = 2**29 - 1


class ScpiSettings(Extensible):
    write_termination: Literal["lf", "crlf"]
    read_termination: Literal["lf", "crlf", "transport_eom"]
    max_response_bytes: Positive


class SerialSettings(Extensible):
    baud: Positive
    data_bits: Whole[Literal[7, 8]]
    parity: Literal["none", "even", "odd"]
    stop_bits: Whole[Literal[1, 2]]
    rtscts: bool
    max_frame_bytes: Positive


class LanSettings(ScpiSettings):
    protocol: Literal["raw", "vxi11"]
    port: Whole[Annotated[int, Field(ge=1, le=0xFFFF)]]


class UsbSettings(ScpiSettings):
    vid: Whole[Annotated[int, Field(ge=0, le=0xFFFF)]]
    pid: Whole[Annotated[int, Field(ge=0, le=0xFFFF)]]


class UartScpiSettings(SerialSettings, ScpiSettings):
    pass


class UartJsonSettings(SerialSettings):
    framing: Literal["ndjson"]


class CanSettings(Extensible):
    receive_id: Whole[Annotated[int, Field(ge=0, le=MAX_EXTENDED_ID)]]
    extended: bool
    fd: bool
    payload_length: Whole[Annotated[int, Field(ge=1, le=64)]]


class I2cSettings(Extensible):
    address: Whole[Annotated[int, Field(ge=0, le=0x7F)]]


class SpiSettings(Extensible):
    mode: Whole[Literal[0, 1, 2, 3]]
    speed_hz: Positive
    bits_per_word: Whole[Literal[8]]


class CustomSettings(Extensible):
    protocol_reference: Text


class _Keyed(Extensible):
    """What every kind of transport has: the name under which a bench supplies its address."""

    connection_key: Name


class LanScpi(_Keyed):
    type: Literal["lan_scpi"]
    settings: LanSettings


class Usbtmc(_Keyed):
    type: Literal["usbtmc"]
    settings: UsbSettings


class UartScpi(_Keyed):
    type: Literal["uart_scpi"]
    settings: UartScpiSettings


class UartJson(_Keyed):
    type: Literal["uart_json"]
    settings: UartJsonSettings


class Serial(_Keyed):
    type: Literal["serial"]
    settings: SerialSettings


class Can(_Keyed):
    type: Literal["can"]
    settings: CanSettings


class I2c(_Keyed):
    type: Literal["i2c"]
    settings: I2cSettings


class Spi(_Keyed):
    type: Literal["spi"]
    settings: SpiSettings


class Custom(_Keyed):
    type: Literal["custom"]
    settings: CustomSettings
    provider: Omittable[Provider] = None


Connection = Annotated[
    LanScpi | Usbtmc | UartScpi | UartJson | Serial | Can | I2c | Spi | Custom, Field(discriminator="type")
]

# The bound on one transfer, where the descriptor sets none.
_DEFAULT_LIMIT = 2**20


def send_limit(connection: Connection) -> int:
    """The most bytes that one transfer may send, framing included."""
    settings = connection.settings
    return settings.max_frame_bytes if isinstance(settings, SerialSettings) else _DEFAULT_LIMIT


def receive_limit(connection: Connection) -> int:
    """The most bytes that one transfer may receive, framing included."""
    settings = connection.settings
    if isinstance(settings, UartScpiSettings):
        return min(settings.max_response_bytes, settings.max_frame_bytes)
    return settings.max_response_bytes if isinstance(settings, ScpiSettings) else send_limit(connection)
