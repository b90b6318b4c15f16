"""The items that a reader makes of a CAN log's lines or blocks, and the parsers of their fields.

A reader raises `ValueError` for a damaged line or block.
"""

from typing import NamedTuple

from virtual_bus.errors import quote
from virtual_bus.model.frames import CanFrame

ERROR_FRAME = CanFrame(0, error=True)
"""An error frame with no details. Vector's and PEAK's details would mean something else to SocketCAN."""


class Logged(NamedTuple):
    microseconds: int
    channel: str
    frame: CanFrame
    doubt: str = ""
    """Why the frame may not be what crossed the bus. The user is warned."""
    transmitted: bool = False
    """Whether the log marks the frame as sent by the computer that made the log."""


class NoFrame(NamedTuple):
    """An entry that is known not to be a frame, such as a bus statistic. It is only counted."""

    what: str


class Loss(NamedTuple):
    """An entry that could not be read, and may have been a frame. The user is warned."""

    problem: str
    found: str = ""


Item = Logged | NoFrame | Loss

STOPS_SHORT = Loss("the file stops short, and what followed is lost")
MARKED_AS_CUT = (
    "it ends in a lone zero byte, with which a recorder marks a log that stops short, as on a full disk;"
    " record it again, or remove that byte to use the frames before it"
)
MAY_BE_CUT = "the last line has no line end, so its frame may be cut short"
SURPLUS = "what follows the frame's data is not understood, and is left out"


def not_understood(line: str) -> Loss:
    return Loss("this line is not understood, and is left out", line.strip())


def microseconds(number: str, per_unit: int = 1_000_000) -> int:
    """Parse a time into microseconds. `per_unit` is the number of microseconds in one unit of `number`.

    A decimal comma is accepted. A float is exact enough, even for the seconds since 1970.
    """
    try:
        return round(float(number.replace(",", ".")) * per_unit)
    except (ValueError, OverflowError):
        raise ValueError(f"expected a time, not {quote(number)}") from None


def integer(text: str, base: int, what: str) -> int:
    try:
        if text.isalnum():  # `int` alone would also accept a sign, spaces and underscores.
            return int(text, base)
    except ValueError:
        pass
    raise ValueError(f"expected {what}, not {quote(text)}")


def payload(cells: list[str], length: int, base: int = 16) -> bytes:
    """Parse `length` cells as bytes. A hex byte must have two digits, so that truncation is noticed."""
    try:
        data = bytes.fromhex(" ".join(cells[:length])) if base == 16 else bytes(map(int, cells[:length]))
        if len(data) == length <= len(cells):
            return data
    except ValueError:
        pass
    raise ValueError(f"expected {length} data {'byte' if length == 1 else 'bytes'}")
