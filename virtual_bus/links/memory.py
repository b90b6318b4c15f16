"""`memory:`: a link with no descriptor, for clients in the same process and for virtual time."""

from collections import deque
from collections.abc import Callable
from typing import Any

from virtual_bus.core.can_bus import CanStation
from virtual_bus.core.delay_queue import QUEUE_BYTES
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.session import StreamStation
from virtual_bus.links.base import Endpoint, Link
from virtual_bus.model.frames import CanFrame

Call = Callable[[Callable[[], Any]], Any]
"""Runs an action where the bench lives, with its clock up to date."""

_KEPT_FRAMES = 65536


class _Wire:
    def __init__(self, client: "MemoryStream") -> None:
        self._client = client
        self.output = bytearray()
        self.paused = False

    @property
    def queued(self) -> int:
        return len(self.output)

    def write(self, data: bytes) -> None:
        self.output += data
        self._client.on_ready()

    def throttle(self, paused: bool) -> None:
        self.paused = paused

    def close(self, reset: bool = False) -> None:
        self._client._hung_up(reset)


class MemoryStream:
    """A client's end of a connection. Nothing here ever waits."""

    def __init__(self, runner: StreamStation, call: Call) -> None:
        self.on_ready: Callable[[], object] = lambda: None
        """Called where the bench lives when there is something to read, or the device has hung up."""
        self.closed = False
        self._call = call
        self._wire = _Wire(self)
        self._connection = None
        self._connection = runner.connect(self._wire)
        if self.closed:
            self._connection.lost()

    def write(self, data: bytes) -> None:
        def write() -> None:
            if self.closed or not self._connection:
                raise ConnectionResetError("the connection is closed")
            if self._wire.paused:
                raise BlockingIOError(
                    f"{QUEUE_BYTES} bytes or many requests are waiting; read or advance first"
                )
            for start in range(0, len(data), 16384):
                self._connection.receive(bytes(data[start : start + 16384]))

        self._call(write)

    def read(self) -> bytes:
        """All that has arrived."""

        def read() -> bytes:
            data = bytes(self._wire.output)
            self._wire.output.clear()
            if self._wire.paused and self._connection:
                self._connection.resume()
            return data

        data: bytes = self._call(read)
        return data

    def close(self) -> None:
        self._call(lambda: self._hung_up(reset=True))

    def _hung_up(self, reset: bool) -> None:
        if reset:
            self._wire.output.clear()
        if not self.closed:
            self.closed = True
            if self._connection:
                self._connection.lost()
            self.on_ready()


class MemoryNode:
    """A client's place on a CAN bus. It keeps the newest 65,536 frames that it has not read."""

    def __init__(self, runner: CanStation, call: Call) -> None:
        self.on_ready: Callable[[], object] = lambda: None
        """Called where the bench lives when a frame has arrived."""
        self._bus = runner.bus
        self._call = call
        self._frames: deque[CanFrame] = deque(maxlen=_KEPT_FRAMES)
        self._bus.join(self)
        self._bus.announce_client()

    def hear(self, frame: CanFrame) -> None:
        self._frames.append(frame)
        self.on_ready()

    def write(self, frame: CanFrame) -> None:
        self._call(lambda: self._bus.transmit(frame.checked(), self))

    def read(self) -> list[CanFrame]:
        """All that has arrived."""
        return [self._frames.popleft() for _ in range(len(self._frames))]

    def close(self) -> None:
        self._call(lambda: self._bus.leave(self))


class MemoryLink(Link):
    def __init__(self, url: str, runner: DeviceRunner, *_: object) -> None:
        self.endpoint = Endpoint("memory:")
        self._runner = runner
        self._refusing = False

    def refuse(self, refusing: bool) -> None:
        self._refusing = refusing

    def connect(self, call: Call) -> MemoryStream | MemoryNode:
        runner = self._runner
        if isinstance(runner, CanStation):
            return MemoryNode(runner, call)
        assert isinstance(runner, StreamStation)
        if self._refusing or runner.faults.strikes("refuse"):
            raise ConnectionRefusedError(f"{runner.name} refused the connection")
        return MemoryStream(runner, call)
