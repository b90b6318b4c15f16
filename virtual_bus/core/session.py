"""Between a byte stream and a device: tap, framing and faults, the same on every link.

Replies leave in the order of their requests. A client that does not read stops being read, so a
connection never holds much more than `QUEUE_BYTES`.
"""

from collections import deque
from collections.abc import Callable, Generator
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, Protocol

from virtual_bus.core.delay_queue import QUEUE_BYTES, DelayQueue
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.traffic import Traffic
from virtual_bus.model.device import Process, StreamDevice
from virtual_bus.model.framing import Framer, Lines

if TYPE_CHECKING:
    from virtual_bus.faults.base import Piece

_WAITING_REQUESTS = 256


class Transport(Protocol):
    """A link's end of one connection."""

    @property
    def queued(self) -> int:
        """Bytes that were written and that the client has not taken yet."""

    def write(self, data: bytes) -> None: ...
    def throttle(self, paused: bool) -> None: ...
    def close(self, reset: bool = False) -> None: ...


class Receiver(Protocol):
    """Whatever a link hands one connection's input to."""

    def receive(self, data: bytes) -> None: ...

    def resume(self) -> None:
        """The wire's queue has shrunk."""

    def idle(self) -> None:
        """The client has been quiet for a while."""

    def finished(self) -> None:
        """The client has sent its last byte, but may still be listening."""

    def lost(self) -> None:
        """The wire is gone."""


class StreamStation(DeviceRunner):
    medium = "stream"
    device: StreamDevice

    @cached_property
    def connections(self) -> list["Connection"]:
        return []

    @cached_property
    def _numbers(self) -> "count[int]":
        return count(1)

    def connect(self, wire: Transport) -> "Connection":
        connection = Connection(self, wire, next(self._numbers))
        self.connections.append(connection)
        self.log.add("open", "", connection.number)
        self.device.client = connection
        self.guard(self.device.connected)
        return connection

    def framer(self) -> Framer:
        try:
            framer = self.device.framer()
            framer.pending, framer.feed  # noqa: B018 - something that is no framer fails here, and only once
        except BaseException as error:
            self.failed(error)
            return Lines()
        return framer

    def broadcast(self, data: bytes) -> None:
        pieces = self.faults.on_output(data, None)
        for connection in list(self.connections):
            connection.offer(pieces)

    def power_off(self, *, forget: bool) -> None:
        super().power_off(forget=forget)
        for connection in list(self.connections):
            connection.forget()

    def traffic(self) -> Traffic:
        return Traffic(self.log, self.device.framer)

    def strike_now(self, pieces: Callable[[], list["Piece"]]) -> bool:
        if not self.connections:
            return False
        struck = pieces()
        for connection in list(self.connections):
            connection.offer(struck)
        return True


class Connection:
    def __init__(self, runner: StreamStation, wire: Transport, number: int) -> None:
        self.number = number
        self.runner = runner
        self._wire = wire
        self._log = runner.log
        self._framer = runner.framer()
        self._inbox: deque[bytes | None] = deque()
        self._outbox: list[bytes] = []
        """Gathers the replies to one read, for one write."""
        self._inbound = DelayQueue(runner.timeline, self._arrive, self.resume)
        self._outbound = DelayQueue(runner.timeline, self._depart, self.resume)
        self._busy = False
        """A process is working on a reply."""
        self._working = self._paused = self._overflowing = self._finished = self.gone = self._cut = False
        self.closer: Literal["host", "device"] | None = None
        """Who ended it first."""
        self.on_finished: Callable[[], object] | None = None
        """If set, it is called when the client has sent its last byte, and the model is to `close`."""
        self.on_lost: Callable[[], object] = lambda: None

    # For the model

    def send(self, data: bytes, request: bytes | None = None) -> None:
        """Send to this client alone: unasked, or as a late reply to `request`."""
        self.offer(self.runner.faults.on_output(data, request))

    def close(self) -> None:
        """Hang up, after the reply that is being made and all before it."""
        self._inbox.clear()
        self._inbound.clear()
        self.closer = self.closer or "device"
        self._finished, self.on_finished = True, None
        self.resume()

    # For the link

    def receive(self, data: bytes) -> None:
        self._log.add("in", data, self.number)
        try:
            requests = self._framer.feed(data)
        except BaseException as error:
            self._framer = self.runner.framer()
            self.runner.failed(error)
            return
        if self.runner.faults.armed or self._inbound.size:
            for request in requests:
                for delay, piece in self.runner.faults.on_request(request):
                    self._inbound.put(delay, piece)
        else:
            self._inbox.extend(requests)
        self.resume()

    def resume(self) -> None:
        """Answer as many waiting requests as there is room for."""
        if self._working:
            return
        runner, inbox, outbox = self.runner, self._inbox, self._outbox
        room = self.room()
        self._working = True
        while inbox and room > 0 and not self._busy:
            request, device = inbox.popleft(), runner.device
            device.client = self
            try:
                if runner.faults.armed or self._outbound.size or request is None:
                    self._answer(request)
                    room = self.room() - sum(map(len, outbox))
                    self._flush()
                elif type(reply := device.handle(request)) is bytes:
                    outbox.append(reply)
                    room -= len(reply)
                elif reply is not None:
                    self._reply(request, reply)
            except BaseException as error:
                runner.failed(error)
            if room <= 0:
                self._flush()
                room = self.room()
        self._working = False
        if outbox:
            self._flush()
        if inbox or self._paused or self._finished or self._inbound.size:
            self._regulate()

    def idle(self) -> None:
        if pending := self._framer.pending:
            self._log.add("note", f"no reply yet: {pending[:80]!r} lacks its terminator", self.number)

    def finished(self) -> None:
        self.closer = self.closer or "host"
        self._finished = True
        self.resume()

    def lost(self) -> None:
        if self.gone:
            return
        self.gone = True
        self._outbound.clear()
        self.runner.connections.remove(self)
        if pending := self._framer.pending:
            self._log.add("note", f"discarded {pending[:80]!r}, which had no terminator", self.number)
        self._log.add("close", self.closer or "host", self.number)
        self.resume()  # What reached the device still takes effect.
        self.runner.guard(self.on_lost)

    # For the runner and its faults

    def offer(self, pieces: list["Piece"]) -> None:
        """Unsolicited output, which is dropped whole when the client is too far behind."""
        if self.room() > 0:
            self._overflowing = False
            for delay, piece in pieces:
                self._outbound.put(delay, piece)
        elif not self._overflowing:
            self._overflowing = True
            self._log.add(
                "note", "overflow: the client is not reading, so unsolicited output is dropped", self.number
            )

    def hang_up(self, *, reset: bool) -> None:
        """Cut the wire now. Whatever is under way is lost."""
        self._cut, self.closer = True, self.closer or "device"
        self.forget()
        self._wire.close(reset)
        self.lost()

    def forget(self) -> None:
        """Lose everything that is half done, as in a power cut."""
        self._flush()
        self._framer = self.runner.framer()
        self._inbox.clear()
        self._inbound.clear()
        self._outbound.clear()
        self._busy = False
        self._regulate()

    def room(self) -> int:
        return QUEUE_BYTES - self._wire.queued - self._outbound.size

    def _regulate(self) -> None:
        if self.gone:
            return
        waiting = self._inbox or self._busy or self._inbound.size or self._outbound.size
        if self._finished and not waiting and not self._working:
            if finished := self.on_finished:
                self.on_finished = lambda: None
                self.runner.guard(finished)
            else:
                self._wire.close()
            return
        full = self.room() <= 0
        paused = full or len(self._inbox) > _WAITING_REQUESTS or self._inbound.size > QUEUE_BYTES
        if paused != self._paused:
            self._paused = paused
            self._wire.throttle(paused)
            if full:
                self._log.add(
                    "note", "overflow: the client is not reading, so its requests wait", self.number
                )

    def _arrive(self, piece: Any) -> None:
        if callable(piece):
            self.resume()  # Earlier requests come first.
            piece(self)
        elif not self._cut:
            self._inbox.append(piece)

    def _answer(self, request: bytes | None) -> None:
        device, faults = self.runner.device, self.runner.faults
        faults.request = request
        try:
            reply = device.overrun() if request is None else device.handle(request)
        finally:
            faults.request = None
        self._reply(request or b"", reply)

    def _reply(self, request: bytes, reply: object) -> None:
        if isinstance(reply, Generator):
            self._busy = True
            self.runner.process(self._await(request, reply))
        elif reply is None or isinstance(reply, bytes):
            for delay, piece in self.runner.faults.on_output(reply, request):
                self._outbound.put(0 if self.gone else delay, piece)
        else:
            raise TypeError(f"handle must return bytes, None or a process, not {type(reply).__name__}")

    def _await(self, request: bytes, process: Process[bytes | None]) -> Process[None]:
        def address() -> None:
            self.runner.device.client = self

        try:
            self._reply(request, (yield from self.runner.attend(request, process, address)))
        except GeneratorExit:
            raise
        except BaseException as error:
            self.runner.failed(error)
        self._busy = False
        self.resume()

    def _depart(self, piece: bytes | Callable[["Connection"], None]) -> None:
        if callable(piece):
            piece(self)
            return
        self._outbox.append(piece)
        if not self._working:
            self._flush()

    def _flush(self) -> None:
        data = b"".join(self._outbox)
        self._outbox.clear()
        if data and not self.gone:
            self._log.add("out", data, self.number)
            self._wire.write(data)
