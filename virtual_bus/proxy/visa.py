"""Proxies for `visa:RESOURCE`: any instrument that the user's PyVISA can open.

An instrument on a bus speaks only when it is read, and reports error -420 if it has no reply to give. So
it is read when the client reads, with the client's timeout. All clients share one VISA session.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, cast
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import simpy

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES
from virtual_bus.errors import BenchError, place
from virtual_bus.extras import needs_extra
from virtual_bus.links.base import Link
from virtual_bus.model.device import Reply
from virtual_bus.model.events import BusEvent, Control, StatusByte
from virtual_bus.model.framing import Framed, Framer, Overrun
from virtual_bus.model.spec import DeviceSpec, Interruption
from virtual_bus.model.surroundings import Client, Process
from virtual_bus.proxy.base import ByteProxy
from virtual_bus.scpi_blocks import BLOCK_BYTES, BlockSpan, find_blocks
from virtual_bus.visa_names import parse_name

with needs_extra("visa", "PyVISA"):
    from pyvisa.highlevel import open_visa_library

    from virtual_bus.proxy.visa_resource import USUAL_TIMEOUT_MS, Instrument, Job

_LONGEST_MESSAGE = BLOCK_BYTES + (1 << 20)
"""The largest SCPI block, with room for its command."""
_HEAD_BYTES = 4096
"""How much of a request is kept for faults to match."""
_JOB_BYTES = 256
"""How many bytes each waiting job adds to the backlog, besides the bytes that it writes."""
_MESSAGE_AVAILABLE = 16
"""The MAV bit of the status byte."""
_LOG_EARLY_MS = 5
"""How long before the client's timeout a read that has got nothing is logged."""
_ORDERS = ("write", "clear", "trigger")
"""The client is told that these are done before they are, so it may never learn that one has failed."""

logger = logging.getLogger("otdp_sim")


class VisaProxy(ByteProxy):
    """A proxy for an instrument that PyVISA opens.

    The proxy is `known_as` the instrument's own resource name, so opening that name through the `@otdp`
    backend could lead the proxy back to itself. To prevent that, the instrument is opened only once, before
    the backend can find this bench.
    """

    _instruments: ClassVar[WeakKeyDictionary[DeviceRunner, Instrument]] = WeakKeyDictionary()

    @classmethod
    def spec_for(cls, url: str) -> DeviceSpec:
        """Describe the proxy for this address.

        The VISA library is chosen now, because a pytest fixture may later set PYVISA_LIBRARY to send the
        driver to the simulated bench.
        """
        with place(url):
            name = parse_name(resource := _resource_at(url))
            try:
                library = open_visa_library()
            except (OSError, ValueError) as error:
                raise BenchError(f"{error} For PyVISA-py: pip install 'otdp-sim[visa]'") from None
        spec = (_PortProxy if name.is_stream else _BusProxy).device_spec()
        return replace(spec.with_arguments(url, library), name="proxy", proxy_for=url, known_as=(resource,))

    def __init__(self, url: str, library: Any) -> None:
        super().__init__(url)
        self._resource = _resource_at(url)
        self._name = parse_name(self._resource)
        self._library = library

    def _reach(self) -> None:
        runner = self.device_runner
        self._backlog = 0
        """The bytes of the jobs that the instrument has yet to do."""
        self._caught_up: simpy.Event | None = None
        if runner not in self._instruments:
            # PyVISA-py takes a serial port only by its full name, such as ASRL3::INSTR for COM3.
            spelling = self._name.canonical if self._name.interface == "ASRL" else self._resource
            self._instruments[runner] = Instrument(self._library, self._name, spelling, self._loop)
            cast("Link", runner.link).resources.callback(self._let_go)
        self._instrument = self._instruments[runner]

    def _let_go(self) -> None:
        instrument = self._instruments.pop(self.device_runner)
        instrument.close()
        if instrument.lost_order:
            problem = f"{self._proxy_for} may lack the last requests: {instrument.lost_order}"
            self.device_runner.failed(BenchError(problem))

    def handle_bus_event(self, event: BusEvent) -> Reply:
        client = self.client
        if event is Control.POLL and not self._name.is_stream:

            def answer(status: int) -> None:
                if client.unread:  # The reply has left the instrument, but the client has not read it yet.
                    status |= _MESSAGE_AVAILABLE
                client.signal(StatusByte(status))

            self._submit("poll", self._instrument.poll, answer)
        elif event is Control.CLEAR:
            self._submit("clear", self._instrument.clear)
        elif event is Control.TRIGGER:
            self._submit("trigger", self._instrument.trigger)
            return self._keep_pace()
        else:
            return super().handle_bus_event(event)
        return None

    def _submit(
        self, verb: str, action: Callable[[], Any], then: Callable[[Any], object] | None = None, size: int = 0
    ) -> None:
        """Have the instrument's thread do `action`, and pass its result to `then`. `verb` is for errors."""
        client = self.client

        def done(outcome: object) -> None:
            self._backlog -= size + _JOB_BYTES
            if self._caught_up is not None and self._backlog <= QUEUE_BYTES:
                self._caught_up.succeed()
                self._caught_up = None
            if isinstance(outcome, Exception):
                self._report(verb, outcome)
                if verb in ("write", "read"):  # Only a hang-up can tell the client of the failure.
                    client.close()
            elif then:
                then(outcome)

        self._backlog += size + _JOB_BYTES
        self._instrument.submit(Job(action, done, is_order=verb in _ORDERS))

    def _keep_pace(self) -> Process[None] | None:
        """Hold the client's next request while the instrument is too far behind."""
        if self._backlog <= QUEUE_BYTES:
            return None
        if self._caught_up is None:
            self._caught_up = self.env.event()
        return self._wait(self._caught_up)

    def _report(self, verb: str, error: Exception) -> None:
        problem = f"cannot {verb}: {str(error) or 'the VISA library lacks that'}"
        if verb in _ORDERS:
            self.device_runner.failed(BenchError(f"{self._proxy_for}: {problem}"))
        else:
            self.note(problem)
            logger.warning("%s: %s", self._proxy_for, problem)


class _PortProxy(VisaProxy):
    """A serial port or a raw socket, whose output goes to the client that came or spoke last."""

    def _reach(self) -> None:
        super()._reach()
        self._request: bytes | None = None
        self._turn_to(next(reversed(self.device_runner.clients), None))

    def framer(self) -> Framer:
        return Framer()

    def connected(self) -> None:
        self._turn_to(self.client)

    def handle(self, request: bytes) -> Reply:
        self._request = request
        self._turn_to(self.client)
        self._submit("write", partial(self._instrument.write, request), size=len(request))
        return self._keep_pace()

    def _turn_to(self, client: Client | None) -> None:
        """Make `client` the recipient of the output, and listen to the instrument only if it has room."""
        self._recipient = client
        listening = client is not None and not client.gone and client.room() > 0
        self._instrument.listener = self._heard if listening else None

    def _heard(self, outcome: bytes | Exception) -> None:
        if (client := self._recipient) is None:
            return
        if isinstance(outcome, Exception):
            self._report("read", outcome)
            self._turn_to(None)
            client.close()
        elif outcome:
            client.send(outcome, self._request)
            self._turn_to(client)

    def client_has_room(self, client: Client) -> None:
        self._turn_to(self._recipient)

    def client_has_gone(self, client: Client) -> None:
        self._turn_to(self._recipient)


def _definite_blocks(message: bytes | bytearray, start: int = 0) -> Iterator[BlockSpan]:
    """Find the definite-length blocks in a message.

    No separator is required, because a real instrument may take a block straight after the command's
    header, as in `TRAC:DATA#15hello`.
    """
    return (block for block in find_blocks(message, start, needs_separator=False) if block.is_definite)


def _has_query(message: bytes) -> bool:
    """Whether a message has a question mark outside its blocks."""
    start = 0
    for block in _definite_blocks(message):
        if b"?" in message[start : block.header]:
            return True
        start = block.stop
    return b"?" in message[start:]


class _Messages(Framer):
    """Cuts input into whole messages, and keeps their terminators.

    A message must be forwarded in one write, because each VISA write ends with END.
    """

    def __init__(self) -> None:
        self._held = bytearray()
        self._block_end = 0
        self._too_long = False

    @property
    def pending(self) -> bytes:  # type: ignore[override]
        return bytes(self._held)

    def feed(self, data: bytes) -> Sequence[Framed]:
        """Return the messages that `data` completes. If the link marks no ends, a line feed can end one."""
        messages: list[Framed] = []
        start = 0
        while start < len(data):
            after_block = start + max(0, self._block_end - len(self._held))
            line_feed = -1 if self.marks_ends else data.find(b"\n", after_block)
            stop = len(data) if line_feed < 0 else line_feed + 1
            messages += self._take(data[start:stop])
            start = stop
        return messages

    def _take(self, data: bytes) -> Sequence[Framed]:
        if len(self._held) + len(data) > _LONGEST_MESSAGE:
            self._too_long = True
        if not self._too_long:
            self._held += data
        if not data.endswith((b"\n", b"\r")):
            return []
        for block in _definite_blocks(self._held, self._block_end):
            self._block_end = block.stop
        if not self._too_long and len(self._held) <= self._block_end:
            return []  # This line end is inside a block, so it does not end the message.
        return self.end()

    def end(self) -> Sequence[Framed]:
        messages: list[Framed] = []
        if self._too_long:
            messages.append(Overrun())
        elif self._held:
            messages.append(self.pending)
        self._held.clear()
        self._block_end = 0
        self._too_long = False
        return messages


@dataclass(eq=False)
class _Read:
    """A read of the instrument, on behalf of a client."""

    client: Client
    request: bytes | None
    after_writes: int
    """How many writes came before the read. Two reads with the same count wait for the same reply."""
    wanted: bool = True
    """This becomes false once the client has gone, moved on, or got the reply from an earlier read."""


class _BusProxy(VisaProxy):
    """A GPIB, USB or LAN instrument."""

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        rule = Interruption.MESSAGE_OR_TRIGGER
        return replace(super().device_spec(), interrupted_by=rule, speaks_when_read=True)

    def _reach(self) -> None:
        super()._reach()
        self._reads: list[_Read] = []
        self._request: bytes | None = None
        self._writes = 0

    def framer(self) -> Framer:
        return _Messages()

    def handle(self, request: bytes) -> Reply:
        if self.client.marks_ends:  # A late reply would be mistaken for the reply to this request.
            self._abandon_reads(self.client)
        self._request = request[:_HEAD_BYTES]
        self._writes += 1
        self._submit("write", partial(self._instrument.write, request), size=len(request))
        if self.client.read_timeout_ms is None and _has_query(request):
            self._read()  # This link does not tell when its client reads.
        return self._keep_pace()

    def handle_bus_event(self, event: BusEvent) -> Reply:
        # This event means that the client is trying to read, and that no output is waiting for it.
        if event is Control.UNTERMINATED:
            if not self.client.unread:
                self._read()
            return self._keep_pace()
        if event is Control.CLEAR:
            self._abandon_reads(self.client)
        return super().handle_bus_event(event)

    def client_has_gone(self, client: Client) -> None:
        self._abandon_reads(client)

    def _abandon_reads(self, client: Client) -> None:
        for read in self._reads:
            if read.client is client:
                read.wanted = False

    def _read(self) -> None:
        read = _Read(self.client, self._request, self._writes)
        client_timeout_ms = self.client.read_timeout_ms
        timeout_ms = USUAL_TIMEOUT_MS if client_timeout_ms is None else client_timeout_ms

        def give_up() -> None:
            if read.wanted:
                self.device_runner.log.add("in", Control.UNTERMINATED, read.client.number)

        def deliver(data: bytes) -> None:
            self._reads.remove(read)
            if data and read.wanted:
                timer.cancel()
                for later in self._reads:  # A client that has tried again is waiting for this same reply.
                    if later.client is read.client and later.after_writes == read.after_writes:
                        later.wanted = False
                read.client.send(data, read.request)

        # A read is logged only if it gets nothing. It is logged just before the client times out and can
        # send its next request.
        timer = self.after(max(0, timeout_ms - _LOG_EARLY_MS) / 1000, give_up)
        self._reads.append(read)
        self._submit("read", lambda: self._instrument.read(timeout_ms) if read.wanted else b"", deliver)


def _resource_at(url: str) -> str:
    """The VISA resource name for `visa:RESOURCE`, or for the URL of a VXI-11 or HiSLIP endpoint."""
    scheme, _, rest = url.partition(":")
    if scheme == "visa":
        return rest.strip()
    address = urlsplit(url)
    if address.netloc.startswith("["):
        raise BenchError(
            "PyVISA cannot open an IPv6 address; give the instrument's host name or IPv4 address"
        )
    host, colon, port = address.netloc.partition(":")
    device = address.path.strip("/")
    port = f",{port}" if colon else ""
    if scheme == "hislip":
        return f"TCPIP::{host}::{device or 'hislip0'}{port}::INSTR"
    return f"TCPIP::{host}{port}::{device or 'inst0'}::INSTR"
