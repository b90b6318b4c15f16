"""What the study of a driver finds. It is plain data, so the device runs none of the driver's code."""

import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Level = bool | int | float | str

NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
ECHO = "\ue000"
"""In a reply, this stands for the request."""
FIELD = "\ue001"
"""In a reply or a command, this stands for the text that carries a value."""

ADDRESSES = {
    "bus": "GPIB0::1::INSTR",
    "socket": "TCPIP0::192.0.2.1::5025::SOCKET",
    "serial": "ASRL1::INSTR",
    "lan": "TCPIP0::192.0.2.1::INSTR",
}
"""The name that a driver is given for each kind of link, since its terminators may depend on the kind."""


class Request(NamedTuple):
    """Which driver to study."""

    module: str
    name: str
    folder: str
    arguments: dict[str, Any]
    """Keyword arguments for the driver's constructor."""
    replies: dict[str, str]


class Terminators(NamedTuple):
    request: str
    reply: str
    """The reply's terminator is empty if the driver reads until the bus marks the end of the message."""


class Scale(NamedTuple):
    """How a number on the wire stands for a level: level = gain * number + offset."""

    gain: float = 1.0
    offset: float = 0.0
    whole: bool = False
    """Whether the driver reads only whole numbers."""

    def level(self, number: float) -> float:
        if (self.gain, self.offset) == (1, 0):
            return number
        return float(f"{self.gain * number + self.offset:.14g}")

    def text(self, level: float) -> str:
        number = float(level)
        if (self.gain, self.offset) != (1, 0):
            number = float(f"{(level - self.offset) / self.gain:.14g}")
        is_whole = self.whole or (number.is_integer() and abs(number) < 1e15)
        return str(round(number)) if is_whole and math.isfinite(number) else repr(number)


@dataclass
class Reading:
    """How the driver reads a value."""

    query: str
    lines: tuple[str, ...]
    """The lines of the reply. One of them holds `FIELD`."""
    scale: Scale | None = None
    fields: dict[Level, str] = field(default_factory=dict)
    """The field for each of the value's choices."""
    separator: str = ","
    """The text between the columns, where several values share one reply."""

    def field_for(self, level: Level) -> str:
        if level in self.fields:
            return self.fields[level]
        return self.scale.text(level) if self.scale and not isinstance(level, str) else str(level)


@dataclass
class Writing:
    """How the driver sets a value. With no choices and no scale, the field is any text."""

    before: str
    after: str
    """The parts of the command on each side of its field."""
    lines: tuple[str, ...] = ()
    """The acknowledgement that the driver reads after the command."""
    scale: Scale | None = None
    low: float = -math.inf
    high: float = math.inf
    choices: dict[str, Level] = field(default_factory=dict)
    """The level that each field stands for."""
    is_open: bool = False
    """Whether the driver states no limits, so that no field may be refused."""

    @property
    def takes_text(self) -> bool:
        return not self.scale and not self.choices


@dataclass
class Entry:
    """One property or parameter of the driver."""

    name: str
    default: Level
    unit: str | None = None
    reading: Reading | None = None
    writing: Writing | None = None
    choices: tuple[Level, ...] = ()


@dataclass
class Table:
    terminators: dict[str, Terminators]
    """The terminators for each kind of link on which the driver opens."""
    entries: list[Entry]
    fixed: dict[str, tuple[str, ...]]
    """A reply that the driver accepts, for each request after which it was seen to read."""
    opening: set[str]
    """The requests that the driver's constructor sends."""
    literals: set[str]
    """The strings in the driver's source that might be commands, such as one that a method sends."""
    words: set[str]
    """In upper case, each word of the strings in the driver's source and of the commands that it sent."""
    left_out: list[str]
    """The properties or parameters that use the wire in a way that the study could not follow."""
