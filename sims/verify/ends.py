"""The host's ends of a device's wires, which gather what the device sends."""

from collections import deque
from collections.abc import Callable

from virtual_bus.core.can_bus import CanStation
from virtual_bus.core.session import StreamStation
from virtual_bus.model.frames import CanFrame


class StreamEnd:
    """It connects straight to the runner, because a recorded connection is one that was not refused."""

    queued = 0

    def __init__(self, runner: StreamStation, wake: Callable[[], None]) -> None:
        self.output = bytearray()
        self.closed = False
        self._wake = wake
        self._connection = None
        self._connection = connection = runner.connect(self)
        self.send = connection.receive
        if self.closed:
            connection.lost()

    def write(self, data: bytes) -> None:
        self.output += data
        self._wake()

    def throttle(self, paused: bool) -> None:
        pass

    def close(self, reset: bool = False) -> None:
        self.closed = True
        if self._connection:
            self._connection.lost()
        self._wake()

    def take(self, length: int) -> bytes:
        data = bytes(self.output[:length])
        del self.output[: len(data)]
        return data


class CanEnd:
    """It has also heard what the device sent as it was switched on."""

    closed = False

    def __init__(self, runner: CanStation, wake: Callable[[], None]) -> None:
        self.output: deque[CanFrame] = deque(runner.traffic().output)  # type: ignore[arg-type]
        self._bus = runner.bus
        self._wake = wake
        self._bus.join(self)
        self._bus.announce_client()

    def hear(self, frame: CanFrame) -> None:
        self.output.append(frame)
        self._wake()

    def send(self, frame: CanFrame) -> None:
        self._bus.transmit(frame, self)
