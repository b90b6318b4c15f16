"""Finds what each run of a program writes under its working folder."""

import os
import re
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sims.sweep.formats import Unreadable, read_result

MOST_ENTRIES = 10_000
"""How many files and folders are looked at. Those nearest to the top come first."""
_BESIDE_A_DATABASE = re.compile(r"-(wal|shm|journal)$")


class _Stamp(NamedTuple):
    size: int
    changed_ns: int


class Written(NamedTuple):
    """A file that has changed during a run."""

    content: bytes
    added: bytes
    """The part of `content` that is new, supposing that the program adds to this file."""
    is_decoded: bool


class Folder:
    """The working folder of a program. Files are named by their paths within it."""

    def __init__(self, path: Path) -> None:
        self.is_too_large = False
        self.unreadable: dict[str, str] = {}
        """The files that the latest run wrote and that could not be read, each with the reason."""
        self.appended: set[str] = set()
        self._path = path
        self._stamps: dict[str, _Stamp] = {}
        self._decoded: dict[str, bytes] = {}
        """The text of each binary file, as it was when last read."""

    def begin_run(self) -> None:
        self._stamps = self._scan()

    def end_run(self) -> dict[str, Written]:
        """The files that have changed since `begin_run`."""
        stamps = self._scan()
        changed = set()
        for path, stamp in stamps.items():
            if stamp != self._stamps.get(path) and stamp.size:
                database = _BESIDE_A_DATABASE.sub("", path)
                changed.add(database if database in stamps else path)
        written, self.unreadable = {}, {}
        for path in sorted(changed):
            name = os.path.relpath(path, self._path)
            try:
                content, is_decoded = read_result(Path(path))
            except Unreadable as reason:
                self.unreadable[name] = str(reason)
                continue
            if is_decoded:
                added = _without_rows(content, self._decoded.get(name, b""))
                self._decoded[name] = content
            else:
                added = content[self._stamps.get(path, _Stamp(0, 0)).size :]
            written[name] = Written(content, added, is_decoded)
        return written

    def learn_appending(self, first: dict[str, Written], second: dict[str, Written]) -> None:
        """Find out, from two runs in a row, to which files the program appends."""
        for name in first.keys() & second.keys():
            before, after = first[name].content, second[name].content
            if second[name].is_decoded:  # New rows may be anywhere, as in the first of two tables.
                has_grown = after.count(b"\n") > before.count(b"\n")
            else:
                has_grown = len(after) > len(before) and after.startswith(before)
            if has_grown:
                self.appended.add(name)

    def new_text(self, written: dict[str, Written]) -> dict[str, bytes]:
        """What one run has put into each of its files."""
        return {name: file.added if name in self.appended else file.content for name, file in written.items()}

    def _scan(self) -> dict[str, _Stamp]:
        stamps: dict[str, _Stamp] = {}
        waiting, seen = deque([os.fspath(self._path)]), 0
        while waiting:
            folder = waiting.popleft()
            if os.path.exists(os.path.join(folder, "pyvenv.cfg")) and folder != os.fspath(self._path):
                continue
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    seen += 1
                    if seen > MOST_ENTRIES:
                        self.is_too_large = True
                        return stamps
                    if entry.name.startswith((".", "__pycache__")):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    elif entry.is_file():
                        status = entry.stat()
                        stamps[entry.path] = _Stamp(status.st_size, status.st_mtime_ns)
        return stamps


def _without_rows(text: bytes, earlier: bytes) -> bytes:
    old = Counter(earlier.splitlines(keepends=True))
    rows = []
    for row in text.splitlines(keepends=True):
        if old[row]:
            old[row] -= 1
        else:
            rows.append(row)
    return b"".join(rows)
