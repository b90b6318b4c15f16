"""The checksums that protect a frame: the built-in ones, AUTOSAR's E2E profiles, and the user's functions."""

from binascii import crc_hqx
from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from operator import xor
from pathlib import Path
from typing import Any, NamedTuple

from sims.sources.code import import_beside
from sims.sources.dbc.layout import Layout
from sims.sources.dbc.values import SignalValue
from virtual_bus.errors import BenchError, quote, unknown

PROFILE_2 = "e2e-profile2"
PROFILE_5 = "e2e-profile5"
_PROFILE_2_DATA_IDS = 16


class Checksum(NamedTuple):
    compute: Callable[[bytes], int]
    """Computes the checksum from the whole payload, in which the checksum's own bits are 0."""
    counter: SignalValue | None = None
    """The rolling counter that belongs to an E2E profile."""


@cache
def _crc8_table(polynomial: int) -> list[int]:
    table = []
    for byte in range(256):
        crc = byte
        for _ in range(8):
            crc = (crc << 1 ^ polynomial if crc & 0x80 else crc << 1) & 0xFF
        table.append(crc)
    return table


def _crc8(polynomial: int, start_and_final_xor: int, data: bytes) -> int:
    table = _crc8_table(polynomial)
    crc = start_and_final_xor
    for byte in data:
        crc = table[crc ^ byte]
    return crc ^ start_and_final_xor


def _xor8(data: bytes) -> int:
    return reduce(xor, data, 0)


def sum4(data: bytes) -> int:
    return sum(byte // 16 + byte % 16 for byte in data) & 0xF


def xor4(data: bytes) -> int:
    high, low = divmod(_xor8(data), 16)
    return high ^ low


_crc8_autosar = partial(_crc8, 0x2F, 0xFF)

_PLAIN: dict[str, tuple[int, Callable[[bytes], int]]] = {
    "sum4": (4, sum4),
    "sum8": (8, lambda data: sum(data) & 0xFF),
    "sum16": (16, lambda data: sum(data) & 0xFFFF),
    "xor4": (4, xor4),
    "xor8": (8, _xor8),
    "crc8-sae-j1850": (8, partial(_crc8, 0x1D, 0xFF)),
    "crc8-sae-j1850-zero": (8, partial(_crc8, 0x1D, 0)),
    "crc8-autosar": (8, _crc8_autosar),
}
"""The checksums that need only the payload, each with its number of bits."""


def is_code(setting: object) -> bool:
    """Whether an entry of the option `checksums` names a function of the user's."""
    name = setting.get("name") if isinstance(setting, Mapping) else setting
    return isinstance(name, str) and ":" in name


def checksum_of(setting: object, layout: Layout, value: SignalValue, folder: Path) -> Checksum:
    """Make the checksum that an entry of the option `checksums` asks for.

    The entry is a checksum's name, or a table that has the key "name".
    """
    table = dict(setting) if isinstance(setting, Mapping) else {"name": setting}
    name = table.pop("name", None)
    if not isinstance(name, str):
        raise BenchError(f'expected a name such as "sum8", or a table with a "name", found {quote(setting)}')
    if value.signal.is_float or value.pages:
        raise BenchError("a float or a multiplexer cannot hold a checksum")
    is_profile = name in (PROFILE_2, PROFILE_5)
    data_id = table.pop("data_id", None) if is_profile else None
    if table:
        raise unknown("key", next(iter(table)), ["name", "data_id"] if is_profile else ["name"])
    if is_profile:
        return e2e_checksum(name, data_id, layout, value)
    if is_code(name):
        return _users(name, layout, value, folder)
    if name not in _PLAIN:
        raise unknown("checksum", name, [*_PLAIN, PROFILE_2, PROFILE_5])
    length, function = _PLAIN[name]
    if value.signal.length != length:
        raise BenchError(f"{name} has {length} bits, but this signal has {value.signal.length}")
    own = _whole_bytes(value, layout)
    size = layout.message.length
    return Checksum(lambda data: function(data[: own.start] + data[own.stop : size]))


def _whole_bytes(value: SignalValue, layout: Layout) -> range:
    """The bytes of the payload that the signal fills."""
    mask = value.bits.mask.to_bytes(len(layout.empty.data), "little")
    first = max(mask.find(0xFF), 0)
    return range(first, first + mask.count(0xFF))


def _users(name: str, layout: Layout, value: SignalValue, folder: Path) -> Checksum:
    module, _, attribute = name.rpartition(":")
    try:
        function = getattr(import_beside(module, folder), attribute)
    except (Exception, SystemExit) as error:
        raise BenchError(f"cannot load {name}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise BenchError(f"{name} is not a function")
    highest = (1 << value.signal.length) - 1

    def compute(data: bytes) -> int:
        result = function(layout.empty._replace(data=data))
        if not isinstance(result, int) or not 0 <= result <= highest:
            raise BenchError(f"{name} returned {quote(result)}, but {value.name} takes 0 to {highest}")
        return result

    return Checksum(compute)


def signal_at(layout: Layout, mask: int) -> SignalValue | None:
    """The integer signal that has exactly these bits of the payload."""
    plain = (each for each, branches in layout.page if not branches and not each.signal.is_float)
    return next((each for each in plain if each.bits.mask == mask), None)


def e2e_checksum(profile: str, data_id: Any, layout: Layout, value: SignalValue) -> Checksum:
    """Profile 2 or 5 of AUTOSAR's E2E protocol. An ARXML file may give the data ID and the length."""
    described = layout.message.autosar.e2e if layout.message.autosar else None
    size = (described and described.payload_length) or layout.message.length
    if data_id is None and described:
        data_id = described.data_ids
    ids = list(data_id) if isinstance(data_id, list | tuple) else [data_id]
    if profile == PROFILE_2:
        return _profile_2(ids * _PROFILE_2_DATA_IDS if len(ids) == 1 else ids, size, layout, value)
    return _profile_5(ids, size, layout, value)


def _are_ids(ids: list[Any], count: int, highest: int) -> bool:
    return len(ids) == count and all(type(each) is int and 0 <= each <= highest for each in ids)


def _profile_2(ids: list[Any], size: int, layout: Layout, value: SignalValue) -> Checksum:
    if not _are_ids(ids, _PROFILE_2_DATA_IDS, 0xFF):
        raise BenchError(f'give {{ name = "{PROFILE_2}", data_id = [...] }}, with 16 numbers from 0 to 255')
    counter = signal_at(layout, 0x0F00)
    if value.bits.mask != 0xFF or not counter:
        raise BenchError(
            f"{PROFILE_2} needs its CRC in byte 0, and a counter signal in the low half of byte 1"
        )
    return Checksum(lambda data: _crc8_autosar(data[1:size] + bytes([ids[data[1] & 0xF]])), counter)


def _profile_5(ids: list[Any], size: int, layout: Layout, value: SignalValue) -> Checksum:
    if not _are_ids(ids, 1, 0xFFFF):
        raise BenchError(f'give {{ name = "{PROFILE_5}", data_id = N }}, with a number from 0 to 65535')
    own = _whole_bytes(value, layout)
    counter = signal_at(layout, 0xFF << 8 * own.stop)
    if value.bits.mask != 0xFFFF << 8 * own.start or not counter:
        raise BenchError(f"{PROFILE_5} needs its CRC in two whole bytes, and a counter signal in the next")
    ending = ids[0].to_bytes(2, "little")

    def compute(data: bytes) -> int:
        crc = crc_hqx(data[: own.start] + data[own.stop : size] + ending, 0xFFFF)
        # The low byte goes first on the wire, whichever order the database gives the signal.
        return int.from_bytes(crc.to_bytes(2, "little")) if value.bits.is_big_endian else crc

    return Checksum(compute, counter)
