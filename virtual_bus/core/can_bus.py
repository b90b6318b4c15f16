"""Between a CAN bus and a device: tap and faults, the same on every CAN link."""

from collections.abc import Callable, Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from virtual_bus.core.delay_queue import QUEUE_BYTES, DelayQueue
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.traffic import Traffic
from virtual_bus.model.device import CanDevice
from virtual_bus.model.frames import CanFrame

if TYPE_CHECKING:
    from virtual_bus.faults.base import Piece


class Node(Protocol):
    def hear(self, frame: CanFrame) -> None: ...


class Bus:
    """Every node hears every frame but its own, in one order."""

    def __init__(self) -> None:
        self._nodes: tuple[Node, ...] = ()
        self._waiting: list[tuple[CanFrame, Node]] = []
        self.listened_to = False
        """Whether a client has ever been there, or could be without our knowing."""

    def join(self, node: Node) -> None:
        self._nodes += (node,)

    def announce_client(self) -> None:
        self.listened_to = True
        for node in self._nodes:
            if isinstance(node, CanStation):
                node.guard(node.device.connected)

    def leave(self, node: Node) -> None:
        self._nodes = tuple(other for other in self._nodes if other is not node)

    def transmit(self, frame: CanFrame, sender: Node) -> None:
        self._waiting.append((frame, sender))
        if len(self._waiting) > 1:
            return  # An answer waits until everyone has heard the question.
        try:
            for next_frame, next_sender in self._waiting:
                for node in self._nodes:
                    if node is not next_sender:
                        node.hear(next_frame)
        finally:
            self._waiting.clear()


class CanStation(DeviceRunner):
    medium = "can"
    device: CanDevice
    bus: Bus

    @cached_property
    def _inbound(self) -> DelayQueue:
        return DelayQueue(self.timeline, self._arrive, lambda: None)

    @cached_property
    def _outbound(self) -> DelayQueue:
        return DelayQueue(self.timeline, self._depart, lambda: None)

    def hear(self, frame: CanFrame) -> None:
        self.log.add("in", frame)
        self._put(self._inbound, self.faults.on_request(frame))

    def send(self, frame: CanFrame) -> None:
        if self.faults.armed or self._outbound.size:
            self._put(self._outbound, self.faults.on_output(frame, self.faults.request))
        else:
            self._depart(frame)

    def power_off(self, *, forget: bool) -> None:
        super().power_off(forget=forget)
        self._inbound.clear()
        self._outbound.clear()

    def traffic(self) -> Traffic:
        return Traffic(self.log, None)

    def strike_now(self, pieces: Callable[[], list["Piece"]]) -> bool:
        self._put(self._outbound, pieces())
        return True

    def _put(self, lane: DelayQueue, pieces: list["Piece"]) -> None:
        if lane.size > QUEUE_BYTES:
            self.log.add("note", "overflow: too many frames are delayed, so one was dropped")
            return
        for delay, piece in pieces:
            lane.put(delay, piece)

    def _arrive(self, piece: Any) -> None:
        if callable(piece):
            piece(None)
            return
        # A neighbour's answer may come while the device is still sending its own.
        earlier, self.faults.request = self.faults.request, piece
        self.guard(self._handle, piece)
        self.faults.request = earlier

    def _handle(self, frame: CanFrame) -> None:
        if isinstance(handler := self.device.handle(frame), Generator):
            self.process(self.attend(frame, handler))

    def _depart(self, piece: Any) -> None:
        if callable(piece):
            piece(None)
            return
        self.log.add("out", piece)
        self.bus.transmit(piece, self)
