"""The links `socketcan:NAME`, a kernel CAN interface, and `can:`, which is vcan0 if possible, else slcan."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from virtual_bus.core.can_bus import CanBus, Node
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import BenchError
from virtual_bus.links.base import LOOPBACK, Endpoint, Link, Site
from virtual_bus.links.can.slcan import SlcanLink
from virtual_bus.model.frames import CanFrame
from virtual_bus.system import require_linux
from virtual_bus.system.native import claim
from virtual_bus.time.loop import Loop

_PRIVATE_SLCAN = "slcan://127.0.0.1:0"
_IFF_UP = 1
_FRAMES_PER_TURN = 1000
"""The most frames that one call of `drain` reads, so that a busy bus cannot hold up the event loop."""

logger = logging.getLogger("otdp_sim")


def is_up(interface: str) -> bool:
    with suppress(OSError, ValueError):
        return bool(int(Path("/sys/class/net", interface, "flags").read_text(), 16) & _IFF_UP)
    return False


class Socketcan:
    """Joins a kernel interface to one of our buses."""

    def __init__(self, url: str, bus: CanBus, loop: Loop, resources: ExitStack) -> None:
        name = url.removeprefix("socketcan:")
        if not name:
            raise BenchError("expected socketcan:NAME, such as socketcan:vcan0")
        require_linux("socketcan:", "use slcan://127.0.0.1:0")
        if not is_up(name):
            commands = f"sudo modprobe vcan; sudo ip link add {name} type vcan; sudo ip link set {name} up"
            remedy = f"create it ({commands}), or use slcan://127.0.0.1:0, which needs no kernel support"
            raise BenchError(f"the CAN interface {name} is missing or down; {remedy}")
        import can

        try:
            self._socket = resources.enter_context(can.Bus(name, "socketcan", ignore_config=True, fd=True))
        except (OSError, can.CanError) as error:
            raise BenchError(f"cannot open {name} as a CAN interface: {error}") from None
        claim(url, resources)  # This stops another bench's `can:` from choosing the interface.
        self._url = url
        self._loop = loop
        self._error = can.CanError
        self._failing = False
        self._node = Node(bus, self.hear)
        resources.callback(self._node.lost)
        loop.events.add_reader(self._socket.fileno(), self.drain)
        resources.callback(loop.events.remove_reader, self._socket.fileno())

    def hear(self, frame: CanFrame) -> None:
        """Send a frame from our bus to the kernel's interface."""
        try:
            self._socket.send(frame.to_message(), timeout=0)
            self._failing = False
        except self._error as error:
            self._complain(error)

    def drain(self) -> None:
        for _ in range(_FRAMES_PER_TURN):
            try:
                message = self._socket.recv(0)
            except self._error as error:
                self._complain(error)
                # uvloop gives up on a descriptor that has had an error, as when its interface goes down.
                self._loop.events.remove_reader(self._socket.fileno())
                self._loop.events.add_reader(self._socket.fileno(), self.drain)
                return
            if message is None:
                return
            self._loop.clock.sync()
            self._node.receive(CanFrame.from_message(message))
            self._loop.clock.sync()

    def _complain(self, error: Exception) -> None:
        """Log a failure, but only the first since a frame was last sent successfully."""
        if not self._failing:
            self._failing = True
            logger.warning("%s is losing frames: %s", self._url, error)


class SocketcanLink(Link):
    carries = (CanFrame,)
    recorded_as = "can"

    @classmethod
    def shared_address(cls, url: str) -> str | None:
        return url

    @classmethod
    def needs_real_time(cls, url: str) -> bool:
        return not url.startswith("slcan:")

    def open(self) -> None:
        self._interface = Socketcan(self.url, CanBus(self.runners), self.loop, self.resources)
        for runner in self.runners:
            # SocketCAN does not tell whether a client is there, so one is assumed. A replay then starts at
            # once, and does not fail the run for lack of a client.
            runner.listened_to = True
        channel = self.url.removeprefix("socketcan:")
        self.endpoint = Endpoint(self.url, python_can={"interface": "socketcan", "channel": channel})

    def drain(self) -> None:
        self._interface.drain()


class AnyCanLink(SocketcanLink):
    """This class stands for `can:`, and is never opened: `create` makes a SocketCAN or an slcan link."""

    @classmethod
    def complete(cls, url: str, site: Site) -> str:
        if url != "can:":
            raise BenchError('"can:" takes no address; name an interface with socketcan:NAME')
        if site.vcan:
            return "socketcan:vcan0"
        # Use slcan if the bench must not share its bus with other benches (`site.private`), and for clients
        # on another host, which could not reach vcan0.
        return f"slcan://{site.host}:0" if site.private or site.host != LOOPBACK else url

    @classmethod
    def shared_address(cls, url: str) -> str | None:
        return None if url.startswith("slcan:") else url

    @classmethod
    def create(
        cls, urls: Mapping[DeviceRunner, str], loop: Loop, resources: ExitStack, *, owner_only: bool
    ) -> Link:
        url = next(iter(urls.values()))
        if url == "can:":
            url = (
                "socketcan:vcan0"
                if is_up("vcan0") and claim("socketcan:vcan0", resources)
                else _PRIVATE_SLCAN
            )
        kind = SlcanLink if url.startswith("slcan:") else SocketcanLink
        return kind.create(dict.fromkeys(urls, url), loop, resources, owner_only=owner_only)
