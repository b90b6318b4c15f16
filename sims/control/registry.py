"""The control addresses of the user's running benches.

Each is a file that its bench keeps locked, so that one left by a killed bench is known to be stale. Its
name says which network the bench is in, because an isolated one cannot be reached from any other.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from virtual_bus.system.files import is_locked, lock, runtime_directory
from virtual_bus.system.namespace import network_id


@contextmanager
def registered(url: str) -> Iterator[None]:
    running()  # This removes the entries of benches that have died.
    with tempfile.NamedTemporaryFile("w", dir=runtime_directory(), delete=False) as file:
        lock(file)
        print(url, file=file, flush=True)
        entry = Path(file.name).rename(f"{file.name}.{network_id()}.control")
        try:
            yield
        finally:
            entry.unlink(missing_ok=True)


def running() -> list[str]:
    urls = []
    for entry in runtime_directory().glob("*.control"):
        with suppress(FileNotFoundError), entry.open() as file:
            if not is_locked(file):
                entry.unlink()
            elif entry.name.endswith(f".{network_id()}.control"):
                urls.append(file.read().strip())
    return sorted(urls)
