"""`scpi-memory`: a device that answers `HEADER?` with whatever `HEADER value` last set."""

import logging
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from sims.devices.headers import AmbiguousHeader, Headers
from virtual_bus import Lines, StreamDevice
from virtual_bus.errors import BenchError, ModelError, quote
from virtual_bus.formatting import printable
from virtual_bus.model.framing import Framer
from virtual_bus.model.refusals import Refusal
from virtual_bus.model.spec import DeviceSpec

LONGEST_LINE = 1 << 20
REPLIES_HELP = 'A table from a query to its reply, in which "{NAME}" stands for a value.'
NO_ERROR = '0,"No error"'
ERROR_QUERIES = ("SYST:ERR?", "SYST:ERR:NEXT?", "SYST:ERR:ALL?", "STAT:QUE?")
COMMON_REPLIES = {"*OPC?": "1", "*TST?": "0", "*OPT?": "0", "*ESR?": "0", "*STB?": "0"}
"""What an idle and healthy IEEE 488.2 device answers."""

_MOST_HEADERS = 10_000
_MOST_CHARACTERS = 16 << 20
"""The most characters that the memory may hold, and that the answers to one message may have."""
_LONGEST_PATH = 256
_LONGEST_CACHED = 256
_OUT_OF_MEMORY = '-225,"Out of memory"'
_MOST_CHANNELS = 1000
"""The most single channels into which a channel list is expanded. A range that goes over is skipped."""
_KEPT_ERRORS = 100
_MOST_LISTED = 50
_EXECUTION_ERROR = 16
"""The bit of the event status register for errors from -200 to -299."""
_ERROR_AVAILABLE = 4
"""The bit of the status byte that SCPI sets while the error queue is not empty."""
_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|[^;])+""")
"""One command of a message. A semicolon inside quotes does not end it."""
_HEADER_AND_ARGUMENTS = re.compile(r"([^\s?]*\??)\s*(.*)", re.S)
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

logger = logging.getLogger("otdp_sim")


def short_form(text: str) -> str:
    """Upper case, with each word in SCPI's short form: four letters, or three if the fourth is a vowel."""

    def shorten(word: re.Match[str]) -> str:
        return word[0][:3] if word[0][3] in "AEIOU" else word[0][:4]

    return re.sub(r"[A-Z]{5,}", shorten, text.upper())


def split_command(command: str) -> tuple[str, str]:
    """A command's header in its short form, and its arguments."""
    found = _HEADER_AND_ARGUMENTS.fullmatch(command.strip().lstrip(":"))
    assert found  # The pattern takes any text.
    return short_form(found[1]), found[2]


def canonical(command: str) -> str:
    """A command with a short header and no spaces in its arguments, all in upper case."""
    return _respell(command) if len(command) <= _LONGEST_CACHED else _respell.__wrapped__(command)


@lru_cache(maxsize=256)
def _respell(command: str) -> str:
    header, arguments = split_command(command.rstrip("; "))
    return f"{header} {arguments.upper().replace(' ', '')}".rstrip()


def readbacks(header: str, arguments: str) -> dict[str, str]:
    """The queries that might read a command back, in their canonical spelling, each with its reply."""
    replies = {f"{header}?": arguments}
    # An argument may name a channel, as in `VOLT 5,(@2)` and `SETP 2,5`. The query then names it too.
    setting, mark, channels = arguments.rpartition("(@")
    if mark and setting.rstrip().endswith(",") and channels.endswith(")"):
        reply = setting.rstrip(", ")
        # Each channel's query repeats the header, so an absurdly long header gets only the whole list.
        singles = _each_channel(channels[:-1]) if len(header) <= _LONGEST_PATH else []
        for channel in (channels[:-1], *singles):
            replies[canonical(f"{header}? (@{channel})")] = reply
    elif "," in arguments:
        channel, _, setting = arguments.partition(",")
        replies[canonical(f"{header}? {channel}")] = setting.strip()
    return replies


def _each_channel(channels: str) -> list[int]:
    """The channels of a list such as `1,3:5`."""
    found: list[int] = []
    for first, last in re.findall(r"(?:^|,)\s*(\d{1,9})(?::(\d{1,9}))?\s*(?=,|$)", channels):
        span = range(int(first), int(last or first) + 1)
        if len(found) + len(span) <= _MOST_CHANNELS:
            found += span
    return found


def take_replies(options: dict[str, Any]) -> dict[str, str]:
    """Remove the option `replies` from `options`, and check it."""
    replies = options.pop("replies", {})
    if not isinstance(replies, dict) or not all(isinstance(reply, str) for reply in replies.values()):
        raise BenchError(f'replies: expected a table such as {{"MEAS?" = "1.5"}}, found {quote(replies)}')
    return replies


def _length_of(replies: dict[str, str]) -> int:
    return sum(len(query) + len(reply) for query, reply in replies.items())


class ScpiMemory(StreamDevice):
    """A device that answers `HEADER?` with whatever `HEADER value` last set."""

    default_name = "memory"
    identity = "OTDP Sim,scpi-memory,SIM001,1.0"

    def __init__(self, replies: dict[str, str] | None = None) -> None:
        self.replies = {canonical(query): reply for query, reply in (replies or {}).items()}
        self.memory: dict[str, str] = {}
        """The reply to each query that a command has set, by the query's canonical spelling."""
        self.headers = Headers()
        for query in (*self.replies, "SYST:ERR?", "SYST:ERR:ALL?", "STAT:QUE?"):
            self.headers.add(split_command(query)[0])
        self._characters = 0
        """The length of all the queries and replies in `memory`."""
        self.read_unset: dict[str, str] = {}
        """What the client has read although nobody had set it, with the answer that it got."""
        self._errors = deque[tuple[str, Refusal | None]](maxlen=_KEPT_ERRORS)
        self._events: list[Refusal | None] = []
        """The refusals since the event status register was last read."""
        self._failures: set[str] = set()

    @classmethod
    def device_spec(cls) -> DeviceSpec:
        def configure(spec: DeviceSpec, options: dict[str, Any], folder: Path) -> DeviceSpec:
            return spec.with_arguments(take_replies(options))

        further = {"replies": REPLIES_HELP}
        return replace(
            super().device_spec(), configure=configure, further_options=further, takes_any_value=True
        )

    def start(self) -> None:
        for reply in self.replies.values():
            for name in _PLACEHOLDER.findall(reply):
                self.device_runner.values.find(name)

    def take_over_from(self, predecessor: Self) -> None:
        self.read_unset = predecessor.read_unset

    def check_finished(self) -> None:
        unset = (f"{name}  ->  {answer}" for name, answer in self.read_unset.items())
        self.warn_of("these were read, but nobody had set them", unset)
        self.read_unset.clear()

    def warn_of(self, heading: str, items: Iterable[str]) -> None:
        """Log a list under a heading, unless the list is empty."""
        lines = [f"  {item}" for item in items]
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED} others"]
        if lines:
            logger.warning("%s", printable("\n".join([f"{self.device_runner.name}: {heading}:", *lines])))

    def framer(self) -> Framer:
        return Lines(b"\n", LONGEST_LINE)

    def handle(self, request: bytes) -> bytes | None:
        answer = self.answer_message(request.decode("latin-1"))
        return None if answer is None else answer.encode("latin-1", "replace") + b"\n"

    def answer_message(self, message: str) -> str | None:
        """Carry out each command of a message, and join the answers."""
        answers = []
        length = 0
        path = ""
        for command in filter(None, map(str.strip, _COMMAND.findall(message))):
            if not command.startswith((":", "*")):
                command = self.with_path(path, command)
                if len(path) > _LONGEST_PATH and command.startswith(path):
                    self.refuse('-113,"Undefined header;the path is too long, so begin with a colon"')
                    break
            if not command.startswith("*"):
                branch, colon, _ = command.split()[0].rpartition(":")
                path = branch + colon
            if reason := self.why_undefined(command):
                self.refuse(f'-113,"Undefined header;{reason}"')
            elif (answer := self.answer(self._respelt(command))) is not None:
                answers.append(answer)
                length += len(answer)
                if length > _MOST_CHARACTERS:
                    self.refuse(_OUT_OF_MEMORY)
                    return None
        return ";".join(answers) if answers else None

    def why_undefined(self, command: str) -> str | None:
        """Why no instrument would know a command's header. Without a driver, any header may be right."""
        return None

    def with_path(self, path: str, command: str) -> str:
        """Complete a command that follows a semicolon. In SCPI, it continues the previous header's path."""
        return path + command

    def _respelt(self, command: str) -> str:
        """A command with its header as the device knows it, which may have other optional nodes."""
        header, arguments = split_command(command)
        is_measuring_function = header == "FUNC" and arguments.startswith(("'", '"'))
        if is_measuring_function and "FUNC?" not in self.headers.meanings("FUNC?"):
            # A source's function is never in quotes, so the root that is left out is SENS.
            return self._respelt(f"SENS:FUNC {arguments}")
        try:
            known = self.headers.resolve(header)
            if known is None and arguments and (query := self.headers.resolve(f"{header}?")):
                known = query.removesuffix("?")
        except AmbiguousHeader as ambiguous:
            one, other = (each.rstrip("?") for each in ambiguous.args)
            self.fail(
                f"{header} is ambiguous: the device cannot tell {one} from {other} once an optional node"
                " is left out. Write the header in full wherever the program sends it."
            )
            return command
        return command if known in (None, header) else f"{known} {arguments}".rstrip()

    def answer(self, command: str) -> str | None:
        header, arguments = split_command(command)
        if header.endswith("?"):
            answer = self.recall(command)
            if answer is None:
                answer = self.guess(command)
            return answer
        if header == "*RST":
            self.reset_settings()
        elif header == "*CLS":
            self._errors.clear()
            self._events.clear()
        elif arguments:
            self._remember(header, arguments)
        return None

    def recall(self, query: str) -> str | None:
        """A query's answer from the option `replies`, the device's status or an earlier command, or None."""
        key = canonical(query)
        if key in self.replies:
            return _PLACEHOLDER.sub(lambda name: self._as_text(name[1]), self.replies[key])
        if key in ERROR_QUERIES:
            error, refusal = self._errors.popleft() if self._errors else (NO_ERROR, None)
            self.device_runner.refusals.mark_read(refusal)
            return error
        if key == "*ESR?" and self._events:
            while self._events:
                self.device_runner.refusals.mark_read(self._events.pop())
            return str(_EXECUTION_ERROR)
        if key == "*STB?" and self._errors:
            return str(_ERROR_AVAILABLE)
        return self.memory.get(key)

    def guess(self, query: str) -> str:
        """The answer to a query that nothing has set."""
        key = canonical(query)
        if key == "*IDN?":
            return self.identity
        if key not in COMMON_REPLIES:
            self.note_unset(query, "0")
        return COMMON_REPLIES.get(key, "0")

    def note_unset(self, name: str, answer: str) -> None:
        if len(self.read_unset) < _MOST_HEADERS:
            self.read_unset.setdefault(name[:200], answer)

    def reset_settings(self) -> None:
        self.memory.clear()
        self._characters = 0

    def refuse(self, error: str) -> None:
        """Queue an error, which fails the run unless the client reads it."""
        self.note(error)
        refusal = self.device_runner.refused(error)
        self._errors.append((error, refusal))
        self._events = [*self._events[-_KEPT_ERRORS:], refusal]

    def fail(self, reason: str) -> None:
        """Fail the run, because the device cannot know the right answer. Each reason is given once."""
        if reason not in self._failures and len(self._failures) < _KEPT_ERRORS:
            self._failures.add(reason)
            self.device_runner.failed(ModelError(f"{self.device_runner.name}: {reason}"))

    def _remember(self, header: str, arguments: str) -> None:
        replies = readbacks(header, arguments)
        replaced = {query: self.memory[query] for query in replies if query in self.memory}
        queries = len(self.memory) + len(replies) - len(replaced)
        characters = self._characters + _length_of(replies) - _length_of(replaced)
        if queries > _MOST_HEADERS or characters > _MOST_CHARACTERS:
            self.refuse(_OUT_OF_MEMORY)
            return
        self._characters -= _length_of(replaced)
        for query, reply in replies.items():
            self.memory[query] = {"ON": "1", "OFF": "0"}.get(reply.upper(), reply)
            self._characters += len(query) + len(self.memory[query])
        if len(self.headers) < _MOST_HEADERS:
            self.headers.add(f"{header}?")

    def _as_text(self, name: str) -> str:
        level = self.device_runner.values[name].level()
        text = str(int(level) if isinstance(level, bool) else level)
        if self.device_runner.values[name].value.measured and not self.is_set(name):
            self.note_unset(name, text)
        return text
