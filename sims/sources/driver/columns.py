"""Commands that set several values at once, each in a column, as QCoDeS's group parameters do."""

from collections import defaultdict
from collections.abc import Iterable

from sims.sources.driver.table import Entry, Writing

Match = tuple[Entry, Writing, str]
"""A setting that a command matches, and the command's field: the text that carries the value."""


class SharedCommands:
    def __init__(self, entries: Iterable[Entry]) -> None:
        groups = defaultdict[tuple[str, int], dict[int, tuple[Entry, Writing]]](dict)
        for entry in entries:
            if entry.reading and (writing := entry.writing):
                commas = (writing.before + writing.after).count(",")
                groups[entry.reading.query, commas][writing.before.count(",")] = entry, writing
        self._groups = [(commas, group) for (_, commas), group in groups.items() if len(group) > 1]

    def matches(self, command: str) -> list[Match]:
        """Each setting that a shared command carries. The list is empty for any other command."""
        columns = command.split(",")
        for commas, group in self._groups:
            if commas != len(columns) - 1:
                continue
            _, example = next(iter(group.values()))
            # The first column has the header, and perhaps the channel, so it tells the groups apart.
            if 0 not in group and columns[0] != example.before.partition(",")[0]:
                continue
            found = []
            for index, (entry, writing) in group.items():
                before, after = writing.before.rpartition(",")[2], writing.after.partition(",")[0]
                if columns[index].startswith(before) and columns[index].endswith(after):
                    found.append((entry, writing, columns[index].removeprefix(before).removesuffix(after)))
            if len(found) == len(group):
                return found
        return []
