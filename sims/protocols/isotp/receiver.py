"""Puts together a message that comes in several frames, and paces its sender with flow controls."""

from collections.abc import Callable
from dataclasses import dataclass

from sims.protocols.isotp.frames import (
    SEQUENCE_NUMBERS,
    Consecutive,
    First,
    FlowControl,
    FlowStatus,
    separation_s,
)
from virtual_bus.model.device import Device
from virtual_bus.time.timeline import Timer

_TOLERATED_SHARE = 0.9
"""A sender's gaps may be as short as this share of STmin, because its clock is not the receiver's."""


@dataclass
class Receiver:
    device: Device
    """The device whose clock and timers are used."""
    send: Callable[[bytes], None]
    lost: Callable[[str], None]
    """Called with the reason when a message is given up. Its sender is not told."""
    block_size: int
    st_min: int
    timeout_s: float
    """N_Cr: how long a consecutive frame may take."""

    def __post_init__(self) -> None:
        self._message = bytearray()
        self._length = 0
        self._frame_length = 0
        self._frames = 0
        """How many consecutive frames of this message have come."""
        self._block_start = 0.0
        self._timer: Timer | None = None

    @property
    def is_active(self) -> bool:
        return self._timer is not None

    def begin(self, frame: First, frame_length: int) -> None:
        self._message = bytearray(frame.data)
        self._length = frame.length
        self._frame_length = frame_length
        self._frames = 0
        self._ask_for_block()

    def add(self, frame: Consecutive) -> bytes | None:
        """Take the next frame of the message that has begun. Return the message if it is now whole."""
        missing = self._length - len(self._message)
        if problem := self._problem_with(frame, missing):
            self.give_up(problem)
            return None
        self._message += frame.data[:missing]
        self._frames += 1
        if len(self._message) == self._length:
            self._stop_timer()
            return bytes(self._message)
        if self.block_size and self._frames % self.block_size == 0:
            self._ask_for_block()
        else:
            self._await_frame()
        return None

    def give_up(self, reason: str) -> None:
        self._stop_timer()
        self.lost(f"lost the request after {len(self._message)} of its {self._length} bytes: {reason}")

    def _problem_with(self, frame: Consecutive, missing: int) -> str | None:
        expected = (self._frames + 1) % SEQUENCE_NUMBERS
        if frame.number != expected:
            return f"consecutive frame {frame.number} came in place of {expected}"
        room = self._frame_length - 1
        if not min(missing, room) <= len(frame.data) <= room:
            return f"a frame of {len(frame.data) + 1} bytes followed a first frame of {self._frame_length}"
        # The time is measured from the flow control, and not from the previous frame. A busy host may read
        # several frames at once, and they would then seem to have come too quickly.
        gaps = self._frames % self.block_size if self.block_size else self._frames
        separation = separation_s(self.st_min)
        if self.device.now - self._block_start < gaps * separation * _TOLERATED_SHARE:
            return f"its frames came quicker than the STmin of {separation * 1000:g} ms"
        return None

    def _ask_for_block(self) -> None:
        self._block_start = self.device.now
        self._await_frame()
        self.send(bytes(FlowControl(FlowStatus.CONTINUE, self.block_size, self.st_min)))

    def _await_frame(self) -> None:
        self._stop_timer()
        self._timer = self.device.after(self.timeout_s, self._time_out)

    def _time_out(self) -> None:
        self.give_up(f"no consecutive frame came within {self.timeout_s * 1000:g} ms (N_Cr)")

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
