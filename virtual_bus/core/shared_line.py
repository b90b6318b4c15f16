"""Several devices on one byte stream, as on RS-485. Each hears every request, in a session of its own."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.session import Session
from virtual_bus.core.transport import Protocol, Transport
from virtual_bus.model.events import BusEvent, Message

_SERIAL_LINKS = ("pty:", "rfc2217:", "serial:")


def connect(runners: Sequence[DeviceRunner], transport: Transport) -> Protocol:
    """Connect a client to the devices of one link."""
    if len(runners) > 1:
        return _SharedLine(runners, transport)
    return Session(runners[0], transport, next(runners[0].client_numbers))


class _SharedLine(Protocol):
    def __init__(self, runners: Sequence[DeviceRunner], transport: Transport) -> None:
        self.transport = transport
        self.paused: set[DeviceRunner] = set()
        """The devices that want no more input for now."""
        self.answering: set[DeviceRunner] = set()
        """Once the client has sent its last byte, the devices that have yet to finish answering."""
        self.last_sender: tuple[DeviceRunner, int] | None = None
        """The device that sent last, and when, for finding collisions. None if the client has sent since."""
        self._runners = runners
        self.answered: dict[DeviceRunner, None] = {}
        """The devices that have sent something since the client's latest input, in order."""
        self._sessions = [
            Session(runner, _Tap(self, runner), next(runner.client_numbers)) for runner in runners
        ]

    def receive(self, event: Any, /) -> None:
        self.last_sender = None
        self.answered.clear()
        for runner in self._runners:
            runner.heard = []
        try:
            for session in self._sessions:
                if not session.gone:  # A device earlier in this loop may have hung up for all.
                    session.receive(event)
            self._refuse_what_all_ignored()
            self._refuse_colliding_answers()
        finally:
            for runner in self._runners:
                runner.heard = None
                runner.passed_over.clear()

    def _refuse_what_all_ignored(self) -> None:
        """Tell the verdict of each request that no device has taken. A busy device may yet take one."""
        if not all(runner.passed_over for runner in self._runners):
            return
        unwanted = Counter(self._runners[0].passed_over)
        for runner in self._runners:
            heard = Counter[Message](each for each in runner.heard or () if isinstance(each, bytes))
            ignored = Counter(runner.passed_over)
            unwanted = Counter({each: heard[each] for each in unwanted if heard[each] == ignored[each] > 0})
        for request in unwanted.elements():
            self._runners[0].refused("no device on its line takes it", request=request)

    def _refuse_colliding_answers(self) -> None:
        """Tell the verdict if several devices have answered one request at once, on a serial line.

        A TCP port may be a gateway that takes turns, and a replay does not keep its replies' delays.
        """
        if len(self.answered) < 2:
            return
        first, *others = self.answered
        if first.spec.replays or not getattr(first.link, "url", "").startswith(_SERIAL_LINKS):
            return
        if first.heard and len(first.heard) == 1 and all(other.heard == first.heard for other in others):
            names = " and ".join(runner.name for runner in self.answered)
            first.refused(f"{names} answered it at once, which garbles the replies on a real line")

    def resume(self) -> None:
        for session in self._sessions:
            session.resume()

    def idle(self) -> None:
        for session in self._sessions:
            session.idle()

    def finished(self) -> None:
        self.answering = set(self._runners)
        for session in self._sessions:
            session.finished()

    def refuse_unterminated(self) -> None:
        for session in self._sessions:
            session.refuse_unterminated()

    def lost(self) -> None:
        for session in self._sessions:
            session.lost()


class _Tap(Transport):
    """One device's connection to the line."""

    def __init__(self, line: _SharedLine, runner: DeviceRunner) -> None:
        self._line = line
        self._runner = runner
        self.marks_ends = line.transport.marks_ends
        self.events = line.transport.events

    @property
    def queued(self) -> int:  # type: ignore[override]
        return self._line.transport.queued

    def write(self, data: bytes) -> None:
        line = self._line
        runner = self._runner
        now = runner.timeline.ns
        if line.last_sender:
            other, sent_at = line.last_sender
            # Two devices collide if they send at the same instant, or if earlier output is still queued.
            if other is not runner and (sent_at == now or line.transport.queued):
                for each in (other, runner):
                    each.note(f"collision: {other.name} and {runner.name} sent at once")
        line.last_sender = runner, now
        line.answered[runner] = None
        line.transport.write(data)

    def signal(self, event: BusEvent) -> None:
        self._line.transport.signal(event)

    def throttle(self, paused: bool) -> None:
        if paused:
            self._line.paused.add(self._runner)
        else:
            self._line.paused.discard(self._runner)
        self._line.transport.throttle(bool(self._line.paused))

    def close(self, reset: bool = False) -> None:
        # After the client's last byte, the line stays open until every device has finished answering.
        # Before that, `answering` is empty, so any device that hangs up cuts the line for all.
        self._line.answering.discard(self._runner)
        if not self._line.answering:
            self._line.transport.close(reset)
