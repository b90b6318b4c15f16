"""A script taken apart into exchanges, for a driver that may ask in any order and any number of times."""

from collections import Counter
from collections.abc import Iterable

from sims.replay.chunks import TOGETHER_NS, lines_of
from sims.replay.ids import essence
from sims.replay.script import Step


class Lookup:
    """A request gets its recorded answers in turn, and from then on the last."""

    def __init__(self, script: Iterable[Step]) -> None:
        self.greeting: list[Step] = []
        """What the first client was sent before it asked."""
        self._exchanges: dict[bytes, list[list[Step]]] = {}
        self._asked: Counter[bytes] = Counter()
        turns: dict[int, _Turn] = {}
        for step in script:
            kind, connection = step.event.kind, step.event.connection
            turn = turns.get(connection)
            if kind == "in":
                if turn and not turn.takes_in(step):
                    turn.share_out()
                    turn = None
                turn = turns[connection] = turn or _Turn()
                turn.exchanges.append(exchange := [step])
                self._exchanges.setdefault(essence(step.event.data), []).append(exchange)
            elif kind == "close" and step.event.data == "host":
                continue
            elif turn:
                turn.exchanges[-1].append(step)
            elif not self.greeting or self.greeting[0].event.connection == connection:
                self.greeting.append(step)
        for turn in turns.values():
            turn.share_out()
        unlike_lines = (key for key in self._exchanges if key.find(b"\n") != len(key) - 1)
        self._lengths = sorted(set(map(len, unlike_lines)), reverse=True)

    def find(self, pending: bytes) -> list[Step] | None:
        """The exchange for the request that `pending` starts with."""
        line, end, _ = pending.partition(b"\n")
        for key in (essence(line + end), *(pending[:length] for length in self._lengths)):
            if answers := self._exchanges.get(key):
                self._asked[key] += 1
                return answers[min(self._asked[key], len(answers)) - 1]
        return None

    def may_yet_find(self, pending: bytes) -> bool:
        """Whether more bytes could make a recorded request of it."""
        in_envelope = pending.startswith(b"{") and b"\n" not in pending
        return in_envelope or any(key.startswith(pending) for key in self._exchanges)

    @property
    def requests(self) -> list[bytes]:
        return [answers[0][0].event.data for answers in self._exchanges.values()]


class _Turn:
    """Requests that were sent in one go. All output before the next is the last one's, at first."""

    def __init__(self) -> None:
        self.exchanges: list[list[Step]] = []

    def takes_in(self, request: Step) -> bool:
        last = self.exchanges[-1]
        return len(last) == 1 and request.event.ns - last[0].event.ns <= TOGETHER_NS

    def share_out(self) -> None:
        """Queries that were answered line for line are told apart again. In SCPI, only they have a `?`."""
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
