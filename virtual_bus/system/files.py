"""The user's runtime folder, and locks that end with the process that holds them."""

import fcntl
import os
import tempfile
from pathlib import Path
from typing import IO, Any

from virtual_bus.errors import BenchError


def runtime_directory() -> Path:
    """The user's own folder for symlinks and for the addresses of running benches."""
    directory = Path(os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir(), f"otdp-sim-{os.getuid()}")
    try:
        directory.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise BenchError(
            f"cannot make {directory}: {error.strerror}; set XDG_RUNTIME_DIR to a folder of your own"
        ) from None
    if directory.lstat().st_uid != os.getuid():
        raise BenchError(f"{directory} belongs to another user; set XDG_RUNTIME_DIR to a folder of your own")
    return directory


def lock(file: IO[Any] | int) -> None:
    """Wait for the file, and hold it until it is closed."""
    fcntl.flock(file, fcntl.LOCK_EX)


def is_locked(file: IO[Any]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
