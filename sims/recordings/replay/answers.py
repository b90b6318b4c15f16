"""Finds the recorded answers to the requests that are taken out of a script's order.

A script is one device's part of a recording. A request that is taken out of its order, such as a keep-alive,
may come at any time in a replay.

A keep-alive comes from a timer, so it can fall between another request and its reply. What follows a
keep-alive is therefore not always its answer, so the whole recording is searched for what usually follows it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from sims.protocols.messages.base import Protocol
from sims.recordings.chunks import lines_of
from sims.recordings.replay.diagnostics import answers_service, is_service_request
from sims.recordings.replay.script import Step, frame_of
from virtual_bus.model.frames import CanFrame
from virtual_bus.recording.writing import as_text

T = TypeVar("T")

_MOST_WAITING = 16
"""How many different CAN requests can await their answers at once."""

Script = Callable[[], Iterator[Step]]
"""A function that gives a script's steps, from the start, each time that it is called."""
Chosen = Callable[[bytes], bool]
"""A function that says whether a request is to be taken out of the script's order."""


@dataclass
class Taken:
    exchanges: list[list[Step]] = field(default_factory=list)
    """Each request that was taken out, with its answer."""
    changes: dict[int, Step | None] = field(default_factory=dict)
    """By a step's index in the script, what is left of that step, or None if all of it was taken out."""

    def begin(self, place: int, request: Step) -> list[Step]:
        self.changes[place] = None
        self.exchanges.append([request])
        return self.exchanges[-1]

    def move(self, place: int, step: Step, exchange: list[Step]) -> None:
        self.changes[place] = None
        exchange.append(step)

    def rest_of(self, script: Iterable[Step]) -> Iterator[Step]:
        for place, step in enumerate(script):
            if left := self.changes.get(place, step):
                yield left


def take_frames(script: Script, chosen: Chosen) -> Taken:
    """Take requests out of a CAN script. An answer is at most one frame of each ID."""

    def conversation() -> Iterator[tuple[int, Step]]:
        for place, step in enumerate(script()):
            data = step.event.data
            if step.event.kind == "in" or (isinstance(data, CanFrame) and not step.is_periodic):
                yield place, step

    followers: dict[bytes, Counter[CanFrame | None]] = defaultdict(Counter)
    latest = None
    for _, step in conversation():
        is_request = step.event.kind == "in"
        if latest:
            followers[latest][None if is_request else step.event.data] += 1
        latest = step.event.data if is_request and chosen(step.event.data) else None
    tests = {
        request: test
        for request, seen in followers.items()
        if (test := _test_of_answers(frame_of(request), seen))
    }

    taken = Taken()
    waiting: dict[bytes, list[Step]] = {}
    for place, step in conversation():
        data = step.event.data
        if step.event.kind != "in":
            for request, exchange in reversed(waiting.items()):
                if tests[request](data) and all(answer.event.data.id != data.id for answer in exchange[1:]):
                    taken.move(place, step, exchange)
                    break
            continue
        # A new request may come before the answer to an earlier one. So at a new request, only the requests
        # that already have an answer stop waiting.
        waiting = {request: exchange for request, exchange in waiting.items() if len(exchange) == 1}
        if chosen(data):
            exchange = taken.begin(place, step)
            waiting.pop(data, None)
            if data in tests:
                waiting[data] = exchange
            if len(waiting) > _MOST_WAITING:
                del waiting[next(iter(waiting))]
    return taken


def _test_of_answers(
    request: CanFrame, followers: Counter[CanFrame | None]
) -> Callable[[CanFrame], bool] | None:
    """Return a test for the frames that answer `request`, or None if the request usually has no answer.

    `followers` counts the frames that came directly after the request. None stands for another request.
    """
    if is_service_request(request):
        return lambda frame: answers_service(frame, request)
    ids = Counter(frame and frame.id for frame in followers.elements())
    if usual_frame := _majority(followers):
        return lambda frame: frame == usual_frame
    if (usual_id := _majority(ids)) is not None:
        return lambda frame: frame.id == usual_id
    return None


def _majority(counts: Counter[T | None]) -> T | None:
    """Return what makes up more than half of the counts, if anything does."""
    return next((item for item, count in counts.items() if 2 * count > counts.total()), None)


@dataclass
class _Round:
    """Requests on one connection with no output between them, and the output that may answer them."""

    requests: list[tuple[int, Step]] = field(default_factory=list)
    output: list[tuple[int, Step]] = field(default_factory=list)
    has_more_output: bool = False

    def pieces(self) -> list[bytes]:
        """The output as lines if it is text, or in the chunks in which it was recorded if it is binary."""
        chunks = [step.event.data for _, step in self.output]
        return chunks if as_text(whole := b"".join(chunks)) is None else lines_of(whole)

    def follower(self, place: int) -> bytes | None:
        """The first piece of output that is left once each earlier query of the round has had one piece.

        Only the round's last request has such a follower. For a request at any other `place`, this is None.
        """
        *earlier, (last_place, _) = self.requests
        if place != last_place:
            return None
        queries = sum(b"?" in step.event.data for _, step in earlier)
        return next(iter(self.pieces()[queries:]), None)


def take_bytes(script: Script, chosen: Chosen, protocol: Protocol) -> Taken:
    """Take requests out of the script of a byte stream."""
    if protocol.only_answers:
        return _take_paired(script(), chosen)
    followers: dict[bytes, Counter[bytes | None]] = defaultdict(Counter)
    streams = False
    for round_ in _rounds(script(), protocol):
        streams = streams or round_.has_more_output
        for place, step in round_.requests:
            if chosen(step.event.data):
                followers[protocol.normalised(step.event.data)][round_.follower(place)] += 1
    usual = {request: _majority(seen) for request, seen in followers.items()}

    def is_answered(request: bytes) -> bool:
        key = protocol.normalised(request)
        if b"?" in request or usual[key] or protocol.ids(request):
            return True
        # The request has no usual answer. It still counts as answered if output follows it more often than
        # not, unless the device also sends unasked (`streams`), which would explain that output.
        return not streams and 2 * followers[key][None] < followers[key].total()

    taken = Taken()
    for round_ in _rounds(script(), protocol):
        requests = {place: step.event.data for place, step in round_.requests}
        own = {place: taken.begin(place, step) for place, step in round_.requests if chosen(step.event.data)}
        answered = {place: exchange for place, exchange in own.items() if is_answered(requests[place])}
        if len(requests) == 1 and answered:
            for place, step in round_.output:
                taken.move(place, step, *answered.values())
        elif len(requests) > 1 and own and (pieces := round_.pieces()):
            expected = {place: usual[protocol.normalised(requests[place])] for place in answered}
            silent = own.keys() - answered.keys() if streams or len(pieces) != len(requests) else set()
            askers = {place: data for place, data in requests.items() if place not in silent}
            _share_out(round_, _owners(pieces, askers, expected), own, taken)
    return taken


def _owners(
    pieces: list[bytes], requests: dict[int, bytes], expected: dict[int, bytes | None]
) -> list[int | None]:
    """For each piece of a round's output, the place of the request that it answers, if that is known.

    `requests` has the requests that may have been answered, by their place in the script. `expected` has the
    places of the requests that are taken out and get an answer, each with its usual answer or None.
    """
    queries = [place for place, data in requests.items() if b"?" in data or place in expected]
    for askers in (list(requests), queries):
        if len(askers) == len(pieces):
            return list(askers)
    owners: list[int | None] = [None] * len(pieces)
    for place, answer in expected.items():
        free = (at for at, piece in enumerate(pieces) if piece == answer and owners[at] is None)
        if (at := next(free, None)) is not None:
            owners[at] = place
    return owners


def _share_out(round_: _Round, owners: list[int | None], own: dict[int, list[Step]], taken: Taken) -> None:
    """Move the answers of the requests that are taken out from a round's output into their exchanges.

    `own` has those exchanges, by the request's place. `owners` has the place of the request that each piece
    of the output answers. The other pieces stay in the script, joined as one reply.
    """
    if not own.keys() & owners:
        return
    last_place, last = round_.output[-1]
    rest = b""
    for owner, piece in zip(owners, round_.pieces(), strict=True):
        if owner in own:
            own[owner].append(Step(last.event._replace(data=piece), is_reply=True))
        else:
            rest += piece
    taken.changes.update((place, None) for place, _ in round_.output)
    if rest:
        taken.changes[last_place] = Step(last.event._replace(data=rest), is_reply=True)


def _rounds(script: Iterable[Step], protocol: Protocol) -> Iterator[_Round]:
    rounds: dict[int, _Round] = {}
    for place, step in enumerate(script):
        event = step.event
        current = rounds.get(event.connection)
        if event.kind == "in":
            if current and current.output:
                yield rounds.pop(event.connection)
            rounds.setdefault(event.connection, _Round()).requests.append((place, step))
        elif current and event.kind == "close":
            yield rounds.pop(event.connection)
        elif current and type(event.data) is bytes and not protocol.is_event(event.data):
            if step.is_reply or len(current.output) < len(current.requests):
                current.output.append((place, step))
            else:
                current.has_more_output = True
    yield from rounds.values()


def _take_paired(script: Iterable[Step], chosen: Chosen) -> Taken:
    """Take requests out of a script whose protocol has paired each reply with its request."""
    taken = Taken()
    numbered: dict[int, list[Step]] = {}
    for place, step in enumerate(script):
        if step.event.kind == "in":
            if chosen(step.event.data):
                numbered[step.exchange] = taken.begin(place, step)
        elif step.exchange and step.exchange in numbered:
            taken.move(place, step, numbered[step.exchange])
    return taken
