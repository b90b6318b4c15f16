"""The files that the user's running benches keep in the runtime folder, such as their control addresses.

A bench keeps each of its files locked, so a file left by a killed bench is known to be stale. The name of the
file that holds a control address says which network the bench is in, because an isolated bench cannot be
reached from another network.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from virtual_bus.errors import BenchError
from virtual_bus.system import LINUX, network_id
from virtual_bus.system.files import create_held, remove_unless_held, runtime_directory

_CONTROL, ADDRESSES, LOG = ".control", ".addresses.json", ".bench.log"
"""The suffixes of the files for a control address, the devices' addresses, and a detached bench's stderr."""


def create(suffix: str, text: str = "") -> tuple[Path, IO[bytes]]:
    """Make a file and lock it. Once no process holds the returned file open, it counts as stale."""
    folder = runtime_directory()
    try:
        path, file = create_held(folder, suffix)
        try:
            file.write(text.encode())
            file.flush()
        except OSError:
            with suppress(OSError):
                file.close()
            path.unlink()
            raise
        return path, file
    except OSError as error:
        raise BenchError(f"cannot write in {folder}: {error.strerror}") from None


@contextmanager
def kept(suffix: str, text: str) -> Iterator[Path]:
    """Make a locked file that holds `text`, and remove it when the `with` block ends."""
    path, file = create(suffix, text)
    try:
        yield path
    finally:
        file.close()
        # On Windows, this fails if a reader has the file open. A later bench then removes it.
        with suppress(OSError):
            path.unlink()


@contextmanager
def registered(url: str) -> Iterator[None]:
    """Let the control commands find this bench, and remove the files left by benches that have died."""
    if LINUX:
        from virtual_bus.links.serial import symlink

        symlink.sweep(runtime_directory())
    for suffix in (_CONTROL, ADDRESSES, LOG):
        _sweep(suffix)
    with kept(f".{network_id()}{_CONTROL}", f"{url}\n"):
        yield


def running() -> list[str]:
    """Return the control addresses of the user's benches that are running in this network."""
    urls = []
    for entry in _sweep(f".{network_id()}{_CONTROL}"):
        with suppress(FileNotFoundError):
            urls.append(entry.read_text("utf-8").strip())
    return sorted(filter(None, urls))  # A bench that is starting has yet to write its address.


def _sweep(suffix: str) -> list[Path]:
    """Remove the stale files of one kind, and return the others."""
    return [*filter(remove_unless_held, runtime_directory().glob(f"*{suffix}"))]
