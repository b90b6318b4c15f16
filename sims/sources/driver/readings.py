"""The half of a driver's device that answers queries. Several values may share one query."""

import itertools
from collections import defaultdict
from typing import Any

from sims.devices.memory import ScpiMemory, canonical
from sims.sources.driver.functions import are_alternatives, chosen_by
from sims.sources.driver.table import ECHO, FIELD, Entry, Level, Reading, Table
from virtual_bus import Value


class DriverReadings(ScpiMemory):
    def __init__(
        self, table: Table, values: list[Value[Any]], replies: dict[str, str], function: str
    ) -> None:
        super().__init__(replies)
        self._values = {value.name: value for value in values}
        self._entries = [entry for entry in table.entries if entry.name in self._values]
        self._readers = defaultdict[str, list[tuple[Entry, Reading]]](list)
        self._short_queries: dict[str, str] = {}
        """Each query as the driver spells it, by its canonical spelling."""
        self._changes = itertools.count(1)
        self._changed: dict[str, int] = {}
        """When each value was last set. Where several values share a query, the latest one answers."""
        self._words: dict[str, str] = {}
        """By value, a word such as AUTO that was set in place of a number.

        A query returns the word, and the value keeps its last number.
        """
        self._function = self._first_function = function
        """The measuring function that is in force. It is empty if none has been chosen."""
        for entry in self._entries:
            if reading := entry.reading:
                self._readers[reading.query].append((entry, reading))
                self._short_queries.setdefault(canonical(reading.query), reading.query)

    def value_was_set(self, name: str) -> None:
        self._changed[name] = next(self._changes)
        self._words.pop(name, None)

    def _read(self, query: str) -> list[str]:
        chosen = self._chosen(query)

        def precedence(reader: tuple[Entry, Reading]) -> tuple[bool, int, bool]:
            name = reader[0].name
            return name in chosen, self._changed.get(name, 0), self.is_set(name)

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

    def _chosen(self, query: str) -> list[str]:
        """Of the measurements that share `query`, those that the present measuring function selects.

        The list is empty if only one value has this query, or if the query also reads a setting.
        """
        readers = self._readers[query]
        if len(readers) == 1 or any(entry.writing for entry, _ in readers):
            return []
        return chosen_by(self._function, [entry.name for entry, _ in readers])

    def _require_one_answer(self, entry: Entry, reading: Reading, level: Level) -> None:
        """Fail the run if another measurement with the same query would have given another reply."""
        for rival, other in self._readers[reading.query]:
            if rival is entry or rival.writing or other.lines != reading.lines:
                continue
            is_alternative = are_alternatives(reading.query, entry.name, rival.name)
            if not (is_alternative or self.is_set(rival.name)):
                continue
            if other.field_for(self._values[rival.name].read(self)) == reading.field_for(level):
                continue
            names = " and ".join(sorted((entry.name, rival.name)))
            if is_alternative:
                self.fail(
                    f"the driver takes both {names} with {reading.query}, and the program has chosen neither"
                    " as the measuring function. Choose one in the program, or say what the instrument"
                    f' measures at first, as in options.function = "{entry.name}".'
                )
            else:
                self.fail(
                    f"{names} are both set, but the driver takes both with {reading.query},"
                    " so the device cannot tell which is meant. Set only one of them."
                )
            return
