"""`socketcan:NAME`: a kernel CAN interface. `can:` takes vcan0 where it can, and else slcan."""

import logging
from contextlib import ExitStack, suppress
from pathlib import Path

from virtual_bus.core.can_bus import Bus, CanStation
from virtual_bus.errors import BenchError
from virtual_bus.links.base import Endpoint, Link, claim
from virtual_bus.links.slcan import SlcanLink
from virtual_bus.model.frames import CanFrame
from virtual_bus.time.loop import Loop

_IFF_UP = 1
_FRAMES_PER_TURN = 1000

logger = logging.getLogger("otdp_sim")


def is_up(interface: str) -> bool:
    with suppress(OSError, ValueError):
        return bool(int(Path("/sys/class/net", interface, "flags").read_text(), 16) & _IFF_UP)
    return False


class Socketcan(Link):
    """Joins a kernel interface to one of our buses."""

    def __init__(self, url: str, bus: Bus, loop: Loop, resources: ExitStack) -> None:
        name = url.removeprefix("socketcan:")
        if not name:
            raise BenchError("expected socketcan:NAME, such as socketcan:vcan0")
        if not is_up(name):
            commands = f"sudo modprobe vcan; sudo ip link add {name} type vcan; sudo ip link set {name} up"
            remedy = f"create it ({commands}), or use slcan://127.0.0.1:0, which needs no kernel support"
            raise BenchError(f"the CAN interface {name} is missing or down; {remedy}")
        import can

        try:
            self._socket = resources.enter_context(can.Bus(name, "socketcan", ignore_config=True, fd=True))
        except (OSError, can.CanError) as error:
            raise BenchError(f"cannot open {name} as a CAN interface: {error}") from None
        claim(url, resources)  # Keeps another bench's `can:` off it.
        self._bus = bus
        self._loop = loop
        self._error = can.CanError
        self._failing = False
        bus.join(self)
        bus.listened_to = True
        resources.callback(bus.leave, self)
        loop.events.add_reader(self._socket.fileno(), self.drain)
        resources.callback(loop.events.remove_reader, self._socket.fileno())
        self.endpoint = Endpoint(url, python_can={"interface": "socketcan", "channel": name})

    def hear(self, frame: CanFrame) -> None:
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
                return
            if message is None:
                return
            self._loop.clock.sync()
            self._bus.transmit(CanFrame.from_message(message), self)
            self._loop.clock.sync()

    def _complain(self, error: Exception) -> None:
        if not self._failing:
            self._failing = True
            logger.warning("%s is losing frames: %s", self.endpoint.url, error)


def named_can_link(url: str, runner: CanStation, loop: Loop, resources: ExitStack) -> Link:
    return Socketcan(url, runner.bus, loop, resources)


def any_can_link(url: str, runner: CanStation, loop: Loop, resources: ExitStack) -> Link:
    if url != "can:":
        raise BenchError('"can:" takes no address; name an interface with socketcan:NAME')
    if is_up("vcan0") and claim("socketcan:vcan0", resources):
        return Socketcan("socketcan:vcan0", runner.bus, loop, resources)
    return SlcanLink("slcan://127.0.0.1:0", runner, loop, resources)
