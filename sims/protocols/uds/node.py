"""An ECU's place on the bus: which frames are its own, and how they become requests and responses."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import ClassVar, NamedTuple

from sims.protocols.isotp import frames
from sims.protocols.isotp.receiver import Receiver
from sims.protocols.isotp.sender import Sender
from sims.protocols.uds.faults import FrameFault
from virtual_bus import CanDevice, CanFrame, Option
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.errors import BenchError
from virtual_bus.model.frames import CLASSIC_LENGTH, EXTENDED_ID_BITS, FD_LENGTHS, STANDARD_ID_BITS

_LARGEST_ID = (1 << EXTENDED_ID_BITS) - 1
_LARGEST_STANDARD_ID = (1 << STANDARD_ID_BITS) - 1
_USUAL = 0
"""As `response_id` or `functional_id`, this stands for the ID that usually goes with `request_id`."""

# The usual IDs, from ISO 15765-4. A 29-bit ID ends with the target's address and then the sender's.
_RESPONSE_OFFSET = 8
_FUNCTIONAL_ID = 0x7DF
_EXTENDED_FUNCTIONAL_ID = 0x18DB3300
_PHYSICAL_FORMAT = 0xDA


class Addresses(NamedTuple):
    request: int
    response: int
    functional: int
    extended: bool


class Request(NamedTuple):
    data: bytes
    is_functional: bool
    frame: CanFrame
    """The frame with which the request began. Faults are aimed at it, and the response takes its format."""


class UdsNode(CanDevice):
    """The ISO-TP layer of an ECU, which is half duplex. A subclass says what a request does."""

    request_id = Option(0x7E0, minimum=0, maximum=_LARGEST_ID)
    response_id = Option(_USUAL, minimum=0, maximum=_LARGEST_ID)
    """With 0, it is the ID that usually goes with request_id, such as 0x7E8 for 0x7E0."""
    functional_id = Option(_USUAL, minimum=0, maximum=_LARGEST_ID)
    """With 0, it is the ID that usually goes with request_id, such as 0x7DF for 0x7E0."""
    extended_ids = Option(False)
    """If true, the IDs have 29 bits even if they would fit in 11."""
    frame_format = Option("any", choices=("any", "classic", "fd"))
    """The frames that the ECU takes. A response has the format of its request."""
    fd_length = Option(64, choices=FD_LENGTHS[CLASSIC_LENGTH:])
    pad_frames = Option(True)
    pad_byte = Option(0xCC, minimum=0, maximum=0xFF)
    require_padding = Option(False)
    """If true, a frame of under 8 bytes is ignored."""
    block_size = Option(0, minimum=0, maximum=0xFF)
    st_min_ms = Option(0.0, minimum=0, maximum=127, resolution=0.1)
    frame_timeout_ms = Option(1000.0, minimum=1, maximum=86_400_000)
    """The wait for a flow control (N_Bs) or a consecutive frame (N_Cr)."""
    longest_message = Option(frames.LONGEST_SHORT_MESSAGE, minimum=CLASSIC_LENGTH, maximum=1 << 20)
    boot_ms = Option(0.0, minimum=0, maximum=86_400_000)
    """For how long the ECU hears nothing after a start or a reset."""

    faults: ClassVar = {
        "lost_consecutive_frame": "A long response lacks its consecutive frame number `frame`.",
        "wrong_sequence_number": "In a long response, consecutive frame `frame` has the next one's number.",
        "no_flow_control": "The first frame of a long request gets no answer.",
        "buffer_overflow": "The first frame of a long request gets the flow status overflow.",
    }

    device_runner: DeviceRunner
    _is_listening = False
    _incoming: CanFrame
    """The first frame of the latest long request."""
    _incoming_was_lost = False
    _answered: Request
    """The request that the latest response answers."""

    # For the subclass

    def take_request(self, request: Request) -> None:
        raise NotImplementedError

    def transfer_ended(self) -> None:
        """Called when a response has been sent, or a long message in either direction has been given up."""

    @cached_property
    def addresses(self) -> Addresses:
        request = self.request_id
        extended = self.extended_ids or max(request, self.response_id) > _LARGEST_STANDARD_ID
        head, ecu, tester = request >> 16, request >> 8 & 0xFF, request & 0xFF
        if head & 0xFF == _PHYSICAL_FORMAT:
            response, functional = head << 16 | tester << 8 | ecu, _EXTENDED_FUNCTIONAL_ID | tester
        else:
            response, functional = request + _RESPONSE_OFFSET, _FUNCTIONAL_ID
        return Addresses(request, self.response_id or response, self.functional_id or functional, extended)

    @property
    def is_transferring(self) -> bool:
        return self._receiver.is_active or self._sender.is_active

    @property
    def is_responding(self) -> bool:
        return self._sender.is_active

    @contextmanager
    def _about(self, frame: CanFrame) -> Iterator[None]:
        """Within the block, faults and the verdict take `frame` as the current request, even in a timer."""
        faults = self.device_runner.faults
        outer, faults.request = faults.request, frame
        try:
            yield
        finally:
            faults.request = outer

    def _ignore(self, reason: str) -> None:
        """Log why a message was dropped without the client being told.

        The dropped message fails the run's verdict, unless an injected fault may be the cause.
        """
        self.note(reason)
        self.device_runner.refused(reason, depends_on_state=True)

    def _stop_listening(self) -> None:
        self._is_listening = False

    def _respond(self, request: Request, response: bytes) -> None:
        self._answered = request
        pieces = frames.segment(response, self.fd_length if request.frame.fd else CLASSIC_LENGTH)
        with self._about(request.frame):
            self._sender.begin(self._damaged(pieces) if len(pieces) > 1 else pieces)

    # Power

    def after_power_on(self) -> None:
        self._check_addresses()
        timeout_s = self.frame_timeout_ms / 1000
        st_min = frames.st_min_for(self.st_min_ms)
        self._receiver = Receiver(
            self, self._send_flow_control, self._request_lost, self.block_size, st_min, timeout_s
        )
        self._sender = Sender(self, self._send_response_frame, self._response_ended, timeout_s)
        if self.boot_ms:
            self.after(self.boot_ms / 1000, self._listen)
        else:
            self._listen()

    def _listen(self) -> None:
        self._is_listening = True

    def _check_addresses(self) -> None:
        request, response, functional, extended = self.addresses
        if response in (request, functional):
            raise BenchError(f"0x{response:X} is the ID of both requests and responses; change response_id")
        if response > (_LARGEST_ID if extended else _LARGEST_STANDARD_ID):
            raise BenchError(f"no usual response ID goes with 0x{request:X}; give the option response_id")

    # Frames that come

    def handle(self, frame: CanFrame) -> None:
        addresses = self.addresses
        if frame.id not in (addresses.request, addresses.functional) or frame.remote or frame.error:
            return
        if frame.extended != (addresses.extended or frame.id > _LARGEST_STANDARD_ID):
            bits = EXTENDED_ID_BITS if frame.extended else STANDARD_ID_BITS
            self.note(f"ignored {frame}: its ID has {bits} bits, so it is not this ECU's")
        elif not self._is_listening:
            self.note(f"ignored {frame}: the ECU is starting")
        elif self.frame_format not in ("any", "fd" if frame.fd else "classic"):
            self._ignore(f"ignored a frame, because the ECU takes only {self.frame_format} frames")
        elif self.require_padding and len(frame.data) < CLASSIC_LENGTH:
            self._ignore("ignored a frame, because it is not padded to 8 bytes")
        else:
            self._take_frame(frame)

    def _take_frame(self, frame: CanFrame) -> None:
        try:
            part = frames.parse(frame.data)
        except frames.Malformed as problem:
            self._ignore(f"ignored a frame, because {problem}")
            return
        if frame.id != self.addresses.request:
            if isinstance(part, frames.Single):
                self.take_request(Request(part.data, True, frame))
            else:
                self._ignore("ignored a frame, because only single frames may go to the functional ID")
        elif isinstance(part, frames.FlowControl) and self._sender.awaits_flow_control:
            self._sender.take_flow_control(part)
        elif isinstance(part, frames.Consecutive) and self._receiver.is_active:
            if message := self._receiver.add(part):
                self.take_request(Request(message, False, self._incoming))
        elif isinstance(part, frames.Single | frames.First):
            self._begin_request(part, frame)
        elif isinstance(part, frames.FlowControl):
            self.note(f"ignored {frame}: no response is waiting for a flow control")
        else:
            self._take_stray_frame(frame)

    def _take_stray_frame(self, frame: CanFrame) -> None:
        """Ignore a consecutive frame that comes while no request is being received.

        The client may have left out a request's length byte: 22 F1 90 then looks like a consecutive frame.
        """
        if self._incoming_was_lost:  # The rest of that request is not a further mistake.
            self.note(f"ignored {frame}: its request has been given up")
        else:
            self._ignore("ignored a consecutive frame, because no message is waiting for it")

    def _begin_request(self, part: frames.Single | frames.First, frame: CanFrame) -> None:
        if self._receiver.is_active:
            self._receiver.give_up("another request began")
        self._incoming_was_lost = False
        if isinstance(part, frames.Single):
            self.take_request(Request(part.data, False, frame))
            return
        self._incoming = frame
        if self.is_responding:
            self._ignore("ignored a request, because the last response is still on its way")
        elif part.length > self.longest_message or self.fault("buffer_overflow"):
            self._send_flow_control(bytes(frames.FlowControl(frames.FlowStatus.OVERFLOW)))
        elif not self.fault("no_flow_control"):
            self._receiver.begin(part, len(frame.data))

    def _request_lost(self, reason: str) -> None:
        self._incoming_was_lost = True
        with self._about(self._incoming):
            self._ignore(reason)
        self.transfer_ended()

    # Frames that go

    def _damaged(self, pieces: list[bytes]) -> list[bytes | None]:
        """Apply the faults that strike one consecutive frame of a response."""
        damaged: list[bytes | None] = list(pieces)
        faults, last = self.device_runner.faults, len(pieces) - 1
        if isinstance(fault := faults.triggered("wrong_sequence_number"), FrameFault):
            number = min(fault.frame, last)
            damaged[number] = frames.consecutive(number + 1, pieces[number][1:])
        if isinstance(fault := faults.triggered("lost_consecutive_frame"), FrameFault):
            damaged[min(fault.frame, last)] = None
        return damaged

    def _send_flow_control(self, data: bytes) -> None:
        self._send_like(self._incoming, data)

    def _send_response_frame(self, data: bytes) -> None:
        self._send_like(self._answered.frame, data)

    def _send_like(self, asked: CanFrame, data: bytes) -> None:
        data = frames.pad(data, self.pad_byte, CLASSIC_LENGTH if self.pad_frames else 0)
        addresses = self.addresses
        with self._about(asked):
            self.send(CanFrame(addresses.response, data, addresses.extended, asked.fd, asked.bitrate_switch))

    def _response_ended(self, problem: str | None) -> None:
        if problem and self._answered.is_functional:  # The client may ignore some of the ECUs that answer.
            self.note(f"gave up the response, because {problem}")
        elif problem:
            with self._about(self._answered.frame):
                self._ignore(f"gave up the response, because {problem}")
        self.transfer_ended()
