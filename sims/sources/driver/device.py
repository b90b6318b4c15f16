"""The device that a driver's table describes. What the table lacks, it handles as `scpi-memory` does."""

import itertools
import math
import re
from collections import defaultdict
from typing import Any

from sims.devices.memory import (
    COMMON_REPLIES,
    ERROR_QUERIES,
    LONGEST_LINE,
    ScpiMemory,
    canonical,
    short_form,
    split_command,
)
from sims.sources.driver.columns import SharedCommands
from sims.sources.driver.functions import function_after, is_named_for
from sims.sources.driver.table import ECHO, FIELD, NUMBER, Entry, Level, Reading, Table, Terminators, Writing
from virtual_bus import Lines, Value
from virtual_bus.errors import ModelError
from virtual_bus.model.framing import Framer

_GAP_S = 0.01
"""The silence that ends a request of a driver that sends no terminator."""
_SWITCHES = {"ON": "1", "OFF": "0", "1": "ON", "0": "OFF"}
_OWN_QUERIES = {*ERROR_QUERIES, "*ESR?", "*STB?"}
"""The queries that report the device's own errors, so that no value may answer them."""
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


class DriverDevice(ScpiMemory):
    """A device made from a PyMeasure or QCoDeS driver."""

    def __init__(self, table: Table, values: list[Value[Any]], replies: dict[str, str]) -> None:
        super().__init__(replies)
        self._table = table
        self._values = {value.name: value for value in values}
        self._readers = defaultdict[str, list[tuple[Entry, Reading]]](list)
        self._short_queries: dict[str, str] = {}
        self._writers = defaultdict[str, list[tuple[Entry, Writing]]](list)
        self._short_beginnings: dict[str, str] = {}
        self._changes = itertools.count(1)
        self._changed: dict[str, int] = {}
        """When each value was last set. Where several values share a query, the latest one answers."""
        self._words: dict[str, str] = {}
        """A word such as AUTO that was set in the place of a number. It reads back, and the value stays."""
        self._function = ""
        """The measuring function that the client has chosen, if any."""
        self._followed: set[str] = set()
        """The measurements that a command has set. They are settings after all, so `*RST` restores them."""
        for entry in table.entries:
            if entry.name in self._values and (reading := entry.reading):
                self._readers[reading.query].append((entry, reading))
                self._short_queries.setdefault(canonical(reading.query), reading.query)
            if entry.name in self._values and (writing := entry.writing):
                self._writers[writing.before].append((entry, writing))
                self._short_beginnings.setdefault(_shortened(writing.before), writing.before)
        self._shared = SharedCommands(entry for entry in table.entries if entry.name in self._values)
        self._longest_beginning = max(map(len, self._writers), default=0) + 1

    def list_commands(self) -> list[str]:
        settings = [f"{each.before}…{each.after}" for found in self._writers.values() for _, each in found]
        left_out = [f"({name} has no value; see the option `replies`)" for name in self._table.left_out]
        return list(dict.fromkeys([*self._readers, *settings, *left_out]))

    def value_was_set(self, name: str) -> None:
        self._changed[name] = next(self._changes)
        self._words.pop(name, None)
        self._followed.discard(name)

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
        # The driver's own messages are looked up whole, since they need not follow SCPI's grammar.
        lines = self._from_table(message, is_whole=";" in message.rstrip(";"))
        if lines is None and (answer := self.answer_message(message)) is not None:
            lines = [answer]
        ending = terminators.reply or "\n"
        return "".join(line + ending for line in lines).encode("latin-1", "replace") if lines else None

    def with_path(self, path: str, command: str) -> str:
        """Many drivers begin each command at the root, with no colon, so the table decides."""
        is_known = canonical(path + command) in self._short_queries or self._writers_of(path + command)
        return path + command if is_known else command

    def answer(self, command: str) -> str | None:
        lines = self._from_table(command)
        if lines is None:
            return super().answer(command)
        return lines[0] if lines else None

    def reset_settings(self) -> None:
        super().reset_settings()
        self._words.clear()
        self._function = ""
        for name, value in self._values.items():
            if not value.measured or name in self._followed:
                initial = self.device_runner.values.initial.get(name)
                if isinstance(initial, dict):
                    self.device_runner.values[name].release()
                else:
                    value.write(self, value.default if initial is None else value.check(initial))

    def _from_table(self, command: str, *, is_whole: bool = False) -> list[str] | None:
        """Carry out a command that the driver is known to send, and give the lines of its reply."""
        key = canonical(command)
        self._function = function_after(command, self._function)
        if key in self.replies or key in _OWN_QUERIES:
            return None
        if command in self._readers:
            return self._read(command)
        if (lines := self._write(command, may_refuse=not is_whole)) is not None:
            return lines
        if "?" in key and key in self._short_queries:
            return self._read(self._short_queries[key])
        if command in self._table.fixed and key not in self.memory:
            lines = [line.replace(ECHO, command) for line in self._table.fixed[command]]
            if command not in self._table.opening and key not in COMMON_REPLIES and key != "*IDN?":
                self.note_unset(command, " ".join(lines))
            return lines
        if not is_whole:
            self._follow_header(command)
        return None

    def guess(self, query: str) -> str:
        return self._table.fixed["*IDN?"][0] if canonical(query) == "*IDN?" else super().guess(query)

    # Reading

    def _read(self, query: str) -> list[str]:
        def precedence(reader: tuple[Entry, Reading]) -> tuple[bool, int, bool]:
            entry = reader[0]
            return self._is_chosen(entry), self._changed.get(entry.name, 0), self.is_set(entry.name)

        readers = sorted(self._readers[query], key=precedence, reverse=True)
        lines = list(readers[0][1].lines)
        index = next(at for at, line in enumerate(lines) if FIELD in line)
        separator = readers[0][1].separator
        columns = lines[index].split(separator)
        # Several values may each have a column of one reply.
        filled: set[int] = set()
        for entry, reading in readers:
            own = next(line for line in reading.lines if FIELD in line).split(separator)
            column = next(at for at, text in enumerate(own) if FIELD in text)
            if column in filled:
                continue
            filled.add(column)
            columns += own[len(columns) :]
            level = self._words.get(entry.name) or self._values[entry.name].read(self)
            columns[column] = own[column].replace(FIELD, reading.field_for(level))
            if entry.writing:
                continue
            is_chosen, *was_set = precedence((entry, reading))
            if not is_chosen:
                self._require_one_answer(entry, reading, level)
            if not (any(was_set) or query.startswith("*")):
                sharing = [each.name for each, other in readers if other.lines == reading.lines]
                self.note_unset(entry.name if is_chosen else " or ".join(sharing), str(level))
        lines[index] = separator.join(columns)
        return [line.replace(ECHO, query) for line in lines]

    def _is_chosen(self, entry: Entry) -> bool:
        """Whether the measuring function picks this entry. It has no say in a query that reads a setting."""
        assert entry.reading
        reads_a_setting = any(each.writing for each, _ in self._readers[entry.reading.query])
        return not reads_a_setting and is_named_for(entry.name, self._function)

    def _require_one_answer(self, entry: Entry, reading: Reading, level: Level) -> None:
        """Fail the run if another measurement with the same query has been set to give another reply."""
        for rival, other in self._readers[reading.query]:
            if rival is entry or rival.writing or other.lines != reading.lines or not self.is_set(rival.name):
                continue
            if other.field_for(self._values[rival.name].read(self)) != reading.field_for(level):
                names = " and ".join(sorted((entry.name, rival.name)))
                error = ModelError(
                    f"{self.device_runner.name}: {names} are both set, but the driver takes both with"
                    f" {reading.query}, so the device cannot tell which is meant. Set only one of them."
                )
                if self.device_runner.failure != str(error):
                    self.device_runner.failed(error)
                return

    # Setting

    def _writers_of(self, command: str) -> list[tuple[Entry, Writing, str]]:
        """The settings whose form a command has, each with its field. The longest beginnings come first."""
        found = []
        for text, beginnings in ((command, None), (_shortened(command), self._short_beginnings)):
            for length in range(min(len(text), self._longest_beginning), -1, -1):
                before = text[:length] if beginnings is None else beginnings.get(text[:length], FIELD)
                for entry, writing in self._writers.get(before, ()):
                    rest, after = text[length:].rstrip("; "), writing.after.rstrip("; ")
                    if rest.endswith(after):
                        found.append((entry, writing, rest.removesuffix(after)))
            if any(writing.before for _, writing, _ in found):
                break
        return found

    def _write(self, command: str, *, may_refuse: bool) -> list[str] | None:
        if shared := self._shared.matches(command):
            return self._write_columns(command, shared)
        writers = self._writers_of(command)
        taken = [
            (entry, writing, text, level)
            for entry, writing, text in sorted(
                writers, key=lambda each: (-len(each[1].before), each[1].is_open)
            )
            if (level := _level_of(entry, writing, text)) is not None
        ]
        if taken:
            _, first, text, _ = taken[0]
            for entry, writing, _, level in taken:
                is_stray_word = writing.is_open and isinstance(level, str) and writing is not first
                if writing.before == first.before and not is_stray_word:
                    self._hold(entry, level)
            return [line.replace(ECHO, command).replace(FIELD, text) for line in first.lines]
        if not may_refuse or command in self._table.opening or command in self._table.fixed:
            return None
        for entry, writing, text in writers:
            is_number = bool(NUMBER.fullmatch(text.strip()))
            is_argument = writing.before[-1:] in (" ", "=", ",") and "?" not in text and "," not in text
            if writing.before and not writing.is_open and (is_number or is_argument):
                if writing.scale and is_number:
                    self.refuse(
                        f'-222,"Data out of range;{entry.name} is {writing.low:g} to {writing.high:g}"'
                    )
                else:
                    self.refuse(f'-224,"Illegal parameter value;the driver has no such {entry.name}"')
                return []
        return None

    def _write_columns(self, command: str, shared: list[tuple[Entry, Writing, str]]) -> list[str]:
        for entry, writing, text in shared:
            if (level := _level_of(entry, writing, text)) is not None:
                self._hold(entry, level)
            elif not writing.is_open and command not in self._table.opening:
                self.refuse(f'-224,"Illegal parameter value;the driver has no such {entry.name}"')
        return [line.replace(ECHO, command) for line in shared[0][1].lines]

    def _follow_header(self, command: str) -> None:
        """Let `HEADER value` change a value that the driver reads with `HEADER?` and sets in a method."""
        header, text = split_command(command)
        for entry, reading in self._readers.get(self._short_queries.get(f"{header}?", FIELD), ()):
            choices = {field: level for level, field in reading.fields.items()}
            level = _level_of(entry, Writing(f"{header} ", "", scale=reading.scale, choices=choices), text)
            if text and level is not None and reading.lines == (FIELD,):
                self._hold(entry, level)
                self._followed.add(entry.name)

    def _hold(self, entry: Entry, level: Level) -> None:
        value = self._values[entry.name]
        if value.type is not str and isinstance(level, str):
            self.value_was_set(entry.name)
            self._words[entry.name] = level
            return
        value.write(self, round(float(level)) if value.type is int else value.type(level))
        self.value_was_set(entry.name)


def _shortened(command: str) -> str:
    """A command, or its beginning, with its header in the short form."""
    header, space, rest = command.lstrip(":").partition(" ")
    return short_form(header) + space + rest if space else command


def _level_of(entry: Entry, writing: Writing, text: str) -> Level | None:
    """The level that a command's field stands for, or None if the driver would never send that field."""
    if writing.takes_text:
        return text if writing.before and ";" not in text and not text.startswith("?") else None
    bare = text.strip("\"' ")
    if writing.scale and NUMBER.fullmatch(bare):
        level = writing.scale.level(float(bare))
        if math.isfinite(level) and writing.low <= level <= writing.high:
            return level
    word = short_form(bare)
    numbers = [level for level in entry.choices if not isinstance(level, str | bool)]
    low, high = (min(numbers), max(numbers)) if numbers else (writing.low, writing.high)
    limits = {"MIN": low, "MAX": high, "DEF": entry.default} if writing.scale or numbers else {}
    if word in limits and (writing.scale or text not in writing.choices):
        return limits[word] if math.isfinite(float(limits[word])) else word
    if text in writing.choices:
        return writing.choices[text]
    for field, choice in writing.choices.items():
        known = field.strip("\"' ")
        if NUMBER.fullmatch(bare) and NUMBER.fullmatch(known):
            if float(bare) == float(known):
                return choice
        elif writing.before.endswith(" ") and short_form(known) in (word, _SWITCHES.get(word)):
            return choice
    if writing.is_open and writing.before.endswith(" ") and not re.search("[;?]", text):
        return text or None
    return None
