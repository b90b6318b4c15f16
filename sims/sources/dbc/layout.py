"""A message as the device plays it, and how a frame is matched with its message and decoded."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cantools.database import Message

from sims.sources.dbc.timing import Timing
from sims.sources.dbc.values import SignalValue
from virtual_bus import CanFrame

Raws = dict[SignalValue, Any]
"""The raw number of each DBC signal in one frame."""

# The parts of a J1939 ID (SAE J1939-21).
_SOURCE_ADDRESS = 0xFF
_DESTINATION_ADDRESS = 0xFF00
_PGN = 0x3FFFF00
_FIRST_BROADCAST_FORMAT = 240


class Undecodable(Exception):
    """A frame has a message's ID, but not its layout."""


Page = list[tuple[SignalValue, "Mapping[int, Page]"]]
"""DBC signals that travel together. A multiplexer comes with the page that each raw number selects."""


class Layout(NamedTuple):
    message: Message
    empty: CanFrame
    """A frame with the message's ID, flags and length, and with every bit unused."""
    values: Mapping[str, SignalValue]
    page: Page
    timing: Timing
    has_overlaps: bool
    is_j1939: bool

    def frame(self, payload: int) -> CanFrame:
        empty = self.empty
        data = payload.to_bytes(len(empty.data), "little")
        return CanFrame(empty.id, data, empty.extended, empty.fd, empty.bitrate_switch)

    def decode(self, data: bytes) -> Raws:
        if len(data) < self.message.length:
            raise Undecodable(f"its length is {len(data)}, and not {self.message.length}")
        raws: Raws = {}
        _decode(self.page, int.from_bytes(data, "little"), raws)
        return raws

    def describe(self, raws: Raws) -> str:
        shown = (f"{each.signal.name}={each.level(raw)} {each.unit or ''}" for each, raw in raws.items())
        return f"{self.message.name}: {', '.join(map(str.rstrip, shown))}" if raws else self.message.name


def _decode(page: Page, payload: int, raws: Raws) -> None:
    for value, branches in page:
        raws[value] = raw = value.bits.get(payload)
        if branches:
            if raw not in branches:
                raise Undecodable(f"its multiplexer {value.signal.name} is {raw}, which selects nothing")
            _decode(branches[raw], payload, raws)


def _pgn(id: int) -> int:
    """The bits of a J1939 ID that hold its parameter group number."""
    is_broadcast = (id >> 16) & 0xFF >= _FIRST_BROADCAST_FORMAT
    return id & _PGN if is_broadcast else id & _PGN & ~_DESTINATION_ADDRESS


def has_same_source(layout: Layout, frame: CanFrame) -> bool:
    """Whether the frame has the source address of the message's own sender.

    Only a J1939 frame can have another, because it can match a message by its PGN alone.
    """
    return not (layout.empty.id ^ frame.id) & _SOURCE_ADDRESS


class Layouts:
    """The messages of one bus."""

    def __init__(self, layouts: Iterable[Layout]) -> None:
        self.by_name = {layout.message.name: layout for layout in layouts}
        self._by_id = {(each.empty.id, each.empty.extended): each for each in self.by_name.values()}
        self._by_pgn: dict[int, list[Layout]] = defaultdict(list)
        for layout in self.by_name.values():
            if layout.is_j1939:
                self._by_pgn[_pgn(layout.empty.id)].append(layout)

    def matching(self, frame: CanFrame) -> list[Layout]:
        """The messages that a frame may be: the one with its ID, or else those with its J1939 PGN."""
        if frame.remote or frame.error:
            return []
        if layout := self._by_id.get((frame.id, frame.extended)):
            return [layout]
        group = self._by_pgn.get(_pgn(frame.id), []) if frame.extended else []
        # A message between the same addresses fits best, and then one from the same source.
        for addresses in (_SOURCE_ADDRESS | _DESTINATION_ADDRESS, _SOURCE_ADDRESS):
            if closer := [each for each in group if not (each.empty.id ^ frame.id) & addresses]:
                return closer
        return group
