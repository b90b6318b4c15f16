"""The files that the user's running benches keep in the runtime folder, such as their control addresses.

A bench keeps each of its files locked, so that one left by a killed bench is known to be stale. The name of
a control address says which network the bench is in, because an isolated one cannot be reached from another.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from virtual_bus.errors import BenchError
from virtual_bus.system.files import is_locked, lock, runtime_directory
from virtual_bus.system.namespace import network_id

CONTROL, ADDRESSES, LOG = ".control", ".addresses.json", ".bench.log"


def create(suffix: str, text: str = "") -> tuple[Path, IO[bytes]]:
    """A new file, which is swept away once no process has this opening of it."""
    folder = runtime_directory()
    try:
        file = tempfile.NamedTemporaryFile("ab", dir=folder, prefix="", delete=False)  # noqa: SIM115
        try:
            lock(file)
            file.write(text.encode())
            file.flush()
        except OSError:
            with suppress(OSError):
                file.close()
            Path(file.name).unlink()
            raise
        return Path(file.name).rename(file.name + suffix), file
    except OSError as error:
        raise BenchError(f"cannot write in {folder}: {error.strerror}") from None


@contextmanager
def kept(suffix: str, text: str) -> Iterator[Path]:
    """A file that lasts for the block."""
    path, file = create(suffix, text)
    try:
        yield path
    finally:
        file.close()
        path.unlink(missing_ok=True)


@contextmanager
def registered(url: str) -> Iterator[None]:
    """Let the control commands find this bench, and sweep up after those that have died."""
    from virtual_bus.links import symlink

    symlink.sweep(runtime_directory())
    for suffix in (CONTROL, ADDRESSES, LOG):
        _sweep(suffix)
    with kept(f".{network_id()}{CONTROL}", f"{url}\n"):
        yield


def running() -> list[str]:
    urls = []
    for entry in _sweep(f".{network_id()}{CONTROL}"):
        with suppress(FileNotFoundError):
            urls.append(entry.read_text().strip())
    return sorted(urls)


def _sweep(suffix: str) -> list[Path]:
    """Remove the stale files of one kind, and return the others."""
    live = []
    for entry in runtime_directory().glob(f"*{suffix}"):
        with suppress(FileNotFoundError):
            with entry.open() as file:
                locked = is_locked(file)
            if locked:
                live.append(entry)
            else:
                entry.unlink()
    return live
