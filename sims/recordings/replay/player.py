"""Plays the device's side of a script in order: no output is sent until every request before it has arrived.

A script is one device's part of a recording, as the steps that `script.py` makes of it.

Requests are matched as a stream of bytes, so how they are split changes nothing. A recorded connection is
given to a live client when that connection is first used, so a driver may reconnect more or less often than
it did in the recording.
"""

import difflib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sims.protocols.messages.base import Protocol
from sims.recordings.chunks import lines_of
from sims.recordings.replay.answers import Script
from sims.recordings.replay.divergence import Divergence, History
from sims.recordings.replay.ids import Ids
from sims.recordings.replay.ignored import Ignored, suggestion
from sims.recordings.replay.lookup import Lookup
from sims.recordings.replay.script import Step
from virtual_bus.core.runner import DeviceRunner
from virtual_bus.core.traffic import Entry
from virtual_bus.core.transport import QUEUE_BYTES
from virtual_bus.recording import Recording
from virtual_bus.time.timeline import Timer

# The search for the nearest recorded request is slow, so it has these limits.
_MOST_REQUESTS_COMPARED = 1000
_MOST_BYTES_COMPARED = 200

_MOST_STEPS_AHEAD = 500_000


@dataclass(eq=False)
class Client:
    """A live client of a replay."""

    send: Callable[[Any], None]
    close: Callable[[], None]
    gone: bool = False
    pending: bytes = b""
    """Input that no recorded request has taken yet."""
    spoke: bool = False
    """Whether the client has made a request or finished a recorded connection.

    If so, it gets no greeting, which is the output that a connection had before its first request.
    """


class Player:
    def __init__(
        self,
        recording: Recording,
        runner: DeviceRunner,
        script: Script | Lookup,
        protocol: Protocol,
        *,
        timed: bool,
        ignored: Ignored | None = None,
    ) -> None:
        """Prepare to play `script`. If `timed`, replies keep their recorded delays.

        A `Lookup` in place of the steps answers requests in any order. The steps must not hold the
        `ignored` requests.
        """
        self._runner = runner
        self._ignored = ignored
        self._source = script
        self._lookup: Lookup | None = None
        self._script: Iterator[Step] = iter(())
        self._ahead: deque[Step] = deque()
        """The steps to play next, before any more are taken from the script."""
        if isinstance(script, Lookup):
            self._lookup = script
            self._ahead.extend(script.greeting)
        else:
            self._script = script()
        self._timed = timed
        self._history = History(recording, protocol, compared="in", is_can=runner.spec.is_can)
        self._protocol = protocol
        self._ids = Ids(protocol)
        self._clients: list[Client] = []
        self._given: dict[int, Client] = {}
        """The live client that each recorded connection has been given to."""
        self._opened_at: dict[int, int] = {}
        """For each recorded connection, the recorded time from which a new client's output is timed."""
        self._shift = 0
        """The offset from recorded time to the bench's time. Connections, requests and replies adjust it."""
        self._unanswered = False
        """Whether nothing has been sent since the latest request."""
        self._diverged = False
        self._skipping = False
        """While this is set, recorded output is passed over instead of sent."""
        self._timer: Timer | None = None

    def add_client(self, client: Client) -> None:
        self._clients = [old for old in self._clients if old.pending or not old.gone]
        if client not in self._clients:
            self._clients.append(client)
        self._play()

    def feed(self, client: Client, data: bytes) -> None:
        if self._diverged:
            return
        client.pending += data
        if client not in self._clients:
            self._clients.append(client)
        self._play()
        # Unmatched input must not pile up without limit, so this much of it is reported as a divergence.
        if len(client.pending) > 2 * QUEUE_BYTES:
            self._judge(complete=False)

    def read_ahead(self) -> None:
        """Take the steps up to the next request from the script."""
        if all(step.event.kind != "in" for step in self._ahead):
            for step in islice(self._script, max(0, _MOST_STEPS_AHEAD - len(self._ahead))):
                self._ahead.append(step)
                if step.event.kind == "in":
                    return

    def pass_over(self, kept: int) -> int:
        """Drop all but the last `kept` periodic frames before the next request. Return how many went."""
        self.read_ahead()
        periodic = [place for place, step in enumerate(self._ahead) if step.is_periodic]
        if dropped := set(periodic[:-kept]):
            self._ahead = deque(step for place, step in enumerate(self._ahead) if place not in dropped)
        return len(dropped)

    def conclude(self, *, complete: bool) -> None:
        """Judge the replay once input has ended. If `complete`, a request that never came fails it."""
        # Unmatched input may be correct, and only be queued behind output that is not due yet.
        if self._unmatched():
            self._skipping = True
            self._play()
            self._skipping = False
        self._judge(complete=complete)

    def _unmatched(self) -> bytes:
        """The pending input of the first client that has any."""
        return next((client.pending for client in self._clients if client.pending), b"")

    def _judge(self, *, complete: bool) -> None:
        """Fail if input is left over or, if `complete`, if a recorded request has not come."""
        if self._diverged:
            return
        unmatched = self._unmatched()
        if unmatched or (complete and not self._lookup):
            while (step := self._peek()) and step.event.kind != "in":
                self._ahead.popleft()
            if unmatched or step:
                self._diverge(step and step.event, unmatched)

    def _peek(self) -> Step | None:
        if not self._ahead and (step := next(self._script, None)):
            self._ahead.append(step)
        return self._ahead[0] if self._ahead else None

    def _play(self) -> None:
        """Play steps until one has to wait for a request, for a client or for its time."""
        while not self._diverged and (step := self._next_step()):
            event = step.event
            self._ahead.popleft()  # Pop first, as a CAN neighbour can answer before `send` has returned.
            if event.kind == "open":
                self._opened_at[event.connection] = event.ns
            elif event.kind == "close" and event.data == "host":
                self._release(event.connection)
            elif not (self._receive(step) if event.kind == "in" else self._send(step)):
                self._ahead.appendleft(step)
                return

    def _next_step(self) -> Step | None:
        step = self._peek()
        if self._ignored and not (step and step.is_reply):  # Replies leave in the order of their requests.
            self._answer_ignored(self._ignored)
        return self._peek() or self._look_up()

    def _answer_ignored(self, ignored: Ignored) -> None:
        for client in self._clients:
            while client.pending and not self._is_expected(client.pending):
                length, answer = ignored.take(client.pending)
                if not length:
                    break
                client.pending = client.pending[length:]
                for data in answer:
                    client.send(data)

    def _is_expected(self, pending: bytes) -> bool:
        """Whether `pending` begins with the script's next request, which outranks any ignored request."""
        step = self._peek()
        return step is not None and step.event.kind == "in" and pending.startswith(step.event.data)

    def _may_be_ignored(self, pending: bytes) -> bool:
        return self._ignored is not None and self._ignored.may_yet_take(pending)

    def _look_up(self) -> Step | None:
        """With no step left, look up the pending request, or report it as a divergence."""
        if pending := self._unmatched():
            if self._lookup and (exchange := self._lookup.find(pending)):
                self._given.clear()
                self._ahead.extend(exchange)
                return exchange[0]
            may_yet_find = self._lookup and self._lookup.may_yet_find(pending)
            if not (may_yet_find or _unfinished(pending) or self._may_be_ignored(pending)):
                self._diverge(None, pending)
        return None

    def _free(self) -> list[Client]:
        """The clients that have not been given a recorded connection."""
        return [client for client in self._clients if client not in self._given.values()]

    def _release(self, connection: int) -> None:
        self._opened_at.pop(connection, None)
        if client := self._given.pop(connection, None):
            client.spoke = True

    def _receive(self, step: Step) -> bool:
        """Match a recorded request with a client's input. Return whether the step is done."""
        request = step.event
        owner = self._given.get(request.connection)
        if owner and (owner.pending or not owner.gone):
            speakers = [owner] if owner.pending else []
            certain = True
        else:
            speakers = [client for client in self._free() if client.pending]
            # With several clients, a mismatch proves nothing: the request may come from another one.
            certain = sum(not client.gone for client in self._clients) <= 1
        for client in speakers:
            if length := self._match(step, client.pending):
                client.pending = client.pending[length:]
                client.spoke = True
                self._given[request.connection] = client
                self._shift = self._runner.timeline.ns - request.ns
                self._unanswered = True
                self._history.add(request)
                return True
            if certain and not self._must_wait(request.data, client.pending):
                self._diverge(request, client.pending)
                break
        return False

    def _match(self, step: Step, pending: bytes) -> int:
        """Return how many bytes at the start of `pending` match the request, or 0 if they do not."""
        protocol, request = self._protocol, step.event.data
        if not protocol.is_whole(request):
            return len(request) if pending.startswith(request) else 0
        live = pending[: protocol.size(pending)]
        is_same = protocol.normalised(live) == protocol.normalised(request)
        return len(live) if is_same and self._ids.learn(request, live, step.exchange) else 0

    def _must_wait(self, request: bytes, pending: bytes) -> bool:
        """Whether to wait for more input before reporting a mismatch.

        Even a wrong message is awaited to its end, so that the report can show all of it.
        """
        if self._may_be_ignored(pending):
            return True
        if self._protocol.only_answers:
            return self._protocol.is_unfinished(pending)
        return request.startswith(pending) or (request.endswith(b"\n") and b"\n" not in pending)

    def _send(self, step: Step) -> bool:
        """Send recorded output, or close as the device did. Return whether the step is done."""
        if self._skipping:
            return True
        event, now = step.event, self._runner.timeline.ns
        # Whether a live request is waiting behind this output.
        asked = bool(pending := self._unmatched()) and not self._may_be_ignored(pending)
        client = self._given.get(event.connection)
        if client is None or (client.gone and not client.spoke):
            client = next((free for free in self._free() if not free.gone and not free.spoke), None)
            if client is None:
                return asked  # No client can take this output. Skip it if a request is waiting.
            self._given[event.connection] = client
            self._shift = now - self._opened_at.get(event.connection, 0)
            self._opened_at[event.connection] = event.ns
        if self._timer:
            self._timer.cancel()
        if (wait := event.ns + self._shift - now) > 0 and not client.gone:
            # With recorded delays, all output waits for its time. Without them, only unasked output waits,
            # and only while no live request is waiting behind it.
            if self._timed or not (step.is_reply or asked):
                self._timer = self._runner.timer(wait, self._play)
                return False
            if self._unanswered or asked:
                self._shift -= wait  # This output goes early, and later output keeps its distance from it.
        self._unanswered = False
        if not step.is_periodic:  # Periodic frames would crowd the requests and replies out of a report.
            self._history.add(event)
        if event.kind == "close":
            self._release(event.connection)
            client.close()
        elif type(event.data) is bytes:
            client.send(self._ids.translate(event.data, step.exchange))
        else:
            client.send(event.data)
        return True

    def _diverge(self, request: Entry | None, pending: bytes) -> None:
        self._diverged = True
        self._runner.failed(self._divergence(request, pending))

    def _divergence(self, request: Entry | None, pending: bytes) -> Divergence:
        name, explain = self._runner.name, self._history.divergence
        size = self._protocol.size(pending)
        actual = pending[:size]
        if pending and not size:  # The protocol does not know this input, so show its first line.
            actual = lines_of(pending)[0]
        hint = ""
        if not isinstance(self._source, Lookup):
            hint = suggestion(self._source(), self._protocol, request.data if request else b"", actual)
        if request and pending:
            expected = self._with_live_ids(request.data, actual)
            cause = f"{name} got another request than was recorded"
            return explain(request.serial, cause, expected, actual, hint)
        if request:
            cause = f"{name} was never sent this request"
            return explain(request.serial, cause, request.data, "(nothing)", hint)
        if not self._lookup:
            return explain(None, f"the recording of {name} is used up", "(nothing more)", actual, hint)
        cause = f"{name} got a request that was never recorded; the nearest is shown"
        return explain(None, cause, self._nearest(self._lookup.requests, actual), actual)

    def _nearest(self, requests: list[bytes], actual: bytes) -> bytes:
        """The recorded request that is most like `actual`."""

        def opening(request: bytes) -> str:
            return request[:_MOST_BYTES_COMPARED].decode("latin-1")

        candidates = [self._with_live_ids(request, actual) for request in requests[:_MOST_REQUESTS_COMPARED]]
        by_opening = {opening(request): request for request in candidates}
        nearest = difflib.get_close_matches(opening(actual), by_opening, n=1, cutoff=0)
        return by_opening[nearest[0]] if nearest else b""

    def _with_live_ids(self, recorded: bytes, live: bytes) -> bytes:
        """Return the recorded request with the live IDs put into it.

        A report points at the first difference, which must not be an ID that was free to differ.
        """
        if not self._protocol.only_answers:
            return self._ids.translate(recorded)
        ids = Ids(self._protocol)
        ids.learn(recorded, live)
        return ids.translate(recorded)


def _unfinished(pending: bytes) -> bool:
    """Whether this is a line of text whose end has not arrived yet."""
    return pending.isascii() and pending.decode().isprintable()
