"""Says which frames of a CAN log are the host's. A logger hears all nodes alike, so the user has to tell."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from virtual_bus.core.traffic import Entry
from virtual_bus.errors import BenchError, quote
from virtual_bus.model.frames import EXTENDED_ID_BITS, CanFrame
from virtual_bus.recording import Recording

_ID = re.compile(r"(0x)?[0-9a-f]{1,8}", re.IGNORECASE)


class HostIds(NamedTuple):
    ids: frozenset[int] = frozenset()
    transmitted: bool = False
    """Whether the host's frames are those that the log marks as transmitted."""

    @classmethod
    def parse(cls, given: object) -> Self:
        """Read `tx`, hexadecimal IDs with commas between them, or a bench file's list of IDs."""
        if given is None or given == "":
            return cls()
        if isinstance(given, str) and given.strip().lower() == "tx":
            return cls(transmitted=True)
        if isinstance(given, str):
            given = given.split(",")
        return cls(frozenset(map(_identifier, given if isinstance(given, list | tuple) else [given])))

    def applied_to(self, recording: Recording) -> Recording:
        """Return a recording in which each frame that has one of these IDs is a request."""
        if self != HostIds() and not recording.header.has_can:
            raise BenchError(f"{recording.path} has no CAN device, so it has no host IDs to choose")
        if not self.ids:
            return recording
        if not any(map(self._is_hosts, recording.events())):
            listed = ", ".join(f"{number:X}" for number in sorted(self.ids))
            raise BenchError(
                f"{recording.path}: no frame has a host ID ({listed}); give the IDs that the driver sends"
            )

        def events() -> Iterator[Entry]:
            for event in recording.events():
                yield event._replace(kind="in") if self._is_hosts(event) else event

        return recording._replace(events=events)

    def _is_hosts(self, event: Entry) -> bool:
        return isinstance(frame := event.data, CanFrame) and frame.id in self.ids and not frame.error


def _identifier(given: object) -> int:
    if isinstance(given, str) and _ID.fullmatch(given.strip()):
        number = int(given, 16)
    else:
        number = given if type(given) is int else -1
    if not 0 <= number < 1 << EXTENDED_ID_BITS:
        raise BenchError(f"expected CAN IDs in hexadecimal, as in 7E0,7DF, or else tx; found {quote(given)}")
    return number
