"""The requests that match a replay's option `ignore`, such as a keep-alive that a timer sends.

They are exempt from the recorded order, so they may come at any time, or not at all.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from sims.protocols.messages.base import Protocol
from sims.recordings.chunks import lines_of
from sims.recordings.replay.answers import Taken
from sims.recordings.replay.ids import Ids
from sims.recordings.replay.lookup import Lookup
from sims.recordings.replay.script import Step
from virtual_bus import Option
from virtual_bus.errors import BenchError, quote
from virtual_bus.patterns import Pattern
from virtual_bus.recording.writing import as_text

_MOST_PATTERNS = 100
_LONGEST_SUGGESTION = 200


class PatternsOption(Option[Sequence[str]]):
    """An option that holds a list of regular expressions. A single expression may be given without a list."""

    def check(self, found: Any) -> Sequence[str]:
        texts = [found] if isinstance(found, str) else found
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise BenchError(f"expected a regular expression or a list of them, found {quote(found)}")
        if len(texts) > _MOST_PATTERNS:
            raise BenchError(f"there may be at most {_MOST_PATTERNS} patterns; join some with |")
        for text in texts:
            if Pattern(text).search(""):
                raise BenchError(f"{quote(text)} matches even an empty request; name the one to ignore")
        return list(texts)


def matches(patterns: Sequence[Pattern], request: bytes) -> bool:
    return any(pattern.search(_spelt(request)) for pattern in patterns)


def _spelt(request: bytes) -> str:
    """A request as patterns see it: text without its line end, or else hexadecimal."""
    text = as_text(request)
    return request.hex() if text is None else text.rstrip("\r\n")


class Ignored:
    """Answers the ignored requests as they were answered in the recording, however often they come."""

    def __init__(self, patterns: Sequence[Pattern], taken: Taken, protocol: Protocol) -> None:
        self._patterns = patterns
        self._protocol = protocol
        # A request may have gone unanswered once, as at the end of a recording. That exchange is left out if
        # the same request was answered at another time.
        keys = [protocol.normalised(exchange[0].event.data) for exchange in taken.exchanges]
        answered = {key for key, exchange in zip(keys, taken.exchanges, strict=True) if exchange[1:]}
        self._lookup = Lookup((), protocol)
        self._lookup.learn(
            exchange
            for key, exchange in zip(keys, taken.exchanges, strict=True)
            if exchange[1:] or key not in answered
        )

    def take(self, pending: bytes) -> tuple[int, list[Any]]:
        """Return the length of the ignored request that `pending` begins with, or 0, and what answers it."""
        size = self._protocol.size(pending)
        if exchange := self._lookup.find(pending):
            request, *answer = exchange
            recorded = request.event.data
            length = size if self._protocol.is_whole(recorded) else len(recorded)
            ids = Ids(self._protocol)
            ids.learn(recorded, pending[:length])
            output = (step.event.data for step in answer)
            return length, [ids.translate(data) if type(data) is bytes else data for data in output]
        # A request that was never recorded has no answer. It is ignored only if its end can be seen.
        first = pending[:size] if size else lines_of(pending)[0]
        is_line = first.endswith((b"\n", b"\r")) and as_text(first) is not None
        is_whole = size <= len(pending) if size else is_line
        if is_whole and not self._lookup.may_yet_find(pending) and matches(self._patterns, first):
            return len(first), []
        return 0, []

    def may_yet_take(self, pending: bytes) -> bool:
        """Whether `pending` could still become an ignored request when more bytes arrive."""
        return self._lookup.may_yet_find(pending)


def suggestion(script: Iterable[Step], protocol: Protocol, expected: bytes, actual: bytes) -> str:
    """Return a line that suggests `--ignore`, if a keep-alive could explain a difference, and else ""."""
    suspects = {protocol.normalised(request): request for request in (actual, expected) if request}
    requests = (protocol.normalised(step.event.data) for step in script if step.event.kind == "in")
    counts = Counter(request for request in requests if request in suspects)
    # A keep-alive explains nothing if the live request was never recorded, or if no request came and the
    # missing request was recorded only once.
    if len(counts) < len(suspects) or (not actual and counts.total() < 2):
        return ""
    repeated = [key for key, count in counts.most_common() if count > 1]
    patterns = (_pattern_for(suspects[key], protocol) for key in repeated or counts)
    flags = [f"--ignore {shlex.quote(text)}" for text in patterns if len(text) <= _LONGEST_SUGGESTION]
    if not flags:
        return ""
    remedy = 'take it out of the order with the option "ignore", or with'
    return f"\nIf the request is a keep-alive, {remedy} {' or '.join(flags)}"


def _pattern_for(request: bytes, protocol: Protocol) -> str:
    """A pattern that matches this request, whatever its IDs are."""
    is_binary = as_text(request) is None

    def literal(part: bytes) -> str:
        if is_binary:
            return part.hex()
        return re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", part.decode().rstrip("\r\n"))

    pattern = "^"
    done = 0
    for field in protocol.ids(request):
        pattern += literal(request[done : field.offset]) + (".." * len(field.value) if is_binary else ".*")
        done = field.offset + len(field.value)
    return f"{pattern}{literal(request[done:])}$"
