"""Opens a log that may be gzipped, and refuses a file that expands far more than any real log does."""

import gzip
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

_MOST_EXPANSION = 200
"""The limit on unpacked size over packed size. Timestamps vary, so no real log packs nearly that well."""
_ALWAYS_ALLOWED_BYTES = 1 << 20


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", gzip.open(path)) if is_gzip(path) else path.open("rb")


def check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > _MOST_EXPANSION * packed + _ALWAYS_ALLOWED_BYTES:
        raise ValueError(f"it unpacks to more than {_MOST_EXPANSION} times its size, which is the limit")


def check_gzip(path: Path) -> None:
    """Refuse a gzipped file that expands too much. This is done first, because parsing is much slower.

    A truncated file passes this check, and is reported when it is parsed.
    """
    with path.open("rb") as packed, gzip.open(packed) as file, suppress(EOFError):
        while file.read(1 << 20):
            check_expansion(file.tell(), packed.tell())
