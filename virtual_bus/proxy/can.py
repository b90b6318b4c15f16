"""The proxy for a CAN bus, through SocketCAN or an slcan adapter."""

from collections.abc import Callable

from virtual_bus.core.can_bus import CanBus, Node
from virtual_bus.core.transport import QUEUE_BYTES, Protocol
from virtual_bus.links.can import slcan
from virtual_bus.links.stream import Stream, open_stream
from virtual_bus.model.device import CanDevice
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Lines
from virtual_bus.proxy.base import Proxy

_TIMESTAMP_DIGITS = 4


class _SlcanHost(Protocol):
    """Our side of a real slcan adapter, which may add a timestamp of four digits to each frame."""

    def __init__(self, stream: Stream, proxy: CanDevice) -> None:
        self._stream = stream
        self._proxy = proxy
        self._lines = Lines(b"\r", slcan.LONGEST_LINE + _TIMESTAMP_DIGITS)
        stream.attach(lambda _: self)
        stream.write(b"O\r")  # This command opens the adapter's CAN channel.

    def receive(self, data: bytes) -> None:
        for framed in self._lines.feed(data):
            # An adapter reports an error with a bell character and no line end, so the bell turns up at the
            # start of the next line.
            line = framed.lstrip(b"\n\a") if isinstance(framed, bytes) else b"<too long>"
            if frame := slcan.decode(line) or slcan.decode(line[:-_TIMESTAMP_DIGITS]):
                self._proxy.send(frame)
            elif line not in (b"", b"z", b"Z"):  # The adapter acknowledges with z or Z.
                self._proxy.note(f"ignored {line!r} from the adapter, which is not a frame")

    def transmit(self, frame: CanFrame) -> None:
        if frame.error or self._stream.queued > QUEUE_BYTES:
            self._proxy.note(f"the adapter cannot take {frame}, so it was dropped")
        else:
            self._stream.write(slcan.encode(frame))

    def finished(self) -> None:
        self._stream.abandon()


class CanProxy(Proxy, CanDevice):
    """Passes frames both ways. Only what a client sends is transmitted on the real bus."""

    default_link = "slcan://127.0.0.1:0"

    def _reach(self) -> None:
        if self._proxy_for.startswith("socketcan:"):
            from virtual_bus.links.can.socketcan import Socketcan

            far = CanBus()
            Socketcan(self._proxy_for, far, self._loop, self._resources)
            self._transmit: Callable[[CanFrame], None] = Node(far, self.send).write
        else:
            link = self._resources.enter_context(self._dial())
            stream = open_stream(self._loop, link, self._proxy_for, self._resources)
            self._transmit = _SlcanHost(stream, self).transmit

    def handle(self, frame: CanFrame) -> None:
        self._transmit(frame)
