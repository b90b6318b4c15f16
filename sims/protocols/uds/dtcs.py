"""Diagnostic trouble codes, as text such as `P0301 U0100-87:08` and as bytes."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from virtual_bus import Value
from virtual_bus.errors import BenchError, quote

MOST_DTCS = 1000
"""This many codes, of four bytes each, fit in a response of 4,095 bytes."""
_FAILING = 0x2F
"""The default status. Its bits are: failed, failed this cycle, pending, confirmed, failed since a clear."""
_SYSTEMS = "PCBU"
"""The letter for the two highest bits: powertrain, chassis, body or network (SAE J2012)."""
_NOTATION = re.compile(
    r"(?:([PCBU])([0-3][0-9A-F]{3})(?:-?([0-9A-F]{2}))?|0X([0-9A-F]{6}))(?::([0-9A-F]{2}))?"
)
"""Matches one trouble code.

The first three groups are the letter, the digits and the failure type of `P0301-1C`. The fourth is the three
bytes of the other notation, `0x03011C`. The fifth is the status, which may follow either notation.
"""


class Dtc(NamedTuple):
    code: bytes
    status: int
    written: str

    def __bytes__(self) -> bytes:
        return self.code + bytes([self.status])


def parse_dtcs(text: str) -> list[Dtc]:
    words = text.replace(",", " ").split(maxsplit=MOST_DTCS)
    if len(words) > MOST_DTCS:
        raise BenchError(f"an ECU holds at most {MOST_DTCS} trouble codes")
    dtcs: dict[bytes, Dtc] = {}
    for dtc in map(_parse_dtc, words):
        if dtcs.setdefault(dtc.code, dtc).status != dtc.status:
            raise BenchError(f"{dtcs[dtc.code].written} and {dtc.written} give one code two statuses")
    return list(dtcs.values())


def _parse_dtc(word: str) -> Dtc:
    if not (found := _NOTATION.fullmatch(word.upper())):
        raise BenchError(
            f"{quote(word)} is no trouble code; write P0301, P0301-1C with a failure type, "
            "or 0x03011C, and add :08 for a status"
        )
    letter, digits, failure_type, raw, status = found.groups()
    if letter:
        raw = f"{_SYSTEMS.index(letter) << 14 | int(digits, 16):04X}{failure_type or '00'}"
    return Dtc(bytes.fromhex(raw), int(status, 16) if status else _FAILING, word)


def as_text(dtcs: Iterable[Dtc]) -> str:
    return " ".join(dtc.written for dtc in dtcs)


class DtcList(Value[str]):
    """A value that takes only trouble codes."""

    def check(self, found: Any) -> str:
        text = super().check(found)
        parse_dtcs(text)
        return text
