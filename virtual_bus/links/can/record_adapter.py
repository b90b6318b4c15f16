"""The bench's end of a connection from python-can's interface `otdp`."""

from collections.abc import Callable

from virtual_bus.core.can_bus import Node
from virtual_bus.core.transport import QUEUE_BYTES, Transport
from virtual_bus.links.can import records
from virtual_bus.model.frames import CanFrame
from virtual_bus.time.timeline import SECOND, Timeline

MOST_QUEUED_BYTES = 4 * QUEUE_BYTES
"""How much output may wait for one client. It is room for 190,000 classic frames."""
_RECEIVE_OVERFLOW = CanFrame(0x04, bytes([0, 0x01, 0, 0, 0, 0, 0, 0]), error=True)
"""CAN_ERR_CRTL with CAN_ERR_CRTL_RX_OVERFLOW, from linux/can/error.h."""


class RecordAdapter:
    """Takes over a client's node once the client has asked for records in place of slcan's lines."""

    def __init__(
        self, transport: Transport, node: Node, timeline: Timeline, note: Callable[[str], None]
    ) -> None:
        self._transport = transport
        self._node = node
        self._timeline = timeline
        self._epoch_s = timeline.epoch.timestamp()
        self._note = note
        self._reader = records.Reader()
        self._overflowing = False
        node.hear = self.hear
        transport.write(records.WELCOME)

    def hear(self, frame: CanFrame, flags: int = 0) -> None:
        time = self._epoch_s + self._timeline.ns / SECOND
        if self._transport.queued < MOST_QUEUED_BYTES:
            self._overflowing = False
            self._transport.write(records.pack(time, frame, flags))
        elif not self._overflowing:
            self._overflowing = True
            self._transport.write(records.pack(time, _RECEIVE_OVERFLOW))
            self._note("overflow: a python-can client is not reading, so it loses frames")

    def receive(self, data: bytes) -> None:
        for fields in self._reader.feed(data):
            try:
                frame = records.to_frame(fields)
            except ValueError as error:
                self._note(f"ignored a client's frame: {error}")
                continue
            _, _, flags, _, _ = fields
            if flags & records.ECHO:  # The echo goes first, because devices may answer at once.
                self.hear(frame, flags & (records.ECHO | records.NO_FRAME))
            if not flags & records.NO_FRAME:
                self._node.receive(frame)
