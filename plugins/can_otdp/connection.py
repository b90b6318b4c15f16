"""The client's end of a connection to a bench's CAN bus. Any number of threads may use it.

It starts no thread, and it waits only through `socket`, `selectors`, `threading` and `time`, so its
time-outs follow whichever clock the program is on.

After a greeting in slcan's text, both ends send only records: binary packets that each hold one CAN frame, or
none if they have the flag NO_FRAME.
"""

import asyncio
import selectors
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from typing import NoReturn
from urllib.parse import urlsplit

import can

from virtual_bus.links.can import records
from virtual_bus.model.frames import CanFrame

_READ_BYTES = 1 << 16
"""The most bytes that are read ahead of the program. The rest wait in the kernel and in the bench."""
_OPENING_S = 10
_CLOSING_S = 2
_PAUSE_AFTER_THE_END_S = 0.1
_WAKE_UP = records.pack(0, CanFrame(0), records.ECHO | records.NO_FRAME)


def _address(url: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "slcan" and parts.hostname and parts.port:
            return parts.hostname, parts.port
    remedy = 'give the device a link such as "slcan://127.0.0.1:0", and use its endpoint\'s url'
    if url.startswith("socketcan:"):
        remedy = f'open it with interface="socketcan", channel="{url.removeprefix("socketcan:")}"'
    raise can.CanInitializationError(f"expected the channel slcan://HOST:PORT, found {url!r}; {remedy}")


def _time_left(deadline: float | None) -> float | None:
    return None if deadline is None else max(0, deadline - time.monotonic())


class Connection:
    def __init__(self, url: str, bitrate: int | None = None) -> None:
        self._url = url
        self._reader = records.Reader()
        self._held: deque[records.Fields] = deque()
        """The records that have been read but not yet received."""
        self._reading = threading.Lock()
        self._writing = threading.Lock()
        self._timeout: float | None = _OPENING_S
        """The socket's time-out. Setting it costs a system call, so it is set only when it changes."""
        self._watched = False
        """Whether the program has called `fileno`. It may then poll the socket, so nothing is read ahead."""
        self._ended = ""
        """Why the connection has ended. It is empty while the connection is open."""
        try:
            self._socket = socket.create_connection(_address(url), _OPENING_S)
        except OSError as error:
            raise can.CanInitializationError(f"cannot reach {url}: {error}; is the bench running?") from None
        try:
            self._greet(bitrate)
        except OSError as error:
            self._socket.close()
            raise can.CanInitializationError(f"{url} did not answer as a bench's CAN link: {error}") from None

    def _greet(self, bitrate: int | None) -> None:
        """Ask the bench to switch from slcan to records, and discard all slcan text before its welcome."""
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        setting = b"%s%d\r" % (records.BITRATE, bitrate) if bitrate else b""
        self._socket.sendall(setting + records.HELLO + b"\r")
        deadline = time.monotonic() + _OPENING_S
        tail = b""
        while tail != records.WELCOME:
            # Never read past the welcome, so that the first frames leave the socket readable.
            begun = tail[max(0, tail.rfind(records.WELCOME[:1])) :]
            tail = begun if records.WELCOME.startswith(begun) else b""
            data = self._socket.recv(len(records.WELCOME) - len(tail))
            if not data:
                raise ConnectionError("it closed the connection")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            tail += data

    # Receiving

    def receive(self, timeout: float | None) -> records.Fields | None:
        """Return the next frame, or None after `timeout` seconds without one."""
        if timeout is None:
            deadline = None
        else:
            timeout = max(0, timeout)
            deadline = time.monotonic() + timeout
        if not self._reading.acquire(blocking=False):
            if not self._reading.acquire(timeout=-1 if timeout is None else timeout):
                return None
            timeout = _time_left(deadline)
        try:
            was_ended = bool(self._ended)
            while True:
                while self._held:
                    fields = self._held.popleft()
                    _, _, flags, _, _ = fields
                    if not flags & records.NO_FRAME:
                        return fields
                if self._ended:
                    break
                if not self._read(timeout):
                    return None
                if not self._held:
                    timeout = _time_left(deadline)
        finally:
            self._reading.release()
        self._keep_from_spinning(timeout if was_ended else 0)
        raise can.CanOperationError(self._ended)

    def _read(self, timeout: float | None) -> bool:
        """Read once. Return False if the time ran out."""
        try:
            if timeout != self._timeout:
                self._socket.settimeout(timeout)
                self._timeout = timeout
            data = self._socket.recv(self._reader.missing if self._watched else _READ_BYTES)
        except (TimeoutError, BlockingIOError):
            return False
        except OSError:
            data = b""
        if self._ended:
            return True  # Another thread is closing, and may have read a part of the stream.
        if data:
            self._held.extend(self._reader.feed(data))
        else:
            self._ended = f"the bench at {self._url} has closed the connection"
        return True

    def _keep_from_spinning(self, timeout: float | None) -> None:
        """Slow or stop a `can.Notifier`, which may go on reading after the connection has ended."""
        if self._watched:
            # A socket that has ended stays readable, so an asyncio loop must stop watching it. These errors
            # mean that no loop is running, or that the socket is closed.
            with suppress(RuntimeError, ValueError):
                asyncio.get_running_loop().remove_reader(self._socket.fileno())
        if timeout != 0:
            time.sleep(min(timeout or _PAUSE_AFTER_THE_END_S, _PAUSE_AFTER_THE_END_S))

    def fileno(self) -> int:
        """A descriptor that is readable while a frame is waiting."""
        if not self._watched:
            self._watched = True
            if self._held:
                # Frames that were read ahead do not make the socket readable, so the bench is asked to echo
                # an empty record. That record stays in the socket until those frames have been received.
                with suppress(can.CanOperationError):
                    self.send(_WAKE_UP, None)
        return self._socket.fileno()

    # Sending

    def send(self, record: bytes, timeout: float | None) -> None:
        if self._ended:
            raise can.CanOperationError(self._ended)
        deadline = None if timeout is None else time.monotonic() + timeout
        if not self._writing.acquire(timeout=-1 if timeout is None else max(0, timeout)):
            self._raise_full()
        try:
            # The socket's own time-out belongs to the reader, so a sender's time-out needs a selector.
            if deadline is not None and not self._wait_for_room(_time_left(deadline)):
                self._raise_full()
            while record:  # A record that has begun must be finished, however long that takes.
                try:
                    record = record[self._socket.send(record) :]
                except (TimeoutError, BlockingIOError):
                    self._wait_for_room(None)
        except (OSError, ValueError) as error:  # A selector raises ValueError for a closed socket.
            gone = f"the bench at {self._url} has closed the connection"
            raise can.CanOperationError(self._ended or gone) from error
        finally:
            self._writing.release()

    def _wait_for_room(self, timeout: float | None) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_WRITE)
            return bool(selector.select(timeout))

    def _raise_full(self) -> NoReturn:
        raise can.CanOperationError(f"the transmit buffer is full: the bench at {self._url} is not reading")

    # The end

    def close(self) -> None:
        """Hang up once the bench has taken every frame that was sent, and wake any thread that waits."""
        self._ended = "the bus has been shut down"
        deadline = time.monotonic() + _CLOSING_S
        with suppress(OSError):
            # Closing with input unread would reset the connection, which can lose the last frames sent.
            self._socket.shutdown(socket.SHUT_WR)
            while time_left := _time_left(deadline):
                self._socket.settimeout(time_left)
                if not self._socket.recv(_READ_BYTES):
                    break
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
