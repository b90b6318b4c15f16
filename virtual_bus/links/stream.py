"""One connection on a non-blocking socket or descriptor. It never waits for the other end.

    Input    READING <-> PAUSED; either -> ENDED, at the client's last byte or when we close
    Output   OPEN -> UNHEARD, when a write fails: the client has left, but what it sent is still read
             either -> CLOSING, until the client has taken what is queued; any -> CLOSED

The protocol's `lost` is called once, as soon as the output is CLOSING or CLOSED.
"""

import logging
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from enum import Enum
from functools import partial

from virtual_bus.core.transport import Connect, Protocol, Transport
from virtual_bus.time.loop import Cancellable, Loop

READ_BYTES = 16384
_BULK_BYTES = 1 << 18
"""The larger size of read that is used within a long block of data.

It is used after a read that gave at least `READ_BYTES` and got no reply.
"""
_DRAIN_BYTES = 8 << 20
"""About the most bytes that one `drain` reads.

The kernel buffers less than this, so the limit is reached only if the client is still sending.
"""
_QUIET_S = 0.5
"""How long a client must be silent before its protocol's `idle` is called."""
_NOTHING = memoryview(b"")

Input = Enum("Input", "READING PAUSED ENDED")
Output = Enum("Output", "OPEN UNHEARD CLOSING CLOSED")
# Every read and write tests the state, and a global is much quicker to look up than an enum's member.
READING, _PAUSED, _ENDED = Input
OPEN, _UNHEARD, _CLOSING, CLOSED = Output

logger = logging.getLogger("otdp_sim")


class Stream(Transport):
    protocol: Protocol | None = None
    _take: Callable[[int], bytes]
    _put: Callable[[bytes | memoryview], int]

    def __init__(self, loop: Loop, handle: socket.socket | int, closed: Callable[[], None]) -> None:
        self._loop = loop
        self._events = loop.events
        self._clock = loop.clock
        self._handle = handle
        if isinstance(handle, int):
            self._fd = handle
            self._take = partial(os.read, handle)
            self._put = partial(os.write, handle)
        else:
            self._fd = handle.fileno()
            self._take = handle.recv
            self._put = handle.send
        self._closed = closed
        """Called once, when the output becomes CLOSED."""
        self._read_bytes = READ_BYTES
        self._sending = _NOTHING
        """The unsent rest of one write. It is a view and not a copy, since it may be large."""
        self._queue = bytearray()
        """The writes that wait behind `_sending`."""
        self._quiet: Cancellable | None = None
        self._reads = 0
        """How many reads have been delivered."""
        self._answered = 0
        """What `_reads` was at our latest write."""
        # The input starts as PAUSED, so that `throttle(False)` registers the reader.
        self._input = _PAUSED
        self._output = OPEN
        self.throttle(False)

    @property
    def closing(self) -> bool:
        return self._output in (_CLOSING, CLOSED)

    def attach(self, connect: Connect) -> None:
        self._clock.sync()
        self.protocol = connect(self)
        if self.closing:
            self.protocol.lost()
        self._clock.sync()

    # Input

    def read(self) -> int:
        """Read once, and deliver what came. Returns the number of bytes."""
        try:
            data = self._take(self._read_bytes)
        except BlockingIOError:
            return 0
        except OSError:
            self.abandon()
            return 0
        if data:
            self.deliver(data)
        else:
            self._set_input(_ENDED)
            self._tell(lambda protocol: protocol.finished())
        return len(data)

    def deliver(self, data: bytes) -> None:
        self._clock.tick()
        self._reads += 1
        self.protocol.receive(data)  # type: ignore[union-attr]
        # The two counts differ unless a write has begun to go out since this read.
        if self._answered != self._reads and not self.closing:
            self._read_bytes = _BULK_BYTES if len(data) >= READ_BYTES else READ_BYTES
            self._unanswered()
        if self._quiet is None:
            self._quiet = self._events.call_later(_QUIET_S, partial(self._check_idle, self._reads))
        self._clock.settle()

    def drain(self) -> None:
        """Try to send any queued output, and then deliver the input that has already arrived."""
        budget = _DRAIN_BYTES
        if self.queued:
            self._writable()
        while self._input is READING and budget > 0 and (count := self.read()):
            budget -= count

    def throttle(self, paused: bool) -> None:
        if self._input is not _ENDED:
            self._set_input(_PAUSED if paused else READING)

    def _set_input(self, state: Input) -> None:
        if state is READING and self._input is not READING:
            self._events.add_reader(self._fd, self.read)
        elif state is not READING and self._input is READING:
            self._events.remove_reader(self._fd)
        self._input = state

    def _watch_afresh(self) -> None:
        """Register the descriptor with the loop again. Call this on finding that the client has reset.

        uvloop calls the reader and the writer of a failed descriptor once, and then never again. Any further
        input would stay unread, and the connection would never end.
        """
        self._events.remove_reader(self._fd)
        self._events.remove_writer(self._fd)
        if self._input is READING:
            self._events.add_reader(self._fd, self.read)
        if self.queued:
            self._events.add_writer(self._fd, self._writable)

    def _unanswered(self) -> None:
        """Called after input to which the device has not replied at once."""
        # A reply would have found a reset by failing to go out.
        if not isinstance(self._handle, int):
            try:
                self._handle.getpeername()
            except OSError:
                self._watch_afresh()

    def _check_idle(self, reads: int) -> None:
        """Tell the protocol that the client is idle, unless more has been read since the timer was set."""
        self._quiet = None
        if reads != self._reads:
            self._quiet = self._events.call_later(_QUIET_S, partial(self._check_idle, self._reads))
        else:
            self._tell(lambda protocol: protocol.idle())

    def _tell(self, news: Callable[[Protocol], None]) -> None:
        """Call the protocol, if it is still there, with the clock up to date before and after."""
        if self.protocol and not self.closing:
            self._clock.sync()
            news(self.protocol)
            self._clock.sync()

    # Output

    def write(self, data: bytes) -> None:
        if self.queued:
            self._queue += data
            self.queued += len(data)
        elif self._output is OPEN:
            self._answered = self._reads
            self._read_bytes = READ_BYTES
            if (sent := self._send(data)) < len(data):
                self._sending = memoryview(data)[sent:]
                self.queued = len(data) - sent
                self._events.add_writer(self._fd, self._writable)

    def discard_output(self) -> None:
        if self.queued:
            self._sending = _NOTHING
            self._queue = bytearray()
            self.queued = 0
            self._events.remove_writer(self._fd)

    def mute(self) -> None:
        """Stop reading and writing, since the client has gone. `deliver` still takes its last input."""
        if not self.closing:
            self._output = _UNHEARD
        self.discard_output()
        self._set_input(_ENDED)

    def _send(self, data: bytes | memoryview) -> int:
        self._loop.has_news = True
        try:
            return self._put(data)
        except BlockingIOError:
            return 0
        except OSError:
            if not self.closing:
                self._output = _UNHEARD
            self._watch_afresh()
            return len(data)  # The client has left, so the data is dropped by counting it as sent.

    def _writable(self) -> None:
        self._sending = self._sending[self._send(self._sending) :]
        if not self._sending:
            self._sending = memoryview(self._queue)
            self._queue = bytearray()
        self.queued = len(self._sending) + len(self._queue)
        if not self.queued:
            self._events.remove_writer(self._fd)
            if self._output is _CLOSING:
                self.abandon()
        self._tell(lambda protocol: protocol.resume())

    # The end

    def close(self, reset: bool = False) -> None:
        """Hang up once the client has taken the queued output. With `reset`, drop the output and hang up."""
        self._stop(_CLOSING if self.queued and not reset else CLOSED)

    def abandon(self) -> None:
        """Hang up now."""
        self._stop(CLOSED)

    def _stop(self, state: Output) -> None:
        if self._output is CLOSED:
            return
        was_closing = self.closing
        self._output = state
        self._set_input(_ENDED)
        if state is CLOSED:
            self.discard_output()
            self._closed()
            self._loop.has_news = True
        if self._quiet:
            self._quiet.cancel()
        if self.protocol and not was_closing:
            self.protocol.lost()


def open_stream(loop: Loop, handle: socket.socket | int, url: str, resources: ExitStack) -> Stream:
    """A stream that should last until `resources` are closed. If it ends sooner, the user gets a warning."""
    is_needed = True

    def closed() -> None:
        if is_needed:
            logger.warning("%s has gone; start again when it is back", url)

    def release() -> None:
        nonlocal is_needed
        is_needed = False
        stream.abandon()

    stream = Stream(loop, handle, closed)
    resources.callback(release)
    return stream
