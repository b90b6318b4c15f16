"""Every file that a user asks for is written through `Output`.

An output never replaces one of the command's inputs or a Python file, and a report replaces only a report.
The new content is written to a draft beside the old file, which stays whole until the draft is on the disk.
No draft outlasts an error, or a signal that can be caught.
"""

import errno
import os
import re
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from virtual_bus.errors import BenchError
from virtual_bus.system import WINDOWS

# A path that starts like this stands for a file that is already open, so it is written to directly.
_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")
_ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]
_LONGEST_STEM = 220
"""A file's name may take 255 bytes. This leaves room for `.unfinished-N` and a suffix."""
_NAME_KEPT_IN_DRAFT = 60
"""How many characters of a name's end are kept in its draft's name. They include the format's suffix."""
_REPORT_OPENING_BYTES = 4096

_drafts: set[Path] = set()


class ReportKind(NamedTuple):
    name: str
    opening: bytes
    """A pattern for how such a file begins."""


@dataclass(frozen=True)
class Output:
    """A file to write.

    The constructor checks the path, so create the `Output` before doing the work. Failures are `BenchError`s.
    """

    path: Path
    inputs: Sequence[str | os.PathLike[str] | None] = ()
    """What the command reads. An item that names no file is ignored."""
    overwrite: bool = True
    report: ReportKind | None = None

    def __post_init__(self) -> None:
        with self._explained():
            self._check()

    @property
    def is_taken(self) -> bool:
        """Whether `path` is an old file that could be lost. Pipes, devices and /dev/stdout do not count."""
        return os.path.isfile(self.path) and not os.path.abspath(self.path).startswith(_DESCRIPTOR_PATHS)

    @contextmanager
    def writing(self, *, stays_open: bool = False) -> Iterator[Path]:
        """Yield the path to write to. If the block raises nothing, that file becomes `path` in one step.

        Pass `stays_open` if the caller still has the file open when the block ends.
        """
        with self._explained():
            self._check()
            target = self._target
            if self.path.exists() and not self._is_movable:
                yield self.path  # Write directly, since no draft can be moved to this path.
                return
            draft_name = f".{secrets.token_hex(4)}-{self.path.name[-_NAME_KEPT_IN_DRAFT:]}"
            with _draft(target.with_name(draft_name)) as draft:
                if stays_open and WINDOWS:  # Windows cannot move an open file, so the old one is moved aside.
                    yield from _in_place(target, aside=draft)
                    return
                yield draft
                self._move_in(draft)

    def write(self, content: bytes) -> None:
        with self.writing() as draft:
            draft.write_bytes(content)

    def successor(self) -> Path:
        """An unused path for a recording that will replace the old file only if the recorded command passes.

        Unlike a draft, the new file stays if the command fails. The path is beside the old file, or in a
        temporary folder if the old file's folder is read-only.
        """
        target = self._target
        folder = target.parent if os.access(target.parent, os.W_OK) else Path(tempfile.mkdtemp())
        stem = os.fsencode(self.path.stem)[:_LONGEST_STEM].decode(errors="ignore")
        paths = (folder / f"{stem}.unfinished-{number}{self.path.suffix}" for number in count(1))
        return next(path for path in paths if not os.path.lexists(path))

    def replace_with(self, successor: Path) -> None:
        """Put the successor in the old file's place. If that fails, the successor stays where it is."""
        with self._explained():
            if self._is_movable or not self.path.exists():
                self._move_in(successor)
            else:
                shutil.copyfile(successor, self.path)
                successor.unlink()

    @property
    def _target(self) -> Path:
        return Path(os.path.realpath(self.path))

    @property
    def _is_movable(self) -> bool:
        """Whether there is an old file, and a new one can be renamed over it."""
        target = self._target
        return self.is_taken and os.access(target.parent, os.W_OK) and not os.path.ismount(target)

    def _move_in(self, new: Path) -> None:
        """Rename `new` to the output. If it replaces a file, sync it first and give it that file's mode."""
        if self.is_taken:
            with new.open("r+b") as file:
                os.fsync(file)
            shutil.copymode(self._target, new)
        new.replace(self._target)

    def _check(self) -> None:
        path = self.path
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        folder = self._target.parent
        if not path.exists() and not folder.is_dir():
            raise OSError(errno.ENOENT, f"{os.strerror(errno.ENOENT)} (there is no folder {folder})")
        if not os.access(path if path.exists() else folder, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not self.is_taken:
            return
        for source in self.inputs:
            if source and os.path.isfile(source) and path.samefile(source):
                raise BenchError(f"that would overwrite {path}, which is an input; name another file")
        # No command writes Python. So refusing every .py file protects models, adapters and what they import.
        if self._target.suffix == ".py":
            raise BenchError(f"that would overwrite {path}, which is Python code; name another file")
        if not self.overwrite:
            raise BenchError(f"{path} exists; name another file, or overwrite it with --overwrite")
        if self.report:
            with path.open("rb") as file:
                opening = file.read(_REPORT_OPENING_BYTES)
            if opening.strip() and not re.match(self.report.opening, opening):
                raise BenchError(
                    f"that would overwrite {path}, which is not {self.report.name};"
                    " name another file, or remove this one"
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn an `OSError` into a `BenchError` that names the output."""
        try:
            yield
        except OSError as error:
            raise BenchError(f"cannot write {self.path}: {error.strerror}") from None


def is_successor(path: Path) -> bool:
    """Whether the name is one that `Output.successor` gives."""
    return bool(re.search(r"\.unfinished-\d+(\.\w+)?$", path.name))


def _in_place(target: Path, aside: Path) -> Iterator[Path]:
    """Yield `target` itself to write to. The old file waits at `aside`, and comes back after an error."""
    with suppress(FileNotFoundError):
        target.replace(aside)
    try:
        yield target
    except BaseException:
        if aside.exists():
            aside.replace(target)
        else:
            target.unlink(missing_ok=True)
        raise


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """Remove the file at `path` when the block ends.

    A signal with its default action would kill the process and skip `finally`, so such signals are caught.
    """
    can_catch = threading.current_thread() is threading.main_thread()
    caught = [each for each in _ENDING_SIGNALS if can_catch and signal.getsignal(each) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, _discard_drafts_and_die)
    _drafts.add(path)
    try:
        yield path
    finally:
        with suppress(OSError):
            path.unlink()
        _drafts.discard(path)
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _discard_drafts_and_die(number: int, _: object) -> None:
    for path in list(_drafts):
        with suppress(OSError):
            path.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
