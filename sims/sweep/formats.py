"""Turns a file of results into text, with a line for each row, so that its numbers can be found."""

import io
import math
import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

_LARGEST_FILE = 16 << 20
_MOST_CELLS = 200_000
_TOO_LARGE = "it is over 16 MiB"
_TOO_MANY = f"it holds over {_MOST_CELLS:,} values"
_UNKNOWN = "it is not text, .npy, .npz, SQLite or HDF5"

Row = Iterable[Any]


class Unreadable(Exception):
    """The message says why the sweep cannot look into a file."""


def read_result(path: Path) -> tuple[bytes, bool]:
    """Return a file's content as text, and whether it had to be decoded for that."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise Unreadable(_TOO_LARGE)
        content = path.read_bytes()
        if b"\0" not in content:
            return content, False
        return _as_text(_rows(path, content)), True
    except Unreadable:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise Unreadable(f"it cannot be read ({error})") from None


def _rows(path: Path, content: bytes) -> Iterator[Row]:
    if content.startswith(b"SQLite format 3"):
        return _sqlite_rows(path)
    if content.startswith(b"\x89HDF"):
        return _hdf5_rows(content)
    if content.startswith(b"\x93NUMPY"):
        return _npy_rows(content)
    if path.suffix == ".npz":
        return _npz_rows(content)
    raise Unreadable(_UNKNOWN)


def _as_text(rows: Iterable[Row]) -> bytes:
    lines, count = [], 0
    for row in rows:
        cells = list(_cells(row))
        if (count := count + len(cells)) > _MOST_CELLS:
            raise Unreadable(_TOO_MANY)
        lines.append(" ".join(cells) + "\n")
    return "".join(lines).encode(errors="replace")


def _cells(value: Any) -> Iterator[str]:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        for each in value:
            yield from _cells(each)
    elif isinstance(value, complex):
        yield from _cells((value.real, value.imag))
    elif isinstance(value, float):
        # A reading that was rounded to 2.50 is stored as 2.5, which is too short to count as rounded.
        is_short = math.isfinite(value) and len(repr(abs(value))) == len("2.5")
        yield f"{value:.2f}" if is_short else repr(value)
    elif isinstance(value, bytes):
        yield value.decode() if value.isascii() and b"\0" not in value else "blob"
    elif isinstance(value, int | str):
        yield str(value)


def _array_rows(array: Any) -> Iterator[Row]:
    """The rows of a NumPy array or an HDF5 data set. A data set is not loaded if it is too large."""
    if (array.size or 0) > _MOST_CELLS:
        raise Unreadable(_TOO_MANY)
    if array.size:
        yield from array[()].tolist() if array.ndim else [array[()]]


def _npy_rows(content: bytes) -> Iterator[Row]:
    import numpy as np

    return _array_rows(np.load(io.BytesIO(content), allow_pickle=False))


def _npz_rows(content: bytes) -> Iterator[Row]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _LARGEST_FILE:
            raise Unreadable(f"{_TOO_LARGE}, unpacked")
        for name in archive.namelist():
            yield from _npy_rows(archive.read(name))


def _hdf5_rows(content: bytes) -> Iterator[Row]:
    try:
        h5py = import_module("h5py")
    except ImportError:
        raise Unreadable("HDF5 needs the package h5py, installed beside otdp-sim") from None
    with h5py.File(io.BytesIO(content)) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            if isinstance(file[name], h5py.Dataset):
                yield from _array_rows(file[name])


def _sqlite_rows(path: Path) -> Iterator[Row]:
    """Read a copy of a database, since even reading one may change its write-ahead log."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(path, Path(folder, "copy"))
        for suffix in ("-wal", "-journal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        with closing(sqlite3.connect(copy)) as database:
            for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                quoted = name.replace('"', '""')
                yield from database.execute(f'SELECT * FROM "{quoted}"')
