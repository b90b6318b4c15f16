"""A script taken apart into exchanges, for a driver that may ask in any order and any number of times."""

from collections import Counter
from collections.abc import Iterable

from sims.replay.ids import essence
from sims.replay.script import Step


class Lookup:
    """A request gets its recorded answers in turn, and from then on the last."""

    def __init__(self, script: Iterable[Step]) -> None:
        self.greeting: list[Step] = []
        """What the first client was sent before it asked."""
        self._exchanges: dict[bytes, list[list[Step]]] = {}
        self._asked: Counter[bytes] = Counter()
        waiting: dict[int, list[list[Step]]] = {}
        latest: dict[int, list[Step]] = {}
        for step in script:
            kind, connection = step.event.kind, step.event.connection
            if kind == "in":
                latest[connection] = exchange = [step]
                waiting.setdefault(connection, []).append(exchange)
                self._exchanges.setdefault(essence(step.event.data), []).append(exchange)
            elif kind == "close" and step.event.data == "host":
                continue
            elif connection in latest:
                _answer(waiting.pop(connection, []), latest[connection], step)
            elif not self.greeting or self.greeting[0].event.connection == connection:
                self.greeting.append(step)
        self._partial = sorted({len(key) for key in self._exchanges if not key.endswith(b"\n")}, reverse=True)

    def find(self, pending: bytes) -> list[Step] | None:
        """The exchange for the request that `pending` starts with."""
        line, end, _ = pending.partition(b"\n")
        for key in (essence(line + end), pending, *(pending[:length] for length in self._partial)):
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


def _answer(waiting: list[list[Step]], latest: list[Step], step: Step) -> None:
    """Queries that were sent together, and answered together line for line, are told apart again."""
    data = step.event.data
    lines = data.splitlines(keepends=True) if isinstance(data, bytes) and data.isascii() else []
    if step.prompt and len(lines) == len(waiting) > 1:
        for exchange, line in zip(waiting, lines, strict=True):
            exchange.append(Step(step.event._replace(data=line), prompt=True))
    else:
        latest.append(step)
