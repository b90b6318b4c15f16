"""Warns of what is wrong in a CAN database, and gives the line.

cantools keeps no line numbers, so the line is found by searching the file's text.
"""

import logging
import re
from pathlib import Path

from cantools.database import Message, Signal

_MOST_WARNINGS = 200
_MOST_RANGES_LISTED = 10
EXTENDED_FLAG = 1 << 31
"""A DBC adds this to an extended ID."""
_SHORTENED_NAME = 27
"""An `SG_` line may hold only this many characters of a long name, followed by a number."""

logger = logging.getLogger("otdp_sim")


class Flaws:
    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._text = text
        self._count = 0
        self._ranges: list[tuple[Message, Signal]] = []

    def at_line(self, line: int, problem: str) -> None:
        self._count += 1
        if self._count <= _MOST_WARNINGS:
            logger.warning("%s: line %d: %s", self._path, line, problem)

    def add(self, problem: str, message: Message, signal: Signal | None = None) -> None:
        line = self._line(message, signal) if self._count < _MOST_WARNINGS else 0
        name = f"{message.name}.{signal.name}" if signal else message.name
        self.at_line(line, f"{name}: {problem}")

    def add_range(self, message: Message, signal: Signal) -> None:
        """Note a signal whose bits cannot carry its stated range.

        All such signals share one warning, because some files have hundreds of them.
        """
        self._ranges.append((message, signal))

    def finish(self) -> None:
        if self._count > _MOST_WARNINGS:
            logger.warning("%s: %d more flaws are not listed", self._path, self._count - _MOST_WARNINGS)
        listed = [
            f"{message.name}.{signal.name} (line {self._line(message, signal)})"
            for message, signal in self._ranges[:_MOST_RANGES_LISTED]
        ]
        if unlisted := len(self._ranges) - len(listed):
            listed.append(f"and {unlisted} more")
        if listed:
            problem = "a range that the signal's bits cannot carry is ignored"
            logger.warning("%s: %s: %s", self._path, problem, ", ".join(listed))

    def _line(self, message: Message, signal: Signal | None) -> int:
        name = re.escape(message.name)
        head = rf"BO_\s+(?:{message.frame_id}|{message.frame_id | EXTENDED_FLAG})\s+"
        position = self._find([rf"{head}{name}\b", rf"{head}\w+\s*:", rf'[">\[]{name}["<\]]'], 0)
        if signal:
            name, shortened = re.escape(signal.name), re.escape(signal.name[:_SHORTENED_NAME])
            patterns = [rf"SG_\s+{name}\b", rf"SG_\s+{shortened}", rf'[">=]{name}["<\s]']
            position = self._find(patterns, position)
        return self._text.count("\n", 0, position) + 1

    def _find(self, patterns: list[str], start: int) -> int:
        """Where the first of the patterns that occurs after `start` is, or else `start`."""
        for pattern in patterns:
            if found := re.compile(pattern).search(self._text, start):
                return found.start()
        return start
