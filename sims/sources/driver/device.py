"""The device for a driver's `Table`, which says how the driver reads and sets each of its values.

A command that is not in the table goes to `ScpiMemory`, which answers `HEADER?` with whatever `HEADER value`
last set. Queries are answered in `readings.py`. A "field" is the part of a command or a reply that carries
a value.
"""

import math
from dataclasses import replace
from typing import Any, Self

from sims.devices.memory import (
    COMMON_REPLIES,
    ERROR_QUERIES,
    LONGEST_LINE,
    canonical,
    readbacks,
    split_command,
)
from sims.sources.driver.columns import Match, SharedCommands
from sims.sources.driver.fields import error_for, has_unknown_unit, level_of
from sims.sources.driver.functions import function_after
from sims.sources.driver.readings import DriverReadings
from sims.sources.driver.settings import Settings, shortened
from sims.sources.driver.table import ECHO, FIELD, NUMBER, Entry, Level, Reading, Table, Terminators, Writing
from sims.sources.driver.vocabulary import Vocabulary, words_in
from virtual_bus import Lines, Value
from virtual_bus.model.framing import Framer

_GAP_S = 0.01
"""The silence that ends a request of a driver that sends no terminator."""
_OWN_QUERIES = {*ERROR_QUERIES, "*ESR?", "*STB?"}
"""The queries that report the device's own errors. They are never answered from a driver's value."""
_MOST_FOREIGN = 1000
_SERIAL_SCHEMES = ("pty", "rfc2217", "serial", "socat")


def values_of(table: Table) -> list[Value[Any]]:
    values = []
    for entry in table.entries:
        if entry.reading and canonical(entry.reading.query) in _OWN_QUERIES:
            continue
        low, high = (entry.writing.low, entry.writing.high) if entry.writing else (-math.inf, math.inf)
        value = Value(
            entry.default,
            unit=entry.unit,
            minimum=low,
            maximum=high,
            choices=() if isinstance(entry.default, bool) else entry.choices,
            measured=entry.writing is None,
        )
        values.append(value.named(entry.name))
    return values


class DriverDevice(DriverReadings):
    """A device made from a PyMeasure or QCoDeS driver."""

    def __init__(
        self, table: Table, values: list[Value[Any]], replies: dict[str, str], function: str
    ) -> None:
        super().__init__(table, values, replies, function)
        self._table = table
        self._settings = Settings(self._entries)
        self._shared = SharedCommands(self._entries)
        self._followed: set[str] = set()
        """The measurements that a command has set. They are settings after all, so `*RST` restores them."""
        self._message = ""
        """The whole message that is being handled."""
        self._vocabulary = Vocabulary(table.words | words_in(replies), self.headers)
        self.foreign: dict[str, str] = {}
        """By header, the first of each command that the program has sent and the driver does not have."""
        self._learn_headers()

    def _learn_headers(self) -> None:
        for request in self._table.fixed:
            self.headers.add(_header_of(request))
        switches = []
        for entry in self._entries:
            headers = [_header_of(entry.reading.query)] if entry.reading else []
            if entry.writing and " " in entry.writing.before:
                headers.append(_header_of(entry.writing.before))
            for header in headers:
                self.headers.add(header)
            if isinstance(entry.default, bool):
                switches += headers
        # An on/off setting's header may also be written with `:STAT` at its end. Those spellings are added
        # last, so that none can take the header of another entry.
        for header in switches:
            self.headers.add_switch(header)

    def list_commands(self) -> list[str]:
        settings = [f"{each.writing.before}…{each.writing.after}" for each in self._entries if each.writing]
        left_out = [f"({name} has no value; see the option `replies`)" for name in self._table.left_out]
        return list(dict.fromkeys([*self._readers, *settings, *left_out]))

    def value_was_set(self, name: str) -> None:
        super().value_was_set(name)
        self._followed.discard(name)

    def take_over_from(self, predecessor: Self) -> None:
        super().take_over_from(predecessor)
        self.foreign = predecessor.foreign

    def check_finished(self) -> None:
        super().check_finished()
        self.warn_of("the driver has no such commands, so they changed no value", self.foreign.values())
        self.foreign.clear()

    @property
    def _terminators(self) -> Terminators:
        known = self._table.terminators
        scheme = getattr(self.device_runner, "link").url.partition(":")[0]  # noqa: B009
        kind = "serial" if scheme in _SERIAL_SCHEMES else "socket" if scheme == "tcp" else "bus"
        return known.get(kind) or next(iter(known.values()))

    def framer(self) -> Framer:
        terminator = self._terminators.request
        framer = Lines(b"\n" if terminator[-1:] in "\n" else terminator.encode("latin-1"), LONGEST_LINE)
        if not terminator:
            framer.gap_s = _GAP_S
        return framer

    def handle(self, request: bytes) -> bytes | None:
        terminators = self._terminators
        message = request.decode("latin-1").removesuffix(terminators.request[:-1]).strip()
        self._message = message
        # The driver's own messages are looked up whole, since they need not follow SCPI's grammar.
        lines = None
        if not self.why_undefined(message):
            lines = self._from_table(message, may_refuse=";" not in message.rstrip(";"))
        if lines is None and (answer := self.answer_message(message)) is not None:
            lines = [answer]
        ending = terminators.reply or "\n"
        return "".join(line + ending for line in lines).encode("latin-1", "replace") if lines else None

    def why_undefined(self, command: str) -> str | None:
        meant = self._vocabulary.correction(command)
        return f"did you mean {meant.rstrip('?')}?" if meant else None

    def with_path(self, path: str, command: str) -> str:
        """Put the previous header's path before a command, but only if that makes a known command.

        Many drivers leave out the colon that returns to the root after a semicolon.
        """
        if not path:
            return command
        header = _header_of(path + command)
        is_known = self.headers.meanings(header) or self.headers.meanings(f"{header}?")
        return path + command if is_known or self._settings.matches(path + command) else command

    def answer(self, command: str) -> str | None:
        lines = self._from_table(command)
        if lines is None:
            if "?" not in command:
                self._follow_header(command)
                self._note_if_foreign(command)
            return super().answer(command)
        return lines[0] if lines else None

    def _note_if_foreign(self, command: str) -> None:
        if function_after(command, ""):  # The device follows a choice of function, whatever its driver has.
            return
        if self._vocabulary.is_foreign(command) and len(self.foreign) < _MOST_FOREIGN:
            self.foreign.setdefault(_header_of(command)[:200], command[:200])

    def reset_settings(self) -> None:
        super().reset_settings()
        self._words.clear()
        self._function = self._first_function
        for name, value in self._values.items():
            if not value.measured or name in self._followed:
                initial = self.device_runner.values.initial.get(name)
                if isinstance(initial, dict):
                    self.device_runner.values[name].release()
                else:
                    value.write(self, value.default if initial is None else value.check(initial))

    def _from_table(self, command: str, *, may_refuse: bool = True) -> list[str] | None:
        """Carry out a command that the driver is known to send, and give the lines of its reply."""
        key = canonical(command)
        self._function = function_after(command, self._function)
        if key in self.replies or key in _OWN_QUERIES:
            return None
        if command in self._readers:
            return self._read(command)
        if (lines := self._write(command, may_refuse=may_refuse)) is not None:
            return lines
        if "?" in key and key in self._short_queries:
            return self._read(self._short_queries[key])
        if command in self._table.fixed and key not in self.memory:
            lines = [line.replace(ECHO, command) for line in self._table.fixed[command]]
            if command not in self._table.opening and key not in COMMON_REPLIES and key != "*IDN?":
                self.note_unset(command, " ".join(lines))
            return lines
        return None

    def guess(self, query: str) -> str:
        return self._table.fixed["*IDN?"][0] if canonical(query) == "*IDN?" else super().guess(query)

    # Setting

    def _write(self, command: str, *, may_refuse: bool) -> list[str] | None:
        """Carry out a command for a setting, and give its acknowledgement. Any other command gives None."""
        if shared := self._shared.matches(command):
            return self._write_columns(command, shared)
        matches = self._settings.matches(command)
        matches.sort(key=lambda each: (-len(shortened(each[1].before)), each[1].is_open))
        taken = [
            (entry, writing, text, level)
            for entry, writing, text in matches
            if (level := level_of(entry, writing, text)) is not None
        ]
        if taken:
            _, first, text, _ = taken[0]
            # A setting may send other commands first, as in `RANG:AUTO 0;:RANG 10`.
            for earlier in first.before.split(";")[:-1]:
                self._write(earlier.strip(), may_refuse=False)
            for entry, writing, _, level in taken:
                is_stray_word = writing.is_open and isinstance(level, str) and writing is not first
                if shortened(writing.before) == shortened(first.before) and not is_stray_word:
                    self._hold(entry, level)
            return [line.replace(ECHO, command).replace(FIELD, text) for line in first.lines]
        bad = next((match for match in matches if _must_be_refused(*match)), None)
        return [] if bad and may_refuse and self._refuse_field(*bad) else None

    def _refuse_field(self, entry: Entry, writing: Writing, text: str) -> bool:
        """Deal with a field that stands for no level of the setting. Return whether it was dealt with.

        A message that the driver was seen to send is left to the caller. If the message is a string in the
        driver's source, the field is kept as a word. Any other field is refused with a SCPI error.
        """
        if self._message in self._table.opening or self._message in self._table.fixed:
            return False
        if self._message in self._table.literals:  # A method may know a word that the property does not.
            self._hold_word(entry, text)
        else:
            self.refuse(error_for(entry, writing, text))
        return True

    def _write_columns(self, command: str, shared: list[Match]) -> list[str]:
        for entry, writing, text in shared:
            if (level := level_of(entry, writing, text)) is not None:
                self._hold(entry, level)
            elif not writing.is_open:
                self._refuse_field(entry, writing, text)
        return [line.replace(ECHO, command) for line in shared[0][1].lines]

    def _follow_header(self, command: str) -> None:
        """Let `HEADER value` change what `HEADER?` reads, though no property sends that very command."""
        header, arguments = split_command(command.rstrip("; "))
        for query, text in readbacks(header, arguments).items():
            refused: list[Match] = []
            readers = self._readers.get(self._short_queries.get(query, FIELD), [])
            for entry, reading in readers:
                if not text or reading.lines != (FIELD,):
                    continue
                writing = _writing_like(entry, reading, header)
                if (level := level_of(entry, writing, text)) is not None:
                    self._hold(entry, level)
                    self._followed.add(entry.name)
                elif entry.writing and _must_be_refused(entry, writing, text):
                    refused.append((entry, writing, text))
            if refused and len(refused) == len(readers):
                self._refuse_field(*refused[0])

    def _hold(self, entry: Entry, level: Level) -> None:
        value = self._values[entry.name]
        if value.type is not str and isinstance(level, str):
            self._hold_word(entry, level)
            return
        value.write(self, round(float(level)) if value.type is int else value.type(level))
        self.value_was_set(entry.name)

    def _hold_word(self, entry: Entry, word: str) -> None:
        self.value_was_set(entry.name)
        self._words[entry.name] = word


def _header_of(command: str) -> str:
    return split_command(command.rstrip("; "))[0]


def _writing_like(entry: Entry, reading: Reading, header: str) -> Writing:
    """A command `HEADER value` whose field is written like the reply, within the limits of the setting."""
    limits = entry.writing or Writing("", "")
    choices = limits.choices | {field: level for level, field in reading.fields.items()}
    return replace(limits, before=f"{header} ", after="", scale=reading.scale, choices=choices)


def _must_be_refused(entry: Entry, writing: Writing, text: str) -> bool:
    """Whether a field that has no level is a bad argument, and not part of some other command."""
    if not writing.before:
        return False
    is_argument = writing.before[-1] in " =," and "?" not in text and "," not in text
    if writing.is_open:
        return is_argument and has_unknown_unit(entry, writing, text)
    return is_argument or bool(NUMBER.fullmatch(text.strip()))
