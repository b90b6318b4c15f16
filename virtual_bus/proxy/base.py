"""What every proxy does: it reaches its real device at power-on, and lets go of it at power-off."""

import socket
from contextlib import ExitStack
from dataclasses import replace

import simpy

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import BenchError, place
from virtual_bus.links.net.tcp import parse_address
from virtual_bus.model.device import Device, Reply, StreamDevice
from virtual_bus.model.events import BusEvent, Control
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.surroundings import Process
from virtual_bus.time.loop import Loop

_CONNECT_S = 5
_LINGER_S = 5
"""How long a client still gets replies after it has closed its sending side of the connection."""


class Proxy(Device):
    device_runner: DeviceRunner

    @classmethod
    def spec_for(cls, url: str) -> DeviceSpec:
        return replace(cls.device_spec().with_arguments(url), name="proxy", proxy_for=url)

    def __init__(self, url: str) -> None:
        self._proxy_for = url
        self._resources = ExitStack()

    def start(self) -> None:
        if self.device_runner.loop is None:
            raise BenchError(f"{self._proxy_for} is real, and cannot run in virtual time")
        self._loop: Loop = self.device_runner.loop
        with place(self._proxy_for):
            self._reach()

    def stop(self) -> None:
        self._resources.close()

    def _reach(self) -> None:
        """Connect to the real device, and put on `_resources` whatever must be closed."""
        raise NotImplementedError

    def _dial(self) -> socket.socket:
        try:
            far = socket.create_connection(parse_address(self._proxy_for), _CONNECT_S)
        except (OSError, UnicodeError) as error:
            raise BenchError(f"cannot connect: {getattr(error, 'strerror', None) or error}") from None
        far.setblocking(False)
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return far


class ByteProxy(Proxy, StreamDevice):
    def handle_bus_event(self, event: BusEvent) -> Reply:
        if event is not Control.EOF:
            return super().handle_bus_event(event)
        self.after(_LINGER_S, self.client.close)
        return None

    def _wait(self, event: simpy.Event) -> Process[None]:
        """A handler returns this to hold its client's next request until the event."""
        yield event
