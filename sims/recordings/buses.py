"""Gives each frame of a shared CAN bus once, as a client on the bus saw it.

A recording holds a frame once for each device on the bus: as the `out` of a device that sent it, and as an
`in` of every other device. Here the first device of a bus stands for all of them. Its `out` events are the
frames of every device, and its `in` events are the client's frames alone.
"""

from collections import Counter
from collections.abc import Iterator

from virtual_bus.core.traffic import Entry
from virtual_bus.model.frames import CanFrame
from virtual_bus.recording import Header, Recording


def followers_of(header: Header) -> dict[str, str]:
    """For each CAN device that is not the first on its bus, the name of the first."""
    firsts: dict[str, str] = {}
    followers = {}
    for name, device in header.devices.items():
        if device.link == "can" and device.bus and firsts.setdefault(device.bus, name) != name:
            followers[name] = firsts[device.bus]
    return followers


class BusView:
    """Takes a recording's events in order."""

    def __init__(self, header: Header) -> None:
        self._followers = followers_of(header)
        self._unheard: Counter[tuple[str, CanFrame]] = Counter()
        """The frames that followers have sent at the time `_ns`, each with the device that will hear it."""
        self._ns = 0

    def see(self, event: Entry) -> Entry | None:
        """Return the event as the first device's, or None if it only repeats a frame."""
        if not self._followers or not isinstance(event.data, CanFrame):
            return event
        if event.ns != self._ns:
            self._ns = event.ns
            self._unheard.clear()
        if first := self._followers.get(event.device):
            if event.kind == "in":
                return None
            self._unheard[first, event.data] += 1
            return event._replace(device=first)
        if event.kind == "in" and self._unheard[event.device, event.data]:
            self._unheard[event.device, event.data] -= 1
            return None
        return event


def as_clients_saw_it(recording: Recording) -> Recording:
    def events() -> Iterator[Entry]:
        return filter(None, map(BusView(recording.header).see, recording.events()))

    return recording._replace(events=events) if followers_of(recording.header) else recording
