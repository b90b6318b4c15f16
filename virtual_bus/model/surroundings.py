"""What a device and its faults see of the core: clients, deliveries, armed faults and the runner.

The classes in `virtual_bus/core/` fulfil these protocols. A model depends on the protocols alone.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal, Protocol, TypeVar

import simpy

from virtual_bus.model.events import BusEvent, Message, ModemLines
from virtual_bus.model.frames import CanFrame
from virtual_bus.model.framing import Framed
from virtual_bus.model.refusals import Refusal, Refusals
from virtual_bus.model.store import DeviceValues
from virtual_bus.time.timeline import Timeline, Timer

T = TypeVar("T")

Process = Generator[simpy.Event, Any, T]
"""A generator that waits by yielding SimPy events, and returns a result."""


class Client(Protocol):
    """A session, as its device and the device's faults see it."""

    number: int
    closer: Literal["host", "device"] | None
    lines: ModemLines

    @property
    def gone(self) -> bool:
        """Whether the connection has ended."""

    @property
    def unread(self) -> bool:
        """Whether there is output that the client has not taken."""

    @property
    def read_timeout_ms(self) -> int | None:
        """The timeout of the client's latest read, or None if the link does not tell."""

    @property
    def marks_ends(self) -> bool:
        """Whether the link carries whole messages, as an instrument bus does."""

    @property
    def keeps_output(self) -> bool:
        """Whether output stays in the device until the client asks for it, so that `unread` is certain."""

    def room(self) -> int:
        """How many more bytes may wait for the client."""

    def send(self, data: bytes, request: bytes | None = None) -> None:
        """Send to this client alone: unasked, or as a late reply to `request`."""

    def signal(self, event: BusEvent) -> None:
        """Send a bus event, if the link can carry it. It does not wait behind delayed output."""

    def when_sent(self, action: Callable[[], object]) -> None:
        """Call back once the reply that is being made has left, however a fault delays it."""

    def close(self) -> None:
        """Hang up, after the reply that is being made and all before it."""

    def offer(self, deliveries: "Sequence[Delivery]") -> None:
        """Send unsolicited output to which faults have been applied. A client too far behind loses it."""

    def hang_up(self, *, reset: bool) -> None:
        """Cut the connection now. Waiting requests and unsent replies are lost."""

    def forget(self) -> None:
        """Drop this client's unfinished requests and delayed replies, as a power cut or a clear does."""


Action = Callable[[Client], object]
"""Something that a fault does, such as hanging up, when a message's turn comes."""
Delivered = Framed | CanFrame | Action
"""What a fault can put in a message's place. Only a request can become `Skipped` or an `Overrun`."""
Delivery = tuple[int, Delivered]
"""A delay in nanoseconds, and what is delivered after that delay."""


def unfinished(client: Client) -> None:
    """An action that does nothing.

    A fault puts it last among a message's deliveries, so that the bytes before it are sent without END.
    """


class ArmedFaults(Protocol):
    """What a device needs of the faults that are armed on it."""

    @property
    def live(self) -> Sequence[object]:
        """The faults that can still trigger."""

    @property
    def fired(self) -> set[tuple[str, str]]:
        """The kind and the direction of each fault that has fired since the last reset."""

    def triggered(self, kind: str, output: Message | None = None) -> object | None:
        """Return the fault of this kind that triggers now, if one does."""


class Runner(Protocol):
    """What a device needs of whatever runs it."""

    timeline: Timeline
    name: str
    values: DeviceValues
    client: Client
    clients: tuple[Client, ...]
    refusals: Refusals
    failure: str | None

    @property
    def faults(self) -> ArmedFaults: ...
    @property
    def shares_a_line(self) -> bool: ...
    def pass_over(self) -> None: ...
    def timer(self, delay: int, callback: Callable[[], object], period: int = 0) -> Timer: ...
    def process(self, process: Process[Any]) -> simpy.Process: ...
    def cancel(self, process: Process[Any]) -> None: ...
    def note(self, text: str) -> None: ...
    def failed(self, cause: BaseException) -> object: ...
    def refused(
        self, answer: str, *, depends_on_state: bool = False, request: Message = b""
    ) -> Refusal | None: ...
    def send(self, message: Message, *, may_be_reply: bool) -> None: ...
