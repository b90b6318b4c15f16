"""Joins a client to the devices on a serial link, in the way that the link's settings call for.

A link whose address has settings is paced, and garbles a client that has other settings. A replay with none
in its address takes the recorded ones. It is not paced, since a replay has its own timing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from virtual_bus.core.transport import Connect, Protocol, Transport
from virtual_bus.links.base import Endpoint, Link
from virtual_bus.links.serial.garbling import Garbling, IsMatched
from virtual_bus.links.serial.uart import LineSettings, Uart
from virtual_bus.model.events import BusEvent


@dataclass(frozen=True)
class _UnpacedEndpoint(Endpoint):
    paced: bool = False
    """Tells a client that bytes take no time, although the endpoint has a `baud`."""


class SerialLine:
    def __init__(self, link: Link, connect_unpaced: Connect, uart: Uart | None = None) -> None:
        self._link = link
        self._connect_unpaced = connect_unpaced
        self.uart = uart
        """The latest client's line. Its bytes may still be crossing when the next client connects."""
        given = link.url.partition("?")[2]
        self._is_paced = bool(given)
        query = given or _recorded_settings(link)
        self.settings = LineSettings.parse(query) if query else None
        if self.settings and given and link.url.startswith("rfc2217:"):
            self.settings = replace(self.settings, checks_frame=True)

    @property
    def baud(self) -> int | None:
        return self.settings.baud if self.settings else None

    @property
    def endpoint_class(self) -> type[Endpoint]:
        return _UnpacedEndpoint if self.settings and not self._is_paced else Endpoint

    def connect(self, transport: Transport, has_settings: Callable[[LineSettings], bool]) -> Protocol:
        """Connect a client. `has_settings` says whether its port has the given settings just now."""
        if self.settings is None:
            return self._connect_unpaced(transport)
        is_matched = partial(has_settings, self.settings)
        garbling = Garbling(self._link, str(self.settings))
        if not self._is_paced:
            return _Gate(transport, self._connect_unpaced, is_matched, garbling)
        self.uart = Uart(transport, self._link, self.settings, is_matched, garbling, self.uart)
        return self.uart


def _recorded_settings(link: Link) -> str | None:
    """The settings at which the link's devices were recorded, if they are all replays."""
    specs = [runner.spec for runner in link.runners]
    if not all(spec.replays for spec in specs):
        return None
    recorded = specs[0].replays.header.devices.get(specs[0].name)
    return recorded.serial_settings if recorded else None


class _Gate(Transport, Protocol):
    """Holds a replay's client to the line's settings, and takes no time.

    The replay never gets the garbage. It would fail at once, although the client may yet find the settings.
    """

    def __init__(
        self, transport: Transport, connect: Connect, is_matched: IsMatched, garbling: Garbling
    ) -> None:
        self._transport = transport
        self._is_matched = is_matched
        self._garbling = garbling
        self._lost = False
        self._has_matched = False
        """Whether a request has had the right settings. We see a pty's settings only when we read it, and by
        then a client that has sent its last request may have changed them."""
        self.events = transport.events
        self._devices = connect(self)

    def receive(self, event: bytes | BusEvent) -> None:
        if isinstance(event, bytes) and not self._has_matched:
            if not self._is_matched():
                self._garbling.begin(self._garbling.garble(event))
                return
            self._has_matched = True
            self._garbling.end(self._devices)
        self._devices.receive(event)

    def resume(self) -> None:
        self._devices.resume()

    def idle(self) -> None:
        self._devices.idle()

    def finished(self) -> None:
        self._devices.finished()

    def lost(self) -> None:
        self._lost = True
        self._devices.lost()

    @property
    def queued(self) -> int:  # type: ignore[override]
        return self._transport.queued

    def write(self, data: bytes) -> None:
        if not self._lost:
            self._transport.write(data if self._is_matched() else self._garbling.garble(data))

    def signal(self, event: BusEvent) -> None:
        self._transport.signal(event)

    def throttle(self, paused: bool) -> None:
        self._transport.throttle(paused)

    def close(self, reset: bool = False) -> None:
        self._transport.close(reset)
