"""The two ends of one client's connection, as asyncio names them. A link makes the transport."""

from collections.abc import Callable
from typing import Any

from virtual_bus.model.events import BusEvent, Control, Message

QUEUE_BYTES = 1 << 20
"""How many bytes one connection may have waiting, in each direction."""


class Transport:
    """Takes a device's output to one client."""

    queued = 0
    """Bytes that were written and that the client has not taken yet."""
    marks_ends = False
    """Whether the link wants `Control.END` after each of the device's messages."""
    keeps_output = False
    """Whether output stays queued until the client asks for it."""
    read_timeout_ms: int | None = None
    """The timeout of the client's latest read. It is None if the link does not tell."""
    events: tuple[type, ...] = ()
    """The types of bus event that the link carries to the client."""

    def write(self, data: Any) -> None:
        """Send bytes, or on a CAN bus a frame."""
        raise NotImplementedError

    def signal(self, event: BusEvent) -> None:
        """Send a bus event."""

    def request_service(self, status: int) -> None:
        """The device requests service. Only some links can send its status byte along."""
        self.signal(Control.SERVICE_REQUEST)

    def discard(self) -> None:
        """Drop the output that the client has not taken, if the link can."""

    def reply_withheld(self) -> None:
        """A reply will never be written, because the client has interrupted its query."""

    def throttle(self, paused: bool) -> None:
        """Stop taking input from the client, or go on."""

    def close(self, reset: bool = False) -> None:
        """End the connection: in good order, or with a reset."""


class Protocol:
    """Takes one client's input. It is a session, or a wire protocol that feeds a session."""

    def receive(self, event: Any, /) -> None:
        """Take all the bytes of one read, a CAN frame or a bus event."""
        raise NotImplementedError

    @property
    def at_work(self) -> bool:
        """Whether some of the client's input has yet to take its full effect."""
        return False

    def first_waiting(self) -> Message | None:
        """The earliest of the client's input that the device has not begun on, if there is any."""
        return None

    def resume(self) -> None:
        """The transport's queue has shrunk."""

    def idle(self) -> None:
        """The client has been quiet for a while."""

    def finished(self) -> None:
        """The client has sent its last byte, but may still be listening."""

    def lost(self) -> None:
        """The transport is gone."""

    def refuse_unterminated(self) -> None:
        """No more input will come, so drop a request that still lacks its terminator.

        It counts as a refusal whose error the client never read, for which the verdict fails the run.
        """


Connect = Callable[[Transport], Protocol]
