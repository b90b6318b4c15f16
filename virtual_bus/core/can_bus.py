"""A CAN bus. Every node hears every frame but its own, and all hear them in one order."""

from collections.abc import Callable, Sequence

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.session import Session
from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.model.frames import CanFrame


class CanBus:
    def __init__(self, runners: Sequence[DeviceRunner] = ()) -> None:
        self._runners = runners
        self._nodes: tuple[Node, ...] = ()
        self._waiting: list[tuple[CanFrame, Node]] = []
        for runner in runners:
            _DeviceNode(self, runner)

    def connect(self, transport: Transport) -> "Node":
        """A client's node, of which the devices are told."""
        node = Node(self, transport.write)
        self.announce_client()
        return node

    def announce_client(self) -> None:
        for runner in self._runners:
            runner.listened_to = True
            runner.guard(runner.device.connected)


class Node(Transport, Protocol):
    """To a device it is the transport, and to a client the protocol. Either way, it transmits."""

    def __init__(self, bus: CanBus, hear: Callable[[CanFrame], None]) -> None:
        self._bus = bus
        self._hear = hear
        bus._nodes += (self,)

    def write(self, data: CanFrame) -> None:
        bus, waiting = self._bus, self._bus._waiting
        waiting.append((data, self))
        if len(waiting) > 1:
            return  # An answer waits until everyone has heard the question.
        try:
            for frame, sender in waiting:
                for node in bus._nodes:
                    if node is not sender:
                        node._hear(frame)
        finally:
            waiting.clear()

    receive = write

    def lost(self) -> None:
        self._bus._nodes = tuple(node for node in self._bus._nodes if node is not self)


class _DeviceNode(Node):
    def __init__(self, bus: CanBus, runner: DeviceRunner) -> None:
        self._log = runner.log
        self._session = Session(runner, self)
        super().__init__(bus, self._session.receive)

    def throttle(self, paused: bool) -> None:
        """A bus cannot wait for one node."""
        self._hear = self._drop if paused else self._session.receive

    def _drop(self, frame: CanFrame) -> None:
        self._log.add("note", f"overflow: too many frames are delayed, so {frame} was dropped")
