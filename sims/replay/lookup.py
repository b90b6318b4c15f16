"""A script taken apart into exchanges, for a driver that may ask in any order and any number of times."""

from collections import Counter
from collections.abc import Iterable

from sims.replay.chunks import TOGETHER_NS, lines_of
from sims.replay.ids import normalised
from sims.replay.script import Step


class Lookup:
    """A repeated request gets its recorded answers in order, and then the last one every time."""

    def __init__(self, script: Iterable[Step]) -> None:
        self.greeting: list[Step] = []
        """What the device sent to the first client before any request."""
        self._exchanges: dict[bytes, list[list[Step]]] = {}
        self._asked: Counter[bytes] = Counter()
        batches: dict[int, _Batch] = {}
        for step in script:
            kind, connection = step.event.kind, step.event.connection
            batch = batches.get(connection)
            if kind == "in":
                if batch and not batch.continues_with(step):
                    batch.assign_replies()
                    batch = None
                batch = batches[connection] = batch or _Batch()
                batch.exchanges.append(exchange := [step])
                self._exchanges.setdefault(normalised(step.event.data), []).append(exchange)
            elif kind == "close" and step.event.data == "host":
                continue
            elif batch:
                batch.exchanges[-1].append(step)
            elif not self.greeting or self.greeting[0].event.connection == connection:
                self.greeting.append(step)
        for batch in batches.values():
            batch.assign_replies()
        unlike_lines = (key for key in self._exchanges if key.find(b"\n") != len(key) - 1)
        self._lengths = sorted(set(map(len, unlike_lines)), reverse=True)

    def find(self, pending: bytes) -> list[Step] | None:
        """The exchange for the request that `pending` starts with."""
        line, end, _ = pending.partition(b"\n")
        for key in (normalised(line + end), *(pending[:length] for length in self._lengths)):
            if answers := self._exchanges.get(key):
                self._asked[key] += 1
                return answers[min(self._asked[key], len(answers)) - 1]
        return None

    def may_yet_find(self, pending: bytes) -> bool:
        """Whether `pending` could still become a recorded request when more bytes arrive."""
        in_envelope = pending.startswith(b"{") and b"\n" not in pending
        return in_envelope or any(key.startswith(pending) for key in self._exchanges)

    @property
    def exchanges(self) -> list[list[Step]]:
        """Each request with its output, in the order of the recording."""
        every = (exchange for answers in self._exchanges.values() for exchange in answers)
        return sorted(every, key=lambda exchange: exchange[0].event.serial)

    @property
    def requests(self) -> list[bytes]:
        return [answers[0][0].event.data for answers in self._exchanges.values()]


class _Batch:
    """Pipelined requests. Their output is attached to the last one until `assign_replies` is called."""

    def __init__(self) -> None:
        self.exchanges: list[list[Step]] = []

    def continues_with(self, request: Step) -> bool:
        last = self.exchanges[-1]
        return len(last) == 1 and request.event.ns - last[0].event.ns <= TOGETHER_NS

    def assign_replies(self) -> None:
        """If there is one line of output per query, give each query its line. A SCPI query has a `?`."""
        queries = [exchange for exchange in self.exchanges if b"?" in exchange[0].event.data]
        queries = queries or self.exchanges
        last = self.exchanges[-1]
        output = [step.event for step in last[1:] if type(step.event.data) is bytes]
        lines = lines_of(b"".join(event.data for event in output))
        if len(self.exchanges) > 1 and len(lines) == len(queries):
            last[1:] = [step for step in last[1:] if type(step.event.data) is not bytes]
            for exchange, line in zip(queries, lines, strict=True):
                reply = output[-1]._replace(data=line)
                exchange.insert(1, Step(reply, prompt=True))
