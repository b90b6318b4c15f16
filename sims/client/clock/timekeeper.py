"""What a program on the clock `auto` needs from its bench, in the same process or in another."""

from typing import NamedTuple, Protocol


class Terms(NamedTuple):
    """What the program must know before it starts to follow the clock."""

    now: int
    """The simulated time, in nanoseconds."""
    epoch: int
    """The Unix time at which the simulated time was zero, in nanoseconds."""
    addresses: list[tuple[str, int]]
    """The hosts and ports at which the bench listens."""
    ptys: list[str]
    """The paths of the bench's serial ports."""


class Request(NamedTuple):
    until: int | None
    """The time to move to. With None, time moves on for as long as the bench has events."""
    stops_at_news: bool
    """Whether to stop early once a link has sent or read something."""
    connections: int
    """How many connections to the bench the program has made.

    If the bench has counted more, a client that is not on this clock has connected, and the bench aborts.
    """


class Progress(NamedTuple):
    now: int
    instants: int
    """How many instants with events have passed."""
    is_idle: bool
    """Whether the bench has no event left."""
    is_overdue: bool
    """Whether time has reached the limit that a sweep has set, beyond which the program counts as hung."""


class Timekeeper(Protocol):
    @property
    def terms(self) -> Terms: ...

    def run(self, request: Request) -> Progress:
        """Take in what the program has sent, and move time on. It may stop short of `until`."""

    def report_hang(self, description: str) -> None:
        """Fail the run, because the program waits for ever."""
