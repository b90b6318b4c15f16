"""Devices whose protocol is a table of text commands."""

import inspect
import math
import re
from collections.abc import Callable, Generator, Iterator
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from virtual_bus.model.device import Reply, StreamDevice, refuse_coroutine
from virtual_bus.model.framing import Framer, Lines
from virtual_bus.model.surroundings import Process

F = TypeVar("F", bound=Callable[..., Any])

_FIELDS = {
    int: r"[+-]?[0-9]{1,18}",
    float: r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?",
    str: ".+?",
}
"""What a `{name}` in a pattern matches, by the type of that argument."""
_NOTED_CHARACTERS = 80


class Command(NamedTuple):
    pattern: str
    method: Callable[..., Any]
    overlapped: bool = False


def command(pattern: str, *, overlapped: bool = False) -> Callable[[F], F]:
    """Marks a method as the answer to a command. Its annotations give the types of the arguments.

    On a SCPI device, later commands run while an `overlapped` one is still at work.
    """

    def mark(method: F) -> F:
        vars(method).setdefault("patterns", []).append((pattern, overlapped))
        return method

    return mark


def marked_commands(model: type) -> Iterator[Command]:
    """Yield a model's commands, subclasses before bases. An override keeps its inherited patterns."""
    for base in model.__mro__:
        for name, member in vars(base).items():
            if inspect.isfunction(member):
                for pattern, overlapped in vars(member).get("patterns", ()):
                    yield Command(pattern, getattr(model, name), overlapped)


def parameters(method: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return a method's parameters after `self`. A parameter without an annotation is taken as `str`."""
    _, *rest = inspect.signature(method, eval_str=True).parameters.values()
    return [p.replace(annotation=str) if p.annotation is p.empty else p for p in rest]


class _Literal:
    """A literal pattern, in which `{name}` stands for the method's argument of that name."""

    def __init__(self, pattern: str, method: Callable[..., Any], overlapped: bool) -> None:
        if overlapped:
            raise TypeError(f"{method.__qualname__}: only a ScpiDevice has overlapped commands; use process")
        self.pattern = pattern
        self.method = method
        self._types = {parameter.name: parameter.annotation for parameter in parameters(method)}
        regex = ""
        done = 0
        for field in re.finditer(r"\{(\w+)\}", pattern):
            name = field[1]
            if self._types.get(name) not in _FIELDS:
                raise TypeError(f"{method.__qualname__} needs an argument {name} of type int, float or str")
            regex += re.escape(pattern[done : field.start()]) + f"(?P<{name}>{_FIELDS[self._types[name]]})"
            done = field.end()
        self._regex = re.compile(regex + re.escape(pattern[done:]))

    def match(self, line: str) -> dict[str, Any] | None:
        """Return the method's arguments, or None if the line is not this command."""
        if not (found := self._regex.fullmatch(line)):
            return None
        arguments = {name: self._types[name](text) for name, text in found.groupdict().items()}
        if any(value in (math.inf, -math.inf) for value in arguments.values()):  # Such as 1e999.
            return None
        return arguments


class LineDevice(StreamDevice):
    """Answers lines of text through its `@command` methods, which return text, bytes, None or a process."""

    terminator: ClassVar[bytes] = b"\n"
    line_limit: ClassVar[int] = 4096

    _commands: ClassVar[list[_Literal]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._commands = [_Literal(*marked) for marked in marked_commands(cls)]

    def framer(self) -> Framer:
        return Lines(self.terminator, self.line_limit)

    def list_commands(self) -> list[str]:
        return [command.pattern for command in self._commands]

    def unknown(self, line: str) -> str | None:
        """The answer to a line that is no command, or is too long."""
        return None

    def handle(self, request: bytes) -> Reply:
        line = request.decode(errors="replace")
        for candidate in self._commands:
            if (arguments := candidate.match(line)) is not None:
                return self._encode(candidate.method(self, **arguments))
        reason = f"no such command: {line[:_NOTED_CHARACTERS]!r}"
        if line.endswith("\r"):
            reason += " (it ends in CR: set the client's terminator to LF alone)"
        if line.strip():
            return self._answer_unknown(line, reason)
        self.note(reason)  # An empty line asks for nothing. Drivers send one to end whatever came before.
        return self._encode(self.unknown(line))

    def overrun(self) -> Reply:
        return self._answer_unknown("", "discarded a request that was too long")

    def _answer_unknown(self, line: str, reason: str) -> Reply:
        reply = self._encode(self.unknown(line))
        self._note_unknown(reason, answered=reply is not None)
        return reply

    def _encode(self, answer: object) -> Reply:
        """Turn whatever a method has returned into a reply."""
        if answer is None:
            return None
        if isinstance(answer, Generator):
            return self._later(answer)
        refuse_coroutine(answer)
        data = answer if isinstance(answer, bytes) else str(answer).encode()
        return data + self.terminator

    def _later(self, process: Process[object]) -> Process[bytes | None]:
        answer = yield from process
        while isinstance(answer, Generator):  # The command has handed over to another that takes time.
            answer = yield from answer
        return cast(bytes | None, self._encode(answer))
