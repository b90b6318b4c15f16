"""One connection on a non-blocking descriptor. It never waits for the other end."""

import asyncio
import os
from collections.abc import Callable

from virtual_bus.core.session import Receiver, Transport
from virtual_bus.time.loop import Loop

Connect = Callable[[Transport], Receiver]

READ_BYTES = 16384
_DRAIN_BYTES = 8 << 20
"""More than the kernel buffers for one connection, so only a client that is still sending reaches it."""
_QUIET_S = 0.5


class Stream:
    def __init__(self, loop: Loop, fd: int, closed: Callable[[], None]) -> None:
        self.receiver: Receiver | None = None
        self._events = loop.events
        self._sync, self._settle = loop.clock.sync, loop.clock.settle
        self._fd = fd
        self._closed = closed
        self._queue = bytearray()
        self._quiet: asyncio.TimerHandle | None = None
        self._deliveries = 0
        self._reading = self._answered = self._unheard = self._ended = self._closing = self._gone = False
        self.throttle(False)

    def attach(self, connect: Connect) -> None:
        self._sync()
        self.receiver = connect(self)
        if self._closing:
            self.receiver.lost()
        self._sync()

    # Input

    def read(self) -> int:
        """One read. Gives the number of bytes."""
        try:
            data = os.read(self._fd, READ_BYTES)
        except BlockingIOError:
            return 0
        except OSError:
            self.abandon()
            return 0
        if data:
            self.deliver(data)
        else:
            self._end_of_input()
        return len(data)

    def deliver(self, data: bytes) -> None:
        assert self.receiver
        self._sync()
        self._answered = False
        self.receiver.receive(data)
        if not self._answered and not self._closing:
            self._unanswered()
        self._deliveries += 1
        if self._quiet is None and not self._closing:
            self._quiet = self._events.call_later(_QUIET_S, self._listen, self._deliveries)
        self._settle()

    def drain(self) -> None:
        budget = _DRAIN_BYTES
        if self._queue:
            self._writable()
        while self._reading and budget > 0 and (count := self.read()):
            budget -= count

    def throttle(self, paused: bool) -> None:
        reading = not (paused or self._ended or self._closing)
        if reading and not self._reading:
            self._events.add_reader(self._fd, self.read)
        elif self._reading and not reading:
            self._events.remove_reader(self._fd)
        self._reading = reading

    def _end_of_input(self) -> None:
        assert self.receiver
        self._ended = True
        self.throttle(True)
        self._sync()
        self.receiver.finished()

    def _unanswered(self) -> None:
        """The input got no reply."""

    def _listen(self, deliveries: int) -> None:
        self._quiet = None
        if deliveries != self._deliveries:
            self._quiet = self._events.call_later(_QUIET_S, self._listen, self._deliveries)
        elif self.receiver:
            self._sync()
            self.receiver.idle()

    # Output

    @property
    def queued(self) -> int:
        return len(self._queue)

    def write(self, data: bytes) -> None:
        if self._queue:
            self._queue += data
        elif not self._unheard and not self._closing:
            self._answered = True
            if (sent := self._send(data)) < len(data):
                self._queue += data[sent:]
                self._events.add_writer(self._fd, self._writable)

    def discard_output(self) -> None:
        if self._queue:
            self._queue.clear()
            self._events.remove_writer(self._fd)

    def mute(self) -> None:
        """The client has gone, and its last input is still to be delivered."""
        self._unheard = self._ended = True
        self.discard_output()
        self.throttle(True)

    def _send(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._fd, data)
        except BlockingIOError:
            return 0
        except OSError:
            self._unheard = True  # What the client sent before it left still gets read.
            return len(data)

    def _writable(self) -> None:
        del self._queue[: self._send(self._queue)]
        if not self._queue:
            self._events.remove_writer(self._fd)
            if self._closing:
                self.abandon()
        if self.receiver and not self._closing:
            self._sync()
            self.receiver.resume()
            self._sync()

    # The end

    def close(self, reset: bool = False) -> None:
        """Hang up, once the client has taken what is queued."""
        if reset or not self._queue:
            self.abandon()
        else:
            self._stop()

    def abandon(self) -> None:
        """Hang up now."""
        if not self._gone:
            self._gone = True
            self.discard_output()
            self.throttle(True)
            self._closed()
            self._stop()

    def _stop(self) -> None:
        if not self._closing:
            self._closing = True
            self.throttle(True)
            if self._quiet:
                self._quiet.cancel()
            if self.receiver:
                self.receiver.lost()
