"""A model's command table, and the plan that it makes of a line: one step for each command.

A step is a function that carries out one command on the device. Each entry of the table has a planner, which
parses a command's arguments and returns the step.
"""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from sims.protocols.scpi import grammar, steps
from sims.protocols.scpi.channels import Channels, PerChannel
from sims.protocols.scpi.grammar import Argument, Blocks
from sims.protocols.scpi.patterns import Pattern, header_pattern, text_pattern
from sims.protocols.scpi.status import COMMAND_ERROR, ScpiError
from sims.protocols.scpi.steps import Planner, Step, Suffixes, ValuePlanner
from virtual_bus.model.commands import Command
from virtual_bus.model.values import Value

TextPlanner = Callable[[str], Step]
"""Makes a step for a command that is declared as plain text, such as `SP={value} C`.

It is given what the client sent in the place of `{value}`, or after a query.
"""

_REMEMBERED_HEADERS = 1024
_LONGEST_REMEMBERED_HEADER = 256
_HEADER = re.compile(r"[\w:*?]*", re.ASCII)
_HASH = ord("#")


class _Entry(NamedTuple):
    pattern: Pattern
    planner: Planner


class Table:
    """A table holds a model's commands in order. The first entry that fits a command handles it."""

    def __init__(self, model: type, entries: Sequence[_Entry] = ()) -> None:
        self._model = model
        self._entries = list(entries)
        self._entries_by_header: dict[str, list[_Entry]] = {}
        self.has_blocks = True
        """Whether `#` can start a block. If not, it is plain text."""
        self.settings: set[Value[Any]] = set()
        """The values that the entries can write."""
        self.plans: dict[bytes, list[Step]] = {}
        """The steps of lines that have come before."""
        self.lone_steps: dict[bytes, Step] = {}
        """The step of each remembered line that holds just one command."""

    def patterns(self) -> list[str]:
        """Every header pattern or command text that the table takes, as declared and in order."""
        return list(dict.fromkeys(entry.pattern.text for entry in self._entries))

    def copy(self) -> Self:
        """The same commands, in a table that can gain entries of its own and remembers its own lines."""
        table = type(self)(self._model, self._entries)
        table.has_blocks = self.has_blocks
        table.settings = self.settings
        return table

    def add_method(self, command: Command) -> None:
        pattern = header_pattern(command.pattern)
        planner = steps.method_planner(command.method, pattern.suffix_names)
        if command.overlapped:
            if command.pattern.endswith("?"):
                raise TypeError(f"{command.method.__qualname__}: a query cannot be overlapped; let it yield")
            planner = _wrapped(planner, _overlap)
        self._entries.append(_Entry(pattern, planner))

    def add_value(self, header: str, target: Value[Any] | PerChannel[Any]) -> None:
        """Add a query for the value and, unless the header ends in `?`, a command that writes it."""
        most_suffixes = 1 if isinstance(target, PerChannel) else 0
        if len(header_pattern(header).suffix_names) > most_suffixes:
            advice = "a value of Channels takes one named suffix, and a method any number"
            raise TypeError(f"{self._model.__name__}: {header!r} has a suffix too many; {advice}")
        writable = not header.endswith("?")
        plans: dict[str, ValuePlanner] = {header: steps.plan_write} if writable else {}
        plans[header.removesuffix("?") + "?"] = partial(steps.plan_read, adjustable=writable)
        # The values by channel number. A plain Value counts as the only channel.
        values = {1: target} if isinstance(target, Value) else target.values(self._model)
        for text, plan in plans.items():
            if isinstance(target, Value):
                planner = steps.value_planner(plan, target)
            else:
                planner = steps.channel_planner(plan, values, target.channels(self._model))
            self._entries.append(_Entry(header_pattern(text), planner))
        if writable:
            self.settings.update(values.values())

    def prepend_texts(self, commands: Sequence[tuple[str, TextPlanner]]) -> None:
        """Put commands that are known by their text ahead of all others. An exact spelling is tried first."""
        entries = [
            _Entry(text_pattern(text, exact=exact), partial(_plan_text, planner))
            for exact in (True, False)
            for text, planner in commands
        ]
        self._entries = entries + self._entries

    def precede(self, header: str, action: Callable[[Any], None]) -> None:
        """Make every entry that takes this header call `action` before its own step."""

        def run(step: Step, device: Any) -> object:
            action(device)
            return step(device)

        for index, (pattern, planner) in enumerate(self._entries):
            if pattern.takes_header(header):
                self._entries[index] = _Entry(pattern, _wrapped(planner, run))

    def knows(self, header: str) -> bool:
        return any(entry.pattern.takes_header(header) for entry in self._entries)

    def plan(self, line: bytes) -> Iterator[Step]:
        """Yield a step for each command of the line.

        The step of a faulty command only raises its error. After a command error (-100 to -199), the rest of
        the line is dropped.
        """
        blocks: Blocks = ()
        if self.has_blocks and _HASH in line:
            line, blocks = grammar.cut_blocks(line)
        for spellings in grammar.commands(line):
            try:
                step = self._plan_command(spellings, blocks)
            except ScpiError as error:
                yield steps.failing(error.code)
                if error.event == COMMAND_ERROR:
                    break
            else:
                yield step

    def _plan_command(self, spellings: list[str], blocks: Blocks) -> Step:
        """Plan one command with the first entry that matches it and accepts its arguments.

        A text entry is one that `prepend_texts` added. Every other entry has a header pattern.
        Two of a descriptor's settings may share a command, so an argument that one text entry refuses is
        offered to the next text entry. After any refusal, no entry with a header pattern is tried.
        """
        refusal = None
        code = -113  # Undefined header
        for spelling in spellings:
            for pattern, planner in self._candidates(spelling):
                if refusal and pattern.is_header:
                    break
                match = pattern.match(spelling)
                if match is None:
                    continue
                if match.has_wrong_suffix or (match.suffixes and not self._are_in_range(match.suffixes)):
                    code = -114  # Header suffix out of range
                    continue
                if pattern.is_header:
                    arguments = grammar.arguments(match.arguments or "", blocks)
                else:
                    grammar.refuse_blocks(spellings[0], blocks)
                    arguments = [(match.arguments or "").strip(" \t")]
                try:
                    return planner(match.suffixes, arguments)
                except ScpiError as error:
                    refusal = refusal or error
        if refusal:
            raise refusal
        grammar.parse_arguments(spellings[0], blocks)  # A fault in the syntax outranks an unknown header.
        raise ScpiError(code)

    def _candidates(self, command: str) -> list[_Entry]:
        """The entries that could take a command. They are remembered by header, since a table can be long."""
        found = _HEADER.match(command)
        assert found, "the pattern also matches empty text"
        header = found[0]
        entries = self._entries_by_header.get(header)
        if entries is None:
            entries = [
                entry
                for entry in self._entries
                if not entry.pattern.is_header or entry.pattern.takes_header(header)
            ]
            if len(self._entries_by_header) >= _REMEMBERED_HEADERS:
                self._entries_by_header.clear()
            if len(header) <= _LONGEST_REMEMBERED_HEADER:
                self._entries_by_header[header] = entries
        return entries

    def _are_in_range(self, suffixes: Suffixes) -> bool:
        """Whether each suffix is in the model's `Channels` of the same name.

        If the model has no such `Channels`, any suffix from 1 up is in range.
        """
        for name, number in suffixes.items():
            channels = getattr(self._model, name, None)
            is_in_range = number in channels.numbers if isinstance(channels, Channels) else number >= 1
            if not is_in_range:
                return False
        return True


def _plan_text(planner: TextPlanner, _: Suffixes, arguments: Sequence[Argument]) -> Step:
    """Plan a command that matched a text pattern. It has one argument, which is not split at commas."""
    return planner(str(arguments[0]))


def _wrapped(planner: Planner, run: Callable[[Step, Any], object]) -> Planner:
    """A planner whose steps are carried out by `run`."""

    def plan(suffixes: Suffixes, arguments: Sequence[Argument]) -> Step:
        return partial(run, planner(suffixes, arguments))

    return plan


def _overlap(step: Step, device: Any) -> None:
    """Run a step. If it gives a process, let that go on in the background while later commands run."""
    if isinstance(process := step(device), Generator):
        device.start_overlapped(process)
