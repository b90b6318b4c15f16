"""How a test's child processes find that test's benches, and no others."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from sims.client.patching import set_variables
from virtual_bus.errors import BenchError

VARIABLE = "OTDP_SIM_TEST_BENCHES"
"""This environment variable holds the test's number, a colon, and the path of the `Notice`'s file."""

Device = tuple[str, dict[str, Any]]
"""A device's name, and the fields of its endpoint."""


class Notice:
    """A file that tells child processes of the running test's benches, with one line for each bench.

    All tests reuse one file, because making a new file for each test would be slow.
    """

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        """`file` is open for appending."""
        self._path = path
        self._file = file
        self._test = 0

    @contextmanager
    def showing(self, devices: Mapping[str, Any]) -> Iterator[None]:
        """Add a bench for the block, and point child processes to it. Benches must end in reverse order."""
        size = self._file.seek(0, os.SEEK_END)
        if not size:
            self._test += 1
        with ExitStack() as undo:
            undo.callback(self._file.truncate, size)
            self._file.write(json.dumps([self._test, devices]).encode() + b"\n")
            self._file.flush()
            set_variables(undo, {VARIABLE: f"{self._test}:{self._path}"})
            yield


def inherited_devices() -> list[Device] | None:
    """The devices of the test that started this process, or None if no test did."""
    if VARIABLE not in os.environ:
        return None
    own_test, _, path = os.environ[VARIABLE].partition(":")
    try:
        *whole_lines, _ = Path(path).read_text("ascii").split("\n")
    except OSError:
        whole_lines = []
    benches = [devices for test, devices in map(json.loads, whole_lines) if str(test) == own_test]
    if not benches:
        raise BenchError("the test that started this process has ended, and its bench with it")
    return [device for devices in benches for device in devices.items()]
