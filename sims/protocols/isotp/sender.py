"""Sends the frames of one message at the pace that the receiver's flow controls ask for.

    IDLE -> WAITING       a first frame has gone
    WAITING -> SENDING    a flow control says to continue
    SENDING -> WAITING    the block is full
    either -> IDLE        the last frame has gone, or the message is given up

The state changes before a frame is sent, because another node may answer before `send` has returned.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum

from sims.protocols.isotp.frames import FlowControl, FlowStatus, separation_s
from virtual_bus.model.device import Device
from virtual_bus.time.timeline import Timer

# With an STmin of 0, frames go in bursts, at about the rate of a 500 kbit/s bus. A whole long message at
# once would overflow a client's socket, as no real bus can.
_BURST_FRAMES = 32
_BURST_PERIOD_S = 0.008

State = Enum("State", "IDLE WAITING SENDING")


@dataclass
class Sender:
    device: Device
    """The device whose timers are used."""
    send: Callable[[bytes], None]
    ended: Callable[[str | None], None]
    """Called once for each message: with None if it has gone, or with the reason why it was given up."""
    timeout_s: float
    """N_Bs: how long a flow control may take."""

    def __post_init__(self) -> None:
        self._state = State.IDLE
        self._frames: deque[bytes | None] = deque()
        self._left_in_block = 0
        self._separation_s = 0.0
        self._timer: Timer | None = None

    @property
    def is_active(self) -> bool:
        return self._state is not State.IDLE

    @property
    def awaits_flow_control(self) -> bool:
        return self._state is State.WAITING

    def begin(self, frames: Iterable[bytes | None]) -> None:
        """Send a message. None stands for a frame that is lost on the way, and still takes its turn."""
        self._frames = deque(frames)
        self._state = State.SENDING
        self._left_in_block = 1  # A first frame is a block of its own.
        self._separation_s = 0
        self._send_some()

    def take_flow_control(self, frame: FlowControl) -> None:
        if frame.status == FlowStatus.CONTINUE:
            self._stop_timer()
            self._state = State.SENDING
            self._left_in_block = frame.block_size or len(self._frames)
            self._separation_s = separation_s(frame.st_min)
            self._send_some()
        elif frame.status == FlowStatus.WAIT:
            self._await_flow_control()
        elif frame.status == FlowStatus.OVERFLOW:
            self._end("the client has no room for it")
        else:
            self._end(f"the flow status {frame.status} does not exist")

    def _send_some(self) -> None:
        count = min(1 if self._separation_s else _BURST_FRAMES, self._left_in_block, len(self._frames))
        burst = [self._frames.popleft() for _ in range(count)]
        self._left_in_block -= count
        is_last = not self._frames
        if is_last:
            self._state = State.IDLE
        elif self._left_in_block:
            self._timer = self.device.after(self._separation_s or _BURST_PERIOD_S, self._send_some)
        else:
            self._await_flow_control()
        for frame in filter(None, burst):
            self.send(frame)
        if is_last:
            self.ended(None)

    def _await_flow_control(self) -> None:
        self._stop_timer()
        self._state = State.WAITING
        reason = f"no flow control came within {self.timeout_s * 1000:g} ms (N_Bs)"
        self._timer = self.device.after(self.timeout_s, lambda: self._end(reason))

    def _end(self, reason: str) -> None:
        self._stop_timer()
        self._state = State.IDLE
        self.ended(reason)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
