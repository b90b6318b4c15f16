"""Finds the settings that a command is for, by the text with which the command begins."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from sims.devices.memory import short_form
from sims.sources.driver.columns import Match
from sims.sources.driver.table import Entry, Writing


class Settings:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_short_beginning = defaultdict[str, list[tuple[Entry, Writing]]](list)
        for entry in entries:
            if entry.writing:
                self._by_short_beginning[shortened(entry.writing.before)].append((entry, entry.writing))
        # A driver may spell one command in two ways, for an old and a new name. Either command sets both.
        self._by_beginning: dict[str, list[tuple[Entry, Writing]]] = {}
        for alike in self._by_short_beginning.values():
            for before in {writing.before for _, writing in alike}:
                twins = [each for each in alike if _is_same_command(before, each[1].before)]
                self._by_beginning[before] = sorted(twins, key=lambda each: each[1].before != before)
        self._longest_beginning = max(map(len, self._by_beginning), default=0) + 1

    def matches(self, command: str) -> list[Match]:
        """The settings that a command matches, each with the command's field (the text of the value).

        Settings with the longest text before the field come first.
        """
        found = []
        for text, settings in ((command, self._by_beginning), (shortened(command), self._by_short_beginning)):
            for length in range(min(len(text), self._longest_beginning), -1, -1):
                for entry, writing in settings.get(text[:length], ()):
                    rest, after = text[length:].rstrip("; "), writing.after.rstrip("; ")
                    if rest.endswith(after):
                        found.append((entry, writing, rest.removesuffix(after)))
            if any(writing.before for _, writing, _ in found):
                break
        return found


@lru_cache(maxsize=256)
def shortened(command: str) -> str:
    """A command, or its beginning, with its header in the short form."""
    header, space, rest = command.lstrip(":").partition(" ")
    return short_form(header) + space + rest if space else command


def _is_same_command(one: str, other: str) -> bool:
    """Whether two beginnings of commands, which have the same short form, spell the same command.

    `OUTP` and `OUTPUT` do. `OUTPUTA` and `OUTPUTB` do not.
    """
    pairs = zip(*(re.findall("[A-Z]+", each.upper()) for each in (one, other)), strict=True)
    return all(first == second or short_form(first) in (first, second) for first, second in pairs)
