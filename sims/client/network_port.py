"""A pyserial port to a device whose link is `rfc2217://` or `tcp://`.

pyserial's own RFC 2217 client has no write time-out and no `fileno`, and it polls a thread of its own. This
one has no thread, and leaves unread data in the socket, so a program can wait on `fileno` as on a real port.
"""

import copy
import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from serial.serialutil import (
    PortNotOpenError,
    SerialBase,
    SerialException,
    SerialTimeoutException,
)

from virtual_bus.links.serial import telnet
from virtual_bus.links.serial.com_port import FROM_SERVER, Break, Command, Dtr, ModemState, Purge, Rts

_PATIENCE_S = 30
"""How long the bench may take to accept the connection, or to answer a command."""
_LOOK_AGAIN_S = 0.05
"""How soon to look for an answer again, since a thread that reads data may have taken it."""
_CHUNK = 1 << 16
_PARITIES = {"N": 1, "O": 2, "E": 3, "M": 4, "S": 5}
_STOP_SIZES = {1: 1, 2: 2, 1.5: 3}


class NetworkPort(SerialBase):
    """A serial port over TCP. Its `port` is the URL of the device's endpoint."""

    def open(self) -> None:
        url = urlsplit(str(self.port))
        try:
            self._socket = socket.create_connection((url.hostname, url.port or 0), _PATIENCE_S)
        except OSError as error:
            raise SerialException(error.errno, f"could not open port {self.port}: {error}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket.setblocking(False)
        self._taking = threading.Lock()
        self._is_telnet = url.scheme == "rfc2217"
        self._parser = telnet.Parser()
        self._received = bytearray()
        """Data that had to be taken from the socket, to reach the answer to a command."""
        self._modem = int(ModemState.CTS | ModemState.DSR | ModemState.CD)
        self._signatures = 0
        self._settings: dict[Command, bytes] = {}
        self._cancelled = False
        self.is_open = True
        self._reconfigure_port()
        self._update_dtr_state()
        self._update_rts_state()
        # The bench's RFC 2217 link takes this purge as the end of the set-up, and then connects the device.
        self.reset_output_buffer()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    # Data

    @property
    def in_waiting(self) -> int:
        with self._failing_as_a_port(), self._taking:
            if not (wire := self._socket.recv(_CHUNK, socket.MSG_PEEK)):
                raise SerialException(f"{self.port} was disconnected")
            items = copy.copy(self._parser).feed(wire) if self._is_telnet else [wire]
            return len(self._received) + sum(len(item) for item in items if isinstance(item, bytes))
        return len(self._received)

    @property
    def out_waiting(self) -> int:
        return 0

    def read(self, size: int = 1) -> bytes:
        deadline = None if self.timeout is None else time.monotonic() + self.timeout
        while len(self._received) < size and not self._cancelled:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            if not self._take(min(size - len(self._received), _CHUNK), left):
                break
        self._cancelled = False
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def cancel_read(self) -> None:
        """End another thread's read. A command is sent only so that the bench's answer wakes that thread."""
        self._cancelled = True
        self._command(Command.NOTIFY_MODEMSTATE)

    def write(self, data: Any) -> int:
        payload = bytes(bytearray(data))
        # A time-out of 0 is treated as no limit, since a write that stopped halfway could split an escaped
        # byte.
        self._send(telnet.escape(payload) if self._is_telnet else payload, self.write_timeout or None)
        return len(payload)

    def flush(self) -> None:
        """Nothing waits to be sent, because `write` hands everything to the socket."""

    def reset_input_buffer(self) -> None:
        while self._take(_CHUNK, 0):
            self._received.clear()
        self._received.clear()

    def reset_output_buffer(self) -> None:
        self._command(Command.PURGE_DATA, Purge.TRANSMIT_BUFFER)

    # Settings and modem lines

    def _reconfigure_port(self) -> None:
        wanted = {
            Command.SET_BAUDRATE: int(self.baudrate).to_bytes(4),
            Command.SET_DATASIZE: bytes([self.bytesize]),
            Command.SET_PARITY: bytes([_PARITIES[self.parity]]),
            Command.SET_STOPSIZE: bytes([_STOP_SIZES[self.stopbits]]),
        }
        for command, value in wanted.items():
            if self._settings.get(command) != value:
                self._command(command, *value)
        self._settings = wanted

    def _update_dtr_state(self) -> None:
        self._command(Command.SET_CONTROL, Dtr.ON if self.dtr else Dtr.OFF)

    def _update_rts_state(self) -> None:
        self._command(Command.SET_CONTROL, Rts.ON if self.rts else Rts.OFF)

    def _update_break_state(self) -> None:
        self._command(Command.SET_CONTROL, Break.ON if self.break_condition else Break.OFF)

    @property
    def cts(self) -> bool:
        return self._is_asserted(ModemState.CTS)

    @property
    def dsr(self) -> bool:
        return self._is_asserted(ModemState.DSR)

    @property
    def ri(self) -> bool:
        return self._is_asserted(ModemState.RI)

    @property
    def cd(self) -> bool:
        return self._is_asserted(ModemState.CD)

    def _is_asserted(self, line: ModemState) -> bool:
        """Read a modem line, once the device has seen all that was sent before."""
        if self._is_telnet:
            # The bench reports each change unasked. The answer to a command comes after all earlier reports.
            answered = self._signatures
            self._command(Command.SIGNATURE)
            deadline = time.monotonic() + _PATIENCE_S
            while self._signatures == answered:
                if time.monotonic() > deadline:
                    raise SerialException(f"{self.port} does not report its modem lines")
                self._take(_CHUNK, _LOOK_AGAIN_S)
            if self._received:  # Wake any thread that waits for the data which was taken on the way.
                self._command(Command.NOTIFY_MODEMSTATE)
        return bool(self._modem & line)

    # The socket

    def _command(self, command: Command, *value: int) -> None:
        if self._is_telnet:
            body = bytes([telnet.Option.COM_PORT, command, *value])
            self._send(bytes(telnet.Subnegotiation(body)), _PATIENCE_S)

    def _send(self, wire: bytes, timeout: float | None) -> None:
        deadline = None if timeout is None else time.monotonic() + timeout
        unsent = memoryview(wire)
        while unsent:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            with self._failing_as_a_port():
                if not self._is_ready(selectors.EVENT_WRITE, left):
                    raise SerialTimeoutException("Write timeout")
                unsent = unsent[self._socket.send(unsent) :]

    def _take(self, most: int, timeout: float | None) -> bool:
        """Take up to `most` bytes from the socket. Returns False if none came in time."""
        with self._failing_as_a_port():
            if not self._is_ready(selectors.EVENT_READ, timeout):
                return False
            with self._taking:
                if not (wire := self._socket.recv(most)):
                    raise SerialException(f"{self.port} was disconnected")
                for item in self._parser.feed(wire) if self._is_telnet else [wire]:
                    self._accept(item)
        return True

    def _accept(self, item: bytes | telnet.Negotiation | telnet.Subnegotiation) -> None:
        if isinstance(item, bytes):
            self._received += item
        elif isinstance(item, telnet.Subnegotiation):
            if item.body[1] == FROM_SERVER + Command.NOTIFY_MODEMSTATE:
                self._modem = item.body[2]
            elif item.body[1] == FROM_SERVER + Command.SIGNATURE:
                self._signatures += 1

    def _is_ready(self, event: int, timeout: float | None) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, event)
            return bool(selector.select(timeout))

    @contextmanager
    def _failing_as_a_port(self) -> Iterator[None]:
        if not self.is_open:
            raise PortNotOpenError
        try:
            yield
        # Another thread has taken the data, or the room to send, since the socket was found ready.
        except BlockingIOError:
            pass
        except SerialException:
            raise
        except OSError as error:
            raise SerialException(f"{self.port} failed: {error}") from None
