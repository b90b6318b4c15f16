"""The input side of a session: it runs the model's framer, and times the silence that can end a message.

A framer is the model's code. Whatever it raises fails that model, and the session goes on.
"""

from collections.abc import Callable, Sequence

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.model.events import Message
from virtual_bus.model.framing import Framed, Framer
from virtual_bus.time.timeline import Timer, nanoseconds

NOTED_BYTES = 80
"""How much of a client's input a note in the log quotes."""
_BLANK = bytes(range(0x21))


class Intake:
    def __init__(self, runner: DeviceRunner, on_silence: Callable[[], None], *, marks_ends: bool) -> None:
        self._runner = runner
        self._on_silence = on_silence
        self._marks_ends = marks_ends
        self._silence: Timer | None = None
        self.restart()

    @property
    def awaits_silence(self) -> bool:
        """Whether a message has begun that only silence will end."""
        return self._silence is not None

    def restart(self) -> None:
        """Drop any unfinished message, and take a new framer from the device."""
        self._framer = self._runner.framer()
        try:
            if self._marks_ends:
                self._framer.marks_ends = True
            self._gap_ns = nanoseconds(self._framer.gap_s or 0)
        except BaseException as error:
            self._runner.failed(error)
            self._framer = Framer()
            self._gap_ns = 0
        self._stop_awaiting_silence()

    def feed(self, data: Message) -> Sequence[Framed]:
        """Return the requests that `data` completes."""
        try:
            requests = self._framer.feed(data)
            if type(requests) is not list and type(requests) is not tuple:
                requests = list(requests)  # A generator's code runs, and may raise, only now.
        except BaseException as error:
            self._runner.failed(error)
            self.restart()
            return ()
        if self._runner.heard is not None:
            self._runner.heard += requests
        if self._gap_ns:
            self._stop_awaiting_silence()
            if not self.is_settled():
                self._silence = Timer(self._runner.timeline, self._gap_ns, self._on_silence)
        return requests

    def end_message(self) -> list[Framed]:
        """Return what the framer makes of the bytes that it still holds. Call `restart` next."""
        try:
            return list(self._framer.end())
        except BaseException as error:
            self._runner.failed(error)
            return []

    def is_settled(self) -> bool:
        """Whether the framer is in a state that an end-of-message mark would not change."""
        try:
            return bool(self._framer.settled)
        except BaseException as error:
            self._runner.failed(error)
            return False

    def unterminated(self) -> bytes:
        """Return the start of a message that waits for its terminator, unless silence would end it too."""
        try:
            pending = self._framer.pending
            return pending[:NOTED_BYTES] if pending and not self._gap_ns else b""
        except BaseException as error:
            self._runner.failed(error)
            return b""

    def refuse_unterminated(self) -> None:
        """Drop a request that lacks its terminator, and record for the verdict that it had no effect.

        Spaces and control characters are no request, as when a client ends its lines with CR LF and the
        device needs only CR. On a shared line, the bytes may have been a whole request to another device.
        """
        pending = self.unterminated()
        if not pending.strip(_BLANK) or not self._framer.terminator:
            return
        if self._runner.shares_a_line and not self._runner.garbled_by:
            return
        hint = "" if pending.isascii() else "; on a serial port, check the baud rate and the parity"
        self._runner.refused(f"it has no terminator{hint}", depends_on_state=True, request=pending)
        self.restart()

    def _stop_awaiting_silence(self) -> None:
        if self._silence:
            self._silence.cancel()
            self._silence = None
