"""Sends a message that the user has typed to a device, like a client that connects, sends and waits.

The message bypasses the link but goes through a session of the device, so faults apply and the log shows it.
"""

import threading
from functools import partial
from typing import Any, cast

from sims.bench import Bench
from sims.control.typed import parse_bytes
from virtual_bus.core import shared_line
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.session import Session
from virtual_bus.core.traffic import spelt
from virtual_bus.errors import BenchError
from virtual_bus.links.memory import MemoryTransport
from virtual_bus.model.events import Control
from virtual_bus.model.frames import CanFrame

WAIT_S = 1
"""How long to wait for a reply under the real clock. A later reply appears only in the log."""
KEPT_BYTES = 1 << 16
_SHOWN_BYTES = 300


def send(bench: Bench, device: str, text: str) -> dict[str, Any]:
    engine, runner = bench.engine, bench.engine.runners[device]
    if not runner.spec.has_link:
        raise BenchError(f"{device} is a plant, which has no link, so it takes no message")
    if runner.spec.is_can:
        try:
            frame = CanFrame.parse(text.strip())
        except ValueError as error:
            raise BenchError(str(error)) from None
        engine.change(lambda: cast(Session, runner.clients[0]).receive(frame))
        return {}
    data = parse_bytes(text)
    client = engine.change(lambda: _Client(runner, data))
    if bench.clock == "real":
        client.answered.wait(WAIT_S)
    reply, size, done = engine.call(lambda: (bytes(client.output), client.size, client.closed))
    return {"text": spelt(reply[:_SHOWN_BYTES]), "hex": reply.hex(), "size": size, "done": done}


class _Client(MemoryTransport):
    """A client that takes all output, so that the device can finish, but keeps only `KEPT_BYTES` of it."""

    def __init__(self, runner: DeviceRunner, data: bytes) -> None:
        self.size = 0
        self.answered = threading.Event()
        super().__init__(partial(shared_line.connect, [runner]), bytearray(), self.answered.set)
        terminator = runner.framer().terminator
        if not self.closed:
            self.protocol.receive(data.removesuffix(terminator) + terminator)
        if not self.closed:
            self.protocol.receive(Control.END)
            self.protocol.finished()

    def write(self, data: bytes) -> None:
        self.size += len(data)
        super().write(data[: KEPT_BYTES - len(self.output)])
