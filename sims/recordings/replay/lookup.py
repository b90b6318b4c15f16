"""Splits a replay's script into exchanges, for a driver that may ask in any order and any number of times.

A script is one device's recorded requests and output, in order.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise

from sims.protocols.messages import ASSUMED
from sims.protocols.messages.base import Protocol
from sims.recordings.chunks import TOGETHER_NS, lines_of
from sims.recordings.replay.script import Step


class Lookup:
    """Finds the recorded answer to a request.

    A repeated request gets its recorded answers in order, and then the last answer every time.
    """

    def __init__(
        self,
        script: Iterable[Step],
        protocol: Protocol = ASSUMED,
        continues: Callable[[bytes], bool] | None = None,
    ) -> None:
        """`continues` says whether a request continues the exchange before it, as ISO-TP's flow control does.

        The answer to such a request depends on which exchange came before.
        """
        self._protocol = protocol
        self.greeting: list[Step] = []
        """What the device sent to the first client before any request."""
        self._exchanges: dict[bytes, list[list[Step]]] = {}
        """For each normalised request, its exchanges. An exchange is the request and the output after it."""
        self._asked: Counter[bytes] = Counter()
        # `batches` holds each connection's latest batch, and `numbered` the exchanges that the protocol has
        # paired, by their number. `closed` holds the connections that the host has closed.
        batches: dict[int, _Batch] = {}
        numbered: dict[int, list[Step]] = {}
        closed: set[int] = set()
        for step in script:
            kind, connection = step.event.kind, step.event.connection
            batch = batches.get(connection)
            if kind == "in":
                if batch and not batch.continues_with(step):
                    batch.assign_replies()
                    batch = None
                batch = batches[connection] = batch or _Batch()
                exchange = [step]
                batch.exchanges.append(exchange)
                self._exchanges.setdefault(protocol.normalised(step.event.data), []).append(exchange)
                if step.exchange:
                    numbered[step.exchange] = exchange
            elif kind == "close" and step.event.data == "host":
                closed.add(connection)
            elif step.exchange:
                numbered[step.exchange].append(step)
            elif batch:
                batch.exchanges[-1].append(step)
            elif not self.greeting or self.greeting[0].event.connection == connection:
                self.greeting.append(step)
        for connection, batch in batches.items():
            batch.assign_replies()
            # If the host never closed the connection, the recording may have ended before the last replies.
            if protocol.only_answers and connection not in closed:
                self._forget_cut_off(batch)
        self._sequels: dict[int, list[Step]] = {}
        """Each exchange that continues an earlier one, under the serial number of the earlier request."""
        self._sequel: list[Step] | None = None
        if continues:
            for earlier, later in pairwise(self.exchanges):
                if continues(later[0].event.data):
                    self._sequels[earlier[0].event.serial] = later
        self.learn(())

    def learn(self, exchanges: Iterable[list[Step]]) -> None:
        """Add exchanges whose requests and answers are paired already."""
        for exchange in exchanges:
            self._exchanges.setdefault(self._protocol.normalised(exchange[0].event.data), []).append(exchange)
        not_one_line = (key for key in self._exchanges if key.find(b"\n") != len(key) - 1)
        self._lengths = sorted(set(map(len, not_one_line)), reverse=True)
        """The lengths of the requests that are not exactly one terminated line, longest first."""

    def _forget_cut_off(self, last: "_Batch") -> None:
        """Drop each unanswered exchange of the last batch, if its request was also recorded elsewhere.

        A capture often ends before its last replies, and that silence must not become the answer to every
        later repeat of the request.
        """
        for exchange in reversed(last.exchanges):
            answers = self._exchanges[self._protocol.normalised(exchange[0].event.data)]
            if len(exchange) == 1 and len(answers) > 1:
                answers.remove(exchange)

    def find(self, pending: bytes) -> list[Step] | None:
        """The exchange for the request that `pending` starts with."""
        if self._sequel and pending.startswith(self._sequel[0].event.data):
            exchange: list[Step] | None = self._sequel
        else:
            exchange = self._next_answer(pending)
        if exchange:
            self._sequel = self._sequels.get(exchange[0].event.serial)
        return exchange

    def _next_answer(self, pending: bytes) -> list[Step] | None:
        size = self._protocol.size(pending) or pending.find(b"\n") + 1
        first = pending[:size] if size else pending
        for key in (self._protocol.normalised(first), *(pending[:length] for length in self._lengths)):
            if answers := self._exchanges.get(key):
                self._asked[key] += 1
                return answers[min(self._asked[key], len(answers)) - 1]
        return None

    def may_yet_find(self, pending: bytes) -> bool:
        """Whether `pending` could still become a recorded request when more bytes arrive."""
        return self._protocol.is_unfinished(pending) or any(
            key.startswith(pending) for key in self._exchanges
        )

    @property
    def exchanges(self) -> list[list[Step]]:
        """Each request with its output, in the order of the recording."""
        every = (exchange for answers in self._exchanges.values() for exchange in answers)
        return sorted(every, key=lambda exchange: exchange[0].event.serial)

    @property
    def requests(self) -> list[bytes]:
        return [answers[0][0].event.data for answers in self._exchanges.values()]


class _Batch:
    """Requests that were sent together, without waiting for replies.

    All their output is attached to the last request, until `assign_replies` shares it out.
    """

    def __init__(self) -> None:
        self.exchanges: list[list[Step]] = []

    def continues_with(self, request: Step) -> bool:
        """Whether `request` belongs to this batch: it came right after the last, with no output between."""
        last = self.exchanges[-1]
        return len(last) == 1 and request.event.ns - last[0].event.ns <= TOGETHER_NS

    def assign_replies(self) -> None:
        """If there is one line of output per query, give each query its line. A SCPI query has a `?`."""
        if self.exchanges[0][0].exchange:  # The protocol has paired them already.
            return
        queries = [exchange for exchange in self.exchanges if b"?" in exchange[0].event.data]
        # If no request has a `?`, each of them is taken for a query.
        queries = queries or self.exchanges
        last = self.exchanges[-1]
        output = [step.event for step in last[1:] if type(step.event.data) is bytes]
        lines = lines_of(b"".join(event.data for event in output))
        if len(self.exchanges) > 1 and len(lines) == len(queries):
            last[1:] = [step for step in last[1:] if type(step.event.data) is not bytes]
            for exchange, line in zip(queries, lines, strict=True):
                reply = output[-1]._replace(data=line)
                exchange.insert(1, Step(reply, is_reply=True))
