"""Sends a message that the user has typed to a device, like a client that connects, sends and waits.

The message bypasses the link but goes through a session of the device, so faults apply and the log shows it.
"""

import re
import threading
from functools import partial
from typing import Any, cast

from sims.bench import Bench
from sims.control.typed import parse_bytes
from virtual_bus.core import shared_line
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.session import Session
from virtual_bus.core.traffic import SHOWN_BYTES, text_of
from virtual_bus.errors import BenchError, quote
from virtual_bus.links.memory import MemoryTransport
from virtual_bus.model.events import Control
from virtual_bus.model.frames import CanFrame

_WAIT_S = 1
"""How long to wait for the whole reply under the real clock. What comes later appears only in the log."""
_KEPT_BYTES = 1 << 16
_SPACED_HEX = re.compile(r"[0-9a-f]{2}( +[0-9a-f]{2})+", re.IGNORECASE)
_HEX_DIGITS = re.compile(r"[0-9a-f ]+", re.IGNORECASE)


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
    data = engine.call(lambda: _parse(text, runner))
    client = engine.change(lambda: _Client(runner, data))
    if bench.clock == "real":
        client.ended.wait(_WAIT_S)
    return engine.call(client.reply)


def _parse(text: str, runner: DeviceRunner) -> bytes:
    """Read a message as the log would show it: binary data in hexadecimal, and text with escapes."""
    typed = text.strip()
    if runner.speaks_binary() and _HEX_DIGITS.fullmatch(typed):
        try:
            return bytes.fromhex(typed)
        except ValueError:
            raise BenchError(
                f"expected two digits for each byte, as in 01 0a, found {quote(typed)}"
            ) from None
    # To a device that reads lines, "10 20" is text. So pairs of digits count as hexadecimal only if they end
    # with the device's terminator, as a message that is copied from the log does.
    if _SPACED_HEX.fullmatch(typed) and bytes.fromhex(typed).endswith(runner.framer().terminator):
        return bytes.fromhex(typed)
    return parse_bytes(text)


class _Client(MemoryTransport):
    """A client that takes all output, so that the device can finish, but keeps only `_KEPT_BYTES` of it."""

    def __init__(self, runner: DeviceRunner, data: bytes) -> None:
        self.size = 0
        self.ended = threading.Event()
        self._runner = runner
        super().__init__(partial(shared_line.connect, [runner]), bytearray(), self._notice_end)
        terminator = runner.framer().terminator
        if not self.closed:
            self.protocol.receive(data.removesuffix(terminator) + terminator)
        if not self.closed:
            self.protocol.receive(Control.END)
            self.protocol.finished()

    def _notice_end(self) -> None:
        if self.closed:
            self.ended.set()

    def reply(self) -> dict[str, Any]:
        """The reply so far. Its `meaning` is that of its last piece in the log."""
        runner, data = self._runner, bytes(self.output)
        text = text_of(data[:SHOWN_BYTES], binary=runner.speaks_binary())
        reply = {"text": text, "hex": data.hex(), "size": self.size, "done": self.closed}
        number = cast(Session, self.protocol).number
        pieces = (
            each for each in runner.log.entries()[::-1] if (each.kind, each.connection) == ("out", number)
        )
        meaning = next((piece.wording().meaning for piece in pieces), None)
        return reply | ({"meaning": meaning} if meaning else {})

    def write(self, data: bytes) -> None:
        self.size += len(data)
        super().write(data[: _KEPT_BYTES - len(self.output)])
