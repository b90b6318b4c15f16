"""A PDO's mapping: which entries its bits carry (CiA 301 §7.5.2.36 and §7.5.2.38)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sims.sources.eds.aborts import Code, require
from sims.sources.eds.datatypes import DATA_TYPES, Integer
from sims.sources.eds.dictionary import Dictionary, ObjectValue
from sims.sources.eds.profile import RPDO_MAPPINGS, address

_MOST_BITS = 64


class Field(NamedTuple):
    value: ObjectValue | None
    """The mapped entry, or None for a dummy mapping, whose bits are skipped."""
    bits: int


def field_of(objects: Dictionary, mapping_index: int, word: int, *, from_client: bool) -> Field:
    """Look up the entry that `word`, one member of a mapping, refers to.

    The entry must be marked as mappable only if a client is writing the member (`from_client`). The data
    sheet's own mappings are not held to that rule.
    """
    index, subindex, bits = word >> 16, word >> 8 & 0xFF, word & 0xFF
    where = address(index, subindex)
    is_received = mapping_index in RPDO_MAPPINGS
    if index in DATA_TYPES:
        is_allowed = is_received and index in objects.sheet.dummies
        require(is_allowed or not from_client, Code.NOT_MAPPABLE, f"{where} cannot be a dummy here")
        return Field(None, bits)
    require(subindex in objects.members(index), Code.NO_SUCH_OBJECT, f"there is no {where} to map")
    value = objects.find(index, subindex)
    entry = value.entry
    require(0 < bits <= (entry.type.bits or _MOST_BITS), Code.NOT_MAPPABLE, f"{where} has no {bits} bits")
    require(entry.type.bits or bits % 8 == 0, Code.NOT_MAPPABLE, f"{where} is mapped in whole bytes")
    if from_client:
        require(entry.is_mappable, Code.NOT_MAPPABLE, f"{where} has PDOMapping=0")
        has_access = entry.is_writable if is_received else entry.is_readable
        require(has_access, Code.NOT_MAPPABLE, f"{where} has AccessType={entry.access}")
        require(bits % objects.sheet.granularity == 0, Code.NOT_MAPPABLE, "the node maps only whole bytes")
    return Field(value, bits)


def fields_of(objects: Dictionary, mapping_index: int, count: int) -> tuple[Field, ...]:
    """The first `count` members of a mapping. If they make no PDO, raise `Abort`."""
    words = objects.numbers(mapping_index)
    subindexes = range(1, min(count, _MOST_BITS + 1) + 1)
    require(all(each in words for each in subindexes), Code.PDO_TOO_LONG, f"it has no {count} members")
    fields = tuple(field_of(objects, mapping_index, words[each], from_client=False) for each in subindexes)
    require(length_of(fields) * 8 <= _MOST_BITS, Code.PDO_TOO_LONG, "it maps more than 64 bits")
    return fields


def length_of(fields: Sequence[Field]) -> int:
    return (sum(field.bits for field in fields) + 7) // 8


def pack(objects: Dictionary, fields: Sequence[Field]) -> bytes:
    packed = 0
    for value, bits in reversed(fields):
        number = int.from_bytes(objects.data(value), "little") if value else 0
        packed = packed << bits | number % (1 << bits)
    return packed.to_bytes(length_of(fields), "little")


def unpack(fields: Sequence[Field], data: bytes) -> Iterator[tuple[ObjectValue, bytes]]:
    """Each mapped entry, with its bytes as an SDO would carry them."""
    packed = int.from_bytes(data, "little")
    for value, bits in fields:
        packed, number = divmod(packed, 1 << bits)
        if not value:
            continue
        kind = value.entry.type
        if isinstance(kind, Integer) and kind.signed and number >> bits - 1:
            number += (1 << kind.bits) - (1 << bits)  # This extends the sign of a shortened field.
        yield value, number.to_bytes(kind.size or bits // 8, "little")
