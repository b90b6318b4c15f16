"""VISA resource names. One instrument's name has many spellings, and all of them parse to equal values."""

import re
from dataclasses import dataclass, field

from virtual_bus.errors import BenchError, quote

_NUMBER = r"0x[0-9a-f]{1,4}|\d{1,5}"
_BOARD = r"(?P<board>\d{0,5})"
_HOST = r"(?P<host>\[[^\]\s]+\](?:,\d+)?|[\w.,%-]+(?::\d+)?)"
_USB = rf"USB{_BOARD}::(?P<vendor>{_NUMBER})::(?P<product>{_NUMBER})::(?P<serial>(?:[^:]|:(?!:))+)"
_SYNTAX = {
    ("GPIB", "INSTR"): rf"GPIB{_BOARD}::(?P<primary>\d{{1,5}})(?:::(?P<secondary>\d{{1,5}}))?",
    ("USB", "INSTR"): rf"{_USB}(?:::(?P<number>\d{{1,3}}))?",
    ("USB", "RAW"): rf"{_USB}(?:::(?P<number>\d{{1,3}}))?",
    ("TCPIP", "INSTR"): rf"TCPIP{_BOARD}::{_HOST}(?:::(?P<device>[\w,.-]+(?:\[.*\])?))?",
    ("TCPIP", "SOCKET"): rf"TCPIP{_BOARD}::{_HOST}::(?P<port>\d{{1,5}})",
    # This matches ASRL3, ASRLCOM3, COM3, and a path such as /dev/ttyUSB0 with or without ASRL before it.
    ("ASRL", "INSTR"): r"(?:ASRL(?:COM)?|COM(?=\d)|(?=/))(?P<board>\d{0,5}|/(?:[^:]|:(?!:))+)",
    ("VICP", "INSTR"): rf"VICP::{_HOST}",
}
_DEFAULTS = {"board": "0", "number": "0", "device": "inst0"}
_NO_SECONDARY = "65535"
"""VISA's VI_NO_SEC_ADDR, which stands for no secondary GPIB address."""
_LONGEST_NAME = 256


@dataclass(frozen=True)
class VisaName:
    interface: str = field(compare=False)
    resource_class: str = field(compare=False)
    parts: dict[str, str] = field(compare=False)
    canonical: str = field(compare=False)
    """The name as PyVISA spells it in full."""
    _key: str
    """What names are compared by: `canonical` in lower case, because VISA ignores letter case."""

    @property
    def is_stream(self) -> bool:
        """Whether it names a serial port or a raw socket, which has no END, clear, trigger or status byte."""
        return self.interface == "ASRL" or self.resource_class == "SOCKET"

    @property
    def is_rfc2217(self) -> bool:
        """Whether it stands for a serial port on the network. Only the backend `@otdp` makes such a name."""
        return self.canonical.startswith("rfc2217:")


def parse_name(text: str) -> VisaName:
    body = text.strip()
    suffix = "INSTR"
    # Accept an extra ::INSTR, which PyVISA appends when the resource class is written in lower case.
    if ending := re.search(r"::(INSTR|SOCKET|RAW)(::INSTR)?$", body, re.I):
        body = body[: ending.start()]
        suffix = ending[1].upper()
    if len(body) > _LONGEST_NAME:
        raise _not_a_name(text)
    for (interface, resource_class), syntax in _SYNTAX.items():
        if resource_class == suffix and (found := re.fullmatch(syntax, body, re.I | re.A)):
            given = {key: _plain(key, part) for key, part in found.groupdict("").items()}
            parts = {key: part for key, part in given.items() if part}
            address = [part for key, part in parts.items() if key != "board"]
            canonical = "::".join([interface + parts.get("board", ""), *address, suffix])
            return VisaName(interface, suffix, parts, canonical, canonical.lower())
    raise _not_a_name(text)


def _not_a_name(text: str) -> BenchError:
    return BenchError(
        f"{quote(text)} is not the VISA name of an instrument; write one such as GPIB0::8::INSTR, COM3, "
        "USB0::0x1AB1::0x0588::SERIAL::INSTR, TCPIP::HOST::INSTR or TCPIP::HOST::5025::SOCKET"
    )


def _plain(key: str, part: str) -> str:
    """Return the usual spelling of one part of a name, or its default if it was left out."""
    if key in ("vendor", "product"):
        return f"0x{int(part, 10 if part.isdecimal() else 16):04X}"
    if key == "secondary" and part == _NO_SECONDARY:
        return ""
    if part.isdecimal() and key != "serial":
        return str(int(part))
    return part or _DEFAULTS.get(key, "")
