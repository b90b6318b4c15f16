"""One client's traffic with one device, on any link: the serving of its requests, and the connection's state.

Input is logged, cut into requests by the `Intake`, changed by faults, and queued in the `Inbox`. A reply is
changed by faults too, and leaves through the `Output`.

Three rules hold. Replies leave in the order of their requests. A client that does not read stops being
read, so a session never holds much more than `QUEUE_BYTES`. A request that has reached the device takes
effect even if its client has gone, unless a fault cut the connection.

    OPEN <-> PAUSED    too much is waiting, so the transport is told to stop reading
    either -> CLOSING  `close`: no more input counts, and the transport is closed after the last reply
    any -> GONE        `lost`: the transport has ended
    any -> CUT         `hang_up`: as GONE, but waiting requests are dropped too
"""

from collections.abc import Callable, Generator
from enum import Enum
from typing import Literal, cast

from virtual_bus.core.inbox import Inbox, Request
from virtual_bus.core.intake import NOTED_BYTES, Intake
from virtual_bus.core.output import Output
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.transport import QUEUE_BYTES, Protocol, Transport
from virtual_bus.model.device import StreamDevice, refuse_coroutine
from virtual_bus.model.events import BusEvent, Control, Event, Message, ModemLines
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Overrun, Skipped
from virtual_bus.model.modem import READY
from virtual_bus.model.surroundings import Action, Process
from virtual_bus.time.timeline import Timer

State = Enum("State", "OPEN PAUSED CLOSING GONE CUT")
Work = Enum("Work", "IDLE HANDLING WAITING")
"""What the device is doing for this client: nothing, running a handler, or waiting in a process."""

# A global is quicker to read than an enum's member, and these are read for every message.
OPEN, _PAUSED, _CLOSING, _GONE, _CUT = State
_IDLE, _HANDLING, _WAITING = Work
_END = Control.END


class Session(Protocol):
    def __init__(self, runner: DeviceRunner, transport: Transport, number: int = 0) -> None:
        """Connect a client to the runner's device. `number` is the connection's number in the log.

        A device's place on a CAN bus is a session too. It is not a connection, so its number is 0.
        """
        self.number = number
        self.closer: Literal["host", "device"] | None = None
        """The side that was first to end the connection."""
        self.lines = ModemLines()
        """The client's modem lines as the device sees them. A change takes its turn among the requests."""
        self._latest_lines = self.lines
        """The client's modem lines as they are now, including changes that the device has yet to see."""
        self._runner = runner
        self._transport = transport
        self._faults = runner.faults
        self._log = runner.log.add
        self._state = OPEN
        self._work = _IDLE
        self._process: Process[None] | None = None
        """The handler that is at work while `_work` is WAITING."""
        self._inbox = Inbox(runner, self._act, self.resume)
        self._interruptions = 0
        """How many `Control.INTERRUPTED` events are queued. Requests ahead of such an event get no reply."""
        self._reply_lost = False
        """Whether an interruption dropped a reply. Only then does the device get `Control.INTERRUPTED`."""
        self._output = Output(runner, transport, self, self.resume)
        self.offer = self._output.offer
        self._intake = Intake(runner, self._end_message, marks_ends=transport.marks_ends)
        runner.clients += (self,)
        runner.inputs[self] = None
        if number:
            self._log("open", "", number)
            # A new client is told of the device's modem lines only if they are not in their usual state.
            if runner.lines != READY:
                self.signal(runner.lines)
            self._tell(runner.device.connected)

    # For the model. `Client`, in model/surroundings.py, describes these.

    @property
    def gone(self) -> bool:
        return self._state is _GONE or self._state is _CUT

    @property
    def unread(self) -> bool:
        return bool(self._output.gathered or self._transport.queued)

    @property
    def read_timeout_ms(self) -> int | None:
        return self._transport.read_timeout_ms

    @property
    def marks_ends(self) -> bool:
        return self._transport.marks_ends

    @property
    def keeps_output(self) -> bool:
        return self._transport.keeps_output

    def room(self) -> int:
        return self._output.room()

    def send(self, data: bytes, request: bytes | None = None) -> None:
        self._output.offer(self._faults.on_output(data, request))

    def signal(self, event: BusEvent) -> None:
        self._output.signal(event)

    def when_sent(self, action: Callable[[], object]) -> None:
        def follow_the_reply() -> None:
            self._output.call_in_turn(lambda _: self._runner.guard(action))

        # Defer by one step, because the calling handler has not yet returned its reply.
        Timer(self._runner.timeline, 0, follow_the_reply)

    def close(self) -> None:
        self._inbox.shut()
        self._interruptions = 0
        self.closer = self.closer or "device"
        if not self.gone:
            self._state = _CLOSING
            # Keep reading, because TCP resets a connection that is closed with input still unread.
            self._transport.throttle(False)
            self._serve()

    # For the link

    @property
    def at_work(self) -> bool:
        """Whether the device has yet to finish a request from this client."""
        return bool(self._inbox.arrived or self._inbox.delayed.size) or self._work is not _IDLE

    def first_waiting(self) -> Message | None:
        return self._inbox.first_message()

    @property
    def output_is_late(self) -> bool:
        """Whether a fault is holding back output that the device has made."""
        return bool(self._output.late_pieces)

    def receive(self, event: Event, /) -> None:
        if type(event) is not bytes and type(event) is not CanFrame:
            self._receive_event(event)  # type: ignore[arg-type]  # `isinstance` would be slower.
            return
        self._log("in", event, self.number)
        requests = self._intake.feed(event)
        if self._faults.live or self._inbox.delayed.size or self._state is not OPEN:
            self._inbox.put(requests)
        else:
            self._inbox.arrived.extend(requests)
        del requests  # A request may be large, and should not outlast its handling.
        self._serve()

    def resume(self) -> None:
        self._serve()
        self._runner.guard(self._runner.device.client_has_room, self)

    def idle(self) -> None:
        if pending := self._intake.unterminated():
            self._note(f"no reply yet: {pending!r} lacks its terminator")

    def finished(self) -> None:
        self.closer = self.closer or "host"
        if not self._intake.awaits_silence:  # Otherwise `_end_message` adds the EOF, after the last request.
            self._inbox.put([Control.EOF])
            self._serve()

    def lost(self) -> None:
        self._end(_GONE)

    def refuse_unterminated(self) -> None:
        self._intake.refuse_unterminated()

    # For the runner and its faults. `Client` describes these too.

    def hang_up(self, *, reset: bool) -> None:
        self.closer = self.closer or "device"
        self._drop_work()
        self._inbox.shut()
        self._transport.close(reset)
        self._end(_CUT)

    def forget(self) -> None:
        self._drop_work()
        self.lines = self._latest_lines
        if self._work is _WAITING and self._process:
            self._runner.cancel(self._process)
            self._work = _IDLE
        if self.closer:
            self.close()
        self._regulate()

    # From the client to the inbox

    def _receive_event(self, event: BusEvent) -> None:
        if event is _END:
            if not self._intake.is_settled():
                self._end_message(marked=True)
            return
        # UNTERMINATED means that the client reads while no output is waiting. For a device that speaks when
        # it is read, that is a request. For any other it is an error, unless a reply may yet come.
        if event is Control.UNTERMINATED and self._runner.spec.speaks_when_read:
            self._inbox.put([event])
            self._serve()
            return
        if event is Control.UNTERMINATED and self._is_busy():
            return
        if type(event) is ModemLines:
            # If the model declares no modem lines, the change is only noted in the log.
            if self._runner.spec.modem_lines is None:
                self._note(str(event))
                return
            self._latest_lines = event
        self._log("in", event, self.number)
        if event is Control.INTERRUPTED:
            self._interrupt()
        if event is Control.CLEAR:
            self.forget()
        # A clear and a poll reach the device at once, and any other event waits for its turn.
        if event in (Control.CLEAR, Control.POLL):
            self._tell(self._stream_device.handle_bus_event, event)
        else:
            self._inbox.put([event])
            self._serve()

    def _interrupt(self) -> None:
        """Drop the replies to all requests so far. The requests still take effect, in order."""
        self._interruptions += 1
        if self.unread or not self.at_work:  # The reply has been made already.
            self._reply_lost = True
        self._transport.discard()
        if self.output_is_late:
            self._output.drop_delayed()
            self._withhold_reply()

    def _end_message(self, *, marked: bool = False) -> None:
        """End the message that has begun, after silence or because the link has `marked` its end."""
        rest = self._intake.end_message()
        # END is logged only if it completes a message. After a terminator, it says nothing new.
        if rest and marked:
            self._log("in", _END, self.number)
        self._intake.restart()
        self._inbox.put([*rest, Control.EOF] if self.closer == "host" else rest)
        self._serve()

    def _act(self, action: Action) -> None:
        """Run a fault's action, once the requests before it have been served."""
        self._serve()
        action(self)

    # From the inbox to the device

    def _serve(self) -> None:
        """Answer as many waiting requests as there is room for.

        Every request passes here, so the loop works on local names and makes as few calls as it can.
        """
        inbox = self._inbox.arrived
        output = self._output
        room = QUEUE_BYTES - self._transport.queued - output.delayed.size
        if inbox and self._work is _IDLE and room > 0:
            runner = self._runner
            faults = self._faults
            marks_ends = self._transport.marks_ends
            delayed = output.delayed
            # Calls can nest, since a CAN device can hear an answer while it is still sending. So the outer
            # call's request is saved here, and restored after the loop.
            outer_request = faults.request
            self._work = _HANDLING
            output.is_gathering = True
            while inbox and self._work is _HANDLING:
                request = faults.request = inbox.popleft()  # type: ignore[assignment]  # See `_handle`.
                runner.client = self
                try:
                    reply = runner.device.handle(request) if type(request) is bytes else self._handle(request)
                    if type(reply) is bytes and not (faults.live or delayed.size or self._interruptions):
                        output.gathered.append(reply)  # Nothing can alter or delay this reply.
                        room -= len(reply)
                        if marks_ends:
                            output.mark_end()
                    elif reply is not None or faults.live:
                        room -= self._reply(request, reply)
                except BaseException as error:
                    runner.failed(error)
                if room <= 0:
                    del request  # A large request is let go before its reply is copied.
                    faults.request = None
                    output.flush()
                    room = output.room()
                    if room <= 0:
                        break
            faults.request = outer_request
            output.is_gathering = False
            if self._work is _HANDLING:
                self._work = _IDLE
            if output.gathered:
                output.flush()
        if inbox or self._state is not OPEN or self._inbox.delayed.size:
            self._regulate()

    def _handle(self, request: Request) -> object:
        """Give the device any request but plain bytes, and return its reply."""
        if type(request) is CanFrame:
            # A CAN device answers by sending, and hears other frames while a handler waits.
            handler = self._runner.device.handle(request)
            if isinstance(handler, Generator):
                self._runner.process(handler, request)
            elif handler is not None:
                refuse_coroutine(handler)
            return None
        self._faults.request = None  # The other kinds of request are not messages, so no fault aims at them.
        device = self._stream_device
        if isinstance(request, Skipped):
            self._note(
                f"skipped {len(request.data)} bytes that are no message: {request.data[:NOTED_BYTES]!r}"
            )
            return None
        if isinstance(request, Overrun):
            return device.overrun()
        if request is Control.INTERRUPTED:
            self._interruptions -= 1
            if not self._reply_lost:
                return None
            self._reply_lost = False
        if isinstance(request, ModemLines):
            self.lines = request
            device.call_optional_hook("lines_changed")
        if not isinstance(request, BusEvent | bytes):
            raise TypeError(f"a framer must give bytes, Skipped or Overrun, not {type(request).__name__}")
        # A model's framer may return an instance of a subclass of bytes to signal an event of the model's
        # own, such as a read timeout. That is passed on as a bus event too.
        return device.handle_bus_event(cast(BusEvent, request))

    @property
    def _stream_device(self) -> StreamDevice:
        """The device, cast for handling overruns and bus events, which never occur on a CAN bus."""
        return cast(StreamDevice, self._runner.device)

    def _tell(self, hook: Callable[..., object], *arguments: object) -> None:
        """Call one of the device's hooks at once, with this session as its `client`."""
        self._runner.client = self
        self._runner.guard(hook, *arguments)

    # From the device to the client

    def _reply(self, request: Request, reply: object) -> int:
        """Send a handler's result through the faults. Return the number of bytes that are on their way."""
        output = self._output
        asked = _as_faults_see(request)
        if isinstance(reply, Generator):
            self._work = _WAITING
            self._process = self._await_reply(request, reply)
            self._runner.process(self._process, asked, self)
            return 0
        if reply is not None and not isinstance(reply, bytes):
            refuse_coroutine(reply)
            raise TypeError(f"handle must return bytes, None or a process, not {type(reply).__name__}")
        if reply is None and asked is None:
            return 0
        deliveries = self._faults.on_output(reply, asked)
        if self._interruptions and any(isinstance(item, bytes) for _, item in deliveries):
            deliveries = [(0, item) for _, item in deliveries if not isinstance(item, bytes)]
            self._withhold_reply()
        # The client has gone, so the delays are dropped. A fault's action, such as a power cycle, must still
        # run.
        if self.gone:
            deliveries = [(0, item) for _, item in deliveries]
        output.transmit(deliveries)
        return sum(len(item) for _, item in deliveries if isinstance(item, bytes))

    def _await_reply(self, request: Request, handler: Process[bytes | None]) -> Process[None]:
        try:
            reply = yield from handler
            self._reply(request, reply)
            self._output.flush()
        except GeneratorExit:
            raise
        except BaseException as error:
            self._runner.failed(error)
        self._faults.request = None
        self._work = _IDLE
        self._serve()

    def _withhold_reply(self) -> None:
        self._reply_lost = True
        self._note("dropped a reply, because the client has interrupted its query")
        if not self.gone:
            self._transport.reply_withheld()

    # Flow control, and the end

    def _is_busy(self) -> bool:
        """Whether more output can still come from the input that the client has sent so far."""
        return self.at_work or bool(self._output.delayed.size) or self._intake.awaits_silence

    def _regulate(self) -> None:
        """Pause the client's input or let it go on, or finish closing."""
        if self._work is _HANDLING or self.gone:
            return
        if self._state is _CLOSING:
            if not self._is_busy():
                self._transport.close()
            return
        output_is_full = self._output.room() <= 0
        must_pause = output_is_full or self._inbox.is_overfull
        state = _PAUSED if must_pause else OPEN
        if state is not self._state:
            self._state = state
            self._transport.throttle(must_pause)
            if output_is_full:
                self._note("overflow: the client is not reading, so its requests wait")

    def _drop_work(self) -> None:
        self._output.flush()
        self._intake.restart()
        self._inbox.clear()
        self._output.drop_delayed()
        self._interruptions = 0
        self._reply_lost = False

    def _end(self, state: State) -> None:
        was_gone = self.gone
        if self._state is not _CUT:
            self._state = state
        if was_gone:
            return
        runner = self._runner
        self._output.close()
        runner.clients = tuple(client for client in runner.clients if client is not self)
        if pending := self._intake.unterminated():
            self._note(f"discarded {pending!r}, which had no terminator")
            self._intake.refuse_unterminated()
        self._log("close", self.closer or "host", self.number)
        self._serve()
        if self.lines.asserted:  # Closing a port drops its lines.
            self._tell(self._stream_device.call_optional_hook, "lines_changed")
        runner.guard(runner.device.client_has_gone, self)

    def _note(self, text: str) -> None:
        self._log("note", text, self.number)


def _as_faults_see(request: Request) -> bytes | None:
    """Return the request that faults are matched against: empty for an overrun, and None for a bus event."""
    if type(request) is bytes:
        return request
    return b"" if isinstance(request, Overrun) else None
